"""Reconciliation, and searches of a long log."""

import json
import subprocess
from pathlib import Path

from harness import Cost, chaintap, command, fetch, node

TOKEN = "0x70ce000000000000000000000000000000000020"
ACCOUNTS = 100_000
BLOCKS = 20
# The few events at each end of a filled log have these, so that a walk of the log would show.
RARE_ASSET = f"0x{1:040x}"
RARE_TYPE = "withdrawal.reverted"
FIRST_TIME = 1_767_225_600


def reconciling() -> dict[str, Cost]:
    """The first run reads the openings too. Each run must find that every balance agrees."""
    Path("assets.csv").write_text(f"{TOKEN}\n")
    with node(f"--blocks {BLOCKS + 10} --txs 200 --accounts {ACCOUNTS}") as url:
        Path("watch.csv").write_bytes(fetch(f"{url}/accounts.csv"))
        costs = {}
        for name, last in (("the first run", BLOCKS // 2), ("the next", BLOCKS)):
            chaintap(f"scan --rpc {url} --from 1 --to {last} --watch watch.csv --assets assets.csv --traces")
            costs[name] = chaintap(f"reconcile --rpc {url}")
        lines = [
            json.loads(line) for line in subprocess.check_output(command(f"reconcile --rpc {url} --json")).splitlines()
        ]
        assert len(lines) == 2 * ACCOUNTS and sum(line["verified"] for line in lines) == ACCOUNTS
    return costs


def searches(count: int, address: str) -> dict[str, str]:
    """Queries of a log that holds an event for each second, by what they look for."""
    middle = FIRST_TIME + count // 2
    return {
        "a chain": "chain=evm-1337",
        "a rare chain": "chain=rare",
        "an address": f"address={address}",
        "a transaction": f"tx_hash=0x{count // 2 * (2**32 // count):08x}{count // 2:056x}",
        "an asset": f"asset={TOKEN}",
        "a rare asset": f"asset={RARE_ASSET}",
        "a type": "type=deposit",
        "a rare type": f"type={RARE_TYPE}",
        "from a time": f"from_time={middle}",
        "to a time": f"to_time={middle}",
        "an hour": f"from_time={middle}&to_time={middle + 3600}",
        "a time without events": "from_time=2100-01-01",
    }
