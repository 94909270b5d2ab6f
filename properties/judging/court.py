"""Puts facts before every judge. This is all that a world needs to call."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from ...formats.history import TaskEvent
from ...model.invariants import Invariant
from ...model.node_rules import MAX_TASK_EVENTS
from . import (  # noqa: F401 (the judges enlist themselves)
    hazards,
    history_judges,
    process_judges,
    record_judges,
    start_judges,
    stop_judges,
)
from .bookkeeping import entered
from .facts import Fact
from .ledger import Ledger, Terms
from .safety import JUDGES

REMEMBERED = 1 << 15
"""Random runs often repeat stretches of the runs before them."""

Wrong = tuple[Invariant, str]


class Violation(NamedTuple):
    invariant: str
    alloc: str
    message: str


class Hearing(NamedTuple):
    ledger: Ledger
    wrongs: tuple[Wrong, ...]
    hazards: tuple[Invariant, ...]


@lru_cache(REMEMBERED)
def hear(terms: Terms, ledger: Ledger, facts: tuple[Fact, ...]) -> Hearing:
    wrongs: list[Wrong] = []
    reached: list[Invariant] = []
    for fact in facts:
        reached += hazards.reached(terms, ledger, fact)
        ledger, more = hear_one(terms, ledger, fact)
        wrongs += more
    return Hearing(ledger, tuple(wrongs), tuple(reached))


def hear_one(terms: Terms, ledger: Ledger, fact: Fact) -> tuple[Ledger, list[Wrong]]:
    wrongs = [
        (invariant, message)
        for invariant, judge in JUDGES.get(type(fact), ())
        for message in judge(terms, ledger, fact)
    ]
    return entered(terms, ledger, fact), wrongs


def added_events(old: Sequence[TaskEvent], new: Sequence[TaskEvent]) -> Sequence[TaskEvent] | None:
    """The events that `new` adds to `old`, or None if it lost or changed any beyond the cap."""
    most_dropped = len(old) - 1 if len(new) == MAX_TASK_EVENTS else 0
    for dropped in range(max(0, most_dropped) + 1):
        kept = len(old) - dropped
        if tuple(new[:kept]) == tuple(old[dropped:]):
            return new[kept:]
    return None
