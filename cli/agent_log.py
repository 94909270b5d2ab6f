"""The agent's log, on standard error. It neither floods a disk nor waits for a stuck reader."""

import contextlib
import logging
import os
import select
import time

from ..formats.phrases import printable
from .plain import timestamp

BURST, WINDOW_SECONDS = 10, 60.0
"""One place in the code logs at most this many messages in this time."""

LEVELS = {
    "TRACE": logging.DEBUG,
    "DEBUG": logging.DEBUG,
    "INFO": logging.INFO,
    "WARN": logging.WARNING,
    "ERROR": logging.ERROR,
    "OFF": logging.CRITICAL + 1,
}
"""Under Nomad's names."""

_STDERR = 2
_PATIENCE_MS = 1000


def start_logging(level: int) -> None:
    handler = BoundedHandler()
    logging.getLogger().addHandler(handler)  # asyncio logs the errors that nobody has caught.
    logging.getLogger("allocward").setLevel(level)


class BoundedHandler(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.setFormatter(_Formatter())
        self._windows: dict[tuple[str, int], tuple[float, int]] = {}  # its start, and the count
        self._unwritten = 0

    def emit(self, record: logging.LogRecord) -> None:
        place, now = (record.pathname, record.lineno), time.monotonic()
        began, count = self._windows.get(place, (now, 0))
        remark = ""
        if now >= began + WINDOW_SECONDS:
            remark = f" ({count - BURST} more like this were left out)" * (count > BURST)
            began, count = now, 0
        self._windows[place] = began, count + 1
        if count + 1 == BURST:
            remark = " (more like this are left out for up to a minute)"
        if count < BURST:
            first, *traceback = self.format(record).split("\n")
            self._write("\n".join((first + remark, *traceback, "")))

    def _write(self, text: str) -> None:
        if self._unwritten:
            text = f"({self._unwritten} messages were lost, since nobody read them)\n{text}"
        data, writable = text.encode(errors="backslashreplace"), select.poll()
        writable.register(_STDERR, select.POLLOUT)
        with contextlib.suppress(OSError):
            # A pipe that is writable at all has room for PIPE_BUF bytes.
            while data and writable.poll(0 if self._unwritten else _PATIENCE_MS):
                data = data[os.write(_STDERR, data[: select.PIPE_BUF]) :]
        self._unwritten = self._unwritten + 1 if data else 0


class _Formatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        when = timestamp(int(record.created * 1e9))
        return f"{when} [{record.levelname}] {printable(record.message)}"
