"""Looks at a PostgreSQL server's locks some hundred times a second, while workers commit."""

import re
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

# A commit reads the watch list's counter once it has its chain's row, and writes that table when it takes `seq`.
SAMPLER = r"""
DO $$ DECLARE seen record; BEGIN LOOP
    SELECT count(*) FILTER (WHERE mode = 'RowShareLock') AS committing,
           count(*) FILTER (WHERE mode = 'RowExclusiveLock') AS numbering
    INTO seen FROM pg_locks JOIN pg_class ON pg_class.oid = relation WHERE relname = 'counters';
    RAISE NOTICE 'sample % %', seen.committing, seen.numbering;
    PERFORM pg_sleep(0.005);
END LOOP; END $$
"""


@dataclass
class Locks:
    """Each figure is a mean over the time."""

    # The chains whose row a commit holds.
    chains_held: float = 0
    # Whether one holds the counter of `seq`, and how many others wait for that.
    counter_held: float = 0
    waiting_for_counter: float = 0


@contextmanager
def sampling(server: str) -> Iterator[Locks]:
    """The figures are filled in when it ends."""
    locks = Locks()
    with open("samples.txt", "w+") as file, subprocess.Popen(["psql", server, "-c", SAMPLER], stderr=file) as psql:
        try:
            yield locks
        finally:
            psql.send_signal(signal.SIGINT)
            psql.wait()
        file.seek(0)
        samples = [(int(a), int(b)) for a, b in re.findall(r"sample (\d+) (\d+)", file.read())]
    locks.chains_held = sum(committing for committing, _ in samples) / len(samples)
    locks.counter_held = sum(numbering > 0 for _, numbering in samples) / len(samples)
    locks.waiting_for_counter = sum(max(numbering - 1, 0) for _, numbering in samples) / len(samples)
