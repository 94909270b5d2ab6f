"""Which configurations a check searches, in which order, and when it has seen enough."""

import gc
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ..model.machine import Machine
from ..properties.search.changed_rows import CONFIGURATIONS
from ..properties.search.check import Search, Searcher, Searches
from ..properties.search.configuration import Configuration
from ..properties.search.enabled_steps import EnabledSteps
from ..properties.search.explore import INTERRUPTED, NOT_RUN, OUT_OF_STATES, OUT_OF_TIME, Limits
from ..properties.search.job_scopes import configurations_of
from ..properties.search.scopes import SCOPES
from ..properties.search.space import Space
from ..properties.search.watched import WatchedMachine
from ..properties.search.world_steps import WorldSteps
from ..properties.steps import Placement
from ..properties.worlds.simulated.counts import Uncounted
from ._monitoring import Criteria, ExtraMonitors
from ._views import NoSuchTask

MOST_STATES = {"small": 100_000, "default": 2_000_000, "large": 10_000_000, "unbounded": 2_000_000}
"""In one configuration. Changed rows can make the states endless."""
FIRST_LOOK = 400
"""States after which a configuration waits for the others, unless a change has mattered in it."""
ROUND = 20_000
"""States after which the search of a changed machine ends, if it has found a violation."""

_SEEN_ENOUGH = "a violation had been found"
_Excused = tuple[type[Exception], ...]


@dataclass
class Searched:
    of_job: bool
    differences: dict[str, int]
    """For each change to the rows, the number of configurations in which it made a difference."""
    unfired: list[str]
    """The new rows that have fired in none."""
    searches: list[Search] = field(default_factory=list)
    left_out: int = 0
    """Configurations beyond the scope that were not finished, since a violation had been found."""
    capped: set[str] = field(default_factory=set)
    """The counts that have reached their limit."""
    unasked: dict[str, list[Exception]] = field(default_factory=dict)
    """For an own invariant, what it raised in each configuration that it does not fit."""

    @property
    def result(self) -> Searches:
        return Searches(self.searches)


def search_scope(
    machine: Machine,
    criteria: Criteria,
    scope: str,
    job: Sequence[Placement],
    seconds: float | None,
) -> Searched:
    watched = WatchedMachine.of(machine)
    searched = Searched(bool(job), dict.fromkeys(watched.untried, 0), [*watched.unfired.values()])
    check = _Check(machine, criteria, Limits(seconds, MOST_STATES[scope]), searched)
    if job:
        names_matter = bool(criteria.own or searched.differences)
        parts = configurations_of(job, scope, names_matter=names_matter)
        check.each_of(parts, (NoSuchTask,), until_broken=True)
    elif not searched.differences:
        check.each_of(SCOPES[scope])
    else:
        # An own invariant was written for the tasks of its scope, so it may not fit any others.
        check.each_of(SCOPES["small"], () if scope == "small" else (Exception,))
        check.where_changes_matter(CONFIGURATIONS, (Exception,))
        check.each_of(() if scope == "small" else SCOPES[scope], until_broken=True)
    return searched


class _Check:
    def __init__(
        self, machine: Machine, criteria: Criteria, limits: Limits, searched: Searched
    ) -> None:
        self.machine, self.criteria, self.left = machine, criteria, limits.from_now()
        self.counted: frozenset[str] = frozenset()
        self._searched = searched
        self._is_broken = self._is_interrupted = False

    def each_of(
        self,
        configurations: Sequence[Configuration],
        excused: _Excused = (),
        until_broken: bool = False,
    ) -> None:
        for configuration in configurations:
            if why_not := _SEEN_ENOUGH if until_broken and self._is_broken else self._why_not():
                self._searched.searches.append(Search(configuration, cut_short=why_not))
            else:
                self._finish(_OneSearch(self, configuration, excused))

    def where_changes_matter(
        self, configurations: Sequence[Configuration], excused: _Excused
    ) -> None:
        """Until one is broken. Those in which a change soon makes a difference come first."""
        searches, before = self._in_order(configurations, excused), len(self._searched.searches)
        while not self._is_broken and (one := next(searches, None)):
            self._finish(one)
        self._searched.left_out = len(configurations) + before - len(self._searched.searches)

    def _in_order(
        self, configurations: Sequence[Configuration], excused: _Excused
    ) -> Iterator["_OneSearch"]:
        waiting = []
        for configuration in configurations:
            if why_not := self._why_not():
                self._searched.searches.append(Search(configuration, cut_short=why_not))
                continue
            one = _OneSearch(self, configuration, excused)
            one.run(FIRST_LOOK)
            if one.can_go_on and not one.differences():
                waiting.append(one)
            else:
                yield one
        while waiting:
            yield waiting.pop(0)

    def _why_not(self) -> str | None:
        return INTERRUPTED if self._is_interrupted else OUT_OF_TIME if self.left().is_over else None

    def _finish(self, one: "_OneSearch") -> None:
        searched = self._searched
        for states in range(ROUND, (self.left().states or 0) + 1, ROUND):
            if not one.can_go_on or self._is_interrupted:
                break
            one.run(states)
            is_broken = self._is_broken or one.searcher.violated.keys() - self.criteria.waived
            if is_broken and searched.differences and one.can_go_on:
                one.searcher.exploration.cut_short = _SEEN_ENOUGH
        result = one.searcher.result()
        searched.searches.append(result)
        self._is_broken |= bool(result.counterexamples.keys() - self.criteria.waived)
        self._is_interrupted |= result.cut_short == INTERRUPTED
        for change in one.differences():
            searched.differences[change] += 1
        searched.unfired = [r for r in searched.unfired if r in one.extra.machine.unfired.values()]
        searched.capped |= one.extra.capped
        for name, error in one.extra.unasked.items():
            searched.unasked.setdefault(name, []).append(error.with_traceback(None))
        if result.states > ROUND and not self._why_not():
            del one.searcher
            gc.collect()  # Its tables refer to each other.


class _OneSearch:
    """It begins again whenever an own invariant asks for a count that was not kept."""

    def __init__(self, check: _Check, configuration: Configuration, excused: _Excused) -> None:
        self._check, self._configuration, self._excused = check, configuration, excused
        self._begin()

    @property
    def can_go_on(self) -> bool:
        return self.searcher.exploration.cut_short in (NOT_RUN, OUT_OF_STATES)

    def differences(self) -> set[str]:
        return self._changes - self.extra.machine.untried.keys()

    def run(self, states: int) -> None:
        try:
            self.searcher.run(Limits(self._check.left().seconds, states))
        except Uncounted as uncounted:
            self._begin(*uncounted.args)
            self.run(states)

    def _begin(self, *more_counts: str) -> None:
        check = self._check
        check.counted = check.counted.union(more_counts)
        self.extra = ExtraMonitors(check.machine, check.criteria, self._excused)
        self._changes = set(self.extra.machine.untried)
        steps = EnabledSteps(WorldSteps(self._configuration, counted=check.counted))
        try:
            self.searcher = Searcher(Space(steps, self.extra.machine, self.extra))
        except Uncounted as uncounted:
            self._begin(*uncounted.args)
