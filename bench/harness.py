"""Runs processes on loopback and measures them."""

import json
import os
import socket
import subprocess
import sys
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BENCH = Path(__file__).resolve().parent
CHAINTAP = str(BENCH.parent / "target/release/chaintap")
# The product has no node to serve, so this is a build with the feature `test-node`.
NODE = os.path.abspath(os.environ.get("CHAINTAP_BENCH_NODE") or BENCH.parent / "target/bench/chaintap-node")


@dataclass(order=True)
class Cost:
    seconds: float
    cpu_seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.cpu_seconds:.2f} CPU-s, {self.megabytes:.0f} MB"


def measure(*commands: list[str]) -> Cost:
    """Runs the commands at once. Each must succeed."""
    figures = subprocess.check_output([sys.executable, BENCH / "meter.py", json.dumps(commands)])
    return Cost(*map(float, figures.split()))


def command(line: str, program: str = CHAINTAP) -> list[str]:
    return [program, *line.split(), "--log-level", "error"]


def chaintap(line: str, program: str = CHAINTAP) -> Cost:
    return measure(command(line, program))


@contextmanager
def running(line: str, program: str = CHAINTAP) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(command(line, program), stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def node(shape: str) -> Iterator[str]:
    """Serves the built-in chain, and writes its watched addresses to watch.csv."""
    with running(f"demo-node {shape}", NODE) as process:
        assert process.stdout
        url = process.stdout.readline().strip()
        Path("watch.csv").write_bytes(fetch(f"{url}/watched.csv"))
        yield url


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def fetch(url: str) -> bytes:
    with urllib.request.urlopen(url) as response:
        return bytes(response.read())


def status(store: str) -> Any:
    return json.loads(subprocess.check_output(command(f"status --json --store {store}")))
