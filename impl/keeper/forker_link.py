"""The keeper's connection to its forker, which it starts, and starts again if it has died."""

import contextlib
import marshal
import os
import socket
import sys
import time

from .forker import DESCRIPTOR, FORK, MAX_MESSAGE_BYTES
from .launch import Launch

NOT_FORKED = -1
SUSPECTED_SECONDS = 60

_SCRIPT = os.path.join(os.path.dirname(__file__), "__main__.py")


class ForkerLink:
    def __init__(self) -> None:
        self._socket: socket.socket | None = None
        self._suspected_until = 0.0
        with contextlib.suppress(OSError):  # now, so that no task waits for it
            self._socket = _start()

    def fork(self, launches: list[Launch]) -> list[int | None]:
        """A PID for each, or NOT_FORKED. None: the forker died, and may have made that child."""
        orders = {launch: marshal.dumps(tuple(launch.program)) for launch in launches}
        fitting = {key: order for key, order in orders.items() if len(order) <= MAX_MESSAGE_BYTES}
        trusted = time.monotonic() >= self._suspected_until
        pids = self._ask(fitting) if fitting and trusted else {}
        return [pids.get(launch, NOT_FORKED) for launch in launches]

    def suspect(self) -> None:
        """A start was lost, and is tried again. If the forker caused it, that would never end."""
        self._suspected_until = time.monotonic() + SUSPECTED_SECONDS

    def _ask(self, orders: dict[Launch, bytes]) -> dict[Launch, int | None]:
        try:
            forker = self._socket = self._socket or _start()
            for launch, order in orders.items():
                socket.send_fds(forker, [order], launch.descriptors + launch.birthplace)
            forker.send(FORK)
        except OSError:
            self._disconnect()
            return {}
        try:
            return dict(zip(orders, marshal.loads(forker.recv(MAX_MESSAGE_BYTES)), strict=True))
        except (OSError, EOFError):
            self._disconnect()
            self.suspect()
            return dict.fromkeys(orders)

    def _disconnect(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None


def _start() -> socket.socket:
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with ours, theirs:
        command = [sys.executable, "-I", "-S", _SCRIPT]
        passing = [(os.POSIX_SPAWN_DUP2, theirs.fileno(), DESCRIPTOR)]
        os.posix_spawn(sys.executable, command, os.environ, file_actions=passing)
        return ours.dup()
