"""Copies a container's output from the engine into the task's rotated files, each byte once.

After a break the engine is asked for a little more than is missing. Marks in the run's record
say which messages to pass over, and the files' sizes show what was written after the last mark.

While it is followed, Docker may send a part of its log twice when it rotates it. At the first
message that looks like that, the log is read again without following, which is to be trusted.
"""

import contextlib
import os
import re
import struct
import time
from collections import defaultdict
from pathlib import Path

from ....formats.job_parts import SECOND
from ...keeper.log_names import STREAMS, kept_indexes
from ...keeper.logs import LogSpec, RotatedFile
from ...prepare.layout import log_dir
from ...retries import log_failure
from .engine import Engine
from .readings import nanoseconds
from .record import RecordFile, StreamMark

OVERLAP_SECONDS = 5
"""The engine stamps the two streams apart, so its log is not quite in order."""

_HEADER = struct.Struct(">BxxxI")
_STREAM_OF = {1: "stdout", 2: "stderr"}
# A terminal's output has no frames. The engine ends a message at a newline, or after 16 KiB.
_TERMINAL_MESSAGE = re.compile(
    rb"\S+ (?:[^\n]{16384,}?(?=\d{4}-\d\d-\d\dT[\d:]{8}\.\d{9}Z )|[^\n]*\n)"
)

Messages = dict[str, list[bytes]]  # by stream. Each begins with its timestamp and a space.


async def copy_output(
    engine: Engine,
    container: str,
    alloc_dir: Path,
    task: str,
    *,
    follow: bool,
    is_whole: bool = False,
) -> None:
    """It may be cancelled at any time, and called again. `is_whole` asks for all of the log."""
    file = RecordFile(alloc_dir, task)
    record = file.load()
    if not record or not record.log_limits:
        return
    spec = LogSpec(str(log_dir(alloc_dir)), task, *record.log_limits)
    copies = {name: _StreamCopy(spec, name, record.marks.get(name), follow) for name in STREAMS}
    if not record.marks:
        record.marks = {name: copy.mark for name, copy in copies.items()}
        with contextlib.suppress(OSError):
            file.save(record)
    newest = max(copy.resume_at for copy in copies.values())
    since = 0 if is_whole else max(newest // SECOND - OVERLAP_SECONDS, 0)
    async with engine.logs(container, since, follow) as stream:
        waiting = bytearray()
        while True:
            waiting += (data := await stream.readany())
            messages = _lines(waiting, is_last=not data) if record.tty else _frames(waiting)
            try:
                if sum(copies[name].take(each) for name, each in messages.items()):
                    file.save(record)
            except OSError as error:  # It is dropped, or a full disk would keep the container.
                log_failure(f"output of task {task!r} is being lost", error)
            if any(copy.is_in_doubt for copy in copies.values()):
                break
            if not data:
                return
    await copy_output(engine, container, alloc_dir, task, follow=False, is_whole=True)


class _StreamCopy:
    def __init__(self, spec: LogSpec, stream: str, mark: StreamMark | None, follow: bool) -> None:
        self.is_in_doubt, self._is_followed, self._previous = False, follow, b""
        self._directory, self._stem = spec.directory, f"{spec.task}.{stream}"
        self._file = RotatedFile(spec, stream)
        sizes = self._sizes()
        self.mark = mark = mark or StreamMark(index=max(sizes), size=sizes[max(sizes)])
        self.resume_at = nanoseconds(mark.timestamp) if mark.timestamp else 0
        self._seen_messages = mark.count
        self._seen_bytes = max(sum(n for i, n in sizes.items() if i >= mark.index) - mark.size, 0)

    def take(self, messages: list[bytes]) -> bool:
        """Whether the mark has moved."""
        texts, last, count = [], self.mark.timestamp.encode(), self.mark.count
        for message in messages:
            timestamp, _, text = message.partition(b" ")
            is_output = timestamp[:1].isdigit()  # and not a complaint of the engine's
            if is_output and not (self._seen_messages and self._was_seen(timestamp)):
                if self._is_followed and timestamp <= last and self._may_be_repeated(message, last):
                    self.is_in_doubt = True
                    break
                last, count = timestamp, count + 1 if timestamp == last else 1
                texts.append(text)
            self._previous = message
        if not texts:
            return False
        data = b"".join(texts)
        self.mark.timestamp, self.mark.count = last.decode(), count
        new, self._seen_bytes = data[self._seen_bytes :], max(self._seen_bytes - len(data), 0)
        self._file.write(new)
        index, size = max(self._sizes().items())
        self.mark.index, self.mark.size = index, size - self._seen_bytes
        return True

    def _may_be_repeated(self, message: bytes, last: bytes) -> bool:
        """An older one is not, if the clock has been set back."""
        at, newest = (nanoseconds(each.partition(b" ")[0].decode()) for each in (message, last))
        return message == self._previous or at < newest <= time.time_ns()

    def _was_seen(self, timestamp: bytes) -> bool:
        at = nanoseconds(timestamp.decode())
        if at >= self.resume_at:
            self._seen_messages = self._seen_messages - 1 if at == self.resume_at else 0
        return at <= self.resume_at

    def _sizes(self) -> dict[int, int]:
        indexes = kept_indexes(self._directory, self._stem)
        return {i: os.lstat(f"{self._directory}/{self._stem}.{i}").st_size for i in indexes} or {
            0: 0
        }


def _frames(waiting: bytearray) -> Messages:
    """Takes the whole ones out of `waiting`."""
    messages, at, data = defaultdict(list), 0, bytes(waiting)
    while (start := at + _HEADER.size) <= len(data):
        kind, length = _HEADER.unpack_from(data, at)
        if start + length > len(data):
            break
        at = start + length
        if kind in _STREAM_OF:
            messages[_STREAM_OF[kind]].append(data[start:at])
    del waiting[:at]
    return messages


def _lines(waiting: bytearray, *, is_last: bool) -> Messages:
    lines, at, data = [], 0, bytes(waiting)
    while found := _TERMINAL_MESSAGE.match(data, at):
        lines.append(found[0])
        at = found.end()
    del waiting[:at]
    return {"stdout": [*lines, data[at:]] if is_last and waiting else lines}
