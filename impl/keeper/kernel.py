"""System calls that Python does not wrap, or that builds for an old C library leave out."""

import contextlib
import ctypes
import os
import resource
import signal
import struct

# These numbers are the same on every architecture but alpha and MIPS.
_PIDFD_SEND_SIGNAL, _PIDFD_OPEN, _CLONE3, _CLOSE_RANGE = 424, 434, 435, 436
_RT_SIGACTION = {"x86_64": 13, "aarch64": 134, "riscv64": 134, "loongarch64": 134}
_CLONE_INTO_CGROUP = 1 << 33
_PR_SET_NAME, _PR_SET_CHILD_SUBREAPER = 15, 36
_PIDFS_MAGIC = 0x50494446
_LAST_DESCRIPTOR = 2**31 - 1
_MAX_DESCRIPTORS = 1 << 20

# PyDLL keeps the interpreter's lock during a call, so a cloned child is born holding it.
_libc = ctypes.PyDLL(None, use_errno=True)
_syscall = _libc.syscall
_syscall.argtypes = [ctypes.c_long, *[ctypes.c_void_p] * 4]


def pidfd_open(pid: int) -> int:
    return _checked(_syscall(_PIDFD_OPEN, pid, 0, None, None))


def pidfd_send_signal(pidfd: int, number: int, flags: int = 0) -> None:
    _checked(_syscall(_PIDFD_SEND_SIGNAL, pidfd, int(number), None, flags))


def _checked(result: int) -> int:
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return result


def become_subreaper(name: bytes) -> None:
    _libc.prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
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
    call = _RT_SIGACTION.get(os.uname().machine)
    if call and struct.calcsize("P") == 8:
        for private in (32, 33):
            _syscall(call, private, bytes(64), None, 8)


def clone_arguments(cgroup: int) -> bytes:
    """For `fork_into`, from a descriptor of a v2 cgroup's directory."""
    return struct.pack("11Q", _CLONE_INTO_CGROUP, 0, 0, 0, signal.SIGCHLD, 0, 0, 0, 0, 0, cgroup)


def fork_into(arguments: bytes) -> int:
    """Fork straight into a cgroup. Negative if the kernel cannot.

    Moving a process afterwards waits for an RCU grace period, which takes several milliseconds.
    Only for a process with one thread: the C library is not told of this fork.
    """
    pid: int = _syscall(_CLONE3, arguments, len(arguments), None, None)
    return pid


def close_all_but(low: int, high: int) -> None:
    """Close every descriptor above standard error, except for these two."""
    for first, last in ((3, low - 1), (low + 1, high - 1), (high + 1, _LAST_DESCRIPTOR)):
        if first <= last and _syscall(_CLOSE_RANGE, first, last, 0, None) < 0:
            highest = max(map(int, os.listdir("/proc/self/fd")))
            os.closerange(first, min(last, highest) + 1)


def has_unique_inode(pidfd: int) -> bool:
    statfs = ctypes.create_string_buffer(256)
    if struct.calcsize("P") < 8 or _libc.fstatfs(pidfd, statfs) < 0:
        return False
    return bool(struct.unpack_from("I", statfs)[0] == _PIDFS_MAGIC)
