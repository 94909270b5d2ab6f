"""Reads and writes that stay in an allocation's directory, whatever links a task has planted.

Each path is walked one descriptor at a time and no link is followed. A file is written under
a new name and renamed, so it replaces a link instead of writing through it, and appears whole.
"""

import contextlib
import errno
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ...formats.names import SHARED_DIR, parts_within
from .accounts import Account
from .errors import StepFailed
from .layout import DIRECTORY

Parts = tuple[str, ...]  # a path beneath the allocation's directory


class Confined(NamedTuple):
    alloc_dir: Path
    task: str
    owner: Account | None
    is_root: bool = False  # The task's directory is its root, with the shared one at /alloc.

    def locate(self, path: str) -> Parts:
        """As in Nomad, an absolute path outside the allocation starts at the task's directory."""
        root = f"{self.alloc_dir}/"
        inside = f"../{path.removeprefix(root)}" if path.startswith(root) else path
        return self.checked(inside, shown=path)

    def checked(self, path: str, shown: str) -> Parts:
        parts = parts_within(self.task, path)
        if self.is_root and parts and parts[:2] == (self.task, SHARED_DIR):
            parts = parts_within(self.task, "/".join(("..", *parts[1:])))
        if parts is None:
            raise StepFailed(f'"{shown}" is outside the directories that the task may use')
        return parts

    def make_directory(self, parts: Parts) -> None:
        with self._directory(parts, create=True):
            pass

    def write(
        self,
        parts: Parts,
        chunks: Iterable[bytes],
        mode: int,
        *,
        ids: tuple[int | None, int | None] = (None, None),
        sync: bool = True,
    ) -> None:
        with self._replacing(parts) as (directory, partial):
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_CLOEXEC
            with open(os.open(partial, flags, 0o600, dir_fd=directory), "wb") as file:
                file.writelines(chunks)
                file.flush()
                self._hand_over(file.fileno(), mode, ids)
                if sync:
                    os.fsync(file.fileno())

    def link(self, parts: Parts, target: str) -> None:
        with self._replacing(parts) as (directory, partial):
            os.symlink(target, partial, dir_fd=directory)

    def overwrite(self, parts: Parts, content: bytes) -> None:
        """Unlike `write`, it keeps the file, so a reader may see a part of the change."""
        with self.open(parts, os.O_RDWR) as file:
            if os.fstat(file.fileno()).st_nlink > 1:
                raise StepFailed(f'"{parts[-1]}" is not a plain file of the allocation')
            file.write(content)
            file.truncate()
            os.fsync(file.fileno())

    def open(self, parts: Parts, access: int = os.O_RDONLY) -> BinaryIO:
        with self._directory(parts[:-1], create=False) as directory:
            flags = access | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_CLOEXEC
            descriptor = _open_entry(parts[-1], flags, directory)
        status = os.fstat(descriptor)
        # A hard link may be another name for a file that the task's user may not read.
        borrowed = self.owner and status.st_nlink > 1 and status.st_uid != self.owner.uid
        if borrowed or not stat.S_ISREG(status.st_mode):
            os.close(descriptor)
            raise StepFailed(f'"{parts[-1]}" is not a plain file of the allocation')
        return open(descriptor, "r+b" if access == os.O_RDWR else "rb")

    @contextlib.contextmanager
    def _replacing(self, parts: Parts) -> Iterator[tuple[int, str]]:
        if len(parts) < 2:
            raise StepFailed("the destination is a directory, not a file")
        # One fixed name, so that a retry clears away what a crash left.
        partial = f".{self.task}.partial"
        with self._directory(parts[:-1], create=True) as directory:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(partial, dir_fd=directory)
            try:
                yield directory, partial
                os.rename(partial, parts[-1], src_dir_fd=directory, dst_dir_fd=directory)
            except BaseException:
                with contextlib.suppress(OSError):
                    os.unlink(partial, dir_fd=directory)
                raise

    @contextlib.contextmanager
    def _directory(self, parts: Parts, *, create: bool) -> Iterator[int]:
        current = os.open(self.alloc_dir, DIRECTORY)
        try:
            for name in parts:
                made = create and _made(name, current)
                parent, current = current, _open_entry(name, DIRECTORY, current)
                os.close(parent)
                if made:
                    self._hand_over(current, 0o755, (None, None))
            yield current
        finally:
            os.close(current)

    def _hand_over(self, descriptor: int, mode: int, ids: tuple[int | None, int | None]) -> None:
        default = (self.owner.uid, self.owner.gid) if self.owner else (-1, -1)
        uid, gid = (usual if own is None else own for own, usual in zip(ids, default, strict=True))
        if (uid, gid) != (-1, -1):
            os.fchown(descriptor, uid, gid)
        os.fchmod(descriptor, mode & 0o777)


def _made(name: str, directory: int) -> bool:
    try:
        os.mkdir(name, 0o755, dir_fd=directory)
    except FileExistsError:
        return False
    return True


def _open_entry(name: str, flags: int, directory: int) -> int:
    try:
        return os.open(name, flags, dir_fd=directory)
    except OSError as error:
        maybe_link = error.errno in (errno.ELOOP, errno.ENOTDIR)
        if maybe_link and stat.S_ISLNK(os.lstat(name, dir_fd=directory).st_mode):
            raise StepFailed(f'"{name}" is a symbolic link, and links are not followed') from None
        raise
