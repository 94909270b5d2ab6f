"""Snapshots held against each other: a later one has every event of an earlier one."""

from itertools import pairwise

from ...model.events import EventType as T
from ...model.invariants import Invariant
from ..histories.history import History, Timeline
from ..histories.timeline import elapsed
from ..readers.observations import EVENT_CAP, ClockKind, Observation, Snapshot, TaskRecord
from ..readers.times import COARSE
from .findings import AllocFindings
from .kinds import Signature


def check(history: History, findings: AllocFindings) -> None:
    for task in history.tasks:
        shown = sorted(task.shown, key=lambda pair: (_newest(pair[0]), pair[0].index or 0))
        for (earlier, had), (later, has) in pairwise(shown):
            findings.tested(Invariant.HISTORY_APPEND_ONLY)
            is_whole = has.has_oldest and has.has_newest and not (had.is_matched or has.is_matched)
            lost = [e for e in had.events if _is_lost(e, earlier, later, has, is_whole)]
            if lost:
                _report(task, lost, earlier, later, has, findings)
                break
        _dropped_whole(history, task, findings)


def _newest(snapshot: Snapshot) -> float:
    return max((task.events[-1].time for task in snapshot.tasks if task.events), default=0)


def _by_index(earlier: Snapshot, later: Snapshot) -> bool:
    return earlier.index is not None and later.index is not None and earlier.index < later.index


def _is_lost(
    event: Observation, earlier: Snapshot, later: Snapshot, has: TaskRecord, is_whole: bool
) -> bool:
    events = has.events
    if event.source.clock is ClockKind.NONE or has.gaps:
        return False
    if any(e.what == event.what and abs(e.time - event.time) <= COARSE for e in events):
        return False
    capped = len(events) >= EVENT_CAP or not has.has_oldest
    if events and capped and elapsed(events[0], event) <= 0:
        return False
    if is_whole:
        return _by_index(earlier, later) or _newest(later) > event.time + 2 * COARSE
    # Rows can be left out of a paste without a mark. A new Received shows that it began anew.
    return any(e.what == T.RECEIVED and elapsed(event, e) > 0 for e in events)


def _report(
    task: Timeline,
    lost: list[Observation],
    earlier: Snapshot,
    later: Snapshot,
    has: TaskRecord,
    findings: AllocFindings,
) -> None:
    after = next((event for event in has.events if event.time > lost[-1].time), None)
    names = ", ".join(dict.fromkeys(event.what for event in lost))
    sentence = (
        f"had {len(lost)} event{'s' * (len(lost) > 1)} that a later list lacks, "
        f"though it is not full: {names}."
    )
    proved = later.has_all_tasks and earlier.has_all_tasks
    findings.add(Signature.EVENTS_LOST, task.name, sentence, after or later, lost[-4:], proved)


def _dropped_whole(history: History, task: Timeline, findings: AllocFindings) -> None:
    for earlier, had in [pair for pair in task.shown if pair[1].events][-1:]:
        for later in history.snapshots:
            now = {one.name: (one.state, one.events) for one in later.tasks}
            lacks = later.has_all_tasks and bool(now) and task.name not in now
            emptied = had.state == "dead" and now.get(task.name) == ("pending", [])
            is_later = _by_index(earlier, later) or _newest(later) > _newest(earlier) + COARSE
            if (lacks or emptied) and is_later:
                sentence = "and all its events are missing from a later status of the allocation."
                findings.add(
                    Signature.EVENTS_LOST, task.name, sentence, later, had.events[-2:], lacks
                )
                return
