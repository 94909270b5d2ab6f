"""The server behind every health check. A request stays unanswered until its check is to fail."""

import contextlib
import select
import socket

from ....formats.job_parts import HOUR, SECOND
from ..sandbox.jobs import CHECK_PORT, HttpCheck
from ..sandbox.processes import PATIENCE

CHECK = HttpCheck(
    {"Interval": SECOND // 100, "Timeout": HOUR, "CheckRestart": {"Limit": 1, "Grace": 0}}
)

_FAILURE = b"HTTP/1.1 500 Failing\r\nContent-Length: 0\r\n\r\n"


class CheckServer:
    def __init__(self) -> None:
        self._listener = socket.create_server(("127.0.0.1", CHECK_PORT), backlog=4096)
        self._unread: list[socket.socket] = []
        self._waiting: dict[str, list[socket.socket]] = {}

    def fail(self, path: str) -> None:
        """Answer the requests for this path that have come so far."""
        while select.select([self._listener], [], [], 0)[0]:
            self._unread.append(self._listener.accept()[0])
        for connection in list(self._unread):
            self._read(connection)
        for connection in self._waiting.pop(path, ()):
            with connection, contextlib.suppress(ConnectionError):
                connection.settimeout(PATIENCE)
                connection.send(_FAILURE, socket.MSG_NOSIGNAL)

    def _read(self, connection: socket.socket) -> None:
        try:
            words = connection.recv(4096, socket.MSG_DONTWAIT).decode().split()
        except BlockingIOError:
            return
        except ConnectionError:
            words = []
        self._unread.remove(connection)
        if words:
            self._waiting.setdefault(words[1], []).append(connection)
        else:
            connection.close()
