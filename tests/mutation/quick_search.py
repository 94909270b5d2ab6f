"""A quick search of a mutant, which reuses the sound machine's search of each configuration."""

from collections.abc import Collection
from functools import cache
from typing import NamedTuple

from allocward.model.machine import Machine
from allocward.model.table import Row
from allocward.properties.search.changed_rows import CONFIGURATIONS
from allocward.properties.search.check import search_in
from allocward.properties.search.explore import INTERRUPTED, Limits

from .baseline import Baseline


class ChangeResult(NamedTuple):
    broken: tuple[str, ...] = ()  # the invariants, as far as the first violation shows them
    same_decisions: bool = False  # as the sound machine's, in every configuration
    raised: bool = False  # some search ended in an exception, and so proves nothing


_baseline = cache(Baseline)


def search_changed_rows(machine: Machine, changed: Collection[Row]) -> ChangeResult:
    """`changed` has every row that is in only one of this machine and the sound one.

    A row may stand for another with the same sources and events. Each search ends at three times
    the size of the sound machine's, so a result with nothing broken is no proof.
    """
    same, raised = True, False
    for baseline in map(_baseline, CONFIGURATIONS):
        if space := baseline.space_for(machine, changed):
            same = False
            try:
                result = search_in(space, Limits(states=3 * baseline.size + 100), first_only=True)
            except Exception:  # A changed row may raise anything.
                raised = True
                continue
            if result.cut_short == INTERRUPTED:
                raise KeyboardInterrupt
            if result.counterexamples:
                return ChangeResult(tuple(sorted(result.counterexamples)), raised=raised)
    return ChangeResult((), same, raised)
