"""The record of every released task, on disk, so that it outlives the keeper."""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterable
from typing import Any, NamedTuple

from .journal_lines import VERSION, change_line, entry_in, line_of
from .logs import LogSpec
from .messages import Message
from .processes import Process

NAME = "journal"
SLACK_LINES = 1000
"""The file is written anew when it has this many lines more than four for each record."""

_STRAGGLER_SECONDS = 2


class NewerJournal(Exception):
    pass


class RunRecord(NamedTuple):
    key: str
    process: Process
    logs: LogSpec | None = None
    contained: bool = False  # in a cgroup
    oom_counter: str | None = None  # the file that counts its cgroup's OOM kills
    ooms_survived: int = 0  # kills of descendants, after which the process lived on
    ran: bool = True  # false if the gate did not open after all
    error: str | None = None  # why the program could not be started
    recoverable: bool = False
    ended: bool = False
    code: int | None = None
    signal: int = 0
    oom: bool = False
    at: int | None = None


def record_from(fields: Message) -> RunRecord:
    record = RunRecord(**{name: fields[name] for name in RunRecord._fields if name in fields})
    boot, pid, start, inode = record.process
    logs = LogSpec(*record.logs) if record.logs else None
    return record._replace(process=(boot, pid, start, inode), logs=logs)


def read_records(path: str | os.PathLike[str]) -> dict[str, RunRecord]:
    records: dict[str, RunRecord] = {}
    with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
        for line in file:
            if entry := entry_in(line):
                _apply(records, entry)
    return records


def _apply(records: dict[str, RunRecord], entry: Message) -> None:
    if entry["v"] > VERSION:
        raise NewerJournal(
            f"the keeper's journal has format {entry['v']}, and this allocward reads {VERSION}"
        )
    key = entry["key"]
    if "process" in entry:
        records[key] = record_from(entry)
    elif "set" not in entry:
        records.pop(key, None)
    elif key in records and records[key].process[1] == entry["pid"]:
        records[key] = record_from(records[key]._asdict() | entry["set"])


class Journal:
    """The journal in the working directory. What the disk refuses is kept in memory."""

    def __init__(self) -> None:
        self.descriptor = _open_locked(NAME, 0)
        self.records = read_records(NAME)
        self.behind = False  # memory holds what the file does not
        with open(NAME, "rb") as file:
            self._lines = sum(1 for _ in file)
        _sync_directory()

    def add_durably(self, records: Iterable[RunRecord]) -> None:
        """If this raises OSError, the records are in memory and may or may not be on disk."""
        added = {record.key: record for record in records}
        self.records |= added
        self._append([line_of(record._asdict()) for record in added.values()])
        self.sync()

    def change(self, key: str, **changes: Any) -> None:
        record = self.records[key] = self.records[key]._replace(**changes)
        with contextlib.suppress(OSError):
            self._append([change_line(key, record.process[1], changes)])

    def remove(self, key: str) -> None:
        if self.records.pop(key, None):
            with contextlib.suppress(OSError):
                self._append([line_of({"key": key})])

    def sync(self) -> None:
        try:
            os.fdatasync(self.descriptor)
        except OSError:
            self.behind = True
            raise

    def excess(self) -> int:
        """How many lines it has beyond what its records can account for."""
        return self._lines - 4 * len(self.records)

    def rewrite(self) -> None:
        """Replace the file by what is in memory. If this raises OSError, the old one stands."""
        fresh = _open_locked(f"{NAME}.new", os.O_TRUNC)
        try:
            _write_all(fresh, b"".join(line_of(item._asdict()) for item in self.records.values()))
            os.fdatasync(fresh)
            os.rename(f"{NAME}.new", NAME)
        except OSError:
            os.close(fresh)
            os.unlink(f"{NAME}.new")
            raise
        os.close(self.descriptor)
        self.descriptor, self._lines, self.behind = fresh, len(self.records), False
        _sync_directory()

    def _append(self, lines: list[bytes]) -> None:
        self._lines += len(lines)
        try:
            _write_all(self.descriptor, b"".join(lines))
        except OSError:
            self.behind = True
            raise


def _open_locked(name: str, flags: int) -> int:
    """Children share this lock until they exec or die.

    So a new keeper reads the journal only after the old one's children have said their last.
    """
    descriptor = os.open(name, os.O_WRONLY | os.O_APPEND | os.O_CREAT | flags, 0o600)
    deadline = time.monotonic() + _STRAGGLER_SECONDS
    while time.monotonic() < deadline:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        except BlockingIOError:
            time.sleep(0.005)
    return descriptor


def _write_all(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]


def _sync_directory() -> None:
    with contextlib.suppress(OSError):
        directory = os.open(".", os.O_RDONLY)
        try:
            os.fsync(directory)
        finally:
            os.close(directory)
