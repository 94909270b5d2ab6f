"""Ends what is left of a run, or raises OSError. No process is signalled by a bare number."""

import asyncio
import contextlib
import errno
import os
import signal
from collections.abc import Callable, Iterator
from pathlib import Path

from ...model.events import Identity
from ...model.identity import is_own_group
from ..keeper.kernel import pidfd_send_signal
from ..keeper.processes import open_pidfd, open_process, read_stat
from ..prepare.mounts import mount_at
from ..threads import in_thread_or_here
from .cgroup_layout import Cgroup, exists, write

_SIGNAL_PROCESS_GROUP = 4
_BATCH = 16  # pidfds that are open at once


def _pauses() -> Iterator[float]:
    pause = 0.001
    while True:
        yield pause
        pause = min(pause * 1.5, 0.25)


async def destroy_cgroup(cgroup: Cgroup) -> None:
    """The kernel removes only an empty cgroup, so its removal proves that all in it have gone."""
    for directory in cgroup.directories:
        pauses = _pauses()
        while not _remove(directory):
            await asyncio.sleep(next(pauses))


def _remove(directory: str) -> bool:
    """False while its processes are dying."""
    with contextlib.suppress(OSError):
        os.rmdir(directory)
        return True
    if not exists(directory):
        return True
    kill_members(directory)
    if _members(directory):
        return False
    own, mounted = _tree(directory)
    if mounted:
        raise OSError(errno.EBUSY, f"something is mounted on {mounted[0]}")
    for nested in reversed(own):  # a task may make cgroups of its own
        try:
            os.rmdir(nested)
        except OSError as error:
            if error.errno not in (errno.EBUSY, errno.ENOENT):
                raise OSError(error.errno, f"cannot remove {nested}: {error.strerror}") from None
    return not exists(directory)


def kill_members(directory: str) -> None:
    try:
        write(directory, "cgroup.kill", 1)
    except OSError:  # cgroup v1, or a kernel before 5.14
        _kill_listed(lambda: _members(directory))


def _tree(directory: str) -> tuple[list[str], list[str]]:
    """The cgroup and those beneath it, parents first; and the mounts that hide any of them."""
    mount, waiting = mount_at(os.path.dirname(directory)), [directory]
    own: list[str] = []
    mounted: list[str] = []
    for nested in waiting:
        with contextlib.suppress(FileNotFoundError):
            if mount_at(nested) != mount:
                mounted.append(nested)
                continue
            own.append(nested)
            with os.scandir(nested) as entries:
                waiting += (entry.path for entry in entries if entry.is_dir(follow_symlinks=False))
    return own, mounted


def _members(directory: str) -> set[int]:
    members: set[int] = set()
    for nested in _tree(directory)[0]:
        # A list that cannot be read hides nothing: a cgroup with members cannot be removed.
        with contextlib.suppress(OSError):
            members.update(map(int, Path(nested, "cgroup.procs").read_bytes().split()))
    return members - {0}  # which stands for a process in another PID namespace


def _kill_listed(listing: Callable[[], set[int]]) -> None:
    """A number that is still listed after its pidfd was opened has not passed to a stranger."""
    listed = sorted(listing())
    refused = 0
    for start in range(0, len(listed), _BATCH):
        with contextlib.ExitStack() as stack:
            pidfds = {}
            for pid in listed[start : start + _BATCH]:
                if (pidfd := open_pidfd(pid)) is not None:
                    stack.callback(os.close, pidfd)
                    pidfds[pid] = pidfd
            for pid in listing() & pidfds.keys():
                try:
                    pidfd_send_signal(pidfds[pid], signal.SIGKILL)
                except PermissionError:
                    refused += 1
                except ProcessLookupError:
                    pass
    if listed and refused == len(listed):
        raise PermissionError(errno.EPERM, f"process {listed[0]} belongs to another user")


async def destroy_group(process: Identity, pidfd: int | None, marks: set[bytes]) -> None:
    """Without a cgroup: end the process group that `process` led, in this boot.

    Once its last member has gone the number may name a stranger's group, so it is killed through
    the leader's `pidfd`, or else only if the model calls it the task's. A member that has all these
    `marks` in its environment counts for that.
    """
    group, pauses = process[1], _pauses()
    while _group_exists(group):
        if pidfd is not None and _kill_group(pidfd, group):
            is_left = bool(await in_thread_or_here(lambda: _group_members(group)))
        else:
            is_left = await in_thread_or_here(lambda: _kill_own_group(process, marks))
        if not is_left:
            return
        await asyncio.sleep(next(pauses))


def _kill_group(pidfd: int, group: int) -> bool:
    """False if the leader's group has gone, or the kernel, before 6.9, cannot do this."""
    try:
        pidfd_send_signal(pidfd, signal.SIGKILL, _SIGNAL_PROCESS_GROUP)
    except PermissionError:
        message = f"the processes of the group {group} belong to another user"
        raise PermissionError(errno.EPERM, message) from None
    except OSError as error:
        if error.errno not in (errno.ESRCH, errno.EINVAL):
            raise
        return False
    return True


def _group_exists(group: int) -> bool:
    try:
        os.getpriority(os.PRIO_PGRP, group)
    except ProcessLookupError:
        return False
    return True


def _kill_own_group(process: Identity, marks: set[bytes]) -> bool:
    """Whether any member is left to wait for."""
    boot, group, _, _ = process
    members = _group_members(group)

    def is_ours() -> bool:
        if leader := open_process(boot, group):
            os.close(leader[0])
        is_marked = not leader and any(marks <= _environment(pid) for pid in members)
        return is_own_group(process, Identity(*leader[1]) if leader else None, is_marked=is_marked)

    def proved_members() -> set[int]:
        still = {pid for pid in members if (stat := read_stat(pid)) and stat.group == group}
        return still if is_ours() else set()

    if members and is_ours():
        _kill_listed(proved_members)
        return True
    return any(members.values())


def _group_members(group: int) -> dict[int, bool]:
    """The live ones, and whether each is already dying."""
    stats = ((int(name), read_stat(int(name))) for name in os.listdir("/proc") if name.isdigit())
    return {pid: s.dying for pid, s in stats if s and s.group == group and not s.zombie}


def _environment(pid: int) -> set[bytes]:
    try:
        return set(Path(f"/proc/{pid}/environ").read_bytes().split(b"\0"))
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return set()
