"""The monitors' part of the search: their states by number, and each fact checked once in each."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from ...model.invariants import monitors
from ...model.invariants.facts import Fact
from ...model.invariants.monitors import Violation
from ...model.invariants.state import MonitorState
from ..steps import Placement
from ..worlds.simulated.state import obligations_of
from .memo import Memo, Numbering

StepFacts = tuple[tuple[Fact, ...], ...]  # of one step, for each allocation
FactChecks = Memo[int, tuple[int, tuple[Violation, ...]]]
"""For a page: the page after these facts, and what was wrong in them."""


class Known(NamedTuple):
    """All that the world reads in a monitor state. A search gives it no more."""

    received: bool
    finished: bool
    told_to_stop: bool
    is_cut_off: bool
    is_counting: bool


class MonitorCache:
    """A page is the number of the monitor states of all allocations together."""

    def __init__(self, placements: Sequence[Placement]) -> None:
        self._placements = placements
        self._monitored: Numbering[MonitorState] = Numbering()
        self._pages: Numbering[tuple[int, ...]] = Numbering()
        self._on_fact: Memo[tuple[int, Fact], FactChecks]
        self._on_fact = Memo(lambda key: Memo(partial(self._check_fact, *key)))
        self.checks: Memo[StepFacts, FactChecks] = Memo(self._checks)
        self.obligations: Memo[int, frozenset[Violation]]
        self.obligations = Memo(lambda page: obligations_of(placements, self.monitored(page)))
        self.knowledge: Numbering[tuple[Known, ...]] = Numbering()
        self.known: Memo[int, int]
        self.known = Memo(lambda page: self.knowledge[tuple(map(_known, self.monitored(page)))])
        first = (monitors.initial_state(placement.group) for placement in placements)
        self.first_page = self._pages[tuple(self._monitored[each] for each in first)]

    def monitored(self, page: int) -> list[MonitorState]:
        return [self._monitored.listed[number] for number in self._pages.listed[page]]

    def _checks(self, step_facts: StepFacts) -> FactChecks:
        in_turn = [
            (at, self._on_fact[at, fact]) for at, facts in enumerate(step_facts) for fact in facts
        ]

        def check(page: int) -> tuple[int, tuple[Violation, ...]]:
            monitored = list(self._pages.listed[page])
            violations: tuple[Violation, ...] = ()
            for at, checks in in_turn:
                monitored[at], wrongs = checks[monitored[at]]
                violations += wrongs
            return self._pages[tuple(monitored)], violations

        return Memo(check)

    def _check_fact(self, at: int, fact: Fact, number: int) -> tuple[int, tuple[Violation, ...]]:
        seen, wrongs = monitors.check_one(self._monitored.listed[number], fact)
        alloc = self._placements[at].id
        violations = (Violation(invariant, alloc, message) for invariant, message in wrongs)
        return self._monitored[seen], tuple(violations) if wrongs else ()


def _known(seen: MonitorState) -> Known:
    return Known._make(getattr(seen, name) for name in Known._fields)
