"""System calls that Python does not wrap, or that builds for an old C library leave out."""

import contextlib
import ctypes
import functools
import os
import resource
import signal
import struct
from collections.abc import Callable

# These numbers are the same on every architecture but alpha and MIPS.
_PIDFD_SEND_SIGNAL, _PIDFD_OPEN, _CLONE3, _CLOSE_RANGE = 424, 434, 435, 436
_RT_SIGACTION = {"x86_64": 13, "aarch64": 134, "riscv64": 134, "loongarch64": 134}
_CLONE = {"x86_64": 56, "aarch64": 220, "riscv64": 220, "loongarch64": 220}
_CLONE_PARENT, _CLONE_NEWPID, _CLONE_INTO_CGROUP = 1 << 15, 1 << 29, 1 << 33
_PR_SET_NAME, _PR_SET_CHILD_SUBREAPER = 15, 36
_MFD_CLOEXEC = 1
_PIDFS_MAGIC = 0x50494446
_LAST_DESCRIPTOR = 2**31 - 1
_MAX_DESCRIPTORS = 1 << 20

UMASK = 0o022
"""Of the agent and the keeper. It takes nothing from a mode that they give."""

# PyDLL keeps the interpreter's lock during a call, so a cloned child is born holding it.
_libc = ctypes.PyDLL(None, use_errno=True)
_syscall = _libc.syscall
_syscall.argtypes = [ctypes.c_long, *[ctypes.c_void_p] * 4]


def pidfd_open(pid: int) -> int:
    return _checked(_syscall(_PIDFD_OPEN, pid, 0, None, None))


def pidfd_send_signal(pidfd: int, number: int, flags: int = 0) -> None:
    _checked(_syscall(_PIDFD_SEND_SIGNAL, pidfd, int(number), None, flags))


def memfd_create(name: str) -> int:
    return call("memfd_create", name.encode(), _MFD_CLOEXEC)


def call(name: str, *arguments: object) -> int:
    """A function of the C library. Raises OSError."""
    return _checked(_libc[name](*arguments))


def prctl(option: int, first: int, second: int = 0) -> int:
    return call("prctl", option, *map(ctypes.c_ulong, (first, second, 0, 0)))


def _checked(result: int) -> int:
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return result


def become_subreaper() -> None:
    _libc.prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def set_name(name: bytes) -> None:
    _libc.prctl(_PR_SET_NAME, name)


def raise_descriptor_limit() -> int:
    """Returns the soft limit as it was."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _MAX_DESCRIPTORS)), hard))
    return soft


def reset_signals() -> None:
    """Ignored and blocked signals outlast exec, so they would reach every task."""
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    # glibc's posix_spawn leaves its two private signals ignored, and its sigaction refuses them.
    sigaction = _RT_SIGACTION.get(os.uname().machine)
    if sigaction and struct.calcsize("P") == 8:
        for private in (32, 33):
            _syscall(sigaction, private, bytes(64), None, 8)


def outlive(*numbers: int) -> None:
    """With handlers and not SIG_IGN, so that exec resets them for each task."""
    for number in numbers:
        signal.signal(number, lambda *_: None)


def sibling_fork(own_pids: bool, cgroup: int | None = None) -> Callable[[], int]:
    """A call that forks a child for this process's parent, and is negative if the kernel cannot.

    The child is born in the v2 cgroup whose open directory is given: moving it there would wait
    several milliseconds for an RCU grace period. Only for a process with one thread, since the C
    library is not told of this fork.
    """
    flags = _CLONE_PARENT | (0 if cgroup is None else _CLONE_INTO_CGROUP)
    flags |= _CLONE_NEWPID if own_pids else 0
    arguments = struct.pack("Q72xQ", flags, cgroup or 0)
    return functools.partial(_syscall, _CLONE3, arguments, len(arguments), None, None)


def fork_with_own_pids() -> int:
    """The child is PID 1 of a new namespace. It too is only for a process with one thread."""
    number = _CLONE.get(os.uname().machine)
    if number and struct.calcsize("P") == 8:  # Some sandboxes refuse clone3.
        return _checked(_syscall(number, _CLONE_NEWPID | signal.SIGCHLD, None, None, None))
    arguments = struct.pack("Q24xQ24x", _CLONE_NEWPID, signal.SIGCHLD)
    return _checked(_syscall(_CLONE3, arguments, len(arguments), None, None))


def close_all_but(*kept: int) -> None:
    """Close every other descriptor above standard error."""
    first = 3
    for end in sorted((*kept, _LAST_DESCRIPTOR)):
        if first < end and _syscall(_CLOSE_RANGE, first, end - 1, 0, None) < 0:
            highest = max(map(int, os.listdir("/proc/self/fd")))
            os.closerange(first, min(end, highest + 1))
        first = end + 1


def has_unique_inode(pidfd: int) -> bool:
    statfs = ctypes.create_string_buffer(256)
    if struct.calcsize("P") < 8 or _libc.fstatfs(pidfd, statfs) < 0:
        return False
    return bool(struct.unpack_from("I", statfs)[0] == _PIDFS_MAGIC)
