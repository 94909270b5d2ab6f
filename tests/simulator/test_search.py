"""Hypothesis and the soak find each defect by themselves, and nothing in the sound machine."""

import os
import signal

import pytest
from hypothesis.stateful import RULE_MARKER

from allocward.model.invariants import Invariant
from allocward.properties.defects import DEFECTS
from allocward.properties.play import play
from allocward.properties.random.rules import EVERY_RULE, Rules
from allocward.properties.random.simulate import simulate
from allocward.properties.random.soak import soak
from allocward.properties.steps import FAULT_NAMES, Do
from allocward.properties.worlds.simulated.world import simulated

SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 10))]
# They take hundreds of runs to find.
SELDOM_REACHED = ("hung-pull", "template-signal", "failed-reattach")
every_defect = pytest.mark.parametrize("defect", DEFECTS.values(), ids=DEFECTS)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_sound_machine_survives_every_fault_and_hazard(seed):
    campaign = simulate(simulated(), seed=seed, examples=300)
    assert {name: run.scenario.to_json() for name, run in campaign.counterexamples.items()} == {}
    assert [name for name in FAULT_NAMES if not campaign.faults[name]] == []
    assert [invariant for invariant in Invariant if not campaign.hazards[invariant]] == []


@pytest.mark.parametrize(
    "defect",
    [
        pytest.param(defect, id=name, marks=[pytest.mark.slow] * (name in SELDOM_REACHED))
        for name, defect in DEFECTS.items()
    ],
)
@pytest.mark.parametrize("seed", SEEDS)
def test_each_defect_is_found_and_shrunk(defect, seed):
    campaign = simulate(simulated(defect.machine), seed=seed, examples=6000, until=defect.breaks)
    found = campaign.counterexamples[defect.breaks]
    assert found.breaks(defect.breaks)
    assert len(found.scenario.steps) <= 20
    assert play(found.scenario, simulated()).violations == []


@pytest.mark.slow
def test_the_soak_takes_every_kind_of_step_and_reaches_every_hazard():
    taken = []

    def open_world(placements, listener):
        world = sound(placements, listener)
        take = world.take
        world.take = lambda step: take(step) and not taken.append(step)
        return world

    sound = simulated()
    campaign = simulate(open_world, seed=0, examples=200, plain=True)
    assert (campaign.failures, campaign.doubts) == ({}, [])
    assert set(Do) - {step.do for step in taken} == {Do.PLACE_FINISHED}  # No rule has it.
    assert any(step.crash_after for step in taken)
    assert any(step.pid for step in taken)
    assert [invariant for invariant in Invariant if not campaign.hazards[invariant]] == []


@pytest.mark.slow
@every_defect
def test_the_soak_finds_and_shrinks_each_defect(defect):
    world = simulated(defect.machine)
    campaign = simulate(world, seed=0, examples=2000, until=defect.breaks, plain=True)
    found = campaign.counterexamples[defect.breaks].scenario
    assert len(found.steps) <= 20
    assert play(found, world).breaks(defect.breaks)
    assert play(found, simulated()).violations == []


def test_a_plain_run_can_fire_every_rule_that_hypothesis_can():
    marked = {name for name, each in vars(Rules).items() if hasattr(each, RULE_MARKER)}
    assert {rule.__name__ for rule in EVERY_RULE} == marked != set()


@every_defect
def test_the_kept_scenario_breaks_only_the_defective_machine(defect):
    assert play(defect.scenario, simulated(defect.machine)).breaks(defect.breaks)
    assert play(defect.scenario, simulated()).violations == []


@pytest.mark.parametrize("plain", [False, True])
def test_a_seed_repeats_its_runs(plain):
    first, again, other = (
        simulate(simulated(), seed=seed, examples=8 if plain else 15, plain=plain)
        for seed in (1, 1, 2)
    )
    assert first.faults == again.faults != other.faults


def test_each_new_makes_every_run_with_other_jobs():
    jobs = []

    def open_world(placements, listener):
        jobs.append(placements)
        return simulated()(placements, listener)

    assert simulate(open_world, seed=1, examples=30, steps=5, each_new=True).runs == 30
    assert len(set(jobs)) > 25


def test_each_new_lets_an_error_of_the_world_through():
    def open_world(placements, listener):
        world = simulated()(placements, listener)
        world.take = lambda step: step.do is Do.PLACE and 1 / 0
        return world

    with pytest.raises(ZeroDivisionError):
        simulate(open_world, seed=1, examples=5, steps=5, each_new=True)


@pytest.mark.isolated
@pytest.mark.parametrize("jobs", [1, 2])
def test_an_interrupted_soak_keeps_what_it_has_found(jobs):
    first = os.getpid()

    def batch(seed, deadline, on_run):
        def interrupt_once_found(campaign):
            if campaign.failures and not sent and seed == 1:
                sent.append(os.kill(first, signal.SIGINT))
            on_run(campaign)

        sent, world = [], simulated(DEFECTS["gc-kills-dead"].machine)
        return simulate(
            world, seed=seed, examples=10**6, shrink_runs=None, on_run=interrupt_once_found
        )

    campaign = soak(batch, 1, 3600, jobs, lambda *_: None)
    assert "no-ghost-events" in campaign.failures
    assert campaign.doubts == ["it was interrupted"]
