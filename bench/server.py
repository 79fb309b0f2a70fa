"""The HTTP server under each made-up node, and the encodings that they share."""

import json
from abc import ABC, abstractmethod
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

GZIP_MAGIC = b"\x1f\x8b"


def compact(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


class Server(ThreadingHTTPServer, ABC):
    """It listens on a free port of the loopback."""

    request_queue_size = 1024

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)

    @abstractmethod
    def reply(self, path: str, call: bytes) -> tuple[int, bytes]:
        """Returns the status and the body, which may be compressed with gzip."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def do_POST(self) -> None:
        status, body = self.server.reply(self.path, self.rfile.read(int(self.headers["content-length"])))
        self.send_response(status)
        self.send_header("content-length", str(len(body)))
        if body.startswith(GZIP_MAGIC):
            self.send_header("content-encoding", "gzip")
        self.end_headers()
        self.wfile.write(body)

    def handle(self) -> None:
        # The client hangs up on a call that it has cancelled, and on an error once it has its start.
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        pass
