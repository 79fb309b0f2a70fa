"""A node's proxy that answers many calls for a block with 16 MB of error."""

import json
import random
import urllib.request
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FILLER = "x" * (16 << 20)
SHARE = 0.3
# By the URL's path: the status and the body.
ERRORS = {
    "/page": (502, f"<html>{FILLER}</html>".encode()),
    "/json": (200, json.dumps({"jsonrpc": "2.0", "id": 1, "error": {"code": -32000, "message": FILLER}}).encode()),
    "/result": (200, json.dumps({"jsonrpc": "2.0", "id": 1, "result": FILLER}).encode()),
}


def proxy(node: str) -> ThreadingHTTPServer:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            call = self.rfile.read(int(self.headers["content-length"]))
            if b'"0x' in call and random.random() < SHARE:
                status, body = ERRORS[self.path]
            else:
                with urllib.request.urlopen(node, call) as reply:
                    status, body = 200, reply.read()
            self.send_response(status)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def handle(self) -> None:
            # The scan hangs up on an error once it has its start.
            with suppress(ConnectionError):
                super().handle()

        def log_message(self, format: str, *args: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 1024

    return Server(("127.0.0.1", 0), Handler)
