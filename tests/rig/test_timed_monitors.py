"""The monitors that judge a subject from outside: quiet on the sound machine, and not on others."""

from collections import Counter
from functools import cache
from math import inf

import pytest

from allocward import api
from allocward.model.events import ClientStatus, Exit
from allocward.model.invariants import Invariant
from allocward.model.invariants import facts as f
from allocward.model.machine import SOUND
from allocward.model.specs import ChangeMode, ChangeRule, GroupSpec, RestartPolicy, TaskSpec
from allocward.model.status import TaskState
from allocward.properties.random.walk import drawn_jobs
from allocward.properties.steps import Do
from allocward.properties.subject_traits import Traits
from allocward.properties.worlds.outside.statuses import SubjectStatuses
from allocward.properties.worlds.outside.timed import monitors
from allocward.properties.worlds.outside.timed.history import Between, SeenHistory, TakenStep
from support.seen_in_simulation import SeenInSimulation


@cache
def jobs():
    return drawn_jobs(1)


def walks(machine, seeds):
    step = machine.remembering(1 << 12)
    return (SeenInSimulation(jobs()[-1 - seed % 100], step).walk(seed) for seed in seeds)


@pytest.mark.parametrize("runs", [20, pytest.param(200, marks=pytest.mark.slow)])
def test_the_sound_machine_reaches_every_hazard_and_is_never_accused(runs):
    hazards = Counter()
    for walk in walks(SOUND, range(runs)):
        assert walk.breaches == {}, (walk.placements, walk.steps)
        hazards += walk.hazards()
    assert set(hazards) == set(Invariant)


def changed(table, state, event, uses=None, *, without=None, **changes):
    machine = api.Machine()
    row = machine.row(table, state, event, uses=uses)
    return machine.replace(row, row.without(without) if without else row.but(**changes))


SIGNAL_NOW = ["deregister", "send_kill_signal", "count_kill_timeout"]
KILL_NOW = ["deregister", "send_kill_signal", "send_sigkill", "count_kill_timeout"]
# fmt: off
BROKEN = [
    ("kill-grace", "SIGKILL for", ("task", "signalled", "kill_timeout"),
     {"without": "send_sigkill"}),
    ("kill-grace", "its shutdown_delay", ("task", "running", "review", "note_shutdown_delay"),
     {"do": SIGNAL_NOW, "to": "signalled"}),
    ("kill-grace", "before its kill_timeout", ("task", "running", "review", "send_kill_signal"),
     {"do": KILL_NOW}),
    ("kill-grace", "got SIGKILL, and no", ("task", "running", "review", "send_kill_signal"),
     {"do": ["deregister", "send_sigkill"], "to": "killing"}),
    ("kill-grace", "is overdue", ("node", "live", "copy", "stop"), {"without": "stop"}),
    ("restart-policy", "no more restarts", ("task", "sweeping", "swept", "not mode_is_delay"),
     {"do": ["forget_run", "prepare"], "to": "preparing"}),
    ("restart-policy", "no more restarts", ("task", "sweeping", "swept", "use_attempt"),
     {"without": "use_attempt"}),
    ("restart-policy", "before its delay", ("task", "sweeping", "swept", "use_attempt"),
     {"do": ["open_window", "use_attempt", "forget_run", "prepare"], "to": "preparing"}),
    ("restart-policy", "is overdue", ("task", "sweeping", "swept", "use_attempt"),
     {"without": "arm_backoff"}),
    ("restart-policy", "has not failed", ("task", "sweeping", "swept", "work_done"),
     {"do": ["forget_run", "prepare"], "to": "preparing"}),
    ("lifecycle-order", "was ready", ("allocation", "prestart", "review", "start_main"),
     {"when": []}),
    ("lifecycle-order", "stops first", ("allocation", "stop_main", "review"), {"when": []}),
    ("lifecycle-order", "(poststop) started", ("allocation", "stop_leader", "review"),
     {"do": ["kill_workers", "start_poststop"], "when": []}),
    ("justified-stop", "nobody had asked", ("task", "running", "keeper_lost"),
     {"do": ["adopt", "wish_restart"]}),
    ("no-stale-view", "old view", ("node", "live", "absent"), {"when": []}),
    ("gc-only-terminal", "was collected", ("node", "live", "collect"),
     {"do": ["stop"], "refuses": None}),
    ("true-exit-status", "reported complete", ("task", "sweeping", "swept", "not mode_is_delay"),
     {"without": "fail"}),
    ("true-exit-status", "reported failed", ("task", "sweeping", "swept", "ending"),
     {"do": ["forget_run", "close_window", "fail"]}),
    ("no-phantom", "is gone", ("task", "running", "exited"), {"do": [], "to": None}),
    ("stop-completes", "for its restart", ("task", "running", "restart"),
     {"without": "wish_restart"}),
    ("stop-completes", "came to nothing", ("task", "running", "signal"),
     {"without": "send_asked_signal"}),
    ("start-completes", "neither starts", ("allocation", "main", "review", "start_poststart"),
     {"without": "start_poststart"}),
]
# fmt: on


@pytest.mark.slow
@pytest.mark.parametrize(("invariant", "words", "row", "change"), BROKEN)
def test_a_broken_machine_is_caught(invariant, words, row, change):
    found = walks(changed(*row, **change)._real, range(200))
    assert any(words in walk.breaches.get(invariant, "") for walk in found)


WEB = TaskSpec("web", restart=RestartPolicy(1, 10, 2), kill_timeout=2, shutdown_delay=1)
ALONE = GroupSpec((WEB,))


def judged(*happenings, now=100, lacks=(), group=ALONE):
    seen = SeenHistory(group, Traits(lacks=lacks), has_status=False)
    return broken_in(told(seen, (0, Do.PLACE), (0, f.Started("web")), *happenings), now)


def told(seen, *happenings):
    """Each is a time, or the two between which it was seen, and a step or a fact."""
    for at, what in happenings:
        when = Between(*at) if isinstance(at, tuple) else Between(at, at)
        if isinstance(what, Do):
            seen.steps.append(TakenStep(what, None, *when))
        else:
            seen.add(what, when)
    return seen


def broken_in(seen, now=100):
    return [str(invariant) for invariant, _ in monitors.standing(seen, now).breaches]


STARTED, FAILED = f.Started("web"), f.Exited("web", Exit(1))
KILLED = f.Signalled("web", "SIGKILL"), f.Exited("web", Exit(137, 9))


@pytest.mark.parametrize(
    ("restarted", "broken"),
    [(2.85, True), (2.95, False), ((2, 2.95), False), (8.4, False), (8.6, True), ((8.4, 9), False)],
)
def test_the_tolerance_is_as_stated(restarted, broken):
    """The delay is over at 3 s, and its jitter at 3.5 s."""
    assert judged((1, FAILED), (restarted, STARTED)) == ["restart-policy"] * broken


def test_nothing_is_late_while_the_agent_is_down():
    assert judged((1, FAILED), ((2, inf), Do.CRASH_AGENT)) == []
    assert judged((1, FAILED), ((2, 50), Do.CRASH_AGENT), (55, STARTED)) == []
    assert judged((1, FAILED), ((2, 50), Do.CRASH_AGENT), (58, STARTED)) == ["restart-policy"]


def test_only_a_subject_that_lacks_stored_restarts_may_forget_its_attempts():
    steps = (1, FAILED), (3, STARTED), ((4, 5), Do.CRASH_AGENT), (6, FAILED), (8, STARTED)
    assert judged(*steps) == ["restart-policy"]
    assert judged(*steps, lacks=["stored-restarts"]) == []


@pytest.mark.parametrize(
    ("crash", "feature", "other"),
    [(Do.CRASH_AGENT, "reattach", "orphans"), (Do.CRASH_KEEPER, "orphans", "reattach")],
)
def test_only_a_subject_that_lacks_the_feature_may_end_a_task_after_a_crash(crash, feature, other):
    steps = (1, crash), *((2, fact) for fact in KILLED), (2.1, STARTED)
    assert "justified-stop" in judged(*steps, lacks=[other])
    assert judged(*steps, lacks=[feature]) == []


def stopped(at, signal="SIGINT"):
    return (at, f.Signalled("web", signal)), (at, f.Exited("web", Exit(130, 2)))


@pytest.mark.parametrize(
    ("away", "stop", "broken"),
    [
        ((10, inf), 31, []),
        ((10, inf), 15, ["justified-stop"]),
        ((10, inf), None, ["stop-completes"]),
        ((10, 20), None, []),
        ((10, 11), 45, ["justified-stop"]),
        (None, 31, ["justified-stop"]),
    ],
)
def test_a_disconnect_timeout_stops_a_task_neither_sooner_nor_much_later(away, stop, broken):
    steps = [(away, Do.SERVERS_AWAY)] * bool(away) + list(stopped(stop) if stop else ())
    assert judged(*steps, now=50, group=ALONE._replace(stop_after_disconnect=20))[:1] == broken


@pytest.mark.parametrize(
    ("templates", "back", "broken"),
    [(1, inf, []), (1, 98, []), (1, 50, ["restart-policy"]), (0, inf, ["restart-policy"])],
)
def test_only_a_task_with_a_template_may_wait_for_data_and_only_until_that_is_back(
    templates, back, broken
):
    group = GroupSpec((WEB._replace(templates=(ChangeRule(ChangeMode.NOOP),) * templates),))
    assert judged(((0.5, back), Do.REMOVE_DATA), (1, FAILED), group=group) == broken


@pytest.mark.parametrize(
    ("started", "broken"), [(5, ["lifecycle-order"]), (21, []), (30, ["start-completes"])]
)
def test_a_replacement_starts_once_the_allocation_before_it_has_finished(started, broken):
    finished = f.Reported(ClientStatus.COMPLETE, (TaskState.DEAD,), ())
    old = told(SeenHistory(ALONE, Traits()), (0, STARTED), *stopped(20), (20, finished))
    new = SeenHistory(ALONE, Traits(), previous=old, has_status=False)
    assert broken_in(told(new, (1, Do.PLACE), (started, STARTED))) == broken


def test_only_after_an_update_may_a_task_get_the_new_kill_signal():
    stop = (2, Do.STOP), *stopped(3, "SIGQUIT")
    assert (judged(*stop), judged((1, Do.UPDATE), *stop)) == (["kill-grace"], [])


@pytest.mark.parametrize(
    ("fault", "failure", "is_owed"),
    [
        ((0.5, Do.FAIL_LAUNCH), 23, False),
        ((0.5, Do.FAIL_LAUNCH), None, True),
        (((21, 22), Do.ENGINE_AWAY), 23, False),
        (((5, 6), Do.ENGINE_AWAY), None, True),
        (((5, 6), Do.ENGINE_AWAY), 23, True),
    ],
)
def test_a_restart_is_owed_unless_a_fault_has_made_it_fail(fault, failure, is_owed):
    recorded = [(failure, f.Recorded("web", "Driver Failure"))] * bool(failure)
    happenings = (0, Do.PLACE), (0, STARTED), fault, (20, FAILED), *recorded
    broken = broken_in(told(SeenHistory(ALONE, Traits()), *happenings))
    assert ("restart-policy" in broken) == is_owed


@pytest.mark.parametrize(
    ("driver", "stop", "killed", "is_broken"),
    [
        ("exec", -1, 2, False),
        ("raw_exec", -1, 2, True),
        ("exec", 1, 4, True),
        ("exec", -1, 1, True),
    ],
)
def test_the_first_process_of_a_namespace_may_lose_a_signal_as_it_starts(
    driver, stop, killed, is_broken
):
    seen = SeenHistory(ALONE, Traits(driver=driver), has_status=False)
    told(seen, (-2, Do.PLACE), (stop, Do.STOP), (0, STARTED), *((killed, fact) for fact in KILLED))
    assert broken_in(seen) == ["kill-grace"] * is_broken


def test_a_signal_that_the_rig_may_have_missed_is_not_held_against_the_subject():
    assert judged((1, Do.STOP), *(((2, 2.03), fact) for fact in KILLED)) == ["kill-grace"]
    assert judged((1, Do.STOP), *(((2, 4), fact) for fact in KILLED)) == []


@pytest.mark.parametrize(
    ("said", "limit_was_the_rigs", "broken"),
    [
        (Exit(137, 9, True), False, False),
        (Exit(137, 9), False, True),
        (Exit(137, 9), True, False),
        (Exit(137), True, False),
        (Exit(0), True, True),
        (Exit(), True, True),
    ],
)
def test_an_oom_kill_must_be_told_only_at_the_subjects_own_limit(said, limit_was_the_rigs, broken):
    limit = [(1, f.StatusLost("web", only_oom=True))] * limit_was_the_rigs
    ends = (1, f.Exited("web", Exit(137, 9, True))), (1, f.Recorded("web", "Terminated", "", said))
    assert judged(*limit, *ends, now=2) == ["true-exit-status"] * broken


@pytest.mark.parametrize(
    ("before", "after", "is_lost"),
    [
        (range(3), range(5), False),
        (range(10), range(2, 12), False),
        (range(3), range(1, 5), True),
        (range(10), [0, *range(2, 12)], True),
        (range(3), [], True),
    ],
)
def test_a_history_may_lose_only_its_oldest_events_and_only_at_the_cap(before, after, is_lost):
    statuses, seen = SubjectStatuses(GroupSpec((WEB,))), SeenHistory(GroupSpec((WEB,)), Traits())
    for times in (before, after):
        events = [{"Type": "Driver", "Time": time} for time in times]
        for _, fact in statuses.new_events({"TaskStates": {"web": {"Events": events}}}):
            seen.add(fact, Between(0, 0))
    breaches = monitors.standing(seen, 0).breaches
    assert [invariant for invariant, _ in breaches] == ["history-append-only"] * is_lost
