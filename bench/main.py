"""The benchmarks behind docs/performance.md. Run them with bench/run, while nothing else runs."""

import argparse
import os
import shutil
import socket
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, chdir, closing, suppress
from pathlib import Path

import books
import wallets
import workloads
from compare import compare
from follow import follow_over
from harness import CHAINTAP, Cost, chaintap, command, fetch, free_port, measure, node, running, status
from locks import sampling
from solana import Node as SolanaNode
from tron import SLOT_SECONDS
from tron import Node as TronNode
from workloads import MAINNET_SIZED, Workload

PEER = str(Path(__file__).resolve().parent / "peer.py")
ROUNDS = 3
# What some benchmarks need in the environment.
VARIABLES = {
    "cluster": ["CHAINTAP_TEST_POSTGRES"],
    "locks": ["CHAINTAP_TEST_POSTGRES"],
    "store": ["CHAINTAP_TEST_POSTGRES"],
    "outside": ["CHAINTAP_BENCH_MAINNET_SIZED", "CHAINTAP_BENCH_LIGHT"],
}


def megabytes(folder: str) -> float:
    return sum(file.stat().st_size for file in Path(folder).rglob("*.parquet")) / 2**20


def export_from(url: str) -> None:
    ours, theirs = [], []
    for turn in range(ROUNDS):
        theirs.append(measure([sys.executable, PEER, "export", url, f"cryo{turn}"]))
        ours.append(chaintap(workloads.export_line(url, f"out{turn}")))
    our_median, their_median = sorted(ours)[ROUNDS // 2], sorted(theirs)[ROUNDS // 2]
    print(f"  cryo: {their_median}, {megabytes('cryo0'):.0f} MB of files")
    print(f"  chaintap: {our_median}, {megabytes('out0'):.0f} MB of files")
    print(f"  {their_median.seconds / our_median.seconds:.1f} times the speed", flush=True)
    subprocess.run([sys.executable, PEER, "compare", "cryo0", "out0"], check=True)


def export() -> None:
    """1,000 mainnet-sized blocks to Parquet, in turns with cryo"""
    with node(workloads.EXPORTED) as url:
        export_from(url)


def costs(workload: Workload) -> Iterator[tuple[str, Cost]]:
    """Runs each case once, with the product."""
    with workload as cases:
        for name, case in cases.items():
            yield name, case(CHAINTAP)


def print_costs(workload: Workload) -> None:
    for name, cost in costs(workload):
        print(f"  {name}: {cost}")


def print_costs_a_block(workload: Workload, blocks: int) -> None:
    for name, cost in costs(workload):
        print(f"  {name}: {cost}, {1000 * cost.cpu_seconds / blocks:.1f} ms of CPU a block")


def scan() -> None:
    """the cost of scanning mainnet-sized blocks"""
    for (name, cost), blocks in zip(costs(workloads.scan()), workloads.SCAN_BLOCKS, strict=True):
        print(f"  {name}: {cost}, {1000 * cost.cpu_seconds / blocks:.1f} ms of CPU a block")


def quorum() -> None:
    """the cost of proving every sender of mainnet-sized blocks"""
    print_costs_a_block(workloads.quorum(), workloads.QUORUM_BLOCKS)


def catch_up() -> None:
    """4,000 light blocks from a provider with 100 ms of latency, a slow tail and 64 slots, which allow 320 a second"""
    for _, cost in costs(workloads.catch_up()):
        print(f"  {catch_up_speed(cost)}")


def catch_up_speed(cost: Cost) -> str:
    speed = workloads.CATCH_UP_BLOCKS / cost.seconds
    return f"{speed:.0f} blocks/s, {speed / 320:.0%} of the limit of 320"


def outside() -> None:
    """export, scan and catch-up, from the nodes at CHAINTAP_BENCH_MAINNET_SIZED and CHAINTAP_BENCH_LIGHT"""
    export_from(workloads.outside_nodes()[0])
    with workloads.outside() as cases:
        cost = cases["scan"](CHAINTAP)
        print(f"  scan: {cost}, {1000 * cost.cpu_seconds / workloads.EXPORTED_BLOCKS:.1f} ms of CPU a block")
        print(f"  catch-up: {catch_up_speed(cases['catch-up'](CHAINTAP))}")


def antelope() -> None:
    """an Antelope backlog with traces, from a node that takes a second for every call"""
    for _, cost in costs(workloads.antelope()):
        speed = workloads.ANTELOPE_BLOCKS / cost.seconds
        print(f"  {speed:.0f} blocks/s with the start, {status('chaintap.db')['last_seq']} deposits")


def tron() -> None:
    """1,000 Tron blocks of 300 transactions"""
    print_costs_a_block(workloads.tron(), workloads.TRON_BLOCKS)


def tron_follow() -> None:
    """the calls for 40 Tron blocks, one every 3 s, once the scan has caught up"""
    blocks = 40
    workloads.watch_on_tron()
    chain = TronNode(head=30, later=blocks)
    with workloads.in_background(chain) as url, running(f"scan --rpc {url} --watch watch.csv"):
        time.sleep(SLOT_SECONDS)
        chain.calls, chain.started_at = 0, time.monotonic()
        time.sleep(SLOT_SECONDS * blocks + 1)
        calls, reached = chain.calls, status("chaintap.db")["chains"][0]
    print(f"  {calls / blocks:.2f} calls a block; at the end {chain.head() - reached['checkpoint']} are not yet final")


def solana() -> None:
    """300 Solana blocks of 1,800 transactions and 7 MB"""
    print_costs_a_block(workloads.solana(), workloads.SOLANA_BLOCKS)


def solana_follow() -> None:
    """the calls for a minute of such blocks, one every 400 ms, once the scan has caught up"""
    workloads.watch_on_solana()
    chain = SolanaNode(head=100)
    with workloads.in_background(chain) as url, running(f"scan --rpc {url} --watch watch.csv"):
        time.sleep(5)
        chain.calls, chain.blocks_sent, chain.started_at = 0, 0, time.monotonic()
        time.sleep(60)
        blocks = chain.head() - chain.first_head
        print(f"  {chain.calls / blocks:.2f} calls a block, {chain.blocks_sent / blocks:.2f} of them for a whole one")


def errors() -> None:
    """500 light blocks from a node that answers three calls in ten with 16 MB of error"""
    print_costs(workloads.errors())


def cluster() -> None:
    """workers on the PostgreSQL at CHAINTAP_TEST_POSTGRES"""
    one, four, unlimited = (cost.seconds for _, cost in costs(workloads.cluster()))
    print(f"  each limited to 100 calls/s: one takes {one:.1f} s, four {four:.1f} s, {one / four:.2f} times the speed")
    print(f"  four without limits: {workloads.CLUSTER_BLOCKS / unlimited:.0f} blocks/s")


def locks() -> None:
    """how long commits on that PostgreSQL hold their chain's row, and the counter that all chains share"""
    with ExitStack() as stack:
        shape = f"--blocks {workloads.CLUSTER_BLOCKS + 10} {workloads.LIGHT}"
        urls = [stack.enter_context(node(f"{shape} --seed {seed}")) for seed in range(4)]
        for name, endpoints, last in [
            ("four workers on one chain", [(urls[0], "one")] * 4, workloads.CLUSTER_BLOCKS),
            (
                "four chains",
                [(url, f"chain{number}") for number, url in enumerate(urls)],
                workloads.CLUSTER_BLOCKS // 4,
            ),
        ]:
            store = workloads.new_store()
            lines = [f"{workloads.scan_line(url, last)} --name {chain} --store {store}" for url, chain in endpoints]
            with sampling(os.environ["CHAINTAP_TEST_POSTGRES"]) as seen:
                cost = measure(*map(command, lines))
            blocks, events = workloads.CLUSTER_BLOCKS / cost.seconds, status(store)["last_seq"] / cost.seconds
            print(f"  {name}: {blocks:.0f} blocks/s and {events:.0f} events/s, with {cost}")
            print(f"    a chain's row is held {seen.chains_held / len(set(endpoints)):.0%} of the time")
            print(f"    the counter {seen.counter_held:.0%}, and {seen.waiting_for_counter:.2f} commits wait for it")


def addresses() -> None:
    """a million watched addresses"""
    print_costs(workloads.addresses())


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
                block_number, block_hash, {books.FIRST_TIME} + h.seq, hash, kind, asset, "from", "to", amount,
                token_id, address, label, memo, own_funds, verified, role, creditable, tx_fee, nonce, log_index,
                derivation
                FROM hashed h CROSS JOIN events e ON e.seq = 1 + h.seq % {first};
            INSERT INTO settlements SELECT transfer_id, 'deposit', chain, block_number, 'confirmed', NULL, seq, NULL, 0
                FROM events WHERE seq > {first};
            UPDATE events SET chain = 'rare', asset = '{books.RARE_ASSET}', type = '{books.RARE_TYPE}'
                WHERE seq IN ({first + 1}, {count});
            INSERT INTO jobs (name, family, chain_id) VALUES ('rare', 'evm', '5');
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
            print_searches(f"http://127.0.0.1:{port}", count, address)


def print_searches(api: str, count: int, address: str) -> None:
    for name, query in books.searches(count, address).items():
        oldest, newest = (median_millis(f"{api}/v1/events?{query}&newest_first={order}") for order in ("false", "true"))
        print(f"  {name}: {oldest:.1f} ms, and newest first {newest:.1f} ms")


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
    print(f"  http, with another asset listed by SIGHUP every 0.7 s: {follow_over('http', reloads=True)}")


def events() -> None:
    """the API and a webhook with a million events stored"""
    serving(1_000_000)


def store() -> None:
    """a million events and their settlements, copied between a file and that PostgreSQL, and then pruned"""
    count, server = 1_000_000, workloads.new_store()
    with node(f"--blocks 510 {MAINNET_SIZED}") as url:
        chaintap(f"scan --rpc {url} --from 1 --to 500 --watch watch.csv")
    fill(count)
    for name, source, target in [
        ("SQLite to PostgreSQL", "chaintap.db", server),
        ("and back", server, "back.db"),
        ("SQLite to SQLite", "back.db", "backup.db"),
    ]:
        print(f"  {name}: {chaintap(f'store copy --store {source} --to {target}')}", flush=True)
    with closing(sqlite3.connect("back.db")) as db, db:
        # As if the chain had gone on, so that no event is retained for a rewind.
        db.execute("UPDATE jobs SET next_block = 100000")
    before, cost = os.path.getsize("back.db"), chaintap(f"store prune --store back.db --before {count + 1}")
    print(
        f"  pruning all on SQLite: {cost}; the file goes from {before >> 20} to {os.path.getsize('back.db') >> 20} MB"
    )


def reconcile() -> None:
    """100,000 addresses, each with a proof of its coin and a call for its token"""
    for name, cost in books.reconciling().items():
        print(f"  {name}: {cost}")


def descriptors() -> None:
    """the import of 10,000 descriptors, each with two branches and a gap of 20"""
    for name, cost in wallets.importing().items():
        print(f"  {name}: {cost}")


def mempool() -> None:
    """a mempool of 100,000 transactions, and 20 payments into it"""
    print(f"  {wallets.following()}")


def scale() -> None:
    """ten times the usual size; it takes ten minutes, 12 GB of disk and 6 GB of memory"""
    with node("--blocks 1000010 --txs 1 --watched-share 0.1") as url:
        for last in (100_000, 900_000, 1_000_000):
            cost = chaintap(f"scan --rpc {url} --from 1 --to {last} --watch watch.csv --store long.db")
            print(f"  on to block {last:,}: {cost}")
    print_costs(workloads.addresses(10_000_000))
    os.mkdir("events")
    with chdir("events"):
        serving(10_000_000)


BENCHMARKS = [
    export,
    scan,
    quorum,
    catch_up,
    follow,
    antelope,
    tron,
    tron_follow,
    solana,
    solana_follow,
    errors,
    cluster,
    locks,
    outside,
    addresses,
    events,
    store,
    reconcile,
    descriptors,
    mempool,
    scale,
]
BY_NAME = {benchmark.__name__: benchmark for benchmark in BENCHMARKS}


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run")
    parser.add_argument("names", nargs="*", help="the benchmarks to run; without any, all but `scale`")
    parser.add_argument("--against", metavar="BINARY", type=os.path.abspath, help="compare with this chaintap by turns")
    parser.add_argument("--pairs", type=int, default=6, help="the turns that each of the two takes (default: 6)")
    args = parser.parse_args()
    known = list(workloads.BY_NAME if args.against else BY_NAME)
    if not set(args.names) <= set(known):
        parser.error(f"the names are {', '.join(known)}")
    if args.pairs < 1:
        parser.error("--pairs must be at least 1")
    if args.against and not shutil.which(args.against):
        parser.error(f"{args.against} is no program")
    args.names = args.names or [name for name in known if name != "scale"]
    return args


def main() -> None:
    args = arguments()
    for name in args.names:
        print(f"{name}: {f'the product against {args.against}' if args.against else BY_NAME[name].__doc__}", flush=True)
        if unset := [variable for variable in VARIABLES.get(name, []) if variable not in os.environ]:
            print(f"  not run, since {unset[0]} is not set")
            continue
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            if args.against:
                compare(workloads.BY_NAME[name](), args.against, args.pairs)
            else:
                BY_NAME[name]()


if __name__ == "__main__":
    main()
