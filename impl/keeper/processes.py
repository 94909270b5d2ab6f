"""What the kernel says of a process. The keeper and the agent both ask this way."""

import contextlib
import errno
import fcntl
import os
import signal
import struct
from typing import NamedTuple

from .kernel import has_unique_inode, pidfd_open
from .poller import is_readable

TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
HIDDEN = -1
"""The start time of a process that /proc does not show to this user."""

_PIDFD_GET_INFO, _INFO_EXIT, _INFO_EXIT_AT = 0xC040FF0B, 8, 60
_PF_EXITING = 4

Process = tuple[str, int, int, int | None]
"""Boot ID, PID, start time and pidfd inode: the fields of the model's `Identity`."""


class Stat(NamedTuple):
    """Some fields of /proc/PID/stat."""

    zombie: bool
    group: int
    start: int
    dying: bool
    cpu_ticks: int  # its own, and those of the children that it has waited for
    resident_pages: int
    wait_status: int


def read_small(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, 8192)
    finally:
        os.close(descriptor)


def boot_id() -> str:
    return read_small("/proc/sys/kernel/random/boot_id").decode().strip()


def read_stat(pid: int) -> Stat | None:
    try:
        text = read_small(f"/proc/{pid}/stat")
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return None
    field = [b"", b"", b"", *text.rpartition(b")")[2].split()]  # numbered as in proc(5)
    return Stat(
        zombie=field[3] in b"ZX" and int(field[20]) <= 1,
        group=int(field[5]),
        start=int(field[22]),
        dying=bool(int(field[9]) & _PF_EXITING or int(field[31]) >> (signal.SIGKILL - 1) & 1),
        cpu_ticks=sum(map(int, field[14:18])),
        resident_pages=int(field[24]),
        wait_status=int(field[52]),
    )


def open_pidfd(pid: int) -> int | None:
    """None if the number is free or names a thread. A lack of descriptors is an error."""
    try:
        return pidfd_open(pid)
    except OSError as error:
        if error.errno in (errno.ESRCH, errno.ENOENT, errno.EINVAL):
            return None
        raise


def open_process(boot: str, pid: int) -> tuple[int, Process] | None:
    """A pidfd on whoever has this PID, and who that is. It may be a zombie.

    If it is reaped meanwhile, the start time may be that of the next owner. The pidfd then shows
    that it has exited, so ask `has_exited` afterwards before taking it for alive.
    """
    pidfd = open_pidfd(pid)
    if pidfd is None:
        return None
    try:
        stat = read_stat(pid)
        inode = os.fstat(pidfd).st_ino if has_unique_inode(pidfd) else None
    except BaseException:
        os.close(pidfd)
        raise
    return pidfd, (boot, pid, stat.start if stat else HIDDEN, inode)


def same_process(one: Process, other: Process) -> bool:
    """A copy of the model's `is_same_process`."""
    known = [at for at, unknown in ((2, HIDDEN), (3, None)) if unknown not in (one[at], other[at])]
    return bool(known) and all(one[at] == other[at] for at in (0, 1, *known))


def has_exited(pidfd: int) -> bool:
    return is_readable(pidfd)


def wait_status(pidfd: int, process: Process) -> int | None:
    """How a process ended that is not our child, if the kernel still tells."""
    of_zombie = _zombie_status(process)
    of_reaped = _reaped_status(pidfd)  # second, or a reaping in between would hide both
    return of_zombie if of_reaped is None else of_reaped


def _zombie_status(process: Process) -> int | None:
    _, pid, start, _ = process
    try:
        os.readlink(f"/proc/{pid}/exe")
    except PermissionError:
        return None  # its stat would show a status of 0, whatever the truth
    except OSError:
        pass
    with contextlib.suppress(OSError):
        stat = read_stat(pid)
        if stat and stat.zombie and stat.start == start:
            return stat.wait_status
    return None


def _reaped_status(pidfd: int) -> int | None:
    info = bytearray(struct.pack("Q56x", _INFO_EXIT))
    try:
        fcntl.ioctl(pidfd, _PIDFD_GET_INFO, info)
    except OSError:
        return None
    known = struct.unpack_from("Q", info)[0] & _INFO_EXIT
    return struct.unpack_from("i", info, _INFO_EXIT_AT)[0] if known else None


def code_and_signal(status: int | None) -> tuple[int | None, int]:
    if status is None:
        return None, 0
    if os.WIFSIGNALED(status):
        return 128 + os.WTERMSIG(status), os.WTERMSIG(status)
    return os.WEXITSTATUS(status), 0
