"""What a subject's checks ask. It answers that all is well, but for the checks that are to fail."""

import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer

from ....formats.job_parts import SECOND
from ..sandbox.jobs import HttpCheck

# Nomad takes no shorter interval, and counts a check as failing until its first answer.
_TIMINGS = {
    "Interval": SECOND,
    "Timeout": 5 * SECOND,
    "CheckRestart": {"Limit": 2, "Grace": SECOND},
}


class CheckTarget(HTTPServer):
    """It has one thread, since a new one might take the PID that is meant for a stranger."""

    request_queue_size = 256

    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", port), _CheckRequest)
        self.check = HttpCheck(_TIMINGS, port, is_reserved=True)
        self.failing: set[str] = set()  # paths
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def server_bind(self) -> None:
        """Without the look-up of its own name."""
        self.socket.bind(self.server_address)

    def handle_error(self, *_: object) -> None:
        """An agent may be killed while it asks."""


class _CheckRequest(BaseHTTPRequestHandler):
    server: CheckTarget
    timeout = 0.5

    def do_GET(self) -> None:
        is_failing = self.path in self.server.failing
        self.send_response_only(HTTPStatus.INTERNAL_SERVER_ERROR if is_failing else HTTPStatus.OK)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_: object) -> None: ...
