"""Hears what tasks and strangers say of themselves, and writes it in the ledger."""

import asyncio
import contextlib
import signal
import socket
import struct
import time
from collections.abc import Callable
from typing import NamedTuple

from .ledger import Ledger, Lifetime
from .task_program import ADDRESS


class _Speaker(NamedTuple):
    lifetime: Lifetime
    role: str
    job: str
    name: str


class TaskListener:
    def __init__(self, ledger: Ledger) -> None:
        self.on_end: Callable[[Lifetime], None] = lambda _: None
        """Called when the main process of a task has ended."""
        self._ledger, self._loop = ledger, asyncio.get_running_loop()
        self._speakers: dict[socket.socket, _Speaker | None] = {}  # oldest first
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)
        self._socket.bind(ADDRESS)
        self._socket.listen(1024)
        self._loop.add_reader(self._socket, self.catch_up)

    def catch_up(self) -> float:
        """Afterwards the ledger has all that happened before the call. Returns the time."""
        with contextlib.suppress(BlockingIOError):
            while True:
                connection, _ = self._socket.accept()
                connection.setblocking(False)
                self._speakers[connection] = None
                self._loop.add_reader(connection, self.catch_up)
        for connection in list(self._speakers):
            with contextlib.suppress(BlockingIOError):
                while words := connection.recv(1024).decode().split():
                    self._hear(connection, words)
                self._hear_end(connection)
        return time.monotonic()

    def _hear(self, connection: socket.socket, words: list[str]) -> None:
        if (speaker := self._speakers[connection]) is None:
            credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            self._speakers[connection] = self._meet(struct.unpack("iII", credentials)[0], *words)
        elif words[0] == "exit":
            speaker.lifetime.code = int(words[1])
        else:
            name = next((each.name for each in signal.Signals if each == int(words[1])), words[1])
            speaker.lifetime.signals.append((time.monotonic(), name))
            self._ledger.tell(f"{speaker.name} gets {name}", speaker.job)

    def _meet(self, pid: int, role: str, job: str, alloc: str, task: str, company: str) -> _Speaker:
        ledger = self._ledger
        lifetime = Lifetime(pid, time.monotonic(), had_company=company == "beside")
        if role == "stranger":
            ledger.strangers.append(lifetime)
            return _Speaker(lifetime, role, "", f"the stranger with PID {pid}")
        truth, name = ledger.allocation(job, alloc), f"{alloc[:8]} {task} (PID {pid})"
        if role == "child":
            truth.children.setdefault(task, []).append(lifetime)
            return _Speaker(lifetime, role, job, f"the child of {name}")
        truth.runs.setdefault(task, []).append(lifetime)
        ledger.counts["task_starts"] += 1
        ledger.tell(f"{name} starts", job)
        return _Speaker(lifetime, role, job, name)

    def _hear_end(self, connection: socket.socket) -> None:
        self._loop.remove_reader(connection)
        connection.close()
        if speaker := self._speakers.pop(connection):
            lifetime = speaker.lifetime
            lifetime.ended = time.monotonic()
            how = "is killed" if lifetime.code is None else f"exits with {lifetime.code}"
            self._ledger.tell(f"{speaker.name} {how}", speaker.job)
            if speaker.role == "main":
                self.on_end(lifetime)
