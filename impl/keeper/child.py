"""The life of a task between fork and exec.

The child and the keeper share a socket pair. The child sends READY from the gate and waits for GO.
Then the socket closes on exec, or carries the reason why there was none. Every page that the child
touches has to be copied, so whatever can be worked out before the fork is.
"""

import contextlib
import errno
import os
import resource
import socket
import time
from typing import NoReturn

from .journal import change_line
from .kernel import close_all_but, fork_into
from .processes import TICKS_PER_SECOND
from .wire import Message, encode

READY = GO = b"+"
NEVER_RAN = 125  # the exit code of a child that gave up; it is never reported

_TRANSIENT = (errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.ETXTBSY, errno.EIO)
_MAX_ERROR = 1000


class Launch:
    """One spawn request, ready to be forked."""

    def __init__(self, request: Message, outputs: list[int], journal: int, outlive_tick: bool):
        self._key: str = request["key"]
        self._argv = [_to_bytes(word) for word in request["argv"]]
        self._env = {_to_bytes(name): _to_bytes(value) for name, value in request["env"].items()}
        self._cwd = os.fsencode(request["cwd"])
        self._user: list[int] | None = request["user"]  # UID, GID, further groups
        self._unified: str | None = request["unified"]
        # Writing to `tasks` moves one thread, which spares the kernel a global lock.
        self._joins = [f"{request['memory']}/tasks"] if request["memory"] else []
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        self._descriptors = min(request["descriptors"], hard), hard
        self._outputs, self._journal, self._outlive_tick = outputs, journal, outlive_tick

    def fork(self, use_clone3: bool) -> tuple[int, socket.socket]:
        """The child's PID, and the keeper's end of the gate."""
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with theirs:
            gate = theirs.fileno()
            kept = sorted((gate, self._journal))
            pid = fork_into(self._unified) if self._unified and use_clone3 else None
            if pid is None:
                if self._unified:
                    self._joins.append(f"{self._unified}/cgroup.procs")
                pid = os.fork()
            if pid == 0:
                self._become_task(gate, *kept)
        ours.setblocking(False)
        return pid, ours

    def _become_task(self, gate: int, low: int, high: int) -> NoReturn:
        try:
            try:
                self._settle_in(low, high)
            except OSError as error:
                os.write(gate, f"failed to set up the process: {error.strerror}".encode())
            else:
                self._pass_gate(gate)
        finally:
            os._exit(NEVER_RAN)

    def _settle_in(self, low: int, high: int) -> None:
        os.setsid()
        os.dup2(self._outputs[0], 1)
        os.dup2(self._outputs[1], 2)
        close_all_but(low, high)
        for path in self._joins:
            os.write(os.open(path, os.O_WRONLY), b"0")
        if self._outlive_tick:
            # PID and start time are unique only if the PID stays taken past its first tick.
            time.sleep(1 / TICKS_PER_SECOND)

    def _pass_gate(self, gate: int) -> None:
        try:
            os.write(gate, READY)
            opened = os.read(gate, 1) == GO
        except OSError:
            opened = False
        # The child journals its own failures, since the keeper may not live to do so.
        outcome = self._exec() if opened else {"ran": False}
        with contextlib.suppress(OSError):
            os.write(self._journal, change_line(self._key, os.getpid(), outcome))
        os.write(gate, encode(outcome).encode())

    def _exec(self) -> Message:
        """Returns only on failure."""
        step, subject = "set limits for", self._argv[0]
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, self._descriptors)
            if self._user:
                step = "change user for"
                os.setgroups(self._user[2:])
                os.setgid(self._user[1])
                os.setuid(self._user[0])
            step, subject = "chdir", self._cwd
            os.chdir(self._cwd)
            step, subject = "fork/exec", self._argv[0]
            os.execve(self._argv[0], self._argv, self._env)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or str(error)
            where = subject.decode(errors="replace")[:_MAX_ERROR]
            return {
                "error": f"failed to launch command: {step} {where}: {cause.lower()}",
                "recoverable": getattr(error, "errno", None) in _TRANSIENT,
            }


def _to_bytes(text: str) -> bytes:
    """Job files are UTF-8, whatever the keeper's locale."""
    return text.encode(errors="surrogateescape")
