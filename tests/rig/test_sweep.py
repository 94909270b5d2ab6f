"""The agent, and then the keeper or the engine, is killed at every boundary between effects."""

import os
import random

import pytest

from allocward.model.invariants import facts as f
from allocward.model.specs import ChangeMode, ChangeRule, GroupSpec, RestartPolicy, TaskSpec
from allocward.properties.play import SETTLE, TICK, play
from allocward.properties.scenario import Scenario
from allocward.properties.steps import FAULTS, TURNS, Do, Placement, Step
from allocward.properties.worlds.linux.agent_control import CrashMode
from allocward.properties.worlds.linux.drivers import as_run_by
from allocward.properties.worlds.linux.world import on_linux
from allocward.properties.worlds.simulated.world import SimulatedWorld
from support.rig import need_driver

WEB = TaskSpec("web", restart=RestartPolicy(1, 60, 1), kill_timeout=1, shutdown_delay=1)
PLACE, STOP, CHILD = Step(Do.PLACE, "a"), Step(Do.STOP, "a"), Step(Do.LEAVE_CHILD, "a", "web")
RUNNING = (PLACE, SETTLE, CHILD)
TIME = (SETTLE, TICK) * 4 + (SETTLE,)
TEMPLATES = (ChangeRule(ChangeMode.SIGNAL, "SIGUSR1", 1), ChangeRule(ChangeMode.RESTART, splay=1))
CHANGES = tuple(Step(Do.CHANGE_DATA, "a", "web", position) for position in range(2))

# What comes before, what sets it off, and then how often the task must have started and ended.
EPISODES = {
    "start": ((), (PLACE,), 1, 0),
    "restart": (RUNNING, (Step(Do.EXIT, "a", "web", 3),), 2, 1),
    "stop": ((*RUNNING, Step(Do.IGNORE_SIGNALS, "a", "web")), (STOP,), 1, 1),
    "restore": ((*RUNNING, Step(Do.CRASH_AGENT)), (Step(Do.START_AGENT),), 1, 0),
    "collection": ((*RUNNING, STOP, *TIME), (Step(Do.COLLECT, "a"),), 1, 1),
    "template-signal": (RUNNING, CHANGES[:1], 1, 0),
    "template-restart": (RUNNING, CHANGES[1:], 2, 1),
    "sticky": ((*RUNNING, STOP, *TIME), (Step(Do.PLACE, "b"),), 2, 1),
}
WITH_DATA = ("template-signal", "template-restart", "sticky")
CRASH_MODES = {
    "agent": CrashMode(),
    "agent-with-acts-on-their-way": CrashMode(patient=False),
    "keeper": CrashMode(Do.CRASH_KEEPER),
    "keeper-with-acts-on-their-way": CrashMode(Do.CRASH_KEEPER, patient=False),
    "engine": CrashMode(Do.ENGINE_AWAY),
    "engine-with-acts-on-their-way": CrashMode(Do.ENGINE_AWAY, patient=False),
}
# Each run of docker starts an engine, so it takes a seeded share unless it is asked for all.
# So do the episodes with data, for every driver.
IS_WHOLE = bool(os.environ.get("ALLOCWARD_WHOLE_SWEEP"))
DOCKER_RUNS = 8
RUNS_OF_AN_EPISODE_WITH_DATA = {"raw_exec": 8, "exec": 2, "docker": 1}


def placements_for(driver, episode):
    """An engine that is away may fail a start, which uses an attempt."""
    web = WEB._replace(restart=WEB.restart._replace(attempts=3)) if driver == "docker" else WEB
    web = web._replace(templates=TEMPLATES if episode.startswith("template") else ())
    group = GroupSpec((web,), shutdown_delay=1, is_sticky=episode == "sticky")
    replacements = [Placement("b", group, previous="a")] * group.is_sticky
    return tuple(as_run_by(driver, [Placement("a", group), *replacements]))


def event_by_event(placements, before, causes):
    """The episode's steps, one turn each, and how many acts each has in the simulated world."""
    world = SimulatedWorld(placements)
    assert all(world.take(step) for step in before)
    waiting = list(causes)
    for _ in range(100):
        progress = (Do.SYNC, Do.FIRE, Do.DIE, Do.DELIVER, Do.WAIT)
        step, *_ = waiting + [step for do in progress for step in world.options(do)] or [None]
        if step is None or (step.do is Do.WAIT and not world.obligations()):
            return
        assert world.take(step)
        del waiting[:1]
        yield step, world.state.acts_done if step.do in TURNS else 0
    raise AssertionError("the episode does not end")


def cuts(driver, episode, crash_mode):
    before, causes, _, _ = EPISODES[episode]
    done = tuple(step for step in before if step != CHILD or driver != "docker")
    for step, acts in event_by_event(placements_for(driver, episode), done, causes):
        # With no act before it, it makes no difference whether acts have had their effect.
        for count in range(0 if crash_mode.patient else 1, acts):
            yield (*done, step._replace(crash_after=count))
        done += (step,)
        if crash_mode.patient:
            yield (*done, Step(crash_mode.victim))


def share_of(runs, driver):
    dice, plain = random.Random(1), [run for run in runs if run[0] not in WITH_DATA]
    share = dice.sample(plain, DOCKER_RUNS) if driver == "docker" else plain
    for episode in WITH_DATA:
        its_own = [run for run in runs if run[0] == episode]
        share += dice.sample(its_own, RUNS_OF_AN_EPISODE_WITH_DATA[driver])
    return share


def sweeps(driver):
    spared = Do.CRASH_KEEPER if driver == "docker" else Do.ENGINE_AWAY
    runs = [
        (episode, name, steps)
        for episode in EPISODES
        for name, crash_mode in CRASH_MODES.items()
        if crash_mode.victim is not spared
        for steps in cuts(driver, episode, crash_mode)
    ]
    assert {episode for episode, _, _ in runs} == set(EPISODES)
    if not IS_WHOLE:
        runs = share_of(runs, driver)
    grouped = {}
    for episode, name, steps in runs:
        grouped.setdefault((driver, episode, name), []).append(steps)
    return [pytest.param(*key, each, id="-".join(key)) for key, each in grouped.items()]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("driver", "episode", "crash_mode", "all_cuts"),
    [*sweeps("raw_exec"), *sweeps("exec"), *sweeps("docker")],
)
def test_a_crash_at_any_boundary_does_no_harm(driver, episode, crash_mode, all_cuts):
    need_driver(driver)
    crash_mode, (before, _, starts, ends) = CRASH_MODES[crash_mode], EPISODES[episode]
    earlier = before.count(Step(crash_mode.victim))
    mending = (SETTLE, Step(Do.ENGINE_BACK)) if driver == "docker" else ()
    placements = placements_for(driver, episode)
    for steps in all_cuts:
        scenario = Scenario(placements, (*steps, *mending, Step(Do.START_AGENT), *TIME))
        result = play(scenario, on_linux(driver=driver, crash_mode=crash_mode))
        facts = [type(fact) for step_result in result.step_results for _, fact in step_result.facts]
        assert result.violations == [], scenario.to_json()
        assert result.faults[FAULTS[crash_mode.victim]] == 1 + earlier, scenario.to_json()
        assert (facts.count(f.Started), facts.count(f.Exited)) == (starts, ends), scenario.to_json()
        assert (f.Erased in facts) == (episode == "collection"), scenario.to_json()
        if episode == "template-signal":  # A crash just after it may have it sent again.
            assert facts.count(f.Signalled) in (1, 2), scenario.to_json()
