"""Deletes an allocation's directory. It follows no link, and enters no mount.

A task may leave read-only directories and trees of any depth, so this walks by descriptors, and
holds only one from step to step.
"""

import contextlib
import errno
import os
from pathlib import Path
from typing import NamedTuple

from .mounts import PLACE_ONLY, mount_of

_NAMED_FAILURES = 3
_NAMED_PARTS = 12  # of a path


class RemovalError(Exception):
    """The message names what is left, and why."""


class _Level(NamedTuple):
    name: str
    status: os.stat_result
    names: list[str]  # of its entries that have yet to be tried


def remove_alloc_dir(alloc_dir: Path) -> None:
    """Remove all that can be removed. Raises RemovalError or OSError if something stays."""
    try:
        walk = _Walk(alloc_dir)
    except FileNotFoundError:
        return
    with contextlib.closing(walk):
        while walk.levels[-1].names or len(walk.levels) > 1:
            walk.step()
    if walk.failures:
        more = walk.failed - len(walk.failures)
        raise RemovalError("; ".join(walk.failures) + (f"; and {more} more" if more else ""))


class _Walk:
    def __init__(self, top: Path) -> None:
        self.failed = 0
        self.failures: list[str] = []
        self._here = os.open(top.parent, PLACE_ONLY & ~os.O_NOFOLLOW)
        try:
            self._mount = mount_of(self._here)
            self.levels = [_Level(str(top.parent), os.fstat(self._here), [top.name])]
        except OSError:
            self.close()
            raise

    def close(self) -> None:
        os.close(self._here)

    def step(self) -> None:
        leaving = not self.levels[-1].names
        name = self._leave() if leaving else self.levels[-1].names.pop()
        try:
            if leaving:
                os.rmdir(name, dir_fd=self._here)
            else:
                self._unlink_or_enter(name)
        except FileNotFoundError:
            pass
        except OSError as error:
            if not (self.failed and error.errno == errno.ENOTEMPTY):  # The cause is named already.
                self._note(name, error)

    def _unlink_or_enter(self, name: str) -> None:
        try:
            inside = os.open(name, PLACE_ONLY, dir_fd=self._here)
        except NotADirectoryError:
            os.unlink(name, dir_fd=self._here)
            return
        try:
            if mount_of(inside) != self._mount:
                raise OSError(errno.EBUSY, "")
            status, path = os.fstat(inside), f"/proc/self/fd/{inside}"
            if status.st_mode & 0o700 != 0o700:
                with contextlib.suppress(PermissionError):
                    os.chmod(path, status.st_mode | 0o700)
            self.levels.append(_Level(name, status, os.listdir(path)))
            self._here, inside = inside, self._here
        finally:
            os.close(inside)

    def _leave(self) -> str:
        above = os.open("..", PLACE_ONLY, dir_fd=self._here)
        self._here, left = above, self._here
        os.close(left)
        name = self.levels.pop().name
        is_same = os.path.samestat(os.fstat(above), self.levels[-1].status)
        if not is_same or mount_of(above) != self._mount:
            raise RemovalError(f"{self._path(name)} was moved while it was being removed")
        return name

    def _note(self, name: str, error: OSError) -> None:
        self.failed += 1
        if len(self.failures) < _NAMED_FAILURES:
            cause = "is a mount point, and is left alone until it is unmounted"
            if error.errno != errno.EBUSY:
                cause = f"cannot be removed: {error.strerror}"
            self.failures.append(f"{self._path(name)} {cause}")

    def _path(self, name: str) -> str:
        names = [level.name for level in self.levels]
        if len(names) > _NAMED_PARTS:
            names[_NAMED_PARTS:] = ["..."]
        return "/".join((*names, name))
