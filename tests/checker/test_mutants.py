"""The invariants can fail. `make mutants` tries every mutant; these try a sample."""

import random
from dataclasses import replace

import pytest

from allocward.model import task_guards
from allocward.model.events import Event, Identity, On
from allocward.model.invariants import Invariant
from allocward.model.machine import SOUND
from allocward.model.specs import TaskSpec
from allocward.model.states import Task
from allocward.model.table import Turn
from allocward.properties.search import scopes
from allocward.properties.search.changed_rows import CONFIGURATIONS
from allocward.properties.search.check import check, search, search_in
from allocward.properties.search.explore import Limits
from allocward.properties.steps import Do
from mutation.baseline import Baseline
from mutation.families import BY_NAME, FIRST, SECOND, first_survivors, reasons, second_survivors
from mutation.verdicts import LATER, Outcome, catches_later, is_no_change, verdict_of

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


INODE_CHECK = (
    "identity.is_same_process: drop-statement agreements.append(saved.inode == seen.inode)"
)
SEARCHED_CODE = [mutant for mutant in SECOND if mutant.place.startswith(("task", "alloc", "node"))]


def test_every_listed_survivor_is_a_mutant_and_those_of_the_first_family_have_reasons():
    assert len(BY_NAME) == len(FIRST) + len(SECOND)
    assert first_survivors().keys() <= {mutant.name for mutant in FIRST}
    assert all(reasons().values())
    assert reasons().keys() - first_survivors().keys() <= second_survivors()
    assert second_survivors() <= {mutant.name for mutant in SECOND}


def test_a_code_mutant_reaches_the_rows_through_other_functions_and_leaves_the_modules_alone():
    saved = Identity("boot", 1, 5, inode=7)
    state = Task(TaskSpec("web"), process=saved)
    turn = Turn(state, Event(On.PROBED, "web", process=saved._replace(inode=8)))
    rows = BY_NAME[INODE_CHECK].machine().task.rows
    (mutated,) = {guard for row in rows for guard in row.when if guard.__name__ == "is_ours"}
    assert mutated(turn)
    assert not task_guards.is_ours(turn)


@pytest.mark.parametrize("mutants", [FIRST, SEARCHED_CODE], ids=["rows", "code"])
@pytest.mark.slow
def test_what_a_search_reuses_changes_no_result(mutants):
    def result_of(search, *arguments):
        try:
            result = search(*arguments, Limits(states=500))
        except Exception as error:
            return repr(error)
        return result.states, result.edges, result.counterexamples

    configuration = CONFIGURATIONS[0]
    baseline, unchanged = Baseline(configuration), 0
    sound = result_of(search, configuration, SOUND)
    assert (sound[0], sound[2]) == (baseline.size, {})
    for mutant in random.Random(2).sample(mutants, 40):
        machine = mutant.machine()
        space = baseline.space_for(machine, mutant.rows)
        unchanged += space is None
        reused = result_of(search_in, space) if space else sound
        assert reused == result_of(search, configuration, machine), mutant.name
    assert 0 < unchanged < 40


def test_a_note_that_differs_only_in_its_cause_is_searched():
    mutant = BY_NAME["task_notes._note_restart_signaled: drop-argument cause=cause"]
    baseline = Baseline(replace(scopes.REUSE, faults=1, fault_kinds=(Do.FAIL_CHECK,)))
    assert baseline.space_for(mutant.machine(), mutant.rows) is not None


@pytest.mark.slow
def test_seeded_samples_are_caught_or_listed_and_each_invariant_catches_one():
    """One test, since its parts share the searches of the sound machine."""
    for mutant in random.Random(1).sample(FIRST, 60):
        verdict = verdict_of(mutant)
        if not is_no_change(mutant, verdict):
            assert bool(verdict.caught_by) != (mutant.name in first_survivors()), mutant.name
    for mutant in random.Random(1).sample(SECOND, 60):
        caught_by = verdict_of(mutant).caught_by
        assert bool(caught_by) != (mutant.name in second_survivors()), mutant.name
    for invariant in Invariant:
        if invariant in LATER:
            assert catches_later(invariant)
        else:
            assert invariant in verdict_of(BY_NAME[WITNESSES[invariant]]).caught_by
    assert "no-foreign-kill" in verdict_of(BY_NAME[INODE_CHECK]).caught_by
    raising = BY_NAME["task_actions.send_sigkill: drop-argument name='SIGKILL'"]
    assert verdict_of(raising) == (Outcome.RAISED, ())


@pytest.mark.slow
def test_the_sound_machine_passes_every_configuration_and_every_row_fires():
    result = check(CONFIGURATIONS)
    assert (result.complete, result.counterexamples) == (True, {})
    fired = set().union(*(search.fired for search in result.searches))
    assert {table.label(row) for table in SOUND.tables for row in table.rows} - fired == set()
