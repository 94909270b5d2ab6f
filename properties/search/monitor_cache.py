"""The judges' part of the search: ledgers by number, and each hearing held once."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from ..judging import court
from ..judging.court import Violation
from ..judging.facts import Fact
from ..judging.ledger import Ledger, Terms, opened
from ..steps import Placement
from ..worlds.simulated.state import debts_of
from .memo import Memo, Numbering

Testimony = tuple[tuple[Fact, ...], ...]  # of one step, for each allocation
Hearings = Memo[int, tuple[int, tuple[Violation, ...]]]
"""For a page: the page after these facts, and what was wrong in them."""


class Known(NamedTuple):
    """All that the world reads in a ledger. In a search it has no more, so it cannot read more."""

    received: bool
    finished: bool
    told_to_stop: bool
    is_cut_off: bool
    is_counting: bool


class MonitorCache:
    """A page is the number of the ledgers of all allocations together."""

    def __init__(self, placements: Sequence[Placement]) -> None:
        self._placements = placements
        self._terms = [Terms(placement.group) for placement in placements]
        self._ledgers: Numbering[Ledger] = Numbering()
        self._pages: Numbering[tuple[int, ...]] = Numbering()
        self._on_fact: Memo[tuple[int, Fact], Hearings]
        self._on_fact = Memo(lambda key: Memo(partial(self._hear_fact, *key)))
        self.hearings: Memo[Testimony, Hearings] = Memo(self._hearings)
        self.debts: Memo[int, frozenset[Violation]]
        self.debts = Memo(lambda page: debts_of(placements, self.ledgers(page)))
        self.knowledge: Numbering[tuple[Known, ...]] = Numbering()
        self.known: Memo[int, int]
        self.known = Memo(lambda page: self.knowledge[tuple(map(_known, self.ledgers(page)))])
        self.first_page = self._pages[tuple(self._ledgers[opened(p.group)] for p in placements)]

    def ledgers(self, page: int) -> list[Ledger]:
        return [self._ledgers.listed[number] for number in self._pages.listed[page]]

    def _hearings(self, testimony: Testimony) -> Hearings:
        in_turn = [
            (at, self._on_fact[at, fact]) for at, facts in enumerate(testimony) for fact in facts
        ]

        def hear(page: int) -> tuple[int, tuple[Violation, ...]]:
            ledgers = list(self._pages.listed[page])
            violations: tuple[Violation, ...] = ()
            for at, hearings in in_turn:
                ledgers[at], wrongs = hearings[ledgers[at]]
                violations += wrongs
            return self._pages[tuple(ledgers)], violations

        return Memo(hear)

    def _hear_fact(self, at: int, fact: Fact, number: int) -> tuple[int, tuple[Violation, ...]]:
        ledger, wrongs = court.hear_one(self._terms[at], self._ledgers.listed[number], fact)
        alloc = self._placements[at].id
        violations = (Violation(invariant, alloc, message) for invariant, message in wrongs)
        return self._ledgers[ledger], tuple(violations) if wrongs else ()


def _known(ledger: Ledger) -> Known:
    return Known._make(getattr(ledger, name) for name in Known._fields)
