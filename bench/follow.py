"""Follows anvil as it mines every two seconds, and counts the calls and the delay of each deposit."""

import itertools
import json
import os
import signal
import subprocess
import threading
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness import free_port, running, status

TOOLS = Path(__file__).resolve().parent.parent / "target/tools"
CUSTOMER = "0x00000000000000000000000000000000000c0ffe"
BLOCKS = 40
# No multiple of the block time, so that reloads fall at every point between two blocks.
RELOAD_SECONDS = 0.7


def call(port: int, method: str, *params: Any) -> Any:
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
    request = urllib.request.Request(f"http://127.0.0.1:{port}", body, {"content-type": "application/json"})
    with urllib.request.urlopen(request) as response:
        return json.load(response)["result"]


@contextmanager
def anvil() -> Iterator[int]:
    """Its final block moves with every new one, which is the dearest case."""
    port, program = free_port(), next(TOOLS.glob("node_modules/@foundry-rs/anvil-*/bin/anvil"))
    options = f"--host 127.0.0.1 --port {port} --block-time 2 --slots-in-an-epoch 2 --silent"
    with subprocess.Popen([program, *options.split()]) as process:
        try:
            time.sleep(1)
            yield port
        finally:
            process.kill()


def note_sightings(port: int, seen_at: dict[int, float]) -> None:
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/v1/events/stream") as stream:
        for line in stream:
            if line.startswith(b"data: "):
                event = json.loads(line[6:])
                seen_at.setdefault(event["block_number"], time.monotonic())
                if len(seen_at) == BLOCKS:
                    return


def pay_in_each_block(port: int) -> dict[int, float]:
    """Returns the last moment at which each block was not there yet."""
    payer, missing_at = call(port, "eth_accounts")[0], {}
    for _ in range(BLOCKS):
        head, looked_at = call(port, "eth_blockNumber"), time.monotonic()
        call(port, "eth_sendTransaction", {"from": payer, "to": CUSTOMER, "value": "0x1"})
        while (now := time.monotonic()) and call(port, "eth_blockNumber") == head:
            looked_at = now
            time.sleep(0.01)
        missing_at[int(head, 16) + 1] = looked_at
    return missing_at


def keep_listing_assets(scan: subprocess.Popen[str]) -> None:
    for number in itertools.takewhile(lambda _: scan.poll() is None, itertools.count(1)):
        Path("edited.csv").write_text(f"native\n0x{number:040x}\n")
        os.replace("edited.csv", "assets.csv")
        scan.send_signal(signal.SIGHUP)
        time.sleep(RELOAD_SECONDS)


def follow_over(scheme: str, reloads: bool = False) -> str:
    """The calls are all since the start, the scan's own first ones too."""
    Path("watch.csv").write_text(CUSTOMER)
    Path("assets.csv").write_text("native")
    api = free_port()
    store, seen_at = f"{api}.db", dict[int, float]()
    flags = f"--watch watch.csv --assets assets.csv --store {store} --listen {api}"
    with anvil() as port, running(f"scan --rpc {scheme}://127.0.0.1:{port} {flags}") as scan:
        time.sleep(0.5)
        if reloads:
            threading.Thread(target=keep_listing_assets, args=[scan], daemon=True).start()
        threading.Thread(target=note_sightings, args=[api, seen_at], daemon=True).start()
        missing_at = pay_in_each_block(port)
        time.sleep(1.2)
        chain = status(store)["chains"][0]
    delays = sorted(seen_at[block] - at for block, at in missing_at.items())
    lateness = f"a deposit is seen after {delays[BLOCKS // 2]:.2f} s, at most {delays[-1]:.2f} s"
    assert reloads == any(incident["kind"] == "assets" for incident in chain["incidents"])
    # Each reload counts its calls anew.
    calls = chain["workers"][0]["endpoints"][0]["calls"]
    return lateness if reloads else f"{calls / BLOCKS:.2f} calls a block; {lateness}"
