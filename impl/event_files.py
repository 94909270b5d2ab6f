"""The files of the agent's event log: `events/000001.log` and onward, the newest few kept."""

import contextlib
import json
import logging
import os
from collections.abc import Iterable
from pathlib import Path

from ..formats import event_log
from ..formats.history import rfc3339
from ..model.events import EventType
from .ports import Held

FOLDER = "events"
FILE_BYTES = 10 << 20
FILES = 5
_BACKLOG_BYTES = 4 << 20
_TAIL_BYTES = 1 << 20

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

    def catch_up(self, allocations: Iterable[Held]) -> None:
        """Write the events that the last agent stored, but died before logging."""
        tail = self._tail()
        # An exit is logged under its true time, so only other lines say when they were written.
        times = (when for _, _, kind, when in tail if kind != EventType.TERMINATED)
        if (since := next(times, None)) is None:
            return
        logged, missing = set(tail), []
        for held in allocations:
            for task, history in held.histories.items():
                for event in history.events if (rfc3339(held.modified) or "") > since else ():
                    when = rfc3339(event.time) or ""
                    if when > since and (held.id, task, event.note.type, when) not in logged:
                        missing.append((event.time, event_log.task_event(held.id, event)))
        self.write("".join(line for _, line in sorted(missing, key=lambda item: item[0])))

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._drain()
        self._close_file()

    def _tail(self) -> list[tuple[str, str, str, str]]:
        """The allocation, task, type and time of each of the newest lines."""
        data, found = b"", []
        with contextlib.suppress(OSError):
            for path in reversed(self._files()):
                with path.open("rb") as file:
                    file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES + len(data)))
                    data = file.read() + data
        for text in data.splitlines():
            with contextlib.suppress(ValueError, LookupError, AttributeError):
                line = json.loads(text)
                alloc_id, task, kind = (str(line.get(key)) for key in ("alloc_id", "task", "type"))
                found.append((alloc_id, task, kind, str(line["@timestamp"])))
        return found

    def _files(self) -> list[Path]:
        return sorted(self._folder.glob("[0-9]" * 6 + ".log"))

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
        files = self._files()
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
