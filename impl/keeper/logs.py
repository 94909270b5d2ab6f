"""Copies each task's output from its FIFOs into rotated files."""

import contextlib
import fcntl
import os
import stat
from collections.abc import Callable
from typing import NamedTuple

from .log_entries import open_entry
from .log_names import STREAMS, kept_indexes
from .poller import Poller

CHUNK = 1 << 16
"""The most that one stream may write before every other has had its turn."""

LINE_SLACK = 1 << 15
"""A file ends at most this far short of its limit, so as to end with a whole line."""


class LogSpec(NamedTuple):
    directory: str
    task: str
    max_files: int
    max_bytes: int

    def fifo(self, stream: str) -> str:
        return f"{self.directory}/.{self.task}.{stream}.fifo"


def open_for_task(spec: LogSpec | None, stream: str, uid: int | None) -> int:
    """For reading too: then a writer without a keeper waits, instead of dying of SIGPIPE."""
    if spec is None:
        return os.open(os.devnull, os.O_RDWR)
    with contextlib.suppress(FileExistsError):
        os.mkfifo(spec.fifo(stream), 0o600)
    if uid is not None:  # or the task could not open /dev/stdout
        os.chown(spec.fifo(stream), uid, -1, follow_symlinks=False)
    return open_entry(spec.fifo(stream), stat.S_IFIFO, os.O_RDWR)


class RotatedFile:
    """Keeps no file open, so one that is truncated or deleted by hand is simply begun again."""

    def __init__(self, spec: LogSpec, stream: str) -> None:
        self._spec, self._stem = spec, f"{spec.task}.{stream}"
        self._index = max(kept_indexes(spec.directory, self._stem), default=0)

    def splice(self, fifo: int) -> int | None:
        """Move a chunk, with no moment at which a crash would lose it. None near the limit."""
        file = self._open()
        try:
            size = os.lseek(file, 0, os.SEEK_END)
            if size + CHUNK + LINE_SLACK > self._spec.max_bytes:
                return None
            return os.splice(fifo, file, CHUNK, flags=os.SPLICE_F_NONBLOCK)
        finally:
            os.close(file)

    def write(self, data: bytes) -> None:
        while data:
            file = self._open()
            try:
                fits = self._fitting(file, data)
                data = data[os.write(file, data[:fits]) :]
            finally:
                os.close(file)
            if not fits:
                self._rotate()

    def _fitting(self, file: int, data: bytes) -> int:
        size, limit = os.lseek(file, 0, os.SEEK_END), self._spec.max_bytes
        nearly_full = limit - min(LINE_SLACK, limit // 4)
        if size >= limit or (size >= nearly_full and os.pread(file, 1, size - 1) == b"\n"):
            return 0
        whole_lines = data.rfind(b"\n", 0, limit - size) + 1
        return whole_lines if whole_lines and size + whole_lines >= nearly_full else limit - size

    def _rotate(self) -> None:
        self._index += 1
        os.close(self._open())  # first, so that the newest number is never forgotten
        for index in kept_indexes(self._spec.directory, self._stem):
            if index <= self._index - self._spec.max_files:
                os.unlink(self._path(index))

    def _open(self) -> int:
        return open_entry(self._path(self._index), stat.S_IFREG, os.O_RDWR | os.O_CREAT)

    def _path(self, index: int) -> str:
        return f"{self._spec.directory}/{self._stem}.{index}"


class LogCollector:
    def __init__(self, poller: Poller, warn: Callable[[str], None]) -> None:
        self._poller, self._warn = poller, warn
        self.open: dict[tuple[str, str], tuple[int, RotatedFile]] = {}

    def take(self, key: str, spec: LogSpec | None) -> None:
        """Read the task's FIFOs until their last writer has gone. Idempotent."""
        for stream in STREAMS:
            if spec and (key, stream) not in self.open:
                self._take((key, stream), spec)

    def drain(self, key: str) -> None:
        """Copy what is waiting and stop, even if a process that escaped still writes."""
        for name in ((key, stream) for stream in STREAMS):
            if name in self.open:
                left = fcntl.fcntl(self.open[name][0], fcntl.F_GETPIPE_SZ)
                while left > 0 and (moved := self._pump(name)):
                    left -= moved
                self._close(name)

    def _take(self, name: tuple[str, str], spec: LogSpec) -> None:
        file = RotatedFile(spec, name[1])
        fifo = open_entry(spec.fifo(name[1]), stat.S_IFIFO, os.O_RDONLY | os.O_NONBLOCK)
        self.open[name] = fifo, file
        self._poller.watch(fifo, lambda: self._pump(name))
        self._pump(name)  # epoll says nothing of a FIFO whose writers left before it was opened

    def _pump(self, name: tuple[str, str]) -> int:
        try:
            moved = self._move(*self.open[name])
        except BlockingIOError:
            return 0
        if not moved:
            self._close(name)
        return moved

    def _move(self, fifo: int, file: RotatedFile) -> int:
        with contextlib.suppress(OSError):
            if (moved := file.splice(fifo)) is not None:
                return moved
        data = os.read(fifo, CHUNK)
        try:
            file.write(data)
        except OSError as error:  # The output is dropped: holding it back would hang the task.
            self._warn(f"task output is being lost: {error.strerror}")
        return len(data)

    def _close(self, name: tuple[str, str]) -> None:
        if entry := self.open.pop(name, None):
            self._poller.close(entry[0])
