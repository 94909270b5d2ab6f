"""How the embedded control plane places, replaces, launches and forgets."""

import contextlib
import random
import socket

import pytest

from allocward.formats.errors import InputError
from allocward.formats.job import Job
from allocward.impl.embedded import placement
from allocward.impl.embedded.offers import BATCH
from allocward.impl.embedded.records import JobKey
from allocward.impl.ports import StoreError
from support.embedded import MIDNIGHT, bench, periodic, static, web
from support.supervised import SECOND

__all__ = ["bench"]


def test_a_stored_job_starts_once_whenever_the_agent_dies(bench):
    bench.submit(web(group={"Count": 2}), settle=False)
    bench.restart()
    bench.restart()
    assert [placed.name for placed in bench.starts] == ["web.g[0]", "web.g[1]"]


@pytest.mark.parametrize("then", ["nothing", "crash", "stop"])
def test_a_large_job_is_offered_in_batches_and_none_is_lost(bench, then):
    count = 2 * BATCH + 1
    bench.when_free = (waiting := []).append
    bench.submit(web(group={"Count": count}))
    assert len(bench.agent.held) == BATCH
    if then == "crash":
        waiting.clear()
        bench.restart()
    if then == "stop":
        bench.stop_job("web")
    while waiting:
        bench.do(waiting.pop())
    assert len(bench.starts) == (BATCH if then == "stop" else count)
    bench.stop_job("web")
    bench.end(130)
    assert bench.plane.registry.is_dead(JobKey("default", "web"))


def test_a_replacement_waits_for_the_old_allocation_and_takes_the_newest_version(bench):
    bench.submit(web())
    assert bench.submit(web(script="b")).stopping == 1
    bench.submit(web(script="c"))
    bench.restart()
    assert len(bench.starts) == 1
    assert not bench.plane.is_wanted(bench.starts[0].id)
    bench.end(130)
    assert [placed.job.version for placed in bench.starts] == [0, 2]


def test_a_change_of_count_touches_only_the_slots_that_come_or_go(bench):
    bench.submit(web(group={"Count": 2}))
    assert len(bench.submit(web(group={"Count": 3})).placed) == 1
    assert bench.submit(web(group={"Count": 1})).stopping == 2
    assert [bench.plane.is_wanted(placed.id) for placed in bench.starts] == [True, False, False]


def test_a_finished_job_runs_again_only_when_asked_to(bench):
    bench.submit(web(kind="batch"))
    bench.end(0)
    bench.restart()
    assert not bench.submit(web(kind="batch")).changed
    assert bench.submit(web(kind="batch"), again=True).changed
    assert not bench.submit(web(kind="batch"), again=True).changed
    assert len(bench.starts) == 2


def test_reschedules_keep_their_delay_and_their_count_across_restarts(bench):
    policy = {"Attempts": 2, "Interval": 3600 * SECOND, "Delay": 5 * SECOND, "Unlimited": False}
    bench.submit(web(group={"ReschedulePolicy": policy}))
    for delay in (5, 10):
        bench.end(1)
        bench.restart(down_for=2)
        bench.wait(delay - 3)
        assert not bench.running
        bench.wait(1)
        assert bench.running
    bench.end(1)
    assert bench.plane.registry.is_dead(JobKey("default", "web"))
    assert [placed.previous_id for placed in bench.starts[1:]] == [p.id for p in bench.starts[:2]]


def test_a_stopped_job_is_not_rescheduled(bench):
    bench.submit(web(group={"ReschedulePolicy": {"Delay": 5 * SECOND}}))
    bench.end(1)
    bench.stop_job("web")
    bench.wait(6)
    assert len(bench.starts) == 1


def test_a_static_port_is_refused_while_in_use_and_waited_for_while_it_is_stopping(bench):
    bench.submit(web("old", group=static(8080)))
    with pytest.raises(InputError, match=r'static port 8080, which allocation \w+ of job "old"'):
        bench.submit(web("new", group=static(8080)))
    bench.stop_job("old")
    bench.submit(web("brief", group=static(8080)))
    bench.stop_job("brief")
    bench.submit(web("new", group=static(8080)))
    bench.restart()
    assert bench.names() == ["old.g[0]"]
    bench.end(130)
    assert [placed.name for placed in bench.starts] == ["old.g[0]", "new.g[0]"]


def test_a_static_port_is_kept_for_a_reschedule_and_cannot_be_had_twice(bench):
    bench.submit(web("old", group=static(8080, ReschedulePolicy={})))
    bench.end(1)
    with pytest.raises(InputError, match='which job "old" has'):
        bench.submit(web("new", group=static(8080)))
    with pytest.raises(InputError, match="more than once"):
        bench.submit(web("pair", group=static(9090, Count=2)))


def test_two_labels_of_one_allocation_may_share_a_static_port(bench):
    ports = [{"Label": label, "Value": 8080, "IgnoreCollision": True} for label in "ab"]
    group = {"Networks": [{"ReservedPorts": ports}]}
    with pytest.raises(InputError, match="more than once"):
        bench.submit(web("pair", group=group | {"Count": 2}))
    bench.submit(web("old", group=group))
    bench.restart()
    bench.stop_job("old")
    bench.submit(web("new", group=group))
    bench.end(130)
    given = [[(port.label, port.port) for port in placed.ports] for placed in bench.starts]
    assert given == [[("a", 8080), ("b", 8080)]] * 2


def test_dynamic_ports_avoid_each_other_and_other_programs(bench, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as stranger:
        taken = stranger.getsockname()[1]
        monkeypatch.setattr(placement, "DYNAMIC_PORTS", range(taken - 20, taken + 1))
        group = {"Networks": [{"DynamicPorts": [{"Label": "a"}, {"Label": "b"}]}]}
        with pytest.raises(InputError, match="no dynamic port is free"):
            bench.submit(web(group=group | {"Count": 11}))
        assert not bench.plane.registry.jobs
        bench.submit(web(group=group | {"Count": 5}))
    ports = {port.port for placed in bench.starts for port in placed.ports}
    assert len(ports - {taken}) == 10


def test_constraints_choose_the_groups_that_run_here(bench):
    def on_rack(rack):
        return {"Constraints": [{"LTarget": "${meta.rack}", "RTarget": rack}]}

    with pytest.raises(InputError, match=r'"\${meta.rack} = r2" is not met: this node has "r1"'):
        bench.submit(web(group=on_rack("r2")))
    spec = web(group=on_rack("r1"))
    spec["TaskGroups"].append(spec["TaskGroups"][0] | on_rack("r2") | {"Name": "far"})
    assert "far" in bench.submit(spec).notes[0]
    bench.submit(web("apart", group={"Count": 3}, Constraints=[{"Operand": "distinct_hosts"}]))
    bench.submit(web("sys", kind="system", group={"Count": 3}))
    assert bench.names() == ["apart.g[0]", "sys.g[0]", "web.g[0]"]


def test_a_periodic_launch_is_made_at_most_once_across_crashes_and_clock_changes(bench):
    bench.submit(periodic())
    bench.wait(10)
    bench.end(0)
    bench.collect()
    bench.restart(down_for=-8)
    bench.wait(17)
    assert len(bench.starts) == 1
    bench.restart(down_for=95)
    bench.restart()
    times = [int(placed.job.id.removeprefix("tick/periodic-")) for placed in bench.starts]
    assert times == [MIDNIGHT + 10, MIDNIGHT + 20], "of the missed launches, one is made"


@pytest.mark.parametrize(
    ("fields", "launches"), [({}, 3), ({"ProhibitOverlap": True}, 1), ({"Enabled": False}, 0)]
)
def test_periodic_launches_overlap_unless_told_not_to(bench, fields, launches):
    bench.submit(periodic(**fields))
    bench.wait(30)
    assert len(bench.starts) == launches


def test_a_dispatch_is_checked_against_its_job(bench):
    rules = {"Payload": "required", "MetaRequired": ["to"], "MetaOptional": ["cc"]}
    bench.submit(web("mail", kind="batch", ParameterizedJob=rules))
    for meta, payload, message in [
        ({}, b"x", "needs --meta for to"),
        ({"to": "a", "bcc": "b"}, b"x", "does not take the meta bcc"),
        ({"to": "a"}, b"", "needs a payload"),
        ({"to": "a"}, bytes(16385), "larger than 16 KiB"),
    ]:
        with pytest.raises(InputError, match=message):
            bench.do(bench.plane.dispatch, JobKey("default", "mail"), meta, payload)
    assert not bench.starts
    child = bench.do(
        bench.plane.dispatch, JobKey("default", "mail"), {"to": "a"}, b"\xff", settle=False
    ).job
    bench.restart()
    assert [(p.job.id, p.job.meta, p.job.payload) for p in bench.starts] == [
        (child, {"to": "a"}, b"\xff")
    ]
    with pytest.raises(InputError, match="not parameterized"):
        bench.do(bench.plane.dispatch, JobKey("default", child), {"to": "a"}, b"x")


def test_a_dispatch_of_a_periodic_job_is_periodic(bench):
    bench.submit(periodic() | {"ParameterizedJob": {"Payload": "optional"}})
    bench.wait(10)
    child = bench.do(bench.plane.dispatch, JobKey("default", "tick"), {}, b"").job
    bench.wait(10)
    assert [placed.job.parent_id for placed in bench.starts] == [child]


def test_jobs_that_have_ended_are_forgotten_with_their_allocations(bench):
    bench.submit(web("mail", kind="batch", ParameterizedJob={"Payload": "optional"}))
    for _ in range(60):
        bench.do(bench.plane.dispatch, JobKey("default", "mail"), {}, b"")
    bench.end(0)
    assert len(bench.plane.registry.jobs) == 1 + 50
    bench.stop_job("mail")
    bench.collect()
    assert bench.store.records() == bench.plane.registry.jobs == bench.agent.held == {}


def test_a_failed_write_drops_a_request_and_keeps_news(bench, monkeypatch):
    def full(*_, **__):
        raise StoreError("full")

    bench.submit(web(group={"ReschedulePolicy": {"Delay": SECOND}}))
    with monkeypatch.context() as patch:
        patch.setattr(bench.store, "put_records", full)
        with pytest.raises(StoreError):
            bench.submit(web("other"))
        bench.end(1)
        bench.wait(3)
        assert not bench.running
    bench.wait(2)
    assert bench.names() == ["web.g[0]"]


@pytest.mark.parametrize("seed", range(5))
def test_random_requests_exits_and_crashes_double_nothing_and_settle(bench, seed):
    chance, plans = random.Random(seed), {}
    policy = {"ReschedulePolicy": {"Delay": SECOND, "DelayFunction": "constant"}}

    def submit(name):
        port = chance.choice([None, 8080, 8081])
        group = static(port) if port else {"Count": chance.randrange(4)}
        spec = web(name, chance.choice("ab"), group=group | policy)
        bench.submit(spec, settle=chance.random() < 0.5)
        plans[name] = Job.model_validate(spec)

    def stop(name):
        if plans.pop(name, None):
            bench.stop_job(name, settle=chance.random() < 0.5)

    def evict(_):
        for alloc_id in some_running():
            bench.run_until_complete(bench.plane.stop_allocation(alloc_id))

    def running():
        return [placed for placed in bench.starts if placed.id in bench.running]

    def some_running():
        return [placed.id for placed in running() if chance.random() < 0.3]

    def crash(_):
        bench.restart()

    def end(_):
        if alloc_ids := some_running():
            bench.end(1, *alloc_ids)

    others = [lambda _: bench.collect(), lambda _: bench.wait(1)]
    for _ in range(60):
        with contextlib.suppress(InputError):
            chance.choice([submit, submit, stop, evict, end, end, crash, *others])(
                chance.choice("xyz")
            )
        ports = [port.port for placed in running() for port in placed.ports]
        assert len(ports) == len(set(ports))
        assert len(bench.names()) == len(set(bench.names()))
    for _ in range(3):
        bench.wait(1)
        if stopping := [key for key in bench.running if not bench.plane.is_wanted(key)]:
            bench.end(130, *stopping)
    assert len({placed.id for placed in bench.starts}) == len(bench.starts)
    assert bench.names() == sorted(
        f"{name}.g[{n}]" for name, spec in plans.items() for n in range(spec.groups[0].count)
    )
    assert all(p.group.tasks == plans[p.job.id].groups[0].tasks for p in running())


def fail_unheard(bench, monkeypatch):
    """The agent stores the failure, and the plane's own write of it does not succeed."""

    def full(*_, **__):
        raise StoreError("full")

    with monkeypatch.context() as patch:
        patch.setattr(bench.store, "put_records", full)
        bench.end(1)


def test_a_delay_counts_from_the_failure_and_not_from_when_the_plane_stores_it(bench, monkeypatch):
    bench.submit(web(group={"ReschedulePolicy": {"Delay": 10 * SECOND}}))
    fail_unheard(bench, monkeypatch)
    bench.restart(down_for=7)
    bench.wait(2)
    assert not bench.running
    bench.wait(1)
    assert bench.running


def test_an_agents_absence_is_not_taken_for_a_long_life_that_resets_the_delay(bench, monkeypatch):
    bench.submit(web(group={"ReschedulePolicy": {"Delay": SECOND, "MaxDelay": 8 * SECOND}}))
    bench.end(1)
    bench.wait(1)
    fail_unheard(bench, monkeypatch)
    bench.restart(down_for=20)
    bench.wait(2)
    assert len(bench.starts) == 3
    bench.end(1)
    bench.wait(3)
    assert not bench.running
    bench.wait(1)
    assert bench.running


def test_an_agents_absence_gives_no_attempt_back(bench, monkeypatch):
    policy = {"Attempts": 1, "Interval": 10 * SECOND, "Delay": SECOND}
    bench.submit(web(kind="batch", group={"ReschedulePolicy": policy}))
    bench.end(1)
    bench.wait(1)
    fail_unheard(bench, monkeypatch)
    bench.restart(down_for=20)
    bench.wait(5)
    assert len(bench.starts) == 2


def test_a_jump_of_the_clock_does_not_age_a_failure_that_is_yet_to_be_stored(bench, monkeypatch):
    bench.submit(web(group={"ReschedulePolicy": {"Delay": 10 * SECOND}}))
    fail_unheard(bench, monkeypatch)
    bench.epoch += 3600
    bench.wait(9)
    assert not bench.running
    bench.wait(1)
    assert bench.running


def test_a_request_meets_an_end_that_the_plane_has_yet_to_store(bench, monkeypatch):
    [alloc_id] = bench.submit(web()).placed
    fail_unheard(bench, monkeypatch)
    with pytest.raises(InputError, match="has already finished"):
        bench.run_until_complete(bench.plane.stop_allocation(alloc_id))
    assert bench.submit(web(group={"ShutdownDelay": SECOND})).placed
    fail_unheard(bench, monkeypatch)
    receipt = bench.submit(web())
    assert (len(receipt.placed), receipt.updated) == (1, []), "ended work is done again"
