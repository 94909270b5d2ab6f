"""The usual mistakes with a container engine are found by the search, and shown by the agent."""

from dataclasses import replace

import pytest

from allocward.model import containers
from allocward.model import task_actions as a
from allocward.model.events import Exit, On
from allocward.model.machine import SOUND
from allocward.model.states import Phase, Stage
from allocward.model.table import move
from allocward.properties.play import play
from allocward.properties.search import scopes
from allocward.properties.search.check import search
from allocward.properties.steps import Do


def engine_with(*faults):
    return replace(scopes.ENGINE, faults=len(faults), fault_kinds=faults)


def starts_again_without_an_answer():
    doubt = SOUND.task.find(Phase.RELEASING, On.CANNOT_TELL)
    again = move(Phase.RELEASING, On.CANNOT_TELL, None, do=[a.release], why="")
    return SOUND.replacing(doubt, again, doubt.but(sources=doubt.sources[1:]))


def counts_from_an_unconfirmed_signal():
    stop = SOUND.task.find(Phase.RUNNING, On.REVIEW, to=Phase.SIGNALLED)
    return SOUND.replacing(stop, stop.but(do=[*stop.do, a.count_confirmed_kill_timeout]))


def finishes_despite_its_network():
    failed = SOUND.allocation.find(Stage.TEARING_DOWN, On.TEARDOWN_FAILED)
    return SOUND.replacing(failed, failed.but(to=Stage.FINISHED, do=[]))


@pytest.mark.parametrize(
    ("change", "configuration", "invariant"),
    [
        (starts_again_without_an_answer, engine_with(Do.LOSE_ANSWER), "restart-policy"),
        (counts_from_an_unconfirmed_signal, engine_with(Do.REFUSE_KILL), "kill-grace"),
        (finishes_despite_its_network, scopes.NETWORK_SUCCESSOR, "no-leak"),
        (finishes_despite_its_network, scopes.NETWORK_SUCCESSOR, "lifecycle-order"),
    ],
)
def test_a_mistake_in_a_row_is_found(change, configuration, invariant):
    scenario = search(configuration, change()).counterexamples[invariant]
    assert play(scenario, change()).breaks(invariant)
    assert play(scenario, SOUND).violations == []


@pytest.mark.parametrize(
    "faults", [(Do.OOM_KILL_CHILD,), (Do.REBOOT,), (Do.CRASH_AGENT, Do.START_CONTAINER)], ids=str
)
def test_taking_the_engine_at_its_word_gives_a_false_exit_status(monkeypatch, faults):
    def as_shown(saved, found, boot):
        is_created = found.state is containers.ContainerState.CREATED
        return Exit(ran=False) if is_created else Exit(found.code, oom=found.oom_killed)

    assert search(engine_with(*faults), SOUND).counterexamples == {}
    monkeypatch.setattr(containers, "ending", as_shown)
    assert "true-exit-status" in search(engine_with(*faults), SOUND).counterexamples
