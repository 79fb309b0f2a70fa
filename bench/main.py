"""The benchmarks behind docs/performance.md. Run them with bench/run, while nothing else runs."""

import os
import random
import socket
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import chdir, closing, suppress
from pathlib import Path

from antelope import Node as AntelopeNode
from follow import follow_over
from harness import chaintap, command, fetch, free_port, measure, node, running, status
from verbose import ERRORS, proxy

PEER = str(Path(__file__).resolve().parent / "peer.py")
MAINNET_SIZED = "--txs 200 --watched-share 0.02"
LIGHT = "--txs 12 --watched-share 0.05"
ROUNDS = 3


def megabytes(folder: str) -> float:
    return sum(file.stat().st_size for file in Path(folder).rglob("*.parquet")) / 2**20


def export_from(url: str) -> None:
    ours, theirs = [], []
    for turn in range(ROUNDS):
        theirs.append(measure([sys.executable, PEER, "export", url, f"cryo{turn}"]))
        ours.append(
            chaintap(f"export --rpc {url} --from 1 --to 1000 --datasets blocks,transactions,logs --out out{turn}")
        )
    our_median, their_median = sorted(ours)[ROUNDS // 2], sorted(theirs)[ROUNDS // 2]
    print(f"  cryo: {their_median}, {megabytes('cryo0'):.0f} MB of files")
    print(f"  chaintap: {our_median}, {megabytes('out0'):.0f} MB of files")
    print(f"  {their_median.seconds / our_median.seconds:.1f} times the speed", flush=True)
    subprocess.run([sys.executable, PEER, "compare", "cryo0", "out0"], check=True)


def export() -> None:
    """1,000 mainnet-sized blocks to Parquet, in turns with cryo"""
    with node(f"--blocks 1010 {MAINNET_SIZED}") as url:
        export_from(url)


def scan() -> None:
    """the cost of scanning mainnet-sized blocks"""
    with node(f"--blocks 3010 {MAINNET_SIZED}") as url:
        for blocks in (300, 3000):
            cost = chaintap(f"scan --rpc {url} --from 1 --to {blocks} --watch watch.csv --store {blocks}.db")
            print(f"  {blocks} blocks: {cost}, {1000 * cost.cpu_seconds / blocks:.1f} ms of CPU a block")


def quorum() -> None:
    """the cost of proving every sender of mainnet-sized blocks"""
    with node(f"--blocks 310 {MAINNET_SIZED}") as url:
        for size in (1, 2):
            endpoints = f"--rpc {url}/worker=1 --rpc {url}/worker=2 --quorum {size}"
            cost = chaintap(f"scan {endpoints} --from 1 --to 300 --watch watch.csv --store {size}.db")
            print(f"  a quorum of {size}: {cost}, {1000 * cost.cpu_seconds / 300:.1f} ms of CPU a block")


def catch_up() -> None:
    """4,000 light blocks from a provider with 100 ms of latency, a slow tail and 64 slots, which allow 320 a second"""
    with node(f"--blocks 4010 {LIGHT}") as url:
        cost = chaintap(f"scan --rpc {url}/latency=100/tail=0.01/slots=64 --from 1 --to 4000 --watch watch.csv")
        print(f"  {4000 / cost.seconds:.0f} blocks/s, {4000 / cost.seconds / 320:.0%} of the limit")


def antelope() -> None:
    """an Antelope backlog with traces, from a node that takes a second for every call"""
    server = AntelopeNode(8000)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    Path("watch.csv").write_text("exchange\n")
    cost = chaintap(f"scan --rpc http://127.0.0.1:{server.server_port} --from 1 --to 8000 --watch watch.csv")
    server.shutdown()
    print(f"  {8000 / cost.seconds:.0f} blocks/s with the start, {status('chaintap.db')['last_seq']} deposits")


def errors() -> None:
    """500 light blocks from a node that answers three calls in ten with 16 MB of error"""
    with node(f"--blocks 510 {LIGHT}") as url:
        server = proxy(url)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for path in ERRORS:
            line = f"scan --rpc http://127.0.0.1:{server.server_port}{path} --from 1 --to 500 --watch watch.csv"
            print(f"  {path[1:]}: {chaintap(f'{line} --store {path[1:]}.db')}")
        server.shutdown()


def workers(count: int, endpoint: str, blocks: int) -> float:
    store = f"{os.environ['CHAINTAP_TEST_POSTGRES']}?schema=bench_{random.getrandbits(40)}"
    started = time.monotonic()
    line = f"scan --from 1 --to {blocks} --watch watch.csv --store {store} --rpc {endpoint}"
    processes = [subprocess.Popen(command(f"{line}/worker={count}{number}")) for number in range(count)]
    assert [process.wait() for process in processes] == [0] * count
    return time.monotonic() - started


def cluster() -> None:
    """workers on the PostgreSQL at CHAINTAP_TEST_POSTGRES"""
    if "CHAINTAP_TEST_POSTGRES" not in os.environ:
        print("  not run, since the variable is not set")
        return
    with node(f"--blocks 20010 {LIGHT}") as url:
        one, four = (workers(count, f"{url}/latency=50/rate=100", 3000) for count in (1, 4))
        print(
            f"  each limited to 100 calls/s: one takes {one:.1f} s, four {four:.1f} s, {one / four:.2f} times the speed"
        )
        print(f"  four without limits: {20000 / workers(4, url, 20000):.0f} blocks/s")


def write_addresses(count: int) -> str:
    with open(f"{count}.csv", "w") as file:
        file.writelines(f"0x{random.getrandbits(160):040x},customer {number}\n" for number in range(count))
    return file.name


def watching(count: int) -> None:
    with node(f"--blocks 510 {MAINNET_SIZED}") as url:
        line = f"scan --rpc {url} --from 1 --to 500 --watch watch.csv"
        print(f"  500 blocks with 42 addresses: {chaintap(f'{line} --store few.db')}")
        print(f"  importing {count:,}: {chaintap(f'watch import {write_addresses(count)}')}")
        print(f"  500 blocks with them, loading included: {chaintap(line)}")


def addresses() -> None:
    """a million watched addresses"""
    watching(1_000_000)


def accept_events(listener: socket.socket) -> None:
    with suppress(OSError), listener.accept()[0] as connection:
        while request := connection.recv(1 << 16):
            if request.endswith(b"}"):
                connection.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")


def fill(count: int) -> None:
    """Appends copies of the first events under new ids, which spread evenly over the indexes as real ones do."""
    with closing(sqlite3.connect("chaintap.db")) as db:
        (first,) = db.execute("SELECT MAX(seq) FROM events").fetchone()
        db.executescript(f"""
            PRAGMA journal_mode = OFF; PRAGMA cache_size = -1000000;
            WITH RECURSIVE new(seq) AS (SELECT {first + 1} UNION ALL SELECT seq + 1 FROM new WHERE seq < {count}),
                hashed AS (SELECT seq, printf('0x%08x%056x', seq * {2**32 // count}, seq) AS hash FROM new)
            INSERT INTO events SELECT h.seq, 'evt_' || h.seq, type, chain || ':' || hash || ':value', chain,
                block_number, block_hash, timestamp, hash, kind, asset, "from", "to", amount, token_id, address, label,
                memo, own_funds, verified, role, creditable
                FROM hashed h CROSS JOIN events e ON e.seq = 1 + h.seq % {first};
            INSERT INTO settlements SELECT transfer_id, 'deposit', chain, block_number, 'confirmed', NULL, seq, NULL
                FROM events WHERE seq > {first};
            UPDATE counters SET value = {count} WHERE name = 'seq';
            PRAGMA journal_mode = WAL;
        """)
    os.sync()


def serving(count: int) -> None:
    with node(f"--blocks 1010 {MAINNET_SIZED}") as url:
        line = f"scan --rpc {url} --from 1 --watch watch.csv --to"
        print(f"  500 blocks into an empty store: {chaintap(f'{line} 500')}")
        fill(count)
        print(f"  500 blocks onto {count:,} events: {chaintap(f'{line} 1000')}")
        port = free_port()
        listener = socket.create_server(("127.0.0.1", 0))
        threading.Thread(target=accept_events, args=[listener], daemon=True).start()
        os.environ["CHAINTAP_WEBHOOK_SECRET"] = "whsec_YmVuY2htYXJr"
        with running(f"scan --rpc {url} --listen {port} --webhook http://127.0.0.1:{listener.getsockname()[1]}"):
            time.sleep(5)
            print(f"  a webhook drains {status('chaintap.db')['relays'][0]['cursor'] / 5:,.0f} events/s")
            address = Path("watch.csv").read_text().split("\n")[5][:42]
            for path in ("events?limit=1000&after=500000", f"events?address={address}&after=500000", "status"):
                print(
                    f"  /v1/{path.replace(address, '…')}: {median_millis(f'http://127.0.0.1:{port}/v1/{path}'):.1f} ms"
                )


def median_millis(url: str) -> float:
    def once() -> float:
        started = time.monotonic()
        fetch(url)
        return 1000 * (time.monotonic() - started)

    return statistics.median(once() for _ in range(101))


def follow() -> None:
    """40 blocks of anvil, one every 2 s with a deposit in each"""
    for scheme in ("http", "ws"):
        print(f"  {scheme}: {follow_over(scheme)}", flush=True)


def events() -> None:
    """the API and a webhook with a million events stored"""
    serving(1_000_000)


def scale() -> None:
    """ten times the usual size; it takes ten minutes, 12 GB of disk and 6 GB of memory"""
    with node("--blocks 1000010 --txs 1 --watched-share 0.1") as url:
        for last in (100_000, 900_000, 1_000_000):
            cost = chaintap(f"scan --rpc {url} --from 1 --to {last} --watch watch.csv --store long.db")
            print(f"  on to block {last:,}: {cost}")
    watching(10_000_000)
    os.mkdir("events")
    with chdir("events"):
        serving(10_000_000)


BENCHMARKS = [export, scan, quorum, catch_up, follow, antelope, errors, cluster, addresses, events, scale]

if __name__ == "__main__":
    by_name = {benchmark.__name__: benchmark for benchmark in BENCHMARKS}
    for name in sys.argv[1:] or list(by_name)[:-1]:
        print(f"{name}: {by_name[name].__doc__}", flush=True)
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            by_name[name]()
