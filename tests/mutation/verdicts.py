"""Trying one mutant. Only a named invariant catches it: an exception or a unit test does not."""

from dataclasses import replace
from enum import StrEnum
from functools import cache
from typing import NamedTuple

from allocward.properties.search import scopes
from allocward.properties.search.check import search
from allocward.properties.search.explore import Limits
from allocward.properties.steps import Do
from allocward.properties.worlds.lone_node.monitors import RULES
from allocward.properties.worlds.lone_node.run import NO_EXCEPTION
from allocward.properties.worlds.lone_node.simulate import broken_rules, simulate_lone_node
from allocward.properties.worlds.lone_node.tables import SOUND_TABLES
from support.repeatable import ignore_constants_in_source

from .families import BY_NAME
from .quick_search import search_changed_rows

ignore_constants_in_source()

LONE_NODE = (
    "slot rows",
    "slots.py",
    "deployment rows",
    "deployments.py",
    "health rows",
    "health.py",
)
LONE_SEED = 1
LONE_RUNS = 100


class Outcome(StrEnum):
    CAUGHT = "were caught"
    RAISED = "broke no invariant, but raised an exception"
    DIFFERED = "behaved otherwise, but broke no invariant"
    SAME = "made the same decisions as the sound machine wherever it was searched"
    PASSED = "broke no rule in the runs of the simulated lone node"
    NO_SEARCH = "were not tried, since no search runs the check table"
    NO_ROW = "were not tried, since no row calls their function"


class Verdict(NamedTuple):
    outcome: Outcome
    caught_by: tuple[str, ...] = ()


def verdict_of(mutant):
    if mutant.place in ("check rows", "checks.py"):
        return Verdict(Outcome.NO_SEARCH)
    if not mutant.rows:
        return Verdict(Outcome.NO_ROW)
    if mutant.place in LONE_NODE:
        return _simulated(SOUND_TABLES._replace(**mutant.tables()))
    result = search_changed_rows(mutant.machine(), mutant.rows)
    if result.broken:
        return Verdict(Outcome.CAUGHT, result.broken)
    if result.raised:
        return Verdict(Outcome.RAISED)
    return Verdict(Outcome.SAME if result.same_decisions else Outcome.DIFFERED)


def _simulated(tables):
    _require_sound_tables()
    until = [rule.name for rule in RULES]
    broken = simulate_lone_node(tables, LONE_SEED, LONE_RUNS, until=until).failures
    if rules := tuple(rule for rule in broken if rule != NO_EXCEPTION):
        return Verdict(Outcome.CAUGHT, rules)
    return Verdict(Outcome.RAISED if broken else Outcome.PASSED)


@cache
def _require_sound_tables():
    """A rule that the sound tables broke would seem to catch every mutant."""
    if broken := broken_rules(SOUND_TABLES, LONE_SEED, LONE_RUNS):
        raise AssertionError(f"the sound tables break {', '.join(broken)}")


def is_no_change(mutant, verdict):
    """Two actions that commute: swapping them gives the very same step."""
    return mutant.kind == "swap" and verdict.outcome is Outcome.SAME


# A mutant's search stops at the first violation, and these two always come after another.
LATER = {
    "no-resurrection": ("node collecting removed: redirect unknown", scopes.REUSE),
    "single-instance": (
        "task releasing launched: redirect dead",
        replace(scopes.roles(0, 1)[2], request_kinds=(Do.RESTART_ALL,)),
    ),
}


def catches_later(invariant):
    name, configuration = LATER[invariant]
    result = search(configuration, BY_NAME[name].machine(), Limits(states=10_000))
    return invariant in result.counterexamples
