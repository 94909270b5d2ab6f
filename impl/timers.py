"""The agent's running timers, on the steady clock. Their stored form is `Held.deadlines`."""

import heapq
import itertools
from collections.abc import Mapping

from ..model.turn import TimerKey
from .ports import Clock, Deadline


class Timers:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._running: dict[str, dict[TimerKey, tuple[Deadline, float]]] = {}
        self._heap: list[tuple[float, int, str, TimerKey]] = []
        self._order = itertools.count()
        self._compact_at = 64

    def follow(self, alloc_id: str, deadlines: Mapping[TimerKey, Deadline]) -> None:
        """Run exactly these timers for the allocation. Those that are unchanged keep running."""
        before = self._running.pop(alloc_id, {})
        after = {}
        for key, deadline in deadlines.items():
            if key in before and before[key][0] is deadline:
                after[key] = before[key]
                continue
            left = min(deadline.duration, (deadline.at - self._clock.time_ns()) / 1e9)
            due = self._clock.monotonic() + left
            after[key] = deadline, due
            heapq.heappush(self._heap, (due, next(self._order), alloc_id, key))
        if after:
            self._running[alloc_id] = after
        if len(self._heap) > self._compact_at:
            self._heap = sorted(filter(self._is_running, self._heap))
            self._compact_at = 2 * len(self._heap) + 64

    def next_due(self) -> float | None:
        while self._heap and not self._is_running(self._heap[0]):
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else None

    def due(self) -> list[tuple[str, TimerKey]]:
        """Those whose time has come, earliest first. They stay until `follow` drops them."""
        now = self._clock.monotonic()
        found = []
        while (first := self.next_due()) is not None and first <= now:
            found.append(heapq.heappop(self._heap))
        for item in found:
            heapq.heappush(self._heap, item)
        return [(alloc_id, key) for _, _, alloc_id, key in found]

    def left(self, alloc_id: str) -> tuple[tuple[TimerKey, float], ...]:
        """The seconds until each of its timers is due. They are negative once it is overdue."""
        now, running = self._clock.monotonic(), self._running.get(alloc_id, {})
        return tuple([(key, due - now) for key, (_, due) in running.items()])

    def _is_running(self, item: tuple[float, int, str, TimerKey]) -> bool:
        due, _, alloc_id, key = item
        running = self._running.get(alloc_id, {}).get(key)
        return running is not None and running[1] == due
