"""Faults in mid-update that the lone node's simulator has found, at each write where they fit."""

import pytest

from allocward.impl.embedded.records import JobKey
from allocward.properties.worlds.lone_node import history as h
from allocward.properties.worlds.lone_node.jobs import Flaw, SmallJob, SmallPolicy, SmallUpdate
from allocward.properties.worlds.lone_node.run import play
from allocward.properties.worlds.lone_node.steps import NodeAction as Do
from allocward.properties.worlds.lone_node.steps import NodeStep, SlotName

KEY = JobKey("default", "web")
JOB = SmallJob(KEY, SmallPolicy(None, 0, 1), update=SmallUpdate(1, 2, 6))
FIRST = SlotName(KEY, 0)


def run(job):
    return NodeStep(Do.RUN_JOB, job)


def step(do, value=0):
    return NodeStep(do, value=value)


def outcome(*steps):
    played = play(steps)
    assert played.broken == {}
    return [fact.status for fact in played.node.history if isinstance(fact, h.DeploymentShown)][-1]


def test_a_task_whose_exit_cannot_be_stored_is_not_found_healthy():
    steps = (
        *(run(JOB), step(Do.SETTLE), step(Do.FILL_DISK)),
        *(NodeStep(Do.EXIT, FIRST, 1), step(Do.WAIT, 3)),
    )
    played = play(steps)
    assert played.broken == {}
    assert not any(isinstance(f, h.AllocJudged) and f.healthy for f in played.node.history)


def test_a_task_that_is_yet_to_be_restored_is_not_found_healthy():
    steps = (
        *(run(JOB._replace(flaw=Flaw.NEVER_PASSES)), step(Do.SETTLE), step(Do.KILL)),
        *(step(Do.START_AGENT), step(Do.STALL, 3)),
    )
    assert outcome(*steps) == "failed"


def test_a_proof_that_ends_while_the_agent_is_behind_counts_once_it_has_caught_up():
    other = JOB._replace(key=JobKey("default", "other"), update=None)
    steps = run(JOB), step(Do.SETTLE), step(Do.STALL, 2), run(other), step(Do.SETTLE)
    history = play(steps).node.history
    assert [(f.at, f.healthy) for f in history if isinstance(f, h.AllocJudged)] == [(2, True)]


@pytest.mark.parametrize("writes", [2, 3])
def test_alloc_stop_does_not_hide_an_unhealthy_allocation(writes):
    steps = (
        *(run(JOB), step(Do.SETTLE), NodeStep(Do.FLIP_CHECK, FIRST), step(Do.FILL_DISK, writes)),
        *(step(Do.WAIT, 6), step(Do.FREE_DISK), NodeStep(Do.STOP_ALLOC, FIRST)),
    )
    assert outcome(*steps) == "failed"


@pytest.mark.parametrize("writes", range(8))
@pytest.mark.parametrize("first", [0, 1])
def test_a_reschedule_does_not_hide_a_failure(writes, first):
    steps = (
        *(run(JOB), step(Do.SETTLE), NodeStep(Do.EXIT, FIRST, 1), step(Do.KILL_LATER, writes)),
        *(step(Do.SETTLE), step(Do.STALL, 1), step(Do.START_AGENT), step(Do.DELIVER, first)),
    )
    assert outcome(*steps) == "failed"


@pytest.mark.parametrize("writes", range(8))
def test_a_deployment_does_not_succeed_on_an_allocation_that_has_ended(writes):
    steps = (
        *(run(JOB), step(Do.SETTLE), step(Do.FILL_DISK, 1), step(Do.WAIT, 2), step(Do.FREE_DISK)),
        *(NodeStep(Do.EXIT, FIRST, 1), step(Do.KILL_LATER, writes), step(Do.SETTLE)),
    )
    assert play(steps).broken == {}


def test_running_a_crashing_file_again_takes_down_no_more_allocations():
    good = JOB._replace(reschedule=SmallPolicy(0), copies=3)
    again = run(good._replace(flaw=Flaw.CRASHES)), step(Do.WAIT, 3)
    played = play((run(good), step(Do.WAIT, 3), *again * 4))
    assert played.broken == {}
    assert len(played.node.host.running()) == 2
