"""An allocation's directories, laid out as Nomad's are.

    <alloc>/alloc/{data,logs,tmp}               shared by the tasks
    <alloc>/<task>/{local,private,secrets,tmp}  the task's user owns these
    <alloc>/.prepared/                          what has been done for each task

A task of another user cannot replace `<alloc>`, its entries or `alloc/logs`, so the agent may
reach those by path. Everything deeper goes through `confined`.
"""

import contextlib
import functools
import os
import re
import stat
from pathlib import Path

from ...formats.job import Group, TaskBlock
from ...formats.names import RECORDS_DIR, SHARED_DIR
from .accounts import Account
from .isolation import has_image, is_isolated
from .mounts import is_mount_point

DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW | os.O_CLOEXEC

TRAVERSE_ONLY = 0o711
"""Lets a task of another user through, and shows nobody the allocations' IDs."""

_UNSAFE = re.compile(r"[^A-Za-z0-9_-]")
_SHARED_MODE = 0o1777  # sticky, so that no task can rename `logs`
_IN_SHARED = {"data": 0o777, "tmp": 0o1777, "logs": 0o755}
_IN_TASK = {"local": 0o755, "private": 0o700, "secrets": 0o700, "tmp": 0o1777}
_IN_CONTAINER = _IN_TASK | {"local": 0o777, "secrets": 0o777}  # Only the image knows its user.


def path_safe(name: str) -> str:
    """A name that is one part of a path, whatever it holds. A UUID stays as it is."""
    return _UNSAFE.sub(lambda match: f"%{ord(match[0]):X}%", name)


@functools.lru_cache(maxsize=1024)  # Each start asks several times, and pathlib is slow.
def alloc_dir(data_dir: Path, alloc_id: str) -> Path:
    return data_dir.joinpath("alloc", path_safe(alloc_id) or "%")


def log_dir(alloc_dir: Path) -> Path:
    return alloc_dir / f"{SHARED_DIR}/logs"


def task_dir(alloc_dir: Path, task: str) -> Path:
    return alloc_dir / task


def records_dir(alloc_dir: Path) -> Path:
    return alloc_dir / RECORDS_DIR


def make_directories(alloc_dir: Path, group: Group, task: TaskBlock, owner: Account | None) -> None:
    # An isolated task is handed its directories as mounts, so it needs no way through.
    closed = all(map(is_isolated, group.tasks))
    os.makedirs(alloc_dir.parent, TRAVERSE_ONLY, exist_ok=True)
    _make(str(alloc_dir), 0o700 if closed else TRAVERSE_ONLY, {}, None)
    _make(f"{alloc_dir}/{SHARED_DIR}", _SHARED_MODE, _IN_SHARED, None)
    if has_image(task):
        _make(f"{alloc_dir}/{task.name}", 0o755 if closed else 0o700, _IN_CONTAINER, None)
    else:
        _make(f"{alloc_dir}/{task.name}", 0o755, _IN_TASK, owner)


def _make(
    path: str, mode: int, children: dict[str, int], owner: Account | None, at: int | None = None
) -> None:
    """Any part may be there already: from before a crash, or made by an earlier task."""
    is_new = False
    with contextlib.suppress(FileExistsError):
        os.mkdir(path, 0o700, dir_fd=at)
        is_new = True
    if not is_new and _is_as_wanted(path, mode, children, owner, at):
        return
    directory = os.open(path, DIRECTORY, dir_fd=at)
    try:
        if not is_new and is_mount_point(directory):
            return  # What a task has mounted there is not ours to change.
        for name, child_mode in children.items():
            # A task may have locked it, or put a link or a file there. That is left as it is.
            with contextlib.suppress(NotADirectoryError, PermissionError):
                _make(name, child_mode, {}, owner, directory)
        if owner:
            os.fchown(directory, owner.uid, owner.gid)
        os.fchmod(directory, mode)
    finally:
        os.close(directory)


def _is_as_wanted(
    path: str, mode: int, children: dict[str, int], owner: Account | None, at: int | None
) -> bool:
    """So it is before nearly every restart, which then need not ask what is mounted where."""
    try:
        found = os.lstat(path, dir_fd=at)
    except OSError:
        return False
    return (
        found.st_mode == stat.S_IFDIR | mode
        and (owner is None or (found.st_uid, found.st_gid) == (owner.uid, owner.gid))
        and all(_is_as_wanted(f"{path}/{name}", m, {}, owner, at) for name, m in children.items())
    )
