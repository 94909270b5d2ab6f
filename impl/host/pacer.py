"""Spreads the work of many starts over turns of the loop, so that nothing else waits for it."""

import asyncio
import time
from collections import deque
from collections.abc import Callable

SLICE_SECONDS = 0.005
"""An answer from the keeper takes several turns of the loop to act on, each with such a slice."""

Work = Callable[[], None]


class Pacer:
    """What is nearest to running goes first, so that the keeper works while the agent does."""

    def __init__(self, most_spawns: int) -> None:
        self.admissions: deque[Work] = deque()
        """Each offers the agent new allocations. Its next turn pays, so each ends a slice."""
        self.preparations: deque[Work] = deque()
        self.spawns: deque[Work] = deque()
        """Each must lead to one call of `spawn_answered`."""
        self._in_flight, self._most_spawns = 0, most_spawns
        self._next: asyncio.Handle | None = None

    def wake(self) -> None:
        if self._next is None and (self.admissions or self.preparations or self._may_spawn()):
            self._next = asyncio.get_running_loop().call_soon(self._work)

    def spawn_answered(self) -> None:
        self._in_flight -= 1
        self.wake()

    def is_idle(self) -> bool:
        return not (self.admissions or self.preparations or self.spawns)

    def close(self) -> None:
        self.admissions.clear()
        self.preparations.clear()
        self.spawns.clear()

    def _may_spawn(self) -> bool:
        return bool(self.spawns) and self._in_flight < self._most_spawns

    def _work(self) -> None:
        deadline = time.monotonic() + SLICE_SECONDS
        try:
            while time.monotonic() < deadline:
                if self._may_spawn():
                    self._in_flight += 1
                    self.spawns.popleft()()
                elif self.preparations:
                    self.preparations.popleft()()
                else:
                    if self.admissions:
                        self.admissions.popleft()()
                    break
        finally:
            self._next = None
            self.wake()
