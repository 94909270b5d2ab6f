"""A page that counts its visits in Redis. It needs only Python's standard library."""

import os
import signal
import socket
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

RELEASE = os.environ["RELEASE"]


def count_visit() -> int:
    # A template keeps this file up to date, so Redis may move while the app runs.
    host, _, port = Path("local/redis-address").read_text().rpartition(":")
    with socket.create_connection((host, int(port)), timeout=2) as redis:
        redis.sendall(b"INCR visits\r\n")
        return int(redis.recv(64).removeprefix(b":"))


class Page(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path == "/health":
            self.answer(200, "ok")
            return
        try:
            visit = count_visit()
        except (OSError, ValueError):
            self.answer(503, "Redis is away")
        else:
            instance = os.environ["NOMAD_ALLOC_INDEX"]
            self.answer(200, f"visit {visit}, release {RELEASE}, instance {instance}")

    def answer(self, status: int, text: str) -> None:
        self.send_response(status)
        self.end_headers()
        self.wfile.write(f"{text}\n".encode())


if RELEASE == "broken":
    sys.exit("this release cannot start")
signal.signal(signal.SIGINT, signal.SIG_DFL)
address = os.environ["HOST"], int(os.environ["PORT"])
ThreadingHTTPServer(address, Page).serve_forever()
