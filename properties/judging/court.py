"""Puts facts before every judge. This is all that a world needs to call."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from ...formats.history import TaskEvent
from ...model.invariants import Invariant
from ...model.node_rules import MAX_TASK_EVENTS
from . import hazards, liveness, process_judges, record_judges, start_judges, stop_judges  # noqa: F401 (they enlist)
from .bookkeeping import entered
from .facts import Fact
from .ledger import Ledger, Terms
from .safety import JUDGES

REMEMBERED_HEARINGS = 1 << 20


class Violation(NamedTuple):
    invariant: str
    alloc: str
    message: str


class Hearing(NamedTuple):
    ledger: Ledger
    wrongs: tuple[tuple[Invariant, str], ...]
    hazards: tuple[Invariant, ...]


@lru_cache(REMEMBERED_HEARINGS)
def hear(terms: Terms, ledger: Ledger, facts: tuple[Fact, ...]) -> Hearing:
    wrongs: list[tuple[Invariant, str]] = []
    reached: list[Invariant] = []
    for fact in facts:
        ledger, fact_wrongs, fact_hazards = _hear_one(terms, ledger, fact)
        wrongs += fact_wrongs
        reached += fact_hazards
    return Hearing(ledger, tuple(wrongs), tuple(reached))


@lru_cache(REMEMBERED_HEARINGS)
def _hear_one(terms: Terms, ledger: Ledger, fact: Fact) -> Hearing:
    wrongs = tuple(
        (invariant, message)
        for invariant, judge in JUDGES.get(type(fact), ())
        for message in judge(terms, ledger, fact)
    )
    after = _shared(entered(terms, ledger, fact))
    return Hearing(after, wrongs, tuple(hazards.reached(terms, ledger, fact)))


@lru_cache(REMEMBERED_HEARINGS)
def _shared(ledger: Ledger) -> Ledger:
    """Equal ledgers become one object, which saves memory and makes comparing them quick."""
    return ledger


debts = lru_cache(REMEMBERED_HEARINGS)(liveness.debts)


def forget_hearings() -> None:
    """Free the memory that a long search has filled."""
    for remembered in (hear, _hear_one, _shared, debts):
        remembered.cache_clear()


def added_events(old: Sequence[TaskEvent], new: Sequence[TaskEvent]) -> Sequence[TaskEvent] | None:
    """The events that `new` adds to `old`, or None if it lost or changed any beyond the cap."""
    most_dropped = len(old) - 1 if len(new) == MAX_TASK_EVENTS else 0
    for dropped in range(max(0, most_dropped) + 1):
        kept = len(old) - dropped
        if tuple(new[:kept]) == tuple(old[dropped:]):
            return new[kept:]
    return None
