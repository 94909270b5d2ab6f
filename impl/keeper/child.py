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
    if program.least_life:
        time.sleep(program.least_life)
    try:
        os.write(gate, READY)
        opened = os.read(gate, 1) == GO
    except OSError:
        opened = False
    # The child journals its own failures, since the keeper may not live to do so.
    outcome = _exec(program) if opened else {"ran": False}
    with contextlib.suppress(OSError):
        os.write(journal, change_line(program.key, os.getpid(), outcome))
    os.write(gate, encode(outcome).encode())


def _exec(program: Program) -> Message:
    """Returns only on failure."""
    step, subject = "set limits for", program.argv[0]
    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, program.descriptor_limits)
        os.umask(program.umask)
        with contextlib.suppress(OSError):  # The kernel may keep us from lowering it.
            os.write(os.open("/proc/self/oom_score_adj", os.O_WRONLY), b"0")
        if user := program.user:
            step = "change user for"
            os.setgroups(user[2:])
            os.setgid(user[1])
            os.setuid(user[0])
        step, subject = "chdir", program.cwd
        os.chdir(program.cwd)
        step, subject = "fork/exec", program.argv[0]
        os.execve(subject, program.argv, program.env)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or str(error)
        if step == "chdir" and isinstance(error, PermissionError):
            cause, subject = "the task's user may not enter it", _first_closed(subject)
        where = subject.decode(errors="replace")[:_MAX_ERROR]
        return {
            "error": f"failed to launch command: {step} {where}: {cause.lower()}",
            "recoverable": getattr(error, "errno", None) in _TRANSIENT,
        }


def _first_closed(path: bytes) -> bytes:
    """The highest directory on the way that this user may not enter."""
    while (above := os.path.dirname(path)) != path and not os.access(above, os.X_OK):
        path = above
    return path
