import pytest

from allocward.model import checks, cluster, health, slots
from allocward.model.events import ClientStatus, On
from allocward.model.specs import RestartPolicy, TaskSpec
from support.driven import Driven


def drive(table, state, events):
    effects = []
    for event in events:
        state, theirs, _ = table.apply(state, event)
        effects += theirs
    return effects


@pytest.mark.parametrize(
    ("limit", "results", "fires"),
    [(2, "GFF", 1), (2, "FFGF", 0), (2, "GFPF", 0), (2, "GFFFF", 1), (0, "GFFF", 0)],
)
def test_a_check_restarts_after_its_limit_of_failures_in_a_row(limit, results, fires):
    seen = {"G": checks.Seen.GRACE_OVER, "P": checks.Seen.PASSED, "F": checks.Seen.FAILED}
    events = [checks.CheckEvent(seen[letter]) for letter in results]
    assert len(drive(checks.CHECK, checks.CheckWatch(limit), events)) == fires


@pytest.mark.parametrize(
    ("signs", "verdicts"),
    [
        ("up min_healthy_time task_failed", [True]),
        ("up down min_healthy_time healthy_deadline", [False]),
        ("up task_failed", [False]),
        ("up stopping healthy_deadline", []),
    ],
)
def test_health_is_pronounced_at_most_once(signs, verdicts):
    events = [health.HealthEvent(health.Sign(sign)) for sign in signs.split()]
    effects = drive(health.HEALTH, health.Health(), events)
    assert [e.healthy for e in effects if isinstance(e, health.Pronounce)] == verdicts


def test_the_signs_of_health_follow_the_allocation():
    run = Driven(TaskSpec("web", restart=RestartPolicy(0)))
    assert health.sign_of(run.entry.allocation, True) is health.Sign.DOWN
    run.launch("web")
    assert health.sign_of(run.entry.allocation, True) is health.Sign.UP
    assert health.sign_of(run.entry.allocation, False) is health.Sign.DOWN
    run.send(On.UNHEALTHY, "web", text="alive").end("web", 130)
    assert health.sign_of(run.entry.allocation, True) is health.Sign.TASK_FAILED


def test_an_allocation_that_waits_for_its_network_can_still_become_healthy():
    run = Driven(TaskSpec("web"), has_network=True)
    assert health.sign_of(run.entry.allocation, True) is health.Sign.DOWN
    run.send(On.SET_UP).launch("web")
    assert health.sign_of(run.entry.allocation, True) is health.Sign.UP


def test_a_stop_while_the_network_is_made_says_nothing_of_health():
    run = Driven(TaskSpec("web"), has_network=True).stop()
    assert health.sign_of(run.entry.allocation, True) is health.Sign.STOPPING


@pytest.mark.parametrize(
    ("function", "delays"),
    [
        ("constant", [5, 5, 5, 5, 5, 5]),
        ("exponential", [5, 10, 20, 30, 30, 30]),
        ("fibonacci", [5, 5, 10, 15, 25, 30]),
    ],
)
def test_reschedule_delays(function, delays):
    policy = slots.ReschedulePolicy(delay=5, delay_function=function, max_delay=30, unlimited=True)
    fail_again = [slots.SlotEvent(slots.Change.FAILED, policy), slots.SlotEvent("reschedule_due")]
    effects = drive(slots.SLOT, slots.Slot(slots.FILLED), fail_again * 6)
    assert [e.delay for e in effects if isinstance(e, slots.Reschedule)] == delays


@pytest.mark.parametrize(
    ("phase", "effects"),
    [
        (slots.FILLED, [slots.UpdateInPlace()]),
        (slots.REPLACING, []),
        (slots.RESCHEDULING, [slots.Reschedule(delay=5)]),
        (slots.SPENT, [slots.Place()]),
    ],
)
def test_an_update_in_place_stops_nothing_and_cuts_no_delay_short(phase, effects):
    update = slots.SlotEvent(slots.Change.UPDATED, slots.ReschedulePolicy(attempts=1, delay=5))
    assert drive(slots.SLOT, slots.Slot(phase, streak=1), [update]) == effects


def test_a_replacement_is_placed_only_after_the_old_allocation_ends():
    changed = [slots.SlotEvent(slots.Change.WANTED)] * 3
    assert drive(slots.SLOT, slots.Slot(slots.FILLED), changed) == [slots.AskStop()]
    ended = [*changed, slots.SlotEvent(slots.Change.COMPLETED)]
    assert drive(slots.SLOT, slots.Slot(slots.FILLED), ended) == [slots.AskStop(), slots.Place()]


def test_a_replacement_waits_only_while_its_predecessor_is_shown_live():
    waits = [shown for shown in (*ClientStatus, None) if not cluster.clears_successor(shown)]
    assert waits == ["pending", "running"]


def test_an_unusable_job_fails_only_an_allocation_that_has_not_begun():
    for shown in ClientStatus:
        assert cluster.fate_of_unusable(shown, is_held=True) == "keep_old_job"
        fate = cluster.fate_of_unusable(shown, is_held=False)
        assert fate == ("fail" if shown == "pending" else "pass_over")


@pytest.mark.parametrize(
    ("shown", "is_service", "wanted", "reported", "asks"),
    [
        ("running", True, True, "complete", True),
        ("unknown", True, True, "complete", True),
        ("running", True, True, "failed", False),
        ("running", True, False, "complete", False),
        ("running", False, True, "complete", False),
        ("lost", True, True, "complete", False),
    ],
)
def test_the_servers_are_asked_to_replace_only_what_they_would_miss(
    shown, is_service, wanted, reported, asks
):
    counted_on = cluster.is_counted_on(ClientStatus(shown), is_service=is_service, wanted=wanted)
    assert cluster.needs_evaluation(ClientStatus(reported), counted_on=counted_on) == asks
