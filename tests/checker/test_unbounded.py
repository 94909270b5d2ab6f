"""Scope `unbounded`. CI searches all of it; these show that its search closes, and can fail."""

from dataclasses import replace

import pytest

from allocward import api
from allocward.model.machine import SOUND
from allocward.properties.defects import DEFECTS
from allocward.properties.play import play
from allocward.properties.search import pure_agent, scopes
from allocward.properties.search.check import Searcher, search, search_in
from allocward.properties.search.enabled_steps import EnabledSteps
from allocward.properties.search.explore import Limits
from allocward.properties.search.scopes import SCOPES
from allocward.properties.search.space import Space
from allocward.properties.search.world_steps import WorldSteps
from allocward.properties.steps import FAULTS, Do

REBOOTS = replace(scopes.REUSE, faults=None, fault_kinds=(Do.REBOOT, Do.REUSE_PID))


def space_of(configuration, machine=SOUND):
    return Space(EnabledSteps(WorldSteps(configuration)), machine)


def test_it_has_each_kind_of_task_under_any_number_of_the_seven_faults():
    names = {"reboot", "pid-reuse", "port-reuse", "stale-read", "oom-kill"}
    tasks = [task for each in SCOPES["unbounded"] for task in each.placements[0].group.tasks]
    assert sorted(task.batch for task in tasks) == [False, True]
    for each in SCOPES["unbounded"]:
        assert {FAULTS[do] for do in each.fault_kinds} == names | {"agent-crash", "keeper-crash"}
        assert "any number of faults" in each.bounds


def test_reboots_without_end_close_and_no_new_boot_is_taken_for_a_saved_one():
    searcher = Searcher(space := space_of(REBOOTS))
    searcher.run(Limits(states=5000))
    assert searcher.exploration.cut_short is None
    after_reboots = [
        after
        for state in searcher.exploration.states
        for move, after in space.successors(state)
        if move.steps[-1].do is Do.REBOOT and pure_agent.saved(space.stored(after))
    ]
    assert after_reboots
    for state in after_reboots:
        node = space.world_steps.hosts.listed[state.position[0]][0]
        assert str(node.boot) not in {each.boot for each in pure_agent.saved(space.stored(state))}


def test_a_mistake_that_takes_six_faults_is_found_only_without_a_bound():
    sound = api.Machine()

    def count_restore(transition):
        transition.change(attempts=min(transition.task.attempts + 1, 6))

    def is_sixth_restore(transition):
        return transition.task.attempts == 6

    again = sound.row("task", "probing", "restore")
    gives_up = again.but(when=is_sixth_restore, do=[], to="dead")
    machine = sound.replace(again, gives_up, again.but(do=[count_restore, "probe"]))._real
    crashes = replace(scopes.REUSE, fault_kinds=(Do.CRASH_AGENT,), left_alone=("a",))
    assert search(replace(crashes, faults=6), machine).counterexamples == {}
    scenario = search(replace(crashes, faults=None), machine).counterexamples["no-leak"]
    assert play(scenario, machine).breaks("no-leak")


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    ["pid-reuse", "port-reuse", "lost-executor", "missed-oom", "stale-read", "gc-kills-dead"],
)
def test_the_defects_of_the_reports_break_it(name):
    defect = DEFECTS[name]
    space = space_of(SCOPES["unbounded"][1], defect.machine)
    result = search_in(space, Limits(states=40_000), first_only=True)
    assert result.counterexamples
    runs = [play(scenario, defect.machine) for scenario in result.counterexamples.values()]
    assert any(run.breaks(each) for run in runs for each in (defect.breaks, *defect.also))
