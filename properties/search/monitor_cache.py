"""The monitors' part of the search: their states by number, and each fact checked once in each."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from ...model.invariants import monitors
from ...model.invariants.facts import Fact
from ...model.invariants.monitors import Violation
from ...model.invariants.state import MonitorState
from ..steps import Placement
from ..worlds.simulated.counts import Counts
from ..worlds.simulated.state import obligations_of
from .memo import Memo, Numbering

StepFacts = tuple[tuple[Fact, ...], ...]  # of one step, for each allocation
FactChecks = Memo[int, tuple[int, tuple[Violation, ...]]]
"""For a joint state: the one that follows these facts, and their violations."""


class MonitorFlags(NamedTuple):
    """All that the world reads in a monitor state. A search gives it no more."""

    received: bool
    finished: bool
    told_to_stop: bool
    is_cut_off: bool
    is_counting: bool


class MonitorCache:
    """A joint state is one number for the monitor states of all allocations, and their counts."""

    def __init__(self, placements: Sequence[Placement], counted: frozenset[str]) -> None:
        self._placements, self._counted = placements, counted
        self.hazards: set[str] = set()
        self._counts: Numbering[Counts] = Numbering()
        self._on_counts: Memo[Fact, FactChecks]
        self._on_counts = Memo(lambda fact: Memo(partial(self._count_fact, fact)))
        self._monitored: Numbering[MonitorState] = Numbering()
        self._joint: Numbering[tuple[int, ...]] = Numbering()
        self._on_fact: Memo[tuple[int, Fact], FactChecks]
        self._on_fact = Memo(lambda key: Memo(partial(self._check_fact, *key)))
        self.checks: Memo[StepFacts, FactChecks] = Memo(self._checks)
        self.obligations: Memo[int, frozenset[Violation]]
        self.obligations = Memo(lambda joint: obligations_of(placements, self.monitored(joint)))
        self.flags: Numbering[tuple[MonitorFlags, ...]] = Numbering()
        self.flags_of: Memo[int, int]
        self.flags_of = Memo(lambda at: self.flags[tuple(map(_flags, self.monitored(at)))])
        first = (monitors.initial_state(placement.group) for placement in placements)
        nothing_yet = [self._counts[Counts(counted)]] * len(placements)
        self.initial = self._joint[*(self._monitored[each] for each in first), *nothing_yet]

    def monitored(self, joint: int) -> list[MonitorState]:
        numbers = self._joint.listed[joint][: len(self._placements)]
        return [self._monitored.listed[number] for number in numbers]

    def counts(self, joint: int) -> list[Counts]:
        numbers = self._joint.listed[joint][len(self._placements) :]
        return [self._counts.listed[number] for number in numbers]

    def _checks(self, step_facts: StepFacts) -> FactChecks:
        in_turn = [
            (at, self._on_fact[at, fact]) for at, facts in enumerate(step_facts) for fact in facts
        ]
        for at, facts in enumerate(step_facts if self._counted else (), len(step_facts)):
            in_turn += ((at, self._on_counts[fact]) for fact in facts)

        def check(joint: int) -> tuple[int, tuple[Violation, ...]]:
            monitored = list(self._joint.listed[joint])
            violations: tuple[Violation, ...] = ()
            for at, checks in in_turn:
                monitored[at], more = checks[monitored[at]]
                violations += more
            return self._joint[tuple(monitored)], violations

        return Memo(check)

    def _check_fact(self, at: int, fact: Fact, number: int) -> tuple[int, tuple[Violation, ...]]:
        before = self._monitored.listed[number]
        self.hazards.update(monitors.hazards_in(before, fact))
        seen, breaches = monitors.check_one(before, fact)
        after = number if seen is before else self._monitored[seen]
        if not breaches:
            return after, ()
        alloc = self._placements[at].id
        return after, tuple(Violation(invariant, alloc, message) for invariant, message in breaches)

    def _count_fact(self, fact: Fact, number: int) -> tuple[int, tuple[Violation, ...]]:
        return self._counts[self._counts.listed[number].after(fact)], ()


def _flags(seen: MonitorState) -> MonitorFlags:
    return MonitorFlags._make(getattr(seen, name) for name in MonitorFlags._fields)
