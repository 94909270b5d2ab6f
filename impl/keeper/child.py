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
from .kernel import clone_arguments, close_all_but, fork_into
from .log_names import STREAMS
from .logs import LogSpec, open_for_task
from .processes import TICKS_PER_SECOND
from .wire import Message, encode

READY = GO = b"+"
NEVER_RAN = 125  # the exit code of a child that gave up; it is never reported

_TRANSIENT = (errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.ETXTBSY, errno.EIO)
_MAX_ERROR = 1000


class Launch:
    """One spawn request, made ready to fork. What only the child needs is closed by `stack`."""

    def __init__(
        self, request: Message, journal: int, outlive_tick: bool, stack: contextlib.ExitStack
    ) -> None:
        self._key: str = request["key"]
        self._argv = [_to_bytes(word) for word in request["argv"]]
        self._env = {_to_bytes(name): _to_bytes(value) for name, value in request["env"].items()}
        self._cwd = os.fsencode(request["cwd"])
        self._user: list[int] | None = request["user"]  # UID, GID, further groups
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        self._descriptors = min(request["descriptors"], hard), hard
        self._journal, self._outlive_tick = journal, outlive_tick

        def lent(descriptor: int) -> int:
            stack.callback(os.close, descriptor)
            return descriptor

        self.logs = LogSpec(*request["logs"]) if request["logs"] else None
        uid = self._user[0] if self._user else None
        self._stdout, self._stderr = (lent(open_for_task(self.logs, s, uid)) for s in STREAMS)
        self._unified: str | None = request["unified"]
        self._clone = self._unified and clone_arguments(lent(os.open(self._unified, os.O_PATH)))
        # Writing to `tasks` moves one thread, which spares the kernel a global lock.
        self._joins = [f"{request['memory']}/tasks"] if request["memory"] else []
        self.socket, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.socket.setblocking(False)
        self._gate = lent(theirs.detach())
        self._kept = sorted((self._gate, journal))

    def fork(self, use_clone3: bool) -> int | OSError:
        """The child's PID, or why there is none."""
        pid = fork_into(self._clone) if self._clone and use_clone3 else -1
        if pid < 0:
            if self._unified:
                self._joins.append(f"{self._unified}/cgroup.procs")
            try:
                pid = os.fork()
            except OSError as error:
                return error
        if pid == 0:
            self._become_task()
        return pid

    def _become_task(self) -> NoReturn:
        try:
            try:
                self._settle_in()
            except OSError as error:
                os.write(self._gate, f"failed to set up the process: {error.strerror}".encode())
            else:
                self._pass_gate(self._gate)
        finally:
            os._exit(NEVER_RAN)

    def _settle_in(self) -> None:
        os.setsid()
        os.dup2(self._stdout, 1)
        os.dup2(self._stderr, 2)
        close_all_but(*self._kept)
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
