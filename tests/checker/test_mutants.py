"""The invariants can fail. `make mutants` tries every mutant; these try a sample."""

import random

import pytest

from allocward.model.invariants import Invariant
from allocward.model.machine import SOUND
from allocward.properties.search.baseline import Baseline
from allocward.properties.search.changed_rows import BATTERY, Restless, try_mutant
from allocward.properties.search.check import check, search, search_in
from allocward.properties.search.explore import Limits
from support.mutation import BY_NAME, LATER, MUTANTS, REASONS, catches_later, is_no_change

WITNESSES = {
    "no-foreign-kill": "task probing probed is_ours was_running: drop-guard is_ours",
    "no-leak": "task releasing end: redirect dead",
    "no-ghost-events": "task waiting end: drop-row",
    "no-stale-view": "task releasing end: drop-row",
    "history-append-only": "task sweeping swept ending: drop-effect note_killed_if_stopped",
    "restart-policy": "task waiting window_over: drop-row",
    "kill-grace": "task releasing kill: drop-row",
    "lifecycle-order": "task releasing end: drop-row",
    "gc-only-terminal": "node finished restore: drop-row",
    "justified-stop": "task waiting receive: drop-row",
    "true-exit-status": "task probing restore: redirect dead",
    "no-phantom": "node live restore: drop-row",
    "stop-completes": "node live restore: drop-row",
    "start-completes": "node live inward: drop-row",
}


def test_every_listed_survivor_is_a_mutant_with_a_reason():
    assert len(BY_NAME) == len(MUTANTS)
    assert [name for name, reason in REASONS.items() if name not in BY_NAME or not reason] == []


def test_what_a_trial_reuses_changes_no_search():
    configuration = BATTERY[0]
    baseline, unchanged = Baseline(configuration), 0
    for mutant in random.Random(2).sample(MUTANTS, 40):
        machine = Restless(*mutant.machine().tables)
        space = baseline.space_for(machine, mutant.row)
        plain = search(configuration, machine, Limits(states=500))
        if space is None:
            unchanged += 1
            assert (plain.states, plain.counterexamples) == (baseline.size, {}), mutant.name
        else:
            reused = search_in(space, Limits(states=500))
            assert reused.counterexamples == plain.counterexamples, mutant.name
            assert (reused.states, reused.edges) == (plain.states, plain.edges), mutant.name
    assert 0 < unchanged < 40


@pytest.mark.slow
def test_a_seeded_sample_is_caught_or_listed_and_each_invariant_catches_one():
    """One test, since its two halves share the searches of the sound machine."""
    for mutant in random.Random(1).sample(MUTANTS, 40):
        verdict = try_mutant(mutant)
        if not is_no_change(mutant, verdict):
            assert bool(verdict.caught_by) != (mutant.name in REASONS), mutant.name
    for invariant in Invariant:
        if invariant in LATER:
            assert catches_later(invariant)
        else:
            assert invariant in try_mutant(BY_NAME[WITNESSES[invariant]]).caught_by


@pytest.mark.slow
def test_the_sound_machine_passes_the_battery_and_every_row_fires():
    result = check(BATTERY)
    assert (result.complete, result.counterexamples) == (True, {})
    fired = set().union(*(search.fired for search in result.searches))
    assert {table.label(row) for table in SOUND.tables for row in table.rows} - fired == set()
