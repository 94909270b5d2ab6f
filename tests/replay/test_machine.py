"""Replay's automaton and its order of tasks come from the machine."""

from allocward.model.events import EventType as T
from allocward.model.events import On
from allocward.model.machine import SOUND
from allocward.model.specs import Role
from allocward.model.states import Phase
from allocward.model.task import TASK
from allocward.traces.conformance.allowances import ALLOWANCES, nomad
from allocward.traces.conformance.automaton import Automaton, Letter
from allocward.traces.conformance.turns import Kind, Wait, waits
from allocward.traces.replay import replay_text
from support.pastes import BORN, status, stopped, task

MAIN, LEADER = Kind(Role.MAIN, False, False), Kind(Role.MAIN, False, True)
INIT, PROXY = Kind(Role.PRESTART, False, False), Kind(Role.PRESTART, True, False)
WARMUP, CLEANUP = Kind(Role.POSTSTART, False, False), Kind(Role.POSTSTOP, False, False)


def explains(machine, *letters):
    states = machine.anything
    for letter in letters:
        states = machine.after(states, (letter,), False)
    return bool(states)


def ours(machine=SOUND):
    return Automaton(machine, lambda _: iter(()))


def test_our_machine_is_stricter_than_nomad():
    for story in ([T.STARTED, T.STARTED], [T.NOT_RESTARTING, T.KILLING], [T.STARTED, T.RECEIVED]):
        assert explains(nomad(), *story)
        assert not explains(ours(), *story)


def test_a_changed_row_changes_what_is_explained():
    story = T.NOT_RESTARTING, T.STARTED
    assert explains(ours(), T.STARTED, Letter.CRASHED, T.NOT_RESTARTING)
    assert not explains(nomad(), *story)
    start = TASK.find(Phase.WAITING, On.START)
    assert explains(ours(SOUND.replacing(start, start.but(sources=list(Phase)))), *story)


def test_a_changed_machine_changes_a_verdict():
    paste = task([*BORN, *stopped(9), (60, "Started")], state="running")
    assert [one.invariant for one in replay_text(paste).findings] == ["no-resurrection"]
    start = TASK.find(Phase.WAITING, On.START)
    revives = SOUND.replacing(start, start.but(sources=[Phase.WAITING, Phase.DEAD]))
    assert replay_text(paste, machine=revives).verdict == "holds"
    assert replay_text(paste).verdict == "suspected"


def test_the_order_of_tasks_is_that_of_the_machine_given():
    start = TASK.find(Phase.WAITING, On.START)
    receive = TASK.find(Phase.WAITING, On.RECEIVE)
    eager = SOUND.replacing(receive, receive.but(to=start.to, do=[*receive.do, *start.do]))
    init = task([(0, "Task Setup"), (0, "Started"), (9, "Terminated")], name="i", role="prestart")
    paste = status("running", "run", init, task(BORN, state="running"))
    assert [one.invariant for one in replay_text(paste).findings] == ["lifecycle-order"]
    assert replay_text(paste, machine=eager).verdict == "holds"


def test_every_allowance_applies_somewhere():
    for allowance in ALLOWANCES:
        assert any(map(allowance.where, nomad().states)), allowance.why


def test_who_waits_for_whom():
    assert (
        waits(MAIN, INIT) == waits(CLEANUP, WARMUP) == waits(CLEANUP, PROXY) == {Wait.START_FOR_END}
    )
    assert waits(MAIN, PROXY) == waits(WARMUP, MAIN) == {Wait.START_FOR_START}
    assert waits(PROXY, MAIN) == waits(MAIN, LEADER) == {Wait.STOP_FOR_END}
    assert waits(MAIN, MAIN) == waits(LEADER, MAIN) == waits(INIT, MAIN) == set()
