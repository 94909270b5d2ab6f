"""The files of the agent's event log: `events/000001.log` and onward, the newest few kept."""

import contextlib
import logging
import os
from pathlib import Path

FOLDER = "events"
FILE_BYTES = 10 << 20
FILES = 5
_BACKLOG_BYTES = 4 << 20

log = logging.getLogger("allocward")


class EventFiles:
    """Lines that the disk will not take wait in memory: a gap would read as a fault in replay."""

    def __init__(self, data_dir: Path, file_bytes: int = FILE_BYTES) -> None:
        self._folder, self._file_bytes = data_dir / FOLDER, file_bytes
        self._file: int | None = None
        self._size = 0
        self._backlog = bytearray()
        self._failing = False

    def write(self, lines: str) -> None:
        if len(self._backlog) < _BACKLOG_BYTES:
            self._backlog += lines.encode()
        try:
            self._drain()
        except OSError as error:
            if not self._failing:
                log.error("cannot write the event log in %s: %s", self._folder, error.strerror)
            self._failing = True
        else:
            self._failing = False

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._drain()
        self._close_file()

    def _drain(self) -> None:
        if not self._backlog:
            return
        if self._file is None or self._size >= self._file_bytes:
            self._close_file()
            self._file = self._open_newest()
        try:
            written = 0
            while written < len(self._backlog):
                written += os.write(self._file, self._backlog[written:])
        except OSError:
            os.ftruncate(self._file, self._size)  # leave no half line
            raise
        self._size += written
        self._backlog.clear()

    def _open_newest(self) -> int:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        files = sorted(self._folder.glob("[0-9]" * 6 + ".log"))
        if not files or not self._may_grow(files[-1]):
            files.append(self._folder / f"{int(files[-1].stem) + 1 if files else 1:06}.log")
        for old in files[:-FILES]:
            old.unlink()
        file = os.open(files[-1], os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, 0o600)
        self._size = os.fstat(file).st_size
        return file

    def _may_grow(self, path: Path) -> bool:
        """A file that a power cut left with half a line is not added to."""
        with path.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(0, size - 1))
            return size < self._file_bytes and file.read(1) in (b"", b"\n")

    def _close_file(self) -> None:
        if self._file is not None:
            os.close(self._file)
        self._file = None
