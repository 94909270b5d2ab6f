"""The embedded control plane's timers, on the event loop's steady clock."""

import asyncio
import logging
from collections.abc import Callable

from ..agent import RETRY_COMMIT_AFTER
from ..ports import ScheduledCall, TimerLoop


class PlaneTimers:
    """A key has at most one timer."""

    logger = logging.getLogger("allocward")

    def __init__(self, loop: Callable[[], TimerLoop] = asyncio.get_running_loop) -> None:
        self.loop = loop
        self._running: dict[object, ScheduledCall] = {}
        self._last_failure = ""

    def set(self, key: object, seconds: float, action: Callable[[], None]) -> None:
        def fire() -> None:
            del self._running[key]
            action()

        self.cancel(key)
        self._running[key] = self.loop().call_later(max(0, seconds), fire)

    def set_at_latest(self, key: object, seconds: float, action: Callable[[], None]) -> None:
        """As `set`, but a timer that will fire sooner is left running."""
        timer = self._running.get(key)
        if timer is None or timer.when() > self.loop().time() + seconds:
            self.set(key, seconds, action)

    def retry(self, key: object, error: Exception, action: Callable[[], None]) -> None:
        if str(error) != self._last_failure:
            self.logger.error("%s; trying again every second", error)
        self._last_failure = str(error)
        self.set(key, RETRY_COMMIT_AFTER, action)

    def cancel(self, key: object) -> None:
        if timer := self._running.pop(key, None):
            timer.cancel()

    def close(self) -> None:
        for key in list(self._running):
            self.cancel(key)
