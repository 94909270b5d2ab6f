"""Periodic launches and reschedules while the wall clock is set ahead and back."""

import random

import pytest

from allocward.impl.control import views
from allocward.impl.embedded import plan
from allocward.model import launches
from support.embedded import MIDNIGHT, bench, periodic, web
from support.supervised import SECOND

__all__ = ["bench"]

HOUR, DAY, YEAR = 3600, 86_400, 365 * 86_400


def slots(bench):
    """The time that each launch was for, in seconds since MIDNIGHT."""
    return [int(each.job.id.rpartition("-")[2]) - MIDNIGHT for each in bench.starts]


def for_a_while(bench, offset, seconds):
    bench.epoch += offset
    bench.wait(seconds)
    bench.epoch -= offset


@pytest.mark.parametrize("offset", [YEAR, HOUR, 120, -YEAR, -MIDNIGHT])
@pytest.mark.parametrize("then", ["nothing", "restart", "stop and run"])
def test_launches_resume_with_a_warning_once_the_clock_returns(bench, caplog, offset, then):
    bench.submit(periodic())
    bench.wait(18)
    for_a_while(bench, offset, 4)
    if then == "restart":
        bench.restart()
    if then == "stop and run":
        bench.stop_job("tick")
        bench.submit(periodic())
    bench.wait(28)
    assert slots(bench)[-2:] == [40, 50]
    assert len(set(slots(bench))) == len(bench.starts)
    assert "clock" in caplog.text


@pytest.mark.parametrize("offset", [YEAR, -YEAR])
def test_a_brief_jump_neither_adds_nor_takes_a_daily_launch(bench, offset):
    bench.epoch -= 60
    bench.submit(periodic(Spec="@daily"))
    for_a_while(bench, offset, 4)
    bench.wait(56)
    assert slots(bench) == [0]


def test_a_launch_made_while_the_clock_is_ahead_does_not_use_up_the_next_true_one(bench):
    bench.epoch -= 60
    bench.submit(periodic(Spec="@daily"))
    for_a_while(bench, YEAR + HOUR, 20)
    bench.wait(40)
    assert slots(bench) == [YEAR, 0]
    bench.end(0)
    bench.collect()
    bench.restart(down_for=YEAR - 5)
    bench.wait(10)
    assert slots(bench) == [YEAR, 0, YEAR - DAY]


def test_no_launch_from_before_the_job_is_made_up_after_a_stay_in_the_past(bench):
    bench.epoch += HOUR
    bench.submit(periodic(Spec="@daily"))
    for _ in range(2):
        for_a_while(bench, -YEAR, 12)
        bench.restart(down_for=60)
    assert slots(bench) == []


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("offset", [YEAR, 100 * YEAR])
def test_a_job_that_was_registered_while_the_clock_was_ahead_launches(bench, offset, restart):
    bench.epoch += offset
    bench.submit(periodic())
    bench.epoch -= offset
    if restart:
        bench.restart()
    bench.wait(20)
    assert slots(bench) == [10, 20]


def test_no_slot_is_launched_again_even_by_a_job_that_was_forgotten(bench):
    bench.submit(periodic())
    bench.wait(21)
    bench.end(0)
    bench.stop_job("tick")
    bench.collect()
    assert not bench.plane.registry.jobs
    bench.restart(down_for=-15)
    assert bench.submit(periodic()).next_launch == (MIDNIGHT + 30) * SECOND
    bench.wait(24)
    assert slots(bench) == [10, 20, 30]


def test_what_is_kept_of_launches_is_bounded(bench, monkeypatch):
    monkeypatch.setattr(launches, "MAX_SPANS", 6)
    monkeypatch.setattr(plan, "MAX_FORGOTTEN_SCHEDULES", 2)
    for name in "abcd":
        bench.submit(periodic() | {"ID": name})
        bench.wait(1)
        bench.stop_job(name)
    assert sorted(key.id for key in bench.plane.registry.launches) == ["c", "d"]
    bench.submit(periodic())
    for _ in range(8):
        bench.restart(down_for=DAY)
    assert len(bench.plane.registry.launches["default", "tick"].spans) == 6
    for_a_while(bench, HOUR, 12)
    bench.wait(14)
    assert slots(bench)[-1] == 8 * DAY + 30


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 30))]
)
def test_under_any_clock_no_slot_is_launched_twice_and_launches_go_on(bench, seed):
    chance = random.Random(seed)
    bench.submit(periodic())
    for _ in range(30):
        bench.epoch = MIDNIGHT + chance.choice([0, 0, 0, -3, -25, 25, HOUR, -DAY, YEAR, -YEAR])
        if chance.random() < 0.3:
            bench.restart(down_for=chance.choice([0, 35]))
        bench.wait(chance.randrange(12))
        bench.end(0)
        bench.collect()
        if chance.random() < 0.2:
            bench.stop_job("tick")
            bench.submit(periodic())
    bench.epoch = MIDNIGHT
    bench.wait(40)
    assert len(set(slots(bench))) == len(bench.starts)
    assert slots(bench)[-1] == bench.now // 10 * 10


def flaky(interval):
    policy = {"Attempts": 1, "Interval": interval * SECOND, "Delay": 5 * SECOND}
    return web(
        group={"ReschedulePolicy": policy | {"DelayFunction": "constant", "Unlimited": False}}
    )


@pytest.mark.parametrize(("offset", "restart"), [(YEAR, False), (YEAR, True), (-YEAR, False)])
def test_an_attempt_made_under_a_wrong_clock_counts_for_its_interval(bench, offset, restart):
    bench.submit(flaky(interval=15))
    bench.end(1)
    for_a_while(bench, offset, 5)
    if restart:
        bench.restart()
    bench.wait(16)
    bench.end(1)
    for_a_while(bench, offset, 5)
    assert len(bench.starts) == 3, "the first attempt no longer counts"
    bench.end(1)
    bench.wait(6)
    assert len(bench.starts) == 3, "the second does"


def test_attempts_outlast_a_clock_that_is_set_for_good_and_a_restart(bench):
    bench.submit(flaky(interval=HOUR))
    bench.end(1)
    bench.wait(5)
    bench.epoch += YEAR
    bench.wait(3)
    bench.restart()
    bench.end(1)
    bench.wait(6)
    assert len(bench.starts) == 2


def test_a_delay_that_began_while_the_clock_was_ahead_does_not_begin_anew_at_each_restart(bench):
    bench.submit(flaky(interval=HOUR))
    bench.epoch += YEAR
    bench.end(1)
    bench.epoch -= YEAR
    bench.restart()
    [shown] = views.jobs(bench.plane.registry, bench.time_ns())
    assert shown["NextReschedule"] == (MIDNIGHT + 5) * SECOND
    bench.restart(down_for=3)
    bench.wait(2)
    assert len(bench.starts) == 2


def test_a_jump_is_not_taken_for_a_long_life_that_resets_the_delay(bench):
    bench.submit(web(group={"ReschedulePolicy": {"Delay": 2 * SECOND}}))
    bench.end(1)
    bench.wait(2)
    bench.epoch += YEAR
    bench.end(1)
    bench.wait(3)
    assert not bench.running
    bench.wait(1)
    assert bench.running


def test_an_allocation_is_listed_before_its_replacement_whatever_the_clock_showed(bench):
    for offset in (YEAR, 0, -YEAR):
        bench.epoch = MIDNIGHT + offset
        if bench.running:
            bench.run_until_complete(bench.plane.stop_allocation(*bench.running))
            bench.wait()
            bench.end(130)
        bench.submit(web())
    listed = views.in_order(list(bench.agent.held.values())[::-1])
    assert [held.assignment for held in listed] == bench.starts
    assert len(listed) == 3


def test_a_stored_schedule_that_reads_surprisingly_is_warned_of_at_the_start(bench, caplog):
    bench.submit(periodic(Spec="0 0 * * 5-7"))
    bench.restart()
    assert 'cron "0 0 * * 5-7"' in caplog.text
