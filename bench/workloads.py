"""The work that is measured, for any build of chaintap.

A workload starts its nodes, writes its lists to CSV files in the current folder, and yields its cases by name. The
cases run in their order, in a folder that holds those files and what the cases before have left.
"""

import os
import random
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from http.server import ThreadingHTTPServer
from pathlib import Path

from antelope import Node as AntelopeNode
from harness import Cost, chaintap, command, fetch, measure, node
from solana import FINALITY as SOLANA_FINALITY
from solana import WATCHED_IN_BASE58 as SOLANA_WATCHED
from solana import Node as SolanaNode
from tron import FINALITY as TRON_FINALITY
from tron import WATCHED as TRON_WATCHED
from tron import Node as TronNode
from verbose import ERRORS, Proxy

# Is given the path of the program.
Case = Callable[[str], Cost]
Cases = dict[str, Case]
Workload = AbstractContextManager[Cases]

MAINNET_SIZED = "--txs 200 --watched-share 0.02"
LIGHT = "--txs 12 --watched-share 0.05"
EXPORTED_BLOCKS = 1000
EXPORTED = f"--blocks {EXPORTED_BLOCKS + 10} {MAINNET_SIZED}"
PROVIDER = "/latency=100/tail=0.01/slots=64"
SCAN_BLOCKS = (300, 3000)
QUORUM_BLOCKS = 300
CATCH_UP_BLOCKS = 4000
ANTELOPE_BLOCKS = 8000
TRON_BLOCKS = 1000
SOLANA_BLOCKS = 300
CLUSTER_BLOCKS = 20_000


def scan_line(rpc: str, blocks: int) -> str:
    return f"scan --rpc {rpc} --from 1 --to {blocks} --watch watch.csv"


def scanning(rpc: str, blocks: int, flags: str = "") -> Case:
    return partial(chaintap, f"{scan_line(rpc, blocks)} {flags}")


def exporting(rpc: str, blocks: int) -> Case:
    return partial(chaintap, f"export --rpc {rpc} --from 1 --to {blocks} --out out")


@contextmanager
def in_background(server: ThreadingHTTPServer) -> Iterator[str]:
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()


def export_line(url: str, out: str) -> str:
    return f"export --rpc {url} --from 1 --to {EXPORTED_BLOCKS} --datasets blocks,transactions,logs --out {out}"


@contextmanager
def export() -> Iterator[Cases]:
    with node(EXPORTED) as url:
        yield {"1000 blocks": partial(chaintap, export_line(url, "out"))}


@contextmanager
def scan() -> Iterator[Cases]:
    with node(f"--blocks {max(SCAN_BLOCKS) + 10} {MAINNET_SIZED}") as url:
        yield {f"{blocks} blocks": scanning(url, blocks, f"--store {blocks}.db") for blocks in SCAN_BLOCKS}


@contextmanager
def quorum() -> Iterator[Cases]:
    with node(f"--blocks {QUORUM_BLOCKS + 10} {MAINNET_SIZED}") as url:
        rpc = f"{url}/worker=1 --rpc {url}/worker=2"
        yield {
            f"a quorum of {size}": scanning(rpc, QUORUM_BLOCKS, f"--quorum {size} --store {size}.db") for size in (1, 2)
        }


@contextmanager
def catch_up() -> Iterator[Cases]:
    with node(f"--blocks {CATCH_UP_BLOCKS + 10} {LIGHT}") as url:
        yield {f"{CATCH_UP_BLOCKS} blocks": scanning(f"{url}{PROVIDER}", CATCH_UP_BLOCKS)}


@contextmanager
def antelope() -> Iterator[Cases]:
    Path("watch.csv").write_text("exchange\n")
    with in_background(AntelopeNode(ANTELOPE_BLOCKS)) as url:
        yield {f"{ANTELOPE_BLOCKS} blocks": scanning(url, ANTELOPE_BLOCKS)}


def watch_on_tron() -> None:
    Path("watch.csv").write_text("\n".join(address.hex() for address in TRON_WATCHED))


@contextmanager
def tron() -> Iterator[Cases]:
    watch_on_tron()
    with in_background(TronNode(TRON_BLOCKS + TRON_FINALITY)) as url:
        yield {
            "scan": scanning(url, TRON_BLOCKS),
            "export of all four datasets": exporting(url, TRON_BLOCKS),
        }


def watch_on_solana() -> None:
    Path("watch.csv").write_text("\n".join(SOLANA_WATCHED))


@contextmanager
def solana() -> Iterator[Cases]:
    watch_on_solana()
    with in_background(SolanaNode(SOLANA_BLOCKS + SOLANA_FINALITY)) as url:
        yield {
            "scan": scanning(url, SOLANA_BLOCKS),
            "scan of compressed replies": scanning(f"{url}/gzip", SOLANA_BLOCKS, "--store gzip.db"),
            "export of all three datasets": exporting(url, SOLANA_BLOCKS),
        }


@contextmanager
def errors() -> Iterator[Cases]:
    with node(f"--blocks 510 {LIGHT}") as honest, in_background(Proxy(honest)) as url:
        yield {path[1:]: scanning(f"{url}{path}", 500, f"--store {path[1:]}.db") for path in ERRORS}


def new_store() -> str:
    return f"{os.environ['CHAINTAP_TEST_POSTGRES']}?schema=bench_{random.getrandbits(40)}"


def workers(count: int, endpoint: str, blocks: int, program: str) -> Cost:
    """They share a new schema. Each has a path of its own at the node, and so its own limit."""
    store = new_store()
    lines = [scan_line(f"{endpoint}/worker={count}{number}", blocks) for number in range(count)]
    return measure(*(command(f"{line} --store {store}", program) for line in lines))


@contextmanager
def cluster() -> Iterator[Cases]:
    with node(f"--blocks {CLUSTER_BLOCKS + 10} {LIGHT}") as url:
        limited = f"{url}/latency=50/rate=100"
        yield {
            "one limited worker": partial(workers, 1, limited, 3000),
            "four limited workers": partial(workers, 4, limited, 3000),
            "four without limits": partial(workers, 4, url, CLUSTER_BLOCKS),
        }


def outside_nodes() -> tuple[str, str]:
    return os.environ["CHAINTAP_BENCH_MAINNET_SIZED"], os.environ["CHAINTAP_BENCH_LIGHT"]


@contextmanager
def outside() -> Iterator[Cases]:
    """The nodes must serve their watched addresses, and take faults in their paths, as the built-in one does."""
    mainnet_sized, light = outside_nodes()
    Path("watch.csv").write_bytes(fetch(f"{mainnet_sized}/watched.csv"))
    Path("light.csv").write_bytes(fetch(f"{light}/watched.csv"))
    catching_up = f"scan --rpc {light}{PROVIDER} --from 1 --to {CATCH_UP_BLOCKS} --watch light.csv --store light.db"
    yield {
        "export": partial(chaintap, export_line(mainnet_sized, "out")),
        "scan": scanning(mainnet_sized, EXPORTED_BLOCKS),
        "catch-up": partial(chaintap, catching_up),
    }


@contextmanager
def addresses(count: int = 1_000_000) -> Iterator[Cases]:
    with open("many.csv", "w") as file:
        file.writelines(f"0x{random.getrandbits(160):040x},customer {number}\n" for number in range(count))
    with node(f"--blocks 510 {MAINNET_SIZED}") as url:
        yield {
            "500 blocks with 42 addresses": scanning(url, 500, "--store few.db"),
            f"importing {count:,}": partial(chaintap, "watch import many.csv"),
            "500 blocks with them, loading included": scanning(url, 500),
        }


ALL: list[Callable[[], Workload]] = [
    export,
    scan,
    quorum,
    catch_up,
    antelope,
    tron,
    solana,
    errors,
    addresses,
    cluster,
    outside,
]
BY_NAME = {workload.__name__: workload for workload in ALL}
