"""Reads a task's rotated logs from its allocation's directory. It needs no agent."""

import contextlib
import os
import stat
from pathlib import Path
from typing import Self

from .keeper.log_entries import open_entry
from .keeper.log_names import kept_indexes
from .prepare.layout import log_dir

_CHUNK = 1 << 16


class LogReader:
    """One stream of one task, from the oldest byte that is kept. It may not exist yet."""

    def __init__(self, alloc_dir: Path, task: str, stream: str) -> None:
        self._directory, self._stem = log_dir(alloc_dir), f"{task}.{stream}"
        self._index = -1
        self._file: int | None = None
        self._inode: int | None = None  # of the file that `offset` is in
        self.offset = 0
        """Within the file that `name` names."""

    @property
    def name(self) -> str:
        return f"{self._stem}.{max(self._index, 0)}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """A later read goes on from the same place, if the file is still there."""
        if self._file is not None:
            os.close(self._file)
            self._file = None

    def read(self, limit: int = _CHUNK) -> bytes:
        """The next bytes, all from one file. None yet is `b""`: to follow the log, ask again."""
        while not (data := self._read_here(limit)):
            later = [index for index in self._indexes() if index > self._index]
            # The keeper may have finished this file between the read and the listing.
            if (data := self._read_here(limit)) or not later:
                break
            self._go_to(later[0], 0)
        return data

    def seek(self, offset: int) -> None:
        """Counted from the oldest byte that is kept or, if negative, back from the end."""
        sizes = self._sizes()
        total = sum(sizes.values())
        left = max(0, total + offset) if offset < 0 else min(offset, total)
        for index, size in sizes.items():
            if left <= size:
                self._go_to(index, left)
                return
            left -= size

    def seek_last_lines(self, count: int) -> None:
        """A last line without a newline counts as one."""
        at_end = True
        for index, end in reversed(self._sizes().items()):
            self._go_to(index, end)
            while self._file is not None and self.offset and count:
                start = max(0, self.offset - _CHUNK)
                block = os.pread(self._file, self.offset - start, start)
                cut = len(block) - 1 if at_end else len(block)
                at_end = False
                while count and (cut := block.rfind(b"\n", 0, cut)) >= 0:
                    count -= 1
                self.offset = start if count else start + cut + 1
            if not count:
                return

    def _indexes(self) -> list[int]:
        return list(self._sizes())

    def _sizes(self) -> dict[int, int]:
        """A link or a device that a container has put there is no log."""
        sizes = {}
        for index in kept_indexes(self._directory, self._stem):
            with contextlib.suppress(FileNotFoundError):
                status = os.lstat(self._directory / f"{self._stem}.{index}")
                if stat.S_ISREG(status.st_mode):
                    sizes[index] = status.st_size
        return sizes

    def _go_to(self, index: int, offset: int) -> None:
        self.close()
        self._index, self.offset, self._inode = index, offset, None
        self._open()

    def _open(self) -> None:
        with contextlib.suppress(FileNotFoundError):  # rotated away since it was listed
            self._file = open_entry(str(self._directory / self.name), stat.S_IFREG, os.O_RDONLY)
            inode = os.fstat(self._file).st_ino
            if self._inode not in (None, inode):
                self.offset = 0
            self._inode = inode

    def _read_here(self, limit: int) -> bytes:
        if self._file is None and self._index >= 0:
            self._open()
        if self._file is None:
            return b""
        data = os.pread(self._file, limit, self.offset)
        self.offset += len(data)
        if not data:
            status = os.fstat(self._file)
            if not status.st_nlink or status.st_size < self.offset:  # deleted, or truncated
                self.close()
                self.offset = 0
        return data
