"""Processes as the kernel shows them. All of this is for use inside the rig's own namespaces."""

import contextlib
import os
import select
import signal
import subprocess
import time
from collections.abc import Callable, Sequence

from ....impl.keeper.kernel import pidfd_open, pidfd_send_signal

_P_PIDFD = 3

PATIENCE = 120.0
"""Seconds for anything that should take milliseconds. Nothing is tried again after them."""


class Stuck(Exception):
    """The run cannot go on. The message says what went wrong."""


def start_session(command: Sequence[str]) -> int:
    """The PID of a child with a session of its own and no environment. The caller reaps it."""
    child = subprocess.Popen(command, env={}, start_new_session=True)
    child.returncode = 0  # or `subprocess` would reap it, at a time of its own choosing
    return child.pid


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline, pause = time.monotonic() + PATIENCE, 0.0002
    while not condition():
        if time.monotonic() > deadline:
            raise Stuck(f"waited {PATIENCE:g} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.02)


def pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdecimal()]


def read_proc(pid: int, name: str) -> bytes:
    """Empty if the process is gone."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        descriptor = os.open(f"/proc/{pid}/{name}", os.O_RDONLY)
        try:
            return os.read(descriptor, 1 << 16)
        finally:
            os.close(descriptor)
    return b""


def status_field(status: bytes, name: bytes) -> bytes:
    return status.partition(b"\n" + name + b":\t")[2].partition(b"\n")[0]


def is_anyone_busy(but: int) -> bool:
    """Whether a thread of any other process is running, or waits for a CPU or a disk."""
    for pid in set(pids()) - {but}:
        with contextlib.suppress(OSError):
            for thread in os.listdir(f"/proc/{pid}/task"):
                if read_proc(pid, f"task/{thread}/stat").rpartition(b") ")[2][:1] in (b"R", b"D"):
                    return True
    return False


class Process:
    """One process, held by a pidfd. Raises ProcessLookupError if there is none."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._pidfd = pidfd_open(pid)

    def __del__(self) -> None:
        if hasattr(self, "_pidfd"):
            os.close(self._pidfd)

    def parent(self) -> int:
        return int(status_field(read_proc(self.pid, "status"), b"PPid") or 0)

    def has_exited(self, patience: float = 0) -> bool:
        poll = select.poll()
        poll.register(self._pidfd, select.POLLIN)
        return bool(poll.poll(patience * 1000))

    def kill(self, number: int = signal.SIGKILL) -> None:
        with contextlib.suppress(ProcessLookupError):
            pidfd_send_signal(self._pidfd, number)

    def await_end(self) -> None:
        """Until its parent has reaped it, and its PID is free."""
        if not self.has_exited(PATIENCE):
            raise Stuck(f"waited {PATIENCE:g} s for process {self.pid} to end")
        with contextlib.suppress(ChildProcessError):
            os.waitid(_P_PIDFD, self._pidfd, os.WEXITED)
        wait_until(self._is_reaped, f"process {self.pid} to be reaped")

    def _is_reaped(self) -> bool:
        try:
            pidfd_send_signal(self._pidfd, 0)
        except ProcessLookupError:
            return True
        return False


def process_at(pid: int | None) -> Process | None:
    with contextlib.suppress(OSError):
        return Process(pid) if pid else None
    return None
