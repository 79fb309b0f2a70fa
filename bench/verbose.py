"""A node's proxy that answers many calls for a block with 16 MB of error."""

import json
import random
import urllib.request

from server import Server

FILLER = "x" * (16 << 20)
SHARE = 0.3
# By the URL's path: the status and the body.
ERRORS = {
    "/page": (502, f"<html>{FILLER}</html>".encode()),
    "/json": (200, json.dumps({"jsonrpc": "2.0", "id": 1, "error": {"code": -32000, "message": FILLER}}).encode()),
    "/result": (200, json.dumps({"jsonrpc": "2.0", "id": 1, "result": FILLER}).encode()),
}


class Proxy(Server):
    def __init__(self, node: str) -> None:
        super().__init__()
        self.node = node

    def reply(self, path: str, call: bytes) -> tuple[int, bytes]:
        if b'"0x' in call and random.random() < SHARE:
            return ERRORS[path]
        with urllib.request.urlopen(self.node, call) as reply:
            return 200, reply.read()
