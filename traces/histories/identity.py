"""Which allocation a piece of evidence is about: short IDs, and tables that have none."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from ...model.events import EventType
from ..readers.messages import exit_code
from ..readers.observations import ClockKind, Observation, Snapshot, TaskRecord

UNNAMED = "?"
"""Begins the stand-in for an ID that the evidence does not give."""

_MAX_CANDIDATES = 50

_Mark = tuple[int, str, int]
_Key = tuple[str, str]


def full_ids(ids: Iterable[str]) -> dict[str, str]:
    """Each ID in its longest form. A prefix that fits two allocations is left as it is."""
    known = sorted(set(ids) - {""})
    longest = {}
    for short in known:
        if len(short) < 36:
            longer = known[bisect_left(known, short) : bisect_left(known, f"{short}\U0010ffff")]
            if all(longer[-1].startswith(other) for other in longer):
                longest[short] = longer[-1]
    return longest


def identify(snapshots: list[Snapshot], logs: dict[str, list[Observation]]) -> list[Snapshot]:
    """Give a name to each table that lacks one: that of the task whose events it repeats."""
    named = [s for s in snapshots if s.alloc and all(task.name for task in s.tasks)]
    if len(named) == len(snapshots):
        return snapshots
    index = _EventIndex()
    for alloc, log in logs.items():
        for seen in log:
            if seen.task and seen.what[0].isupper():
                index.add((alloc, seen.task), [seen])
    for snapshot in named:
        index.add_snapshot(snapshot)
    done = set(named)
    for snapshot in sorted((s for s in snapshots if s not in done), key=_fullest_first):
        named.append(_name(snapshot, index, f"{UNNAMED}{len(named)}"))
        index.add_snapshot(named[-1])
    return named


def _fullest_first(snapshot: Snapshot) -> tuple[object, ...]:
    events = [event for task in snapshot.tasks for event in task.events]
    has_names = any(task.name for task in snapshot.tasks)
    return not snapshot.alloc, not has_names, -len(events), events[0].time if events else 0


def _marks(events: list[Observation]) -> set[_Mark]:
    timed = (event for event in events if event.source.clock is not ClockKind.NONE)
    return {(int(event.time), event.what, exit_code(event) or 0) for event in timed}


class _EventIndex:
    def __init__(self) -> None:
        self.marks: dict[_Key, set[_Mark]] = defaultdict(set)
        self._owners: dict[_Mark, set[_Key]] = defaultdict(set)

    def add(self, key: _Key, events: list[Observation]) -> None:
        for mark in _marks(events):
            self.marks[key].add(mark)
            self._owners[mark].add(key)

    def add_snapshot(self, snapshot: Snapshot) -> None:
        for task in snapshot.tasks:
            self.add((snapshot.alloc, task.name), task.events)

    def owner(self, alloc: str, task: TaskRecord) -> _Key | None:
        mine = _marks(task.events)
        sharers = (self._owners.get(mark, set()) for mark in mine)
        candidates = {key for keys in sharers if len(keys) <= _MAX_CANDIDATES for key in keys}
        fits = [
            key
            for key in candidates
            if alloc in ("", key[0])
            and task.name in ("", key[1])
            and _same_task(mine, self.marks[key])
        ]
        return fits[0] if len(fits) == 1 else None


def _same_task(table: set[_Mark], known: set[_Mark]) -> bool:
    """Siblings often start in the same second, so a shared beginning is not enough.

    The table must add nothing, or else one of the two was received anew after the other's end.
    """
    return len(table & known) > 1 and (
        table <= known or _received_anew(table, known) or _received_anew(known, table)
    )


def _received_anew(later: set[_Mark], earlier: set[_Mark]) -> bool:
    first = min((time for time, _, _ in later - earlier), default=0)
    return first > max(earlier)[0] and (first, EventType.RECEIVED, 0) in later


def _name(snapshot: Snapshot, index: _EventIndex, fresh: str) -> Snapshot:
    owners = [index.owner(snapshot.alloc, task) for task in snapshot.tasks]
    allocs = {owner[0] if owner else fresh for owner in owners}
    alloc = snapshot.alloc or (allocs.pop() if len(allocs) == 1 else fresh)
    named = replace(snapshot, alloc=alloc, tasks=[])
    for task, owner in zip(snapshot.tasks, owners, strict=True):
        if not owner or owner[0] != alloc:
            named.tasks.append(replace(task, name=task.name or fresh))
            continue
        named.tasks.append(replace(task, name=owner[1], is_matched=True))
        if not snapshot.alloc and _marks(task.events) < index.marks[owner]:
            # A sibling can share every event so far. Only its events are sure to be true of both.
            named.tasks[-1].state = named.client = named.desired = ""
    return named
