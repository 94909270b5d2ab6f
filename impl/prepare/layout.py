"""An allocation's directories, laid out as Nomad's are.

    <alloc>/alloc/{data,logs,tmp}               shared by the tasks
    <alloc>/<task>/{local,private,secrets,tmp}  the task's user owns these
    <alloc>/.prepared/                          what has been done for each task

A task of another user cannot replace `<alloc>`, its entries or `alloc/logs`, so the agent may
reach those by path. Everything deeper goes through `confined`.
"""

import contextlib
import os
import shutil
from pathlib import Path

from ...formats.names import RECORDS_DIR, SHARED_DIR
from .accounts import Account

DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW | os.O_CLOEXEC

_SHARED_MODE = 0o1777  # sticky, so that no task can rename `logs`
_IN_SHARED = {"data": 0o777, "tmp": 0o1777, "logs": 0o755}
_IN_TASK = {"local": 0o755, "private": 0o700, "secrets": 0o700, "tmp": 0o1777}


def log_dir(alloc_dir: Path) -> Path:
    return alloc_dir / f"{SHARED_DIR}/logs"


def task_dir(alloc_dir: Path, task: str) -> Path:
    return alloc_dir / task


def records_dir(alloc_dir: Path) -> Path:
    return alloc_dir / RECORDS_DIR


def make_directories(alloc_dir: Path, task: str, owner: Account | None) -> None:
    os.makedirs(alloc_dir, exist_ok=True)
    os.chmod(alloc_dir, 0o711)
    _make(f"{alloc_dir}/{SHARED_DIR}", _SHARED_MODE, _IN_SHARED, None)
    _make(f"{alloc_dir}/{task}", 0o755, _IN_TASK, owner)


def _make(path: str, mode: int, children: dict[str, int], owner: Account | None) -> None:
    """Any part may be there already: from before a crash, or made by an earlier task."""
    with contextlib.suppress(FileExistsError):
        os.mkdir(path, 0o700)
    directory = os.open(path, DIRECTORY)
    try:
        for name, child_mode in children.items():
            with contextlib.suppress(FileExistsError):
                os.mkdir(name, 0o700, dir_fd=directory)
            _settle_child(directory, name, child_mode, owner)
        _settle(directory, mode, owner)
    finally:
        os.close(directory)


def _settle_child(directory: int, name: str, mode: int, owner: Account | None) -> None:
    try:
        child = os.open(name, DIRECTORY, dir_fd=directory)
    except (NotADirectoryError, PermissionError):
        return  # the task locked it, or put a link or a file there, which is its own affair
    try:
        _settle(child, mode, owner)
    finally:
        os.close(child)


def _settle(directory: int, mode: int, owner: Account | None) -> None:
    if owner:
        os.fchown(directory, owner.uid, owner.gid)
    os.fchmod(directory, mode)


def remove_alloc_dir(alloc_dir: Path) -> None:
    """Remove all of it, following no link. Raises OSError if something stays."""
    try:
        shutil.rmtree(alloc_dir)
    except (OSError, RecursionError):
        if os.path.lexists(alloc_dir):
            _remove_stubborn(alloc_dir)


def _remove_stubborn(alloc_dir: Path) -> None:
    """Tasks leave read-only directories, and trees deeper than `rmtree` can recurse."""
    import subprocess

    subprocess.run(["chmod", "-R", "u+rwX", "--", alloc_dir], capture_output=True, check=False)
    removal = subprocess.run(["rm", "-rf", "--", alloc_dir], capture_output=True, check=False)
    if removal.returncode:
        raise OSError(removal.stderr.decode(errors="replace").partition("\n")[0])
