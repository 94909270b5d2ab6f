"""A store in memory, which can fill up, and which loses unsynced commits in a power cut."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ....impl.ports import Clock, Held, StoreChange, StoreError
from ....model.events import ClientStatus
from ....model.states import Phase
from ....model.status import client_status
from . import history as h
from .store_news import news_in


class _Contents(NamedTuple):
    allocations: dict[str, Held]  # with the tombstones, least recently modified first
    records: dict[str, Any]  # the control plane's


class MemoryStore:
    reading = staticmethod(contextlib.nullcontext)

    def __init__(
        self, clock: Clock, history: list[h.NodeFact], before_write: Callable[[], None]
    ) -> None:
        self.room: int | None = None  # writes until the disk is full
        self.last_failure = float("-inf")
        self.request: h.NodeFact | None = None  # joins the history with the write that grants it
        self._clock, self._history, self._before_write = clock, history, before_write
        self._now = _Contents({}, {})
        self._undo: list[tuple[_Contents, int]] = []  # before each unsynced commit

    def load(self) -> list[Held]:
        return [held for held in self._now.allocations.values() if held.assignment]

    def tombstone(self, alloc_id: str) -> Held | None:
        held = self._now.allocations.get(alloc_id)
        return None if held and held.assignment else held

    def records(self) -> dict[str, Any]:
        return dict(self._now.records)

    def commit(self, changes: Sequence[StoreChange], *, durable: bool = True) -> None:
        self._begin(durable)
        now, allocations = self._clock.monotonic(), self._now.allocations
        for change in changes:
            held = change.held
            old = allocations.pop(held.id, None)
            allocations[held.id] = held
            if held.assignment and held.assignment is not (old and old.assignment):
                self._history.append(h.JobReceived(now, held.id, held.assignment.job))
            if (task := _task_state(held)) != _task_state(old):
                self._history.append(h.TaskShown(now, held.id, *task))
            status = client_status(held.entry)
            if status.is_terminal and not (old and client_status(old.entry).is_terminal):
                self._history.append(h.AllocEnded(now, held.id, status is ClientStatus.FAILED))
            if change.buried:
                self._history.append(h.AllocCollected(now, held.id))

    def put_records(self, records: Mapping[str, Any], *, durable: bool, urgent: bool) -> None:
        self._begin(durable)
        now, stored = self._clock.monotonic(), self._now.records
        is_asked = durable and self.request is not None
        if self.request and durable:
            self._history.append(self.request)
            self.request = None
        self._history += news_in(records, stored, now, is_asked=is_asked)
        for key, record in records.items():
            stored.pop(key, None)
            if record:
                stored[key] = record

    def lose_power(self, commits: int) -> bool:
        """Undo up to that many unsynced commits, and say whether there was one."""
        lost = self._undo[-commits:] if commits else []
        self._undo = []
        if lost:
            self._now, since = lost[0]
            later = self._history[since:]
            self._history[since:] = [fact for fact in later if not isinstance(fact, h.Revocable)]
        return bool(lost)

    def _begin(self, durable: bool) -> None:
        self._before_write()
        if self.room == 0:
            self.last_failure = self._clock.monotonic()
            raise StoreError("the simulated disk is full")
        self.room = self.room and self.room - 1
        self._undo = [] if durable else [*self._undo, (self._now, len(self._history))]
        self._now = _Contents(dict(self._now.allocations), dict(self._now.records))


def _task_state(held: Held | None) -> tuple[bool, bool]:
    """Whether it is running, and whether it has failed."""
    tasks = held.entry.allocation.tasks if held and held.entry.allocation else ()
    return any(task.phase is Phase.RUNNING for task in tasks), any(task.failed for task in tasks)
