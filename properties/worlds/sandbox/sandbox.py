"""The machine of one run: its disk, boot ID and PID counter, all private to its namespaces."""

import contextlib
import ctypes
import os
import signal
import uuid
from collections.abc import Collection, Iterator
from pathlib import Path

from ....formats.errors import Inconclusive
from .processes import pids, process_at

ROOT = Path("/dev/shm")  # Covered by a tmpfs of our own, so a run leaves no file behind.
DISK = ROOT / "disk"
PROGRAMS = ROOT / "programs"

_ROOM = "size=4g"  # Only what is written takes memory.
_MS_REMOUNT, _MS_BIND = 32, 4096
_MNT_DETACH = 2
_OBSTACLE = "obstacle"
_BOOT_ID = ROOT / "boot_id"
_LAST_PID = Path("/proc/sys/kernel/ns_last_pid")
_INIT, _RIG = 1, 2


def set_up() -> None:
    _refuse_outside()
    _mount("tmpfs", ROOT, 0, _ROOM)
    for folder in (DISK, PROGRAMS):
        folder.mkdir()
    _mount("tmpfs", DISK, 0, _ROOM)
    _new_boot_id()
    _mount(_BOOT_ID, Path("/proc/sys/kernel/random/boot_id"), _MS_BIND)
    try:
        _LAST_PID.write_text(_LAST_PID.read_text())
    except OSError as error:
        raise Inconclusive(f"the kernel refuses to choose PIDs: {error.strerror}") from None


def fill_disk() -> None:
    """Shrink it to what it holds, so that the next block that anyone wants gives ENOSPC."""
    usage = os.statvfs(DISK)
    used = max(usage.f_blocks - usage.f_bfree, 1) * usage.f_frsize
    _mount("tmpfs", DISK, _MS_REMOUNT, f"size={used}")


def free_disk() -> None:
    _mount("tmpfs", DISK, _MS_REMOUNT, _ROOM)


def obstruct(directory: Path) -> None:
    """Mount something in it, so that it cannot be removed."""
    (directory / _OBSTACLE).mkdir(parents=True, exist_ok=True)
    _mount("tmpfs", directory / _OBSTACLE, 0)


def clear_obstacle(directory: Path) -> None:
    ctypes.CDLL(None).umount2(bytes(directory / _OBSTACLE), _MNT_DETACH)


def unmount_beneath(directory: Path) -> None:
    """As a reboot does. The rig's own paths have nothing in them that the kernel would escape."""
    _refuse_outside()
    for line in reversed(Path("/proc/thread-self/mounts").read_bytes().splitlines()):
        if (target := line.split()[1]).startswith(bytes(directory) + b"/"):
            ctypes.CDLL(None).umount2(target, _MNT_DETACH)


def clear_network_namespaces(directory: Path) -> None:
    unmount_beneath(directory)
    for name in directory.glob("*"):
        name.unlink()


def reboot(spared: Collection[int] = ()) -> None:
    """Kill every process of this run, and change the boot ID."""
    _refuse_outside()
    while others := [pid for pid in pids() if pid not in (_INIT, _RIG, *spared)]:
        processes = [process for pid in others if (process := process_at(pid))]
        # All are stopped first, or a parent might outlive its child and record its death.
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for process in processes:
                process.kill(number)
        for process in processes:
            process.await_end()
    _new_boot_id()


@contextlib.contextmanager
def next_pid(pid: int | None) -> Iterator[None]:
    """Within this, the first new process gets `pid`, if that is free."""
    if pid is None:
        yield
        return
    highest = int(_LAST_PID.read_text())
    _LAST_PID.write_text(str(pid - 1))
    try:
        yield
    finally:
        _LAST_PID.write_text(str(max(highest, int(_LAST_PID.read_text()))))


def _refuse_outside() -> None:
    if (os.getppid(), os.getpid()) != (_INIT, _RIG):
        raise RuntimeError("the rig runs only as the first child in a PID namespace of its own")


def _new_boot_id() -> None:
    _BOOT_ID.write_text(f"{uuid.uuid4()}\n")


def _mount(source: str | Path, target: Path, flags: int, options: str = "") -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    arguments = os.fsencode(source), bytes(target), b"tmpfs", ctypes.c_ulong(flags)
    if libc.mount(*arguments, options.encode()):
        cause = os.strerror(ctypes.get_errno())
        raise Inconclusive(f"the kernel refuses to mount {target} for the rig: {cause}")
