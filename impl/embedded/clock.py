"""Notices when the wall clock is set, by holding it against the steady clock."""

import logging
from collections.abc import Callable

from ...formats.job_parts import SECOND
from ...model.durations import go_duration
from ..ports import Clock
from .timers import PlaneTimers

LOOK_EVERY = 2.0
TOLERANCE = SECOND

log = logging.getLogger("allocward")


class WallClock:
    def __init__(self, clock: Clock, timers: PlaneTimers) -> None:
        self.on_jump: list[Callable[[int], None]] = []
        """Each is called with the nanoseconds that the clock has gained, or lost if negative."""
        self.is_awaited: Callable[[], bool] = lambda: False
        """Whether anything waits for a time of day. While nothing does, the agent can sleep."""
        self._clock, self._timers = clock, timers
        self._offset = self._read()[1]

    def now(self) -> int:
        """Unix nanoseconds. A jump since the last reading is announced first."""
        now, offset = self._read()
        if abs(offset - self._offset) > TOLERANCE:
            now, offset = self._read()  # The agent may have been held up between the two clocks.
        if abs(jump := offset - self._offset) > TOLERANCE:
            self._offset = offset
            log.warning(
                "the clock has jumped %s by %s; periodic jobs follow it, and no launch is repeated",
                "ahead" if jump > 0 else "back",
                go_duration(round(abs(jump) / SECOND)),
            )
            for listener in self.on_jump:
                listener(jump)
        return now

    def watch(self) -> None:
        """Read it every little while, for as long as it is awaited."""
        self._timers.set_at_latest("clock", LOOK_EVERY, self._look)

    def _look(self) -> None:
        self.now()
        if self.is_awaited():
            self.watch()

    def _read(self) -> tuple[int, int]:
        now = self._clock.time_ns()
        return now, now - round(self._clock.monotonic() * SECOND)
