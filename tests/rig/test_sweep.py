"""The agent, and then the keeper, is killed at every boundary between effects."""

import pytest

from allocward.model.invariants import facts as f
from allocward.model.specs import GroupSpec, RestartPolicy, TaskSpec
from allocward.properties.play import SETTLE, TICK, play
from allocward.properties.scenario import Scenario
from allocward.properties.steps import TURNS, Do, Placement, Step
from allocward.properties.worlds.linux.agent_control import CrashMode
from allocward.properties.worlds.linux.world import on_linux
from allocward.properties.worlds.simulated.world import SimulatedWorld
from support.isolation import need_namespaces

WEB = TaskSpec("web", restart=RestartPolicy(1, 60, 1), kill_timeout=1, shutdown_delay=1)
PLACEMENTS = (Placement("a", GroupSpec((WEB,), shutdown_delay=1)),)
PLACE, STOP, CHILD = Step(Do.PLACE, "a"), Step(Do.STOP, "a"), Step(Do.LEAVE_CHILD, "a", "web")
RUNNING = (PLACE, SETTLE, CHILD)
TIME = (SETTLE, TICK) * 4 + (SETTLE,)

# What comes before, what sets it off, and then how often the task must have started and ended.
EPISODES = {
    "start": ((), (PLACE,), 1, 0),
    "restart": (RUNNING, (Step(Do.EXIT, "a", "web", 3),), 2, 1),
    "stop": ((*RUNNING, Step(Do.IGNORE_SIGNALS, "a", "web")), (STOP,), 1, 1),
    "restore": ((*RUNNING, Step(Do.CRASH_AGENT)), (Step(Do.START_AGENT),), 1, 0),
    "collection": ((*RUNNING, STOP, *TIME), (Step(Do.COLLECT, "a"),), 1, 1),
}
CRASH_MODES = {
    "agent": CrashMode(),
    "agent-with-acts-on-their-way": CrashMode(patient=False),
    "keeper": CrashMode(keeper=True),
    "keeper-with-acts-on-their-way": CrashMode(keeper=True, patient=False),
}


def event_by_event(before, causes):
    """The episode's steps, one turn each, and how many acts each has in the simulated world."""
    world = SimulatedWorld(PLACEMENTS)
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


def cuts(episode, crash_mode):
    before, causes, _, _ = EPISODES[episode]
    done = tuple(before)
    for step, acts in event_by_event(before, causes):
        # With no act before it, it makes no difference whether acts have had their effect.
        for count in range(0 if crash_mode.patient else 1, acts):
            yield (*done, step._replace(crash_after=count))
        done += (step,)
        if crash_mode.patient:
            yield (*done, Step(Do.CRASH_KEEPER if crash_mode.keeper else Do.CRASH_AGENT))


# No turn of a collection has two acts, so none can be on its way when another begins.
SWEEPS = [
    (e, b) for e in EPISODES for b in CRASH_MODES if e != "collection" or CRASH_MODES[b].patient
]


@pytest.mark.slow
@pytest.mark.parametrize(("episode", "crash_mode"), SWEEPS)
def test_a_crash_at_any_boundary_does_no_harm(episode, crash_mode):
    need_namespaces()
    crash_mode, (before, _, starts, ends) = CRASH_MODES[crash_mode], EPISODES[episode]
    fault = "keeper-crash" if crash_mode.keeper else "agent-crash"
    earlier = not crash_mode.keeper and Step(Do.CRASH_AGENT) in before
    all_cuts = list(cuts(episode, crash_mode))
    assert all_cuts
    for steps in all_cuts:
        scenario = Scenario(PLACEMENTS, (*steps, Step(Do.START_AGENT), *TIME))
        result = play(scenario, on_linux(crash_mode=crash_mode))
        facts = [type(fact) for step_result in result.step_results for _, fact in step_result.facts]
        assert result.violations == [], scenario.to_json()
        assert result.faults[fault] == 1 + earlier, scenario.to_json()
        assert (facts.count(f.Started), facts.count(f.Exited)) == (starts, ends), scenario.to_json()
        assert (f.Erased in facts) == (episode == "collection"), scenario.to_json()
