"""Rolling updates on a lone node, with real processes. The process table is the truth."""

import json
import re
import subprocess

import pytest

from support.supervised import ALLOCWARD, SECOND, event_types, job, pids, task, until

pytestmark = pytest.mark.isolated

QUICK = {"MinHealthyTime": SECOND // 5, "HealthyDeadline": 50 * SECOND}
# For a release that crashes, which a busy machine could otherwise keep alive until it is healthy.
PATIENT = QUICK | {"MinHealthyTime": 40 * SECOND}
NEVER = {"MinHealthyTime": 3000 * SECOND, "HealthyDeadline": 3600 * SECOND, "ProgressDeadline": 0}
CRASHES = "exit 7"


def release(number, update, script=None, count=3, **group):
    main = task(script or f"exec sleep {3600 + number}")
    return job("web", main, group={"Count": count, "Update": update, **group})


def running(number):
    return pids("sleep", str(3600 + number))


def deploy(node, spec, status=0):
    return node.cli("job", "run", "-wait", node.file(spec), status=status)


def history(node):
    return json.loads(node.cli("job", "history", "-json", "web"))[::-1]


def test_a_bad_release_stops_at_its_first_batch_and_a_second_takes_no_more(node):
    deploy(node, release(0, QUICK))
    before = running(0)
    for script in (CRASHES, CRASHES, "exit 8"):
        said = deploy(node, release(1, PATIENT, script), status=1)
        assert "Failed due to unhealthy allocations" in said
        assert script.removeprefix("exit ") in said.partition("Failed due")[2]
        assert len(running(0)) == 2
        assert set(running(0)) < set(before)
    assert "Failed due to unhealthy allocations" in node.cli("status", "web")
    assert "g has 3 of 3 healthy" in deploy(node, release(2, QUICK | {"MaxParallel": 2}))
    assert (len(running(0)), len(running(2))) == (0, 3)
    assert [each["Stable"] for each in history(node)] == [True, False, False, False, True]
    changes = node.cli("job", "history", "-p", "web")
    assert "MaxParallel" in changes
    assert not re.search(r"[+-] +Deployment|StatusDescription", changes), changes


@pytest.mark.slow
def test_auto_revert_replaces_only_what_the_bad_release_took(node):
    node.submit(release(0, None))  # It has never been judged, but it runs.
    node.wait_for("running", 3)
    before = until(lambda: len(running(0)) == 3 and running(0))
    said = deploy(node, release(1, PATIENT | {"AutoRevert": True}, CRASHES), status=1)
    assert "rolling back to job version 0" in said
    after = until(lambda: len(running(0)) == 3 and running(0))
    assert len(set(before) & set(after)) == 2
    assert "rolling back to job version 0" in node.cli("status", "web")
    assert 'job "web", version 1: Failed due to unhealthy' in node.log.read_text()


@pytest.mark.slow
def test_an_update_goes_on_after_a_crash_and_a_slot_keeps_its_version_until_its_turn(node):
    deploy(node, release(0, QUICK))
    assert "job status web" in node.submit(release(1, NEVER))
    [tried] = until(lambda: running(1))
    node.crash()
    node.start()
    [old, _] = (each for each in node.allocations("running") if each["JobVersion"] == 0)
    before = running(0)
    node.cli("alloc", "stop", old["ID"])
    until(lambda: len(running(0)) == 2 and running(0) != before)
    assert running(1) == [tried]

    slow = QUICK | {"MinHealthyTime": SECOND}
    command = [ALLOCWARD, "job", "run", "-wait", node.file(release(1, slow))]
    with subprocess.Popen(command, env=node.env, stdout=subprocess.DEVNULL) as waiting:
        until(lambda: len(running(1)) > 1)
        node.crash()
        node.start()
        assert waiting.wait() == 0
    assert (running(0), len(running(1))) == ([], 3)
    assert tried in running(1)
    statuses = [each["Deployment"]["Status"] for each in history(node)]
    assert statuses == ["successful", "cancelled", "successful"]


@pytest.mark.slow
def test_the_deadlines_fail_a_release_that_never_becomes_healthy(node):
    check = {"Type": "tcp", "Interval": SECOND, "Timeout": SECOND}
    deaf = {
        "Networks": [{"DynamicPorts": [{"Label": "http"}]}],
        "Services": [{"Name": "web", "Provider": "nomad", "PortLabel": "http", "Checks": [check]}],
    }
    said = deploy(node, release(0, QUICK | {"HealthyDeadline": SECOND}, count=1, **deaf), status=1)
    assert "no other stable" not in said
    until(lambda: "Alloc Unhealthy" in event_types(node.allocations()[0]))
    late = QUICK | {"ProgressDeadline": SECOND, "AutoRevert": True}
    said = deploy(node, release(0, late, count=1, **deaf), status=1)
    assert "progress deadline - no other stable job version to auto revert to" in said
    deploy(node, release(0, QUICK | {"HealthCheck": "task_states"}, count=1, **deaf))
    assert len(node.allocations()) == 1


@pytest.mark.slow
def test_a_revert_that_no_longer_fits_says_why(node):
    port = {"Networks": [{"ReservedPorts": [{"Label": "http", "Value": 18080}]}]}
    deploy(node, release(0, QUICK, count=1, **port))
    gate = node.folder / "fail"
    waits = f"until [ -e {gate} ]; do sleep 0.02; done; exit 1"
    node.submit(release(1, NEVER | {"AutoRevert": True}, waits, count=1))
    node.submit(job("rival", task("exec sleep 3000"), group=port))
    gate.touch()
    until(lambda: history(node)[-1]["Deployment"]["Status"] == "failed")
    said = history(node)[-1]["Deployment"]["StatusDescription"]
    assert "not rolling back to job version 0" in said
    assert "static port 18080" in said


@pytest.mark.slow
def test_without_the_block_all_are_replaced_at_once_and_wait_goes_by_what_runs(node):
    assert "all allocations are running" in deploy(node, release(0, None))
    assert len(until(lambda: running(0))) > 0
    node.submit(release(1, {"MaxParallel": 0}, CRASHES))
    node.wait_for("failed", 3)
    assert [each["Deployment"] for each in history(node)] == [None, None]
    deploy(node, job("done", task("true"), kind="batch"))
    deploy(node, job("broken", task(CRASHES), kind="batch"), status=1)


@pytest.mark.slow
def test_a_version_that_was_never_judged_and_does_not_run_is_not_gone_back_to(node):
    loops = {"RestartPolicy": {"Attempts": 2, "Delay": 600 * SECOND}}
    node.submit(release(0, None, CRASHES, count=1, **loops))
    until(lambda: "Restarting" in event_types(node.allocations()[0]))
    said = deploy(node, release(1, PATIENT | {"AutoRevert": True}, "exit 8", count=1), status=1)
    assert "no other stable job version" in said
