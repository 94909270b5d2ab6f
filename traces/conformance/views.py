"""What the servers showed a client, and what the client collected."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from ...model.events import EventType as T
from ...model.invariants import Invariant
from ..histories.history import ENDED, History, Timeline
from ..histories.nodes import NodeLog, first_between
from ..histories.timeline import TaskStep, elapsed
from ..readers import messages
from ..readers.observations import AllocList, ClockKind, LogSign, Observation
from ..readers.times import span
from .findings import AllocFindings
from .follow import DROP_TO_COLLECTION, finishing_marks
from .kinds import Signature
from .tolerances import RACE


class Fall(NamedTuple):
    """A list that no healthy server can have given after the one before it."""

    newer: AllocList | None
    older: AllocList
    restart: Observation | None
    undone_since: float = 0  # when the servers last stood where they went back to


def check(history: History, findings: AllocFindings) -> None:
    if len(history.node.views) > 1:
        findings.tested(Invariant.NO_STALE_VIEW)
    fall = next((fall for fall in _falls_near(history) if _touches(fall, history)), None)
    if fall:
        newer = fall.newer
        was = f" after one at index {newer.index}" if newer else ", the state of an empty cluster"
        sentence = (
            f"The client took a list of its allocations at index {fall.older.index}{was}, "
            "which no collection explains."
        )
        context = [fall.newer, fall.restart, *_acts(fall, history)[:2]]
        findings.add(Signature.OLD_VIEW, "", sentence, fall.older, context)
    else:
        _rolled_back(history, findings)
    _collected_while_stopping(history, findings)
    for collection in history.all(LogSign.COLLECTING)[:1]:
        findings.tested(Invariant.GC_ONLY_TERMINAL)
        for task in history.tasks:
            _collected_alive(history, task, collection, fall, findings)


@lru_cache(maxsize=1024)
def _falls(node: NodeLog) -> list[Fall]:
    """A list's index is that of its newest allocation, or of the whole table if it has shrunk.

    So it falls on a healthy leader too, but only just after a collection, and never to a list
    that is empty or longer.
    """
    if node.is_mixed or not node.views or node.views[0].source.clock is ClockKind.NONE:
        return []
    views, falls = node.views, []
    if views[0].index == 1:
        falls.append(Fall(None, views[0], None))
    has_shrunk, rising_from = True, 0
    for at, (newer, view) in enumerate(pairwise(views), 1):
        if newer.total is None or view.total is None:
            continue
        if view.index < newer.index and view.time - newer.time > view.source.resolution:
            same_length = view.total == newer.total and not has_shrunk
            if view.total == 0 or view.total > newer.total or same_length:
                stood = bisect_right(views, view.index, rising_from, at, key=lambda v: v.index) - 1
                restart = node.start_between(newer.time, view.time + RACE)
                falls.append(Fall(newer, view, restart, views[max(stood, rising_from)].time))
        if view.index != newer.index:
            has_shrunk = view.total < newer.total
        rising_from = at if view.index < newer.index else rising_from
    return falls


def _falls_near(history: History) -> Iterator[Fall]:
    """The first few that come after each mark or collection of the allocation."""
    falls = _falls(history.node)
    for sign in history.signs[:20] if falls else ():
        at = bisect_left(falls, sign.time - RACE, key=lambda fall: fall.older.time)
        yield from falls[at : at + 3]


def _acts(fall: Fall, history: History) -> list[Observation]:
    """What the client did to this allocation on the word of that list."""
    start = fall.older.time - fall.older.source.resolution
    end = fall.older.time + DROP_TO_COLLECTION
    forced = filter(messages.is_forced, history.all(LogSign.COLLECTING))
    acts = [sign for sign in forced if start <= sign.time <= end]
    if any(mark.time < start for mark in history.all(LogSign.COLLECTED)):
        steps = [step for task in history.tasks for step in task.all(T.RECEIVED, LogSign.STARTING)]
        acts += [step.seen for step in steps if start <= step.time <= end]
    return acts


def _touches(fall: Fall, history: History) -> bool:
    """A fall alone proves nothing: the allocation must have changed in the time that was undone."""
    if _acts(fall, history):
        return True
    if not (fall.newer and fall.restart and fall.older.total):
        return False
    marks = finishing_marks(history)
    return any(fall.undone_since < mark.time < fall.older.time for mark in marks)


def _rolled_back(history: History, findings: AllocFindings) -> None:
    """A stream that is resumed repeats itself, but then arrives at the same end."""
    indexed = [s for s in history.snapshots if s.index is not None and s.has_all_tasks]
    for source in dict.fromkeys(snapshot.source for snapshot in indexed):
        stream = [snapshot for snapshot in indexed if snapshot.source == source]
        turns = [
            at for at, (a, b) in enumerate(pairwise(stream), 1) if (b.index or 0) < (a.index or 0)
        ]
        if len(turns) != 1:
            continue
        end, again = stream[turns[0] - 1], stream[turns[0] :]
        repeats = any(snapshot.index == again[0].index for snapshot in stream[: turns[0]])
        if repeats and end.client in ENDED and all(s.client not in ENDED for s in again):
            sentence = (
                f"The servers showed the allocation as {end.client} at index {end.index}, then "
                f"went back to index {again[0].index} and never showed that end again."
            )
            findings.add(Signature.OLD_VIEW, "", sentence, again[0], [end])


def _collected_while_stopping(history: History, findings: AllocFindings) -> None:
    """Without a common clock: a collection, and below it a status in which the stop goes on."""
    collection, snapshots = history.collection, history.snapshots
    if not collection or messages.is_forced(collection) or not snapshots:
        return
    last = snapshots[-1]
    is_below = last.source.file == collection.source.file and last.line > collection.line
    has_ended = any(snapshot.client in ENDED for snapshot in snapshots)
    if is_below and not has_ended and (last.client, last.desired) == ("running", "stop"):
        sentence = "The allocation was collected, and is still shown as stopping."
        findings.add(Signature.COLLECTED_ALIVE, "", sentence, collection, [last])


def _collected_alive(
    history: History,
    task: Timeline,
    collection: Observation,
    fall: Fall | None,
    findings: AllocFindings,
) -> None:
    earlier = [step for step in task.steps if step.time <= collection.time and step.letters]
    turns = task.all(T.STARTED, T.TERMINATED, T.KILLED)
    later = [step for step in turns if elapsed(collection, step.seen) > 0]
    died: TaskStep | None = later[0] if later and later[0].what != T.STARTED else None
    if not messages.is_forced(collection):
        # A failed allocation counts as finished for Nomad while its poststop tasks run.
        failed = any(other.all(T.NOT_RESTARTING) for other in history.tasks if other is not task)
        if died and not (failed and task.known.may_be_poststop):
            sentence = f"was collected {span(died.time - collection.time)} before it ended."
            findings.add(Signature.COLLECTED_ALIVE, task.name, sentence, collection, [died], True)
        return
    # What the servers no longer list is collected at once, on purpose. They must mean it, though.
    alive = died or (earlier and not earlier[-1].after.may_be_dead)
    began = collection.time
    dropped = first_between(history.node.drops, began - DROP_TO_COLLECTION, began + 1)
    wanted = next((s for s, record in task.shown if s.desired == "run" and record.events
                   and elapsed(record.events[-1], collection) <= 0), None)  # fmt: skip
    if alive and ((fall and _acts(fall, history)) or wanted):
        sentence = "had not ended and was still wanted when its allocation was collected."
        context = [*earlier[-1:], fall.older if fall else wanted, dropped, died]
        findings.add(Signature.COLLECTED_ALIVE, task.name, sentence, collection, context)
