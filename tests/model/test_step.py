"""What `step` does where the monitors do not look: wording, jitter, identity and timings."""

from types import SimpleNamespace

import pytest

from allocward.model import effects as fx
from allocward.model.durations import go_duration
from allocward.model.events import ClientStatus, Container, Copy, Event, EventType, Exit, Notice, On
from allocward.model.machine import step
from allocward.model.specs import GroupSpec, Mode, RestartPolicy, Role, TaskSpec
from allocward.model.states import Entry, Phase, Standing
from allocward.model.status import client_status
from allocward.model.turn import AgentMemory, Pending, decide, take_turn
from support.driven import OURS, Driven

WEB = TaskSpec("web", restart=RestartPolicy(1, 60, 10))


def test_a_stopped_service_has_nomads_events():
    run = Driven(WEB).launch("web").stop()
    assert run.acts() == ["Deregister", "Deregister", "Signal", "Countdown", "Report"]
    run.send(On.EXITED, "web", exit=Exit(130, 2)).send(On.SWEPT, "web")
    assert [(str(note.type), note.message) for note in run.notes] == [
        ("Received", "Task received by client"),
        ("Task Setup", "Building Task Directory"),
        ("Started", "Task started by client"),
        ("Killing", "Sent interrupt. Waiting 5s before force killing"),
        ("Terminated", "Exit Code: 130, Signal: 2"),
        ("Killed", "Task successfully killed"),
    ]
    assert client_status(run.entry) is ClientStatus.COMPLETE


def test_jitter_adds_up_to_a_quarter_of_the_delay():
    run = Driven(WEB).launch("web").end("web", 1, jitter=0.5)
    assert [(arm.timer, arm.duration) for arm in run.only(fx.Arm)] == [(On.BACKOFF_OVER, 11.25)]
    assert run.notes[-1].message == "Task restarting in 11.25s"


@pytest.mark.parametrize(
    ("mode", "message"),
    [
        (Mode.FAIL, 'Exceeded allowed attempts 1 in interval 1m0s and mode is "fail"'),
        (Mode.DELAY, "Exceeded allowed attempts, applying a delay - Task restarting in 42s"),
    ],
)
def test_the_last_attempt(mode, message):
    run = Driven(WEB._replace(restart=WEB.restart._replace(mode=mode))).launch("web").end("web", 1)
    run.send(On.BACKOFF_OVER, "web").launch("web").end("web", 1, window_left=42)
    assert run.notes[-1].message == message


@pytest.mark.parametrize(
    ("seen", "adopted"),
    [
        (OURS, True),
        (OURS._replace(inode=None), True),
        (OURS._replace(boot="later"), False),
        (OURS._replace(start=101), False),
        (OURS._replace(inode=56), False),
        (None, False),
    ],
)
def test_only_the_very_same_process_is_adopted(seen, adopted):
    run = Driven(WEB).launch("web").stop().send(On.RESTORE).send(On.PROBED, "web", process=seen)
    assert ("Adopt" in run.acts()) == ("Signal" in run.acts()) == adopted


def test_siblings_hear_why_they_are_stopped():
    bad = TaskSpec("bad", restart=RestartPolicy(0))
    run = Driven(bad, WEB).launch("bad").launch("web").end("bad", 1)
    assert run.types("web")[-2:] == ["Sibling Task Failed", "Killing"]
    assert run.types("bad")[-1] == "Not Restarting"
    assert client_status(run.entry) is ClientStatus.RUNNING
    assert client_status(run.end("web", 130).entry) is ClientStatus.FAILED


@pytest.mark.parametrize(
    ("leader", "notice"), [(True, "Leader Task Dead"), (False, "Main Tasks Dead")]
)
def test_sidecars_hear_why_they_are_stopped(leader, notice):
    main, proxy = TaskSpec("main", batch=True, leader=leader), TaskSpec("p", Role.PRESTART, True)
    run = Driven(main, proxy).launch("p").launch("main").end("main", 0)
    assert run.types("p")[-2:] == [notice, "Killing"]


def test_a_newer_copy_changes_the_timings_and_an_older_one_does_not():
    run = Driven(WEB).launch("web")
    for index, timeout in ((12, 9), (11, 1)):
        spec = run.spec._replace(tasks=(WEB._replace(kill_timeout=timeout),))
        run.send(On.COPY, copy=Copy(spec, index))
    assert run.stop(index=3).only(fx.Countdown)[0].duration == 9


def test_a_stop_can_waive_the_delays():
    run = Driven(WEB._replace(shutdown_delay=30), shutdown_delay=30).launch("web")
    run.send(On.COPY, copy=Copy(run.spec._replace(tasks=(WEB,), shutdown_delay=0), 11, False))
    assert run.task("web").phase is Phase.SIGNALLED


def test_a_copy_shown_as_unknown_records_the_reconnection():
    run = Driven(WEB).launch("web")
    run.send(On.COPY, copy=Copy(run.spec, 11, shown=ClientStatus.UNKNOWN))
    assert run.types("web")[-1] == "Reconnected"


@pytest.mark.parametrize(
    ("shown", "reported"),
    [(ClientStatus.PENDING, True), (ClientStatus.LOST, True), (ClientStatus.COMPLETE, False)],
)
def test_a_tombstone_corrects_the_servers(shown, reported):
    run = Driven(WEB).stop().send(On.SWEPT, "web").send(On.COLLECT).send(On.REMOVED)
    assert run.entry.phase is Standing.BURIED
    run.send(On.COPY, copy=Copy(run.spec, 99, shown=shown))
    assert run.acts() == ["Report"] * reported


@pytest.mark.parametrize(
    ("kind", "task", "invariant"),
    [
        (On.COLLECT, None, "gc-only-terminal"),
        (On.SIGNAL, "web", "no-foreign-kill"),
        (On.SIGNAL, "typo", "no-foreign-kill"),
        (On.RESTART, "web", "restart-policy"),
        (On.ABSENT, None, "no-stale-view"),
    ],
)
def test_a_refusal_names_the_invariant_and_changes_nothing(kind, task, invariant):
    run = Driven(WEB)
    before = run.entry
    (refusal,) = run.send(kind, task).effects
    assert (refusal.invariant, run.entry) == (invariant, before)


def test_an_allocation_that_ended_before_we_heard_of_it_is_never_started():
    run = Driven(WEB)
    run.entry = Entry()
    for shown in (ClientStatus.FAILED, ClientStatus.PENDING):
        run.send(On.COPY, copy=Copy(run.spec, 5, wanted=True, shown=shown))
        assert (run.entry.allocation, run.entry.final) == (None, ClientStatus.FAILED)


def test_a_missing_program_is_not_tried_again():
    run = Driven(WEB).send(On.PREPARED, "web").send(On.SPAWNED, "web", process=OURS)
    run.send(On.START_FAILED, "web", notice=Notice(EventType.DRIVER_FAILURE, "no such file"))
    run.send(On.SWEPT, "web")
    assert [note.message for note in run.notes[-2:]] == ["no such file", "Error was unrecoverable"]


def test_the_oldest_finished_allocations_are_over_the_limit():
    def over_limit(finished, limit, awaited=""):
        node = SimpleNamespace(expects_replacement=lambda alloc: alloc in awaited)
        memory = AgentMemory(finished=tuple((alloc, False) for alloc in finished))
        return take_turn(node, memory, (), (), limit).collect

    assert over_limit("abcd", 1) == ["a", "b", "c"]
    assert over_limit("ab", 2) == over_limit("", 0) == []
    assert over_limit("abcd", 2, awaited="a") == ["b"]


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (0, "0s"),
        (2e-7, "200ns"),
        (0.25, "250ms"),
        (16.2, "16.2s"),
        (90, "1m30s"),
        (3630, "1h0m30s"),
    ],
)
def test_durations_read_as_go_prints_them(seconds, text):
    assert go_duration(seconds) == text


def test_a_network_that_is_not_made_in_time_fails_every_task_with_the_reason():
    run = Driven(WEB, TaskSpec("other"), has_network=True, setup_timeout=90)
    run.send(On.PREPARE_TIMEOUT)
    failures = [(note.task, note.type, note.message, note.fails) for note in run.notes[-2:]]
    assert failures == [
        (task, EventType.SETUP_FAILURE, "making the network took more than 1m30s", True)
        for task in ("web", "other")
    ]
    assert client_status(run.send(On.TORN_DOWN).entry) is ClientStatus.FAILED


@pytest.mark.parametrize(
    ("change", "adopted"),
    [({}, True), ({"id": "other"}, False), ({"boot": "later"}, False), ({"started": "2"}, False)],
)
def test_only_the_very_same_run_of_a_container_is_adopted(change, adopted):
    ours = Container("boot", "id", "1")
    run = Driven(WEB._replace(in_container=True)).send(On.PREPARED, "web")
    run.send(On.SPAWNED, "web", process=ours._replace(started=None))
    run.send(On.LAUNCHED, "web", process=ours).send(On.RESTORE)
    assert (
        "Adopt" in run.send(On.PROBED, "web", process=ours._replace(**change)).acts()
    ) == adopted


def test_a_stopped_sticky_allocation_waits_only_for_one_that_is_on_this_node():
    def acts_of_a_stop(is_here):
        group = GroupSpec((WEB,), is_sticky=True)
        node = SimpleNamespace(
            decide=lambda _, events: decide(step, Pending(), events),
            previous=lambda _: "a",
            holds=lambda _: is_here,
        )
        copies = [("b", Event(On.COPY, copy=Copy(group, 2, wanted))) for wanted in (True, False)]
        return take_turn(node, AgentMemory(), (), copies, 1).acts

    assert [act.clears for act in acts_of_a_stop(is_here=False) if act.clears] == [("b",)]
    assert not any(act.clears for act in acts_of_a_stop(is_here=True))
