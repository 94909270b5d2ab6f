"""The rule for when a periodic job is launched, under a clock that may be set.

A slot is a time that the schedule names. One mark for the newest launch would not do: a mark made
while the clock was ahead would hold back every launch until then. So each stretch of time whose
slots are settled, by a launch or a skip, is kept, and the time between the stretches stays open.
"""

from collections.abc import Callable
from typing import NamedTuple

SECOND = 10**9
MAX_SPANS = 64
LONG_OVERDUE = 300 * SECOND

Span = tuple[int, int]  # Unix nanoseconds, with both ends included
Schedule = Callable[[int], int | None]
"""Gives the first slot after a time, if there is one."""


class Launches(NamedTuple):
    seen: int = 0  # what the clock showed when this was last changed
    spans: tuple[Span, ...] = ()  # in order, and apart


def starting_from(launches: Launches, now: int) -> Launches:
    """Give up the slots that have been missed so far."""
    return _adding(launches, (now, now), now)


def next_slot(launches: Launches, schedule: Schedule, now: int) -> int | None:
    """The slot to launch next. It is in the past if one was missed."""
    slot = _open_after(launches, schedule, _settled_until(launches, now))
    if slot is None or now - slot <= LONG_OVERDUE:
        return slot
    # The clock may be wrong, and the first of the missed slots may then be yet to come.
    return _last_until(schedule, slot, now)


def settling(launches: Launches, schedule: Schedule, slot: int, now: int) -> Launches:
    """Once the slot is launched or skipped. Of those that were missed, it is the only one."""
    before = _settled_until(launches, now)
    following = schedule(slot)
    first = before if schedule(before) == slot and now - slot <= LONG_OVERDUE else slot
    launches = _adding(launches, (first, slot), now)
    return starting_from(launches, now) if following and following <= now else launches


def _settled_until(launches: Launches, now: int) -> int:
    ends = (last for first, last in launches.spans if first <= now)
    return max([min(launches.seen, now), *ends])


def _open_after(launches: Launches, schedule: Schedule, time: int) -> int | None:
    slot = schedule(time)
    for first, last in launches.spans:
        if slot is not None and first <= slot <= last:
            slot = schedule(last)
    return slot


def _last_until(schedule: Schedule, slot: int, now: int) -> int:
    """A schedule can only be asked forwards, so this is a search by halves."""
    limit = now
    while limit - slot >= SECOND:
        middle = (slot + limit) // 2
        found = schedule(middle)
        slot, limit = (found, limit) if found is not None and found <= limit else (slot, middle)
    return slot


def _adding(launches: Launches, new: Span, now: int) -> Launches:
    spans: list[Span] = []
    for first, last in sorted([*launches.spans, new]):
        if spans and first <= spans[-1][1]:
            spans[-1] = spans[-1][0], max(spans[-1][1], last)
        else:
            spans.append((first, last))
    while len(spans) > MAX_SPANS:
        # To close a gap can cost launches, but never repeats one. A short, early gap costs least.
        gaps = [n for n in range(len(spans) // 2) if not spans[n][0] <= now < spans[n + 1][0]]
        n = min(gaps, key=lambda n: spans[n + 1][0] - spans[n][1])
        spans[n : n + 2] = [(spans[n][0], spans[n + 1][1])]
    return Launches(now, tuple(spans))
