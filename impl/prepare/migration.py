"""Moves sticky data from an allocation's directory to that of its replacement.

Each directory is moved by one rename, so a crash leaves it whole in one place or the other. No
process of either allocation is alive meanwhile.
"""

import contextlib
import os
import stat
from collections.abc import Collection
from pathlib import Path

from ...formats.names import SHARED_DIR
from .layout import DIRECTORY, records_dir
from .mounts import mount_at

_BEING_REMOVED = stat.S_ISVTX
"""A bit of its mode marks a directory: that takes no space, and lasts until the directory goes."""


def mark_for_removal(alloc_dir: Path) -> None:
    """From now on its data may be incomplete, and is given to nobody."""
    if _is_plain_directory(alloc_dir):
        alloc_dir.chmod(alloc_dir.stat().st_mode | _BEING_REMOVED)


def move_data(previous: Path, alloc_dir: Path, tasks: Collection[str]) -> bool:
    """Move what is still to be moved. False if `previous` does not have all that it should."""
    if not previous.is_dir() or previous.stat().st_mode & _BEING_REMOVED:
        return False
    if (unfinished := _source_link(previous)).is_symlink():  # It was stopped while its move failed.
        if not move_data(previous.with_name(unfinished.readlink().name), previous, tasks):
            return False
    elif not (previous / SHARED_DIR).is_dir():
        return False
    link = _source_link(alloc_dir)
    _make(alloc_dir)
    _make(link.parent)
    with contextlib.suppress(FileExistsError):
        link.symlink_to(previous.name)
    for parent, name in ((SHARED_DIR, "data"), *((task, "local") for task in tasks)):
        source = previous / parent / name
        _make(alloc_dir / parent)
        if _is_plain_directory(source):
            source.chmod(source.stat().st_mode | stat.S_IWUSR)  # A rename rewrites its `..`.
            source.rename(alloc_dir / parent / name)
            _sync(alloc_dir / parent)
    link.unlink()
    _sync(link.parent)
    return True


def _source_link(alloc_dir: Path) -> Path:
    """Names the directory that the data is coming from, for as long as some may be left there."""
    return records_dir(alloc_dir) / "previous"


def _is_plain_directory(path: Path) -> bool:
    """A link that a task put there could lead the next one's mounts anywhere on the host."""
    return not path.is_symlink() and path.is_dir() and mount_at(path) == mount_at(path.parent)


def _make(directory: Path) -> None:
    """The first preparation gives it its mode and owner."""
    directory.mkdir(0o700, exist_ok=True)
    _sync(directory.parent)


def _sync(directory: Path) -> None:
    descriptor = os.open(directory, DIRECTORY & ~os.O_NOFOLLOW)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
