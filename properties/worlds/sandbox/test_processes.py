"""Every task and stranger of a run, and what really becomes of them. No supervisor is asked."""

import contextlib
import os
import select
import signal
import socket
import struct
import sys
from pathlib import Path

from ....model.events import Exit
from ..simulated.kernel import SIGKILL, killed_by
from . import fake_task
from .processes import (
    PATIENCE,
    Process,
    Stuck,
    pids,
    read_proc,
    start_session,
    status_field,
    wait_until,
)

PYTHON = os.path.realpath(sys.executable)
ARGUMENTS = ("-I", "-S", os.path.abspath(fake_task.__file__))
FIRST_PORT = 18000
_STRANGER = "stranger"


class FakeTask(Process):
    def __init__(self, pid: int, connection: socket.socket, name: str, is_child: bool) -> None:
        super().__init__(pid)
        self.is_reaped_at_once = True  # Another supervisor may take its time over that.
        alloc, _, task = name.partition("/")
        self.alloc: str | None = alloc if task else None  # None: a stranger
        self.task = task or None
        self.is_child = is_child
        self.is_by_hand = False  # in a container that the rig has started again
        self.first_parent = self.parent()
        self.has_port = False
        self.end: Exit | None = None
        self._connection = connection

    def signals(self) -> list[str]:
        """Those that it got since it was last asked. Only SIGKILL ends it without an order."""
        status = read_proc(self.pid, "status")
        pending = int(status_field(status, b"ShdPnd") or b"0", 16)
        pending |= int(status_field(status, b"SigPnd") or b"0", 16)
        if not pending and not self.has_exited():
            return []
        answer = self._order("signals")
        if answer is None:
            self._ended(killed_by(SIGKILL))
            return ["SIGKILL"]
        return [signal.Signals(int(number)).name for number in answer.split()]

    def listen(self, where: int | Path) -> bool:
        """On a port of the pool, or on a path. False if that is taken."""
        if isinstance(where, Path):
            return self._order(f"listen {where}") == ""
        self.has_port = self._order(f"listen {FIRST_PORT + where}") == ""
        return self.has_port

    def read(self, where: str) -> str | None:
        """A file as it sees it: empty if there is none. None if it has died."""
        return self._order(f"read {where}")

    def listed(self, where: str) -> list[str] | None:
        answer = self._order(f"list {where}")
        return None if answer is None else answer.split()

    def create(self, where: str) -> bool:
        """An empty file, which a full disk takes too. False if it has died."""
        if (answer := self._order(f"create {where}")) == "":
            raise Stuck(f"{self.task} cannot create {where}")
        return answer is not None

    def fork(self, own_session: bool) -> bool:
        return self._order("fork setsid" if own_session else "fork") is not None

    def exit(self, code: int) -> None:
        self._order(f"exit {code}")
        self._ended(Exit(code))

    def die_of(self, number: int) -> None:
        is_init = status_field(read_proc(self.pid, "status"), b"NSpid").endswith(b"\t1")
        self._order(f"die {number}")
        self._ended(Exit(128 + number) if is_init else killed_by(number))

    def exhaust_memory(self) -> None:
        """Only for one that has a memory limit."""
        self._order("exhaust_memory")
        self._ended(killed_by(SIGKILL, oom=True))

    def _order(self, order: str) -> str | None:
        """The answer, or None if it died instead."""
        try:
            self._connection.send(order.encode(), socket.MSG_NOSIGNAL)
            answer = self._connection.recv(1 << 16)
        except ConnectionError:
            return None
        except TimeoutError:
            raise Stuck(f"process {self.pid} does not answer the order {order!r}") from None
        return answer.decode().removeprefix("done ") if answer else None

    def _ended(self, end: Exit) -> None:
        self.await_end() if self.is_reaped_at_once else self.has_exited(PATIENCE)
        self._connection.close()
        self.end = end


class TestProcesses:
    def __init__(self) -> None:
        self._processes: list[FakeTask] = []
        self._unreported: list[FakeTask] = []
        self._listeners = [_listening(fake_task.ADDRESS)]

    def listen_at(self, path: Path) -> None:
        """For tasks in a network of their own, which any user may run."""
        self._listeners.append(_listening(bytes(path)))
        path.chmod(0o777)

    def living(self) -> list[FakeTask]:
        """Oldest first. One that was killed stays until its `signals` have shown that."""
        self._processes = [process for process in self._processes if process.end is None]
        return self._processes

    def of(self, alloc: str | None, task: str | None, *, children: bool = False) -> list[FakeTask]:
        wanted = alloc, task, children
        return [each for each in self.living() if (each.alloc, each.task, each.is_child) == wanted]

    def arrivals(self) -> list[FakeTask]:
        """The copies of tasks that have begun since the last call, by the process table."""
        self.accept_all()
        arrived, self._unreported = self._unreported, []
        return [each for each in arrived if each.task and not each.is_child]

    def add_stranger(self) -> FakeTask:
        pid = start_session([PYTHON, *ARGUMENTS, _STRANGER])

        def has_connected() -> bool:
            self.accept_all()
            return any(each.pid == pid for each in self.living())

        wait_until(has_connected, "a stranger to start")
        return next(each for each in self.living() if each.pid == pid)

    def add_child(self, parent: FakeTask, own_session: bool) -> None:
        parent.fork(own_session)
        self.accept_all()

    def note_all_killed(self) -> None:
        """Reading the signals of a killed process records its end."""
        for process in self.living():
            process.signals()

    def accept_all(self) -> None:
        def all_connected() -> bool:
            expected = self._is_anyone_expected()
            while ready := select.select(self._listeners, [], [], 0.005 if expected else 0)[0]:
                self._accept(ready[0])
                expected = self._is_anyone_expected()
            return not expected

        wait_until(all_connected, "a process that has started to connect")

    def _is_anyone_expected(self) -> bool:
        known = {process.pid for process in self.living()}
        for pid in set(pids()) - known:
            words = read_proc(pid, "cmdline")
            # A live process has no command line only while it is within exec, or exit.
            if _name_in(words) or (not words and _is_alive(pid)):
                return True
        return False

    def _accept(self, listener: socket.socket) -> None:
        connection, _ = listener.accept()
        connection.settimeout(PATIENCE)
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        pid = struct.unpack("iII", credentials)[0]
        with contextlib.suppress(ProcessLookupError, ConnectionError):
            role = connection.recv(16)
            if name := _name_in(read_proc(pid, "cmdline")):
                process = FakeTask(pid, connection, name, role == b"child")
                self._processes.append(process)
                self._unreported.append(process)


def _listening(address: bytes) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    listener.bind(address)
    listener.listen(256)
    return listener


def _name_in(command_line: bytes) -> str | None:
    words = os.fsdecode(command_line).split("\0")
    return words[4] if tuple(words[1:4]) == ARGUMENTS else None


def _is_alive(pid: int) -> bool:
    return status_field(read_proc(pid, "status"), b"State")[:1] not in (b"", b"Z", b"X")
