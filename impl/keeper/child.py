"""The life of a task between fork and exec.

The child and the keeper share a socket pair. The child sends READY from the gate and waits for GO.
Then the socket closes on exec, or carries the reason why there was none. Every page that the child
touches has to be copied, so whatever can be worked out before the fork is.
"""

import contextlib
import errno
import os
import resource
import time
from typing import NamedTuple, NoReturn

from .confinement import confine, confinement_from, find_in_root, pass_on_capabilities
from .journal_lines import change_line
from .kernel import close_all_but
from .messages import Message, encode

READY = GO = b"+"
NEVER_RAN = 125  # the exit code of a child that gave up; it is never reported

_TRANSIENT = (errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.ETXTBSY, errno.EIO)
_MAX_ERROR = 1000


class Program(NamedTuple):
    """What a child is to become."""

    key: str
    argv: list[bytes]
    env: dict[bytes, bytes]
    cwd: bytes
    user: list[int] | None  # UID, GID, further groups
    descriptor_limits: tuple[int, int]
    umask: int
    joins: list[str]  # the files by which it enters the cgroups that it was not born in
    least_life: float  # seconds before it says READY
    confinement: Message | None = None

    @property
    def own_pids(self) -> bool:
        confinement = confinement_from(self.confinement)
        return bool(confinement and confinement.isolation and confinement.isolation.own_pids)


def become_task(program: Program, gate: int, journal: int, stdout: int, stderr: int) -> NoReturn:
    try:
        try:
            os.setsid()
            os.dup2(stdout, 1)
            os.dup2(stderr, 2)
            close_all_but(gate, journal)
            for path in program.joins:
                os.write(os.open(path, os.O_WRONLY), b"0")
        except OSError as error:
            os.write(gate, f"failed to set up the process: {error.strerror}".encode())
        else:
            _pass_gate(program, gate, journal)
    finally:
        os._exit(NEVER_RAN)


def _pass_gate(program: Program, gate: int, journal: int) -> None:
    # Its number as the keeper knows it.
    pid = int(os.readlink("/proc/self")) if program.confinement else os.getpid()
    if program.least_life:
        time.sleep(program.least_life)
    try:
        os.write(gate, READY)
        opened = os.read(gate, 1) == GO
    except OSError:
        opened = False
    # The child journals its own failures, since the keeper may not live to do so.
    outcome = _exec(program, gate, journal) if opened else {"ran": False}
    with contextlib.suppress(OSError):
        os.write(journal, change_line(program.key, pid, outcome))
    os.write(gate, encode(outcome).encode())


def _exec(program: Program, *kept: int) -> Message:
    """Returns only on failure."""
    with contextlib.suppress(OSError):  # The kernel may keep us from lowering it.
        os.write(os.open("/proc/self/oom_score_adj", os.O_WRONLY), b"0")
    if confinement := confinement_from(program.confinement):
        try:
            confine(confinement, *kept)
        except (OSError, ValueError) as error:
            return _failure(_cause(error)[: 2 * _MAX_ERROR], error)
    step, subject = "set limits for", program.argv[0]
    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, program.descriptor_limits)
        os.umask(program.umask)
        if user := program.user:
            step = "change user for"
            os.setgroups(user[2:])
            os.setgid(user[1])
            os.setuid(user[0])
        if confinement and confinement.isolation:
            step = "set capabilities for"
            pass_on_capabilities()
            step = "find"
            program.argv[0] = find_in_root(subject)
        step, subject = "chdir", program.cwd
        os.chdir(program.cwd)
        step, subject = "fork/exec", program.argv[0]
        os.execve(subject, program.argv, program.env)
    except (OSError, ValueError) as error:
        cause = _cause(error)
        if step == "chdir" and isinstance(error, PermissionError):
            cause, subject = "the task's user may not enter it", _first_closed(subject)
        where = subject.decode(errors="replace")[:_MAX_ERROR]
        return _failure(f"{step} {where}: {cause.lower()}", error)


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)


def _failure(text: str, error: Exception) -> Message:
    recoverable = getattr(error, "errno", None) in _TRANSIENT
    return {"error": f"failed to launch command: {text}", "recoverable": recoverable}


def _first_closed(path: bytes) -> bytes:
    """The highest directory on the way that this user may not enter."""
    while (above := os.path.dirname(path)) != path and not os.access(above, os.X_OK):
        path = above
    return path
