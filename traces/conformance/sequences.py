"""Each stretch of a task's events that should be whole, followed with no event taken as unseen.

`follow` joins all sources and assumes that any line may be missing, so that a finding never rests
on what was left out. This is the other half: what it would take a missing line to explain is cited.
"""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple

from ...model.events import EventType as T
from ..histories.history import History, Timeline
from ..histories.timeline import SAME_EVENT, elapsed, grouped, in_order
from ..readers.observations import (
    DATED_CLOCKS,
    ClockKind,
    LogSign,
    Observation,
    Snapshot,
    TaskRecord,
)
from ..readers.patterns import lazy
from ..readers.times import span
from .automaton import Automaton, Circumstance
from .findings import AllocFindings
from .follow import letters_of
from .obligations import Obligations
from .tolerances import GRACE, RACE, REBOOT

_UP_TO_0_8 = lazy(r"0\.[0-8]\.")
_PAUSE, _AT_ONCE = int(Circumstance.AFTER_A_PAUSE), int(Circumstance.AT_ONCE)
_LONG_PAUSE = int(Circumstance.AFTER_A_PAUSE | Circumstance.AFTER_A_REBOOT)
_MAX_REORDERED = 6
_SHOWN_AS = {
    "pending": LogSign.SHOWN_PENDING,
    "running": LogSign.SHOWN_RUNNING,
    "dead": LogSign.SHOWN_DEAD,
}
_LAST_USE_OF_0_8 = datetime(2021, 1, 1, tzinfo=UTC).timestamp()
"""Evidence that names no release is taken to be of 0.9 or later if it is dated after this."""


class Stretch(NamedTuple):
    events: list[Observation]
    in_a_log: bool = False
    shown: tuple[Snapshot, TaskRecord] | None = None  # if it ends with that list's newest event


def check(
    history: History, automaton: Automaton, versions: list[str], findings: AllocFindings
) -> None:
    for task in history.tasks:
        for stretch in (*_listed(task), *_logged(task)):
            given = _releases(stretch.events[-1], versions) | Circumstance.WITHIN_A_SOURCE
            given |= Circumstance.IN_A_LOG if stretch.in_a_log else Circumstance.IN_A_LIST
            _follow(history, task, stretch, automaton, int(given), findings)
        # Some steps cannot be explained even by lines that are missing.
        for before, step in pairwise(step for step in task.steps if step.letters):
            is_in_order = step.follows or elapsed(before.seen, step.seen) > 0
            if not step.explained and step.is_event and is_in_order:
                _cannot_follow(task, before.seen, step.seen, findings)
    for snapshot in history.snapshots:
        _status_fits_tasks(snapshot, findings)


def _status_fits_tasks(snapshot: Snapshot, findings: AllocFindings) -> None:
    """One failed task fails an allocation at once, but it is complete only when all are dead."""
    running = [record for record in snapshot.tasks if record.state == "running"]
    has_dead = not snapshot.has_all_tasks or any(one.state == "dead" for one in snapshot.tasks)
    if running and (
        snapshot.client == "complete" or (snapshot.client == "failed" and not has_dead)
    ):
        sentence = f"is shown as running in an allocation that is {snapshot.client}."
        findings.cannot_explain(running[0].name, sentence, snapshot, None)


def is_after_0_8(event: Observation) -> bool:
    return event.source.clock in DATED_CLOCKS and event.time >= _LAST_USE_OF_0_8


def _releases(event: Observation, versions: list[str]) -> int:
    if versions:
        old = {bool(_UP_TO_0_8.match(version)) for version in versions}
    else:
        old = {False, event.source.clock in DATED_CLOCKS and not is_after_0_8(event)}
    return sum(Circumstance.UP_TO_0_8 if is_old else Circumstance.FROM_0_9 for is_old in old)


def _listed(task: Timeline) -> Iterator[Stretch]:
    for snapshot, record in task.shown:
        for start, end in pairwise(sorted({0, *record.gaps, len(record.events)})):
            is_newest = record.has_newest and end == len(record.events) and end not in record.gaps
            shown = (snapshot, record) if is_newest else None
            if events := record.events[start:end]:
                yield Stretch(events, shown=shown)


def _logged(task: Timeline) -> Iterator[Stretch]:
    lines = (seen for seen in task.logged if seen.is_event_line)
    for log in grouped(lines, lambda seen: seen.source.file).values():
        events = in_order(_once(log))
        # Prose between two lines, or an agent's start, begins another stream.
        parts = [
            at
            for at, (one, other) in enumerate(pairwise(events), 1)
            if one.source.stream != other.source.stream and one.time != other.time
        ]
        for start, end in pairwise([0, *parts, len(events)]):
            yield Stretch(events[start:end], in_a_log=True)


def _once(log: list[Observation]) -> list[Observation]:
    """Syslog can hold each line twice, and a file a whole log twice."""
    kept: list[Observation] = []
    known: set[tuple[float, str, str]] = set()
    for seen in log:
        key = seen.time, seen.what, seen.text
        if key not in known or (seen.time == kept[-1].time and seen.what != kept[-1].what):
            kept.append(seen)
        known.add(key)
    return kept


def _follow(
    history: History,
    task: Timeline,
    stretch: Stretch,
    automaton: Automaton,
    given: int,
    findings: AllocFindings,
) -> None:
    anything = automaton.of_kind(task.known.one_shot)
    is_from_birth = stretch.events[0].what == T.RECEIVED and not stretch.in_a_log
    states = anything & automaton.initial if is_from_birth else anything
    owed = Obligations(history, task, automaton, stretch.in_a_log, findings)
    last: Observation | None = None
    events = list(stretch.events)
    for at, event in enumerate(events):
        if stretch.in_a_log and (end := _end_of_instant(events, at)) > at + 1:
            events[at:end] = _explained(events[at:end], last, states, automaton, given)
            event = events[at]
        letters = letters_of(event, automaton)
        reached = automaton.next(states, letters, given | _timing(last, event)) if letters else 0
        if letters and not reached:
            _cannot_follow(task, last, event, findings)
            reached = automaton.next(anything, letters, given | _timing(None, event))
            owed.forget()
        elif last and elapsed(event, last) > GRACE and event.what != T.RESTART_SIGNALED:
            # A request to restart is dated before the group's shutdown_delay.
            sentence = f"has {event.what} dated {span(last.time - event.time)} before {last.what}."
            findings.cannot_explain(task.name, sentence, event, last)
        owed.take(event, letters, reached)
        if letters:
            states, last = reached or anything, event
    if stretch.shown and last:
        snapshot, record = stretch.shown
        what = _SHOWN_AS.get(record.state)
        if what and not automaton.next(states, (what,), given):
            shown = Observation(what, last.time, last.source, record.line, quote=record.quote)
            sentence = f"is {what}, which it cannot be after {last.what}."
            findings.cannot_explain(task.name, sentence, shown, last)
        else:
            owed.end(snapshot, record)
    elif stretch.in_a_log:
        owed.end_of_log(events[-1])


def _end_of_instant(events: list[Observation], at: int) -> int:
    end = at + 1
    while end < len(events) and end - at < _MAX_REORDERED and events[end].time == events[at].time:
        end += 1
    return end


def _explained(
    instant: list[Observation],
    last: Observation | None,
    states: int,
    automaton: Automaton,
    given: int,
) -> list[Observation]:
    """Lines of one instant in an order that can be explained, as a log viewer may not keep it."""

    def orders(
        left: list[Observation], last: Observation | None, states: int
    ) -> Iterator[list[Observation]]:
        if not left:
            yield []
        for at, event in enumerate(left):
            letters = letters_of(event, automaton)
            if not letters:
                yield from (
                    [event, *rest] for rest in orders(left[:at] + left[at + 1 :], last, states)
                )
                return
            if reached := automaton.next(states, letters, given | _timing(last, event)):
                yield from (
                    [event, *rest] for rest in orders(left[:at] + left[at + 1 :], event, reached)
                )

    return next(orders(instant, last, states), instant)


def _timing(last: Observation | None, event: Observation) -> int:
    if last is None or event.source.clock is ClockKind.NONE:
        return _LONG_PAUSE | _AT_ONCE
    if (gap := event.time - last.time) >= REBOOT:
        return _LONG_PAUSE
    return _PAUSE if gap >= RACE else _AT_ONCE if gap <= event.source.resolution + SAME_EVENT else 0


def _cannot_follow(
    task: Timeline, last: Observation | None, event: Observation, findings: AllocFindings
) -> None:
    place = f" straight after {last.what}" if last else ""
    sentence = f"has {event.what}{place}, which cannot happen in the state that it was in."
    findings.cannot_explain(task.name, sentence, event, last)
