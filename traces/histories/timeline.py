"""One task's events from all sources in one order, each event once."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from math import inf
from operator import attrgetter
from typing import NamedTuple, TypeVar

from ...model.events import EventType as T
from ..readers.messages import contradict
from ..readers.observations import ClockKind, LogSign, Observation, TaskRecord
from ..readers.times import COARSE, FINE

SAME_EVENT = 0.5
"""A log line can be written this long after the event that it tells of."""

_SIGNS = frozenset(LogSign)
_BETWEEN_RUNS: dict[str, tuple[str, ...]] = {
    LogSign.STARTING: (T.RESTARTING,),
    T.STARTED: (T.TERMINATED, T.RESTARTING),
    T.TERMINATED: (T.STARTED,),
    T.DRIVER_FAILURE: (T.RESTARTING,),
    T.RESTARTING: (T.STARTED, T.TERMINATED, T.DRIVER_FAILURE),
}
"""What shows that two lines of one type are of different runs, however close they are."""

_NUDGE = 1e-6
_time = attrgetter("time")
_Item = TypeVar("_Item")
_Key = TypeVar("_Key")


class Possible(NamedTuple):
    """The states that can explain a task at one moment. Conformance works them out."""

    states: int = 0  # a bit for each
    may_be_dead: bool = False
    may_have_process: bool = False
    is_dead: bool = False
    has_failed: bool = False


_UNFOLLOWED = Possible()


@dataclass(slots=True, eq=False)
class TaskStep:
    seen: Observation
    time: float  # that of `seen`, moved just enough to keep the order of its list
    stored: bool = False  # in the task's own list of events, not only in a log
    follows: bool = False  # a list shows that no event came between the last one and this
    in_doubt: bool = False  # its place among the events of its instant is not known
    letters: tuple[str, ...] = ()
    before: Possible = _UNFOLLOWED
    after: Possible = _UNFOLLOWED
    explained: bool = True
    sealed: bool = False  # the task was known to have ended for good
    what: str = field(init=False)
    is_event: bool = field(init=False)

    def __post_init__(self) -> None:
        self.what = self.seen.what
        self.is_event = self.what not in _SIGNS


def elapsed(earlier: Observation, later: Observation) -> float:
    """The time that has surely passed between two observations, or 0 or less."""
    if earlier.source.clock is ClockKind.NONE or earlier.source.clock is not later.source.clock:
        return 0
    return later.time - earlier.time - max(earlier.source.resolution, later.source.resolution)


def at_most(earlier: Observation, later: Observation) -> float:
    """The longest time that can have passed between two observations."""
    if earlier.source.clock is ClockKind.NONE or earlier.source.clock is not later.source.clock:
        return inf
    return -elapsed(later, earlier)


def grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    """In their order. A key that no item has gives an empty list."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def in_order(log: list[Observation]) -> list[Observation]:
    """By time. Lines of one instant keep their order, which in some logs is newest first."""
    return sorted(log[::-1] if log and log[0].time > log[-1].time else log, key=_time)


def merge(log: list[Observation], records: Iterable[TaskRecord]) -> list[TaskStep]:
    steps = _logged(log)
    lists = sorted((record for record in records if record.events), key=_finest_first)
    if not lists:
        return steps
    by_type = grouped(steps, lambda step: step.what)
    neighbours: set[tuple[TaskStep, TaskStep]] = set()
    for record in lists:
        _weave(record, steps, by_type, neighbours)
    steps.sort(key=_time)
    _mark_neighbours([step for step in steps if step.is_event], neighbours)
    return steps


def _mark_neighbours(events: list[TaskStep], neighbours: set[tuple[TaskStep, TaskStep]]) -> None:
    """Times do not order the events of one instant, so lists must vouch for all of that order.

    Where a type comes twice in it, a log's line can have been joined to the wrong one of the two.
    """
    last: TaskStep | None = None
    for _, group in groupby(events, key=lambda step: round(step.time, 2)):
        instant = list(group)
        repeats = len({step.what for step in instant}) < len(instant)
        to_order = [step for step in instant if repeats or step.stored]
        in_doubt = not neighbours.issuperset(pairwise(to_order))
        for step in instant:
            step.in_doubt, step.follows = in_doubt, not in_doubt and (last, step) in neighbours
            last = None if in_doubt else step


def _finest_first(record: TaskRecord) -> tuple[float, float, bool, int]:
    events = record.events
    return events[0].source.resolution, events[-1].time, bool(record.gaps), len(events)


def _logged(log: list[Observation]) -> list[TaskStep]:
    """A log can tell of one event on several lines, and can be given twice."""
    steps: list[TaskStep] = []
    latest: dict[str, TaskStep] = {}
    instants: dict[tuple[str, str], float] = {}
    for seen in in_order(log):
        if seen.time - instants.get((seen.what, seen.text), -inf) <= FINE:
            continue
        instants[seen.what, seen.text] = seen.time
        twin = latest.get(seen.what)
        if twin and _repeats(twin, seen, steps[-3:]):
            twin.seen = seen if len(seen.text) > len(twin.seen.text) else twin.seen
        else:
            latest[seen.what] = step = TaskStep(seen, seen.time)
            steps.append(step)
    return steps


def _repeats(twin: TaskStep, seen: Observation, recent: list[TaskStep]) -> bool:
    if seen.time - twin.time > SAME_EVENT or twin not in recent:
        return False
    between = {step.what for step in recent[recent.index(twin) + 1 :]}
    if twin.seen.source == seen.source and between.intersection(_BETWEEN_RUNS.get(seen.what, ())):
        return False
    if seen.text == twin.seen.text or not (seen.text and twin.seen.text):
        return True
    return twin is recent[-1] and not contradict(seen, twin.seen)


def _weave(
    record: TaskRecord,
    steps: list[TaskStep],
    by_type: dict[str, list[TaskStep]],
    neighbours: set[tuple[TaskStep, TaskStep]],
) -> None:
    taken: set[TaskStep] = set()
    last: TaskStep | None = None
    for position, seen in enumerate(record.events):
        step = _same_event(seen, by_type[seen.what], taken)
        if step is None:
            step = TaskStep(seen, max(seen.time, last.time + _NUDGE) if last else seen.time)
            steps.append(step)
            insort(by_type[seen.what], step, key=_time)
        elif seen.text and not step.seen.text:
            step.seen = seen
        step.stored = True
        taken.add(step)
        if last and position not in record.gaps:
            neighbours.add((last, step))
        last = step


def _same_event(seen: Observation, known: list[TaskStep], taken: set[TaskStep]) -> TaskStep | None:
    coarse = seen.source.resolution >= COARSE
    start = bisect_left(known, seen.time - SAME_EVENT, key=_time)
    end = bisect_left(known, seen.time + SAME_EVENT + coarse * COARSE, key=_time)
    free = [step for step in known[start : min(end, start + 64)] if step not in taken]
    worded_alike = [step for step in free if step.seen.text == seen.text]
    free = worded_alike or [step for step in free if not contradict(seen, step.seen)]
    if coarse:
        return next((step for step in free if step.time >= seen.time), free[-1] if free else None)
    return min(free, key=lambda step: abs(step.time - seen.time), default=None)
