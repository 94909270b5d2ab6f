"""Which allocation a piece of evidence is about: short IDs, and tables that have none."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from ..model.events import EventType
from .observations import Clock, Observation, Snapshot, TaskRecord

UNNAMED = "?"
"""Begins the stand-in for an ID that the evidence does not give."""

_MAX_CANDIDATES = 50

_Mark = tuple[int, str]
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
    index = _Index()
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
    return {(int(e.time), e.what) for e in events if e.source.clock is not Clock.NONE}


class _Index:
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


def _same_task(one: set[_Mark], other: set[_Mark]) -> bool:
    """Siblings are often received in the same second, so two shared events are not enough.

    The two must also agree wherever they overlap, unless one was received anew after the other.
    """
    if len(one & other) < 2:
        return False
    start, end = max(min(one), min(other))[0], min(max(one), max(other))[0]
    if not any(start < time < end for time, _ in one ^ other) and _ends_agree(one, other, end):
        return True
    return _received_anew(one, other) or _received_anew(other, one)


def _ends_agree(one: set[_Mark], other: set[_Mark], end: int) -> bool:
    first, second = sorted((one, other), key=max)
    return (
        all(mark in second for mark in first if mark[0] == end) or max(first)[0] == max(second)[0]
    )


def _received_anew(later: set[_Mark], earlier: set[_Mark]) -> bool:
    first = min((time for time, _ in later - earlier), default=0)
    return first > max(earlier)[0] and (first, EventType.RECEIVED) in later


def _name(snapshot: Snapshot, index: _Index, fresh: str) -> Snapshot:
    owners = [index.owner(snapshot.alloc, task) for task in snapshot.tasks]
    allocs = {owner[0] for owner in owners if owner}
    alloc = snapshot.alloc or (allocs.pop() if len(allocs) == 1 else fresh)
    tasks = [
        replace(task, name=owner[1], is_matched=True)
        if owner and owner[0] == alloc
        else replace(task, name=task.name or fresh)
        for task, owner in zip(snapshot.tasks, owners, strict=True)
    ]
    return replace(snapshot, alloc=alloc, tasks=tasks)
