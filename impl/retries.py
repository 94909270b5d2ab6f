"""Work that has no answer but success: "I cannot tell" must not pass for an exit."""

import asyncio
import logging
from collections.abc import Callable

from .prepare.errors import PrepareError, reason

FIRST_PAUSE, LONGEST_PAUSE = 0.05, 2.0

log = logging.getLogger("allocward")


def pause_after(failures: int) -> float:
    return min(FIRST_PAUSE * (1 << min(failures - 1, 10)), LONGEST_PAUSE)


def log_failure(message: str, error: Exception) -> None:
    """With a traceback only if it may be a fault of ours."""
    expected = isinstance(error, OSError | MemoryError | RuntimeError | PrepareError)
    log.warning("%s: %s", message, reason(error), exc_info=not expected and error, stacklevel=2)


class Retries:
    def __init__(self, subject: str) -> None:
        self._subject = subject
        self._waiting: dict[str, asyncio.TimerHandle] = {}

    def run(self, what: str, work: Callable[[], object], failures: int = 0) -> None:
        """Do it now, and again while it raises. It replaces earlier work with the same `what`."""
        self.cancel(what)
        try:
            work()
        except Exception as error:
            log_failure(f"{self._subject}: cannot {what} yet", error)
            self._waiting[what] = asyncio.get_running_loop().call_later(
                pause_after(failures + 1), self.run, what, work, failures + 1
            )

    def cancel(self, what: str) -> None:
        if timer := self._waiting.pop(what, None):
            timer.cancel()

    def close(self) -> None:
        for what in list(self._waiting):
            self.cancel(what)
