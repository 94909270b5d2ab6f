"""Inodes, jitter and the collection limit are reached, and a fault in each would be seen."""

import re
from collections import Counter

import pytest

from allocward.impl import agent
from allocward.model import task_guards, task_notes
from allocward.model.events import RestartCause
from allocward.model.identity import is_same_process
from allocward.model.invariants import facts as f
from allocward.model.specs import GroupSpec, RestartPolicy, TaskSpec
from allocward.properties.play import SETTLE, play
from allocward.properties.random.simulate import simulate
from allocward.properties.scenario import Scenario
from allocward.properties.search import scopes
from allocward.properties.search.check import search
from allocward.properties.steps import SETTINGS, Do, Placement, Step
from allocward.properties.worlds.simulated.world import SimulatedWorld, simulated

WEB = TaskSpec("web", batch=True, restart=RestartPolicy(1, 60, 8))
PAIR = tuple(Placement(name, GroupSpec((WEB,))) for name in "ab")
PLACED = (Step(Do.PLACE, "a"), Step(Do.PLACE, "b"), SETTLE)


def broken(*steps):
    return {each.invariant for each in play(Scenario(PAIR, steps), simulated()).violations}


@pytest.mark.parametrize("field", ["boot", "start", "inode"])
def test_the_search_needs_each_part_of_an_identity_but_the_pid(monkeypatch, field):
    def without(saved, seen):
        return is_same_process(saved, seen._replace(**{field: getattr(saved, field)}))

    monkeypatch.setattr(task_guards, "is_same_process", without)
    assert "no-foreign-kill" in search(scopes.OLD_KERNEL).counterexamples


@pytest.mark.parametrize(("jitter", "sound"), [(0.25, True), (0, False), (0.5, False)])
def test_a_restart_comes_just_when_its_jitter_says(monkeypatch, jitter, sound):
    monkeypatch.setattr(task_notes, "MAX_JITTER", jitter)
    steps = Step(Do.SET_JITTER, value=99), *PLACED, Step(Do.EXIT, "a", "web", 1), SETTLE
    assert broken(*steps) == (set() if sound else {"restart-policy"})


@pytest.mark.parametrize("error", [0, 1])
def test_nothing_is_collected_within_the_limit(monkeypatch, error):
    turn = agent.take_turn
    monkeypatch.setattr(agent, "take_turn", lambda *given: turn(*given[:-1], given[-1] - error))
    steps = Step(Do.SET_MAX_FINISHED, value=1), *PLACED, Step(Do.EXIT, "a", "web", 0), SETTLE
    assert broken(*steps) == ({"gc-only-terminal"} if error else set())


def test_no_monitor_depends_on_the_wording_of_a_restart(monkeypatch):
    monkeypatch.setattr(task_notes, "RESTART_REASONS", dict.fromkeys(RestartCause, "Again"))
    requests = Step(Do.RESTART_ALL, "a"), Step(Do.RESTART, "b"), Step(Do.FAIL_CHECK, "a", "web")
    assert broken(*PLACED, *(step for request in requests for step in (request, SETTLE))) == set()


@pytest.mark.slow
def test_random_runs_use_each_setting_and_collect_over_the_limit():
    reached = Counter()

    class Counting(SimulatedWorld):
        def __init__(self, placements, listener):
            super().__init__(placements, self.count)
            self.asked = False

        def count(self, alloc, fact):
            reached["over the limit"] += isinstance(fact, f.Removed) and not self.asked
            reached["jitter"] += bool(re.search(r"in \d\.\d+s", getattr(fact, "message", "")))

        def take(self, step):
            self.asked |= step.do in (Do.COLLECT, Do.PURGE)
            reached[step.do] += 1
            return super().take(step)

    assert simulate(Counting, seed=0, examples=300).failures == {}
    expected = (*SETTINGS, Do.OOM_AT_GATE, "over the limit", "jitter")
    assert [name for name in expected if not reached[name]] == []
