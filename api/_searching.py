"""Which configurations a check searches, in which order, and when it has seen enough."""

import gc
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ..model.machine import Machine
from ..properties.search.changed_rows import CONFIGURATIONS
from ..properties.search.check import Search, Searcher, Searches
from ..properties.search.configuration import Configuration
from ..properties.search.enabled_steps import EnabledSteps
from ..properties.search.explore import INTERRUPTED, OUT_OF_TIME, Limits
from ..properties.search.job_scopes import configurations_of
from ..properties.search.scopes import SCOPES
from ..properties.search.space import Space
from ..properties.search.watched import changes_in
from ..properties.search.world_steps import WorldSteps
from ..properties.steps import Placement
from ..properties.worlds.simulated.counts import Uncounted
from ._monitoring import Criteria, ExtraMonitors
from ._views import NoSuchTask

MOST_STATES = {"small": 100_000, "default": 2_000_000, "large": 10_000_000, "unbounded": 2_000_000}
"""In one configuration. Changed rows can make the states endless."""
FIRST_LOOK = 400
"""States, after which a configuration waits for its turn unless a change has made a difference."""
AFTER_A_VIOLATION = 20_000
"""States in which a changed machine may show what else it breaks."""

_Excused = tuple[type[Exception], ...]


@dataclass
class Searched:
    of_job: bool = False
    searches: Searches = field(default_factory=lambda: Searches([]))
    differences: dict[str, int] = field(default_factory=dict)
    """For each change to the rows, the number of configurations in which it made a difference."""
    unasked: dict[str, list[Exception]] = field(default_factory=dict)
    """For an own invariant, what it raised in each configuration that it does not fit."""


def search_scope(
    machine: Machine,
    criteria: Criteria,
    scope: str,
    job: Sequence[Placement],
    seconds: float | None,
) -> Searched:
    run = _Check(machine, criteria, Limits(seconds, MOST_STATES[scope]))
    run.searched.of_job = bool(job)
    if job:
        run.all_of(configurations_of(job, scope), (NoSuchTask,))
    elif not run.searched.differences:
        run.all_of(SCOPES[scope])
    else:
        # An own invariant was written for the tasks of its scope, so it may not fit the others.
        run.all_of(SCOPES["small"], () if scope == "small" else (Exception,))
        run.where_changes_matter(CONFIGURATIONS)
        run.all_of(() if scope == "small" else SCOPES[scope], until_broken=True)
    return run.searched


class _Check:
    def __init__(self, machine: Machine, criteria: Criteria, limits: Limits) -> None:
        self.searched = Searched(differences=dict.fromkeys(changes_in(machine), 0))
        self.machine, self.criteria, self.left = machine, criteria, limits.from_now()
        self.counted: frozenset[str] = frozenset()
        self.is_broken = self._is_interrupted = False

    def all_of(
        self,
        configurations: Sequence[Configuration],
        excused: _Excused = (),
        until_broken: bool = False,
    ) -> None:
        for configuration in configurations:
            why_not = "a violation had been found" if until_broken and self.is_broken else None
            if why_not := why_not or self._why_not():
                self.searched.searches.searches.append(Search(configuration, cut_short=why_not))
            else:
                self._finish(_OneSearch(self, configuration, excused))

    def where_changes_matter(self, configurations: Sequence[Configuration]) -> None:
        """Until one is broken: first those in which a change soon makes a difference."""
        searches = self._in_order(configurations)
        while not self.is_broken and (one := next(searches, None)):
            self._finish(one)

    def _in_order(self, configurations: Sequence[Configuration]) -> Iterator["_OneSearch"]:
        waiting = []
        for configuration in configurations:
            one = _OneSearch(self, configuration, (Exception,))
            if not self._why_not():
                one.run(FIRST_LOOK)
            if one.differences or not one.searcher.exploration.cut_short:
                yield one
            else:
                waiting.append(one)
        while waiting:
            yield waiting.pop(0)

    def _why_not(self) -> str | None:
        return INTERRUPTED if self._is_interrupted else OUT_OF_TIME if self.left().is_over else None

    def _finish(self, one: "_OneSearch") -> None:
        if self.searched.differences and not self._is_interrupted:
            one.run(AFTER_A_VIOLATION)
        has_seen_enough = self.searched.differences and (self.is_broken or one.is_broken)
        if not (has_seen_enough or self._is_interrupted):
            one.run(None)
        result = one.searcher.result()
        self.searched.searches.searches.append(result)
        self.is_broken |= bool(result.counterexamples.keys() - self.criteria.waived)
        self._is_interrupted |= result.cut_short == INTERRUPTED
        for change in one.differences:
            self.searched.differences[change] += 1
        for name, error in one.extra.unasked.items():
            self.searched.unasked.setdefault(name, []).append(error.with_traceback(None))
        if result.states > AFTER_A_VIOLATION:
            del one.searcher
            gc.collect()  # Its tables refer to each other.


class _OneSearch:
    def __init__(self, check: _Check, configuration: Configuration, excused: _Excused) -> None:
        self._check, self._configuration, self._excused = check, configuration, excused
        self._begin()

    @property
    def differences(self) -> set[str]:
        return self._check.searched.differences.keys() - self.extra.machine.untried

    @property
    def is_broken(self) -> bool:
        return bool(self.searcher.violated.keys() - self._check.criteria.waived)

    def run(self, states: int | None) -> None:
        while self.searcher.exploration.cut_short not in (None, INTERRUPTED):
            left = self._check.left()
            try:
                return self.searcher.run(Limits(left.seconds, states or left.states))
            except Uncounted as uncounted:
                self._check.counted |= {*uncounted.args}
                self._begin()
        return None

    def _begin(self) -> None:
        check = self._check
        self.extra = ExtraMonitors(check.machine, check.criteria, self._excused)
        steps = EnabledSteps(WorldSteps(self._configuration, counted=check.counted))
        try:
            self.searcher = Searcher(Space(steps, self.extra.machine, self.extra))
        except Uncounted as uncounted:
            check.counted |= {*uncounted.args}
            self._begin()
