"""The import of many descriptors, and a full mempool."""

import json
import os
import re
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Any

from harness import Cost, chaintap, command, running
from server import Server, compact

DESCRIPTORS = 10_000
TRANSACTIONS = 100_000
PAYMENTS = 20
# Bitcoin's regtest, whose first header is all that the node has.
GENESIS_HASH = "0f9188f13cb7b2c71f2a335e3a4fc328bf5beb436012afca590b1a11466e2206"
GENESIS_ROOT = "3ba3edfd7a7b12b27ac72c3e67768f617fc81bc3888a51323a9fb8aa4b1e5e4a"
GENESIS_HEADER = f"01000000{0:064}{GENESIS_ROOT}dae5494dffff7f2002000000"
OUR_ADDRESS = "bcrt1qqyqszqgpqyqszqgpqyqszqgpqyqszqgpvxat9t"
OUR_KEY_HASH = bytes([1] * 20)
# The account of BIP 49's test vectors.
TPUB = "tpubDD7tXK8KeQ3YY83yWq755fHY2JW8Ha8Q765tknUM5rSvjPcGWfUppDFMpQ1ScziKfW3ZNtZvAD7M3u7bSs7HofjTD3KP3YxPK7X6hwV8Rk2"


def transaction(payee: bytes) -> tuple[str, str]:
    """The id and the bytes of a segwit transaction of 520 bytes, with three inputs and two outputs."""
    inputs = b"\x03" + b"".join(os.urandom(32) + bytes(5) + b"\xfd\xff\xff\xff" for _ in range(3))
    outputs = b"\x02" + b"".join(
        (50_000).to_bytes(8, "little") + b"\x16\x00\x14" + to for to in (payee, os.urandom(20))
    )
    witnesses = (b"\x02\x48" + bytes(72) + b"\x21" + bytes(33)) * 3
    version, lock_time = (2).to_bytes(4, "little"), bytes(4)
    txid = sha256(sha256(version + inputs + outputs + lock_time).digest()).digest()[::-1]
    return txid.hex(), (version + b"\x00\x01" + inputs + outputs + witnesses + lock_time).hex()


class Node(Server):
    """A Bitcoin node with a mempool and no block that is final."""

    def __init__(self) -> None:
        super().__init__()
        self.mempool: dict[str, str] = {}
        self.fetches: Counter[str] = Counter()
        threading.Thread(target=self.serve_forever, daemon=True).start()
        self.scan = f"scan --rpc http://127.0.0.1:{self.server_port} --from 1"

    def answer(self, call: Any) -> object:
        match call["method"]:
            case "getblockhash":
                return {"id": call["id"], "result": GENESIS_HASH}
            case "getblockheader":
                return {"id": call["id"], "result": GENESIS_HEADER}
            case "getblockchaininfo":
                return {"id": call["id"], "result": {"blocks": 0, "bestblockhash": GENESIS_HASH}}
            case "getrawmempool":
                return {"id": call["id"], "result": list(self.mempool)}
            case "getrawtransaction":
                self.fetches[call["params"][0]] += 1
                return {"id": call["id"], "result": self.mempool[call["params"][0]]}
        return {"id": call["id"], "error": {"code": -32601, "message": "Method not found"}}

    def reply(self, path: str, call: bytes) -> tuple[int, bytes]:
        calls = json.loads(call)
        return 200, compact([self.answer(one) for one in calls] if isinstance(calls, list) else self.answer(calls))


def wait_until(holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def printed(line: str) -> str:
    return subprocess.run(command(line), capture_output=True, text=True, check=False).stdout


def importing() -> dict[str, Cost]:
    """Into a store that has its chain, so that every address is derived."""
    forms = {
        "wpkh": "wpkh({0}/<0;1>/*)",
        "tr": "tr({0}/<0;1>/*)",
        "2 of 3": "wsh(sortedmulti(2,{0}/1/<0;1>/*,{0}/2/<0;1>/*,{0}/3/<0;1>/*))",
    }
    node, costs = Node(), {}
    for number, (name, form) in enumerate(forms.items()):
        store = f"--store {number}.db"
        with running(f"{node.scan} {store}"):
            wait_until(lambda: "bitcoin-regtest" in printed(f"status {store}"))  # noqa: B023
        Path("wallets.txt").write_text("".join(form.format(f"{TPUB}/{shop}") + "\n" for shop in range(DESCRIPTORS)))
        costs[name] = chaintap(f"watch import wallets.txt --gap 20 {store}")
        assert printed(f"watch list {store}").count(",bitcoin-regtest,") == DESCRIPTORS * (1 + 2 * 20)
    return costs


def peak_megabytes(process: subprocess.Popen[str]) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]) / 1024


def following() -> str:
    """The first payments come while the mempool is still being fetched."""
    node = Node()
    node.mempool.update(transaction(os.urandom(20)) for _ in range(TRANSACTIONS))
    chaintap(f"watch add {OUR_ADDRESS}")
    with running(node.scan) as scan:
        time.sleep(5)
        without = peak_megabytes(scan)
    with running(f"{node.scan} --mempool") as scan, running("notices --follow") as notices:
        assert notices.stdout
        wait_until(lambda: node.fetches)
        delays = []
        for turn in range(PAYMENTS):
            txid, raw = transaction(OUR_KEY_HASH)
            node.mempool[txid], sent = raw, time.monotonic()
            assert json.loads(notices.stdout.readline())["tx_hash"] == txid
            delays.append(time.monotonic() - sent)
            # Each new address has the whole mempool looked through again.
            chaintap(f"watch add wpkh({TPUB}/{turn}/0/*)")
            time.sleep(turn / PAYMENTS)
        wait_until(lambda: len(node.fetches) == len(node.mempool))
        more = peak_megabytes(scan) - without
    twice = node.fetches.total() - len(node.fetches)
    median = sorted(delays)[PAYMENTS // 2]
    return f"{more:.0f} MB more, {twice} fetched twice; a notice after {median:.2f} s, at most {max(delays):.2f} s"
