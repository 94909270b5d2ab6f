"""Crashes, reboots and strangers, on real processes. The process table is the truth."""

import os
import random
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from allocward.formats.job import Job
from allocward.impl.control.client import ask
from allocward.impl.keeper.journal import read_records
from support.needs import need
from support.supervised import (
    SECOND,
    event_types,
    events,
    job,
    kill,
    pids,
    task,
    terminated,
    until,
)

pytestmark = pytest.mark.isolated

SLEEP = ("sleep", "3600")
SLEEPER = task("exec sleep 3600")
ONE_RESTART = {"RestartPolicy": {"Attempts": 1, "Delay": 0, "Mode": "fail"}}


def wait_for_file(path):
    return f"until [ -e {path} ]; do sleep 0.02; done"


def need_cgroups(pid):
    need("allocward" in Path(f"/proc/{pid}/cgroup").read_text(), "writable cgroups")


def is_free(pid):
    """A number is also taken while it names a process group, such as the keeper's and forker's."""
    try:
        os.killpg(pid, 0)
    except ProcessLookupError:
        return not os.path.exists(f"/proc/{pid}")
    return False


def stranger_on(pid):
    until(lambda: is_free(pid), "the PID to be free")
    Path("/proc/sys/kernel/ns_last_pid").write_text(str(pid - 1))
    stranger = subprocess.Popen(["sleep", "777"])
    assert stranger.pid == pid
    return stranger


def test_a_killed_agent_leaves_tasks_their_pids_and_their_output(node, tmp_path):
    go = tmp_path / "go"
    node.submit(job("web", task(f"echo before; {wait_for_file(go)}; echo during; exec sleep 3600")))
    [before] = node.wait_for("running")
    node.crash()
    go.touch()
    [pid] = until(lambda: pids(*SLEEP))
    node.start()
    [after] = node.wait_for("running")
    assert (after["ID"], events(after)) == (before["ID"], events(before))
    assert node.logs(after) == "before\nduring\n"
    assert pids(*SLEEP) == [pid]
    node.cli("job", "stop", "web")
    node.wait_for("complete")
    assert not pids(*SLEEP)


def test_an_exit_while_the_agent_is_down_keeps_its_code_and_time(node, tmp_path):
    go = tmp_path / "go"
    script = f"{wait_for_file(go)}; exit 7"
    node.submit(job("once", task(script), kind="batch"))
    node.wait_for("running")
    node.crash()
    earliest = time.time_ns()
    go.touch()
    [journal] = node.data_dir.rglob("journal")
    until(lambda: any(record.ended for record in read_records(journal).values()))
    node.start()
    latest = (node.data_dir / "agent.1.sock").stat().st_ctime_ns
    [end] = terminated(node.wait_for("failed")[0])
    assert end["ExitCode"] == 7
    assert earliest <= end["Time"] <= latest


@pytest.mark.parametrize("agent_too", [False, True])
def test_a_killed_keeper_loses_and_doubles_nothing(node, tmp_path, agent_too):
    go = tmp_path / "go"
    script = f"{wait_for_file(go)}; echo after; exec sleep 3600"
    node.submit(job("web", task(script), group=ONE_RESTART))
    [before] = node.wait_for("running")
    pid = until(lambda: pids("/bin/sh", "-c", script))[0]
    if agent_too:
        node.crash()
    kill(node.keeper())
    go.touch()
    if agent_too:
        node.start()
    until(lambda: node.logs(before) == "after\n", "a new keeper to take the output")
    assert until(lambda: pids(*SLEEP)) == [pid]
    assert events(node.wait_for("running")[0]) == events(before)
    node.cli("job", "stop", "web")
    assert event_types(node.wait_for("complete")[0])[-3:] == ["Killing", "Terminated", "Killed"]
    assert not pids(*SLEEP)


@pytest.mark.parametrize("reboot", [pytest.param(False, marks=pytest.mark.slow), True])
def test_strangers_on_every_saved_pid_socket_and_port_are_untouched(node, reboot):
    ports = {"Networks": [{"DynamicPorts": [{"Label": "http"}]}]}
    node.submit(job("web", SLEEPER, group=ONE_RESTART | ports))
    [before] = node.wait_for("running")
    saved = [node.process.pid, node.keeper(), *until(lambda: pids(*SLEEP))]
    node.crash()
    for pid in saved[1:]:
        kill(pid)
    if reboot:
        node.change_boot_id()
    strangers = [stranger_on(pid) for pid in saved]
    [port] = before["AllocatedResources"]["Shared"]["Ports"]
    listeners = [socket.create_server(("127.0.0.1", port["Value"]))]
    sockets = [path for path in node.data_dir.rglob("*") if path.is_socket()]
    assert len(sockets) == 2
    for path in sockets:
        path.unlink()
        listeners.append(socket.socket(socket.AF_UNIX))
        listeners[-1].bind(f"/proc/self/fd/{os.open(path.parent, os.O_PATH)}/{path.name}")
        listeners[-1].listen()
    inodes = [path.stat().st_ino for path in sockets]
    assert "no agent is running" in node.cli("status", status=2)

    node.start()
    until(lambda: event_types(node.allocations()[0]).count("Started") == 2, "the restart")
    assert terminated(node.allocations()[0])[0]["ExitCode"] == -1
    assert len(until(lambda: pids(*SLEEP))) == 1
    node.cli("job", "stop", "web")
    node.wait_for("complete")
    node.cli("gc")
    assert [stranger.poll() for stranger in strangers] == [None] * 3
    assert [path.stat().st_ino for path in sockets] == inodes


def test_a_stranger_on_a_finished_tasks_pid_is_untouched(node):
    node.submit(job("once", task("echo $$"), kind="batch"))
    [done] = node.wait_for("complete")
    pid = int(node.logs(done))
    node.process.terminate()
    assert node.process.wait() == 0
    stranger = stranger_on(pid)
    node.start()
    assert events(node.allocations()[0]) == events(done)
    node.cli("gc")
    assert stranger.poll() is None


def test_a_stop_leaves_no_grandchild_and_no_cgroup(node):
    node.submit(job("web", task("(setsid sleep 888 &); exec sleep 3600")))
    [pid] = until(lambda: pids("sleep", "888"))
    need_cgroups(pid)
    own = dict(line.rsplit(":", 1) for line in Path("/proc/self/cgroup").read_text().split())
    theirs = dict(line.rsplit(":", 1) for line in Path(f"/proc/{pid}/cgroup").read_text().split())
    assert all(Path(path).is_relative_to(own[key]) for key, path in theirs.items())
    root = Path("/sys/fs/cgroup")
    candidates = [
        mount / path.lstrip("/")
        for key, path in theirs.items()
        if path != own[key]
        for mount in (root, *root.iterdir())
    ]
    made = [path for path in candidates if path.is_dir()]
    assert made
    node.cli("job", "stop", "web")
    node.wait_for("complete")
    assert not pids("sleep", "888") + pids(*SLEEP)
    assert not any(path.exists() for path in made)


def test_an_oom_kill_is_reported_as_one_and_another_kill_is_not(node):
    node.submit(job("plain", SLEEPER | {"Resources": {"MemoryMB": 16}}))
    [pid] = until(lambda: pids(*SLEEP))
    need_cgroups(pid)
    kill(pid)
    greedy = "exec dd if=/dev/zero of=/dev/null bs=200M count=1"
    node.submit(job("hog", task(greedy, Resources={"MemoryMB": 16})))
    hog, plain = (terminated(each)[0] for each in node.wait_for("failed", 2))
    assert (hog["Signal"], hog["Details"]["oom_killed"]) == (9, "true")
    assert (plain["Signal"], plain["Details"]["oom_killed"]) == (9, "false")


def test_a_stop_goes_on_after_a_crash(node):
    node.submit(job("deaf", task("trap '' INT; exec sleep 3600", KillTimeout=SECOND)))
    until(lambda: pids(*SLEEP))
    node.cli("job", "stop", "deaf")
    node.crash()
    [stopped] = node.start().wait_for("complete")
    [killing] = [event for event in events(stopped) if event["Type"] == "Killing"]
    [end] = terminated(stopped)
    assert end["Signal"] == signal.SIGKILL
    assert end["Time"] - killing["Time"] >= SECOND
    assert not pids(*SLEEP)


@pytest.mark.parametrize("rounds", [3, pytest.param(25, marks=pytest.mark.slow)])
def test_kill_9_at_any_moment_runs_every_task_exactly_once(node, tmp_path, rounds):
    chance, runs, count = random.Random(rounds), tmp_path / "runs", 8
    script = f"echo $NOMAD_JOB_ID-$NOMAD_ALLOC_INDEX >> {runs}; exec sleep 3600"
    for number in range(rounds):
        spec = Job.model_validate(job(f"j{number}", task(script), group={"Count": count}))
        ask(str(node.data_dir), "job_run", job=spec.to_json())
        time.sleep(chance.uniform(0, 0.06))
        node.crash()
        node.start()
    node.wait_for("running", rounds * count)
    until(lambda: len(pids(*SLEEP)) >= rounds * count)
    lines = runs.read_text().split()
    assert len(lines) == len(set(lines)) == len(pids(*SLEEP)) == rounds * count
    logged = (node.data_dir / "events" / "000001.log").read_text()
    assert logged.count('"type":"Started"') == rounds * count
    assert "HOLDS" in node.cli("replay", node.data_dir / "events")


def test_events_that_a_crash_kept_from_the_log_are_written_by_the_next_agent(node):
    node.submit(job("once", task("exit 7"), kind="batch"))
    node.wait_for("failed")
    node.crash()
    log = node.data_dir / "events" / "000001.log"
    lines = [line for line in log.read_text().splitlines(keepends=True) if "for GC" not in line]
    log.write_text("".join(lines[:-3]))
    node.start()
    assert log.read_text().startswith("".join(lines))
    assert log.read_text().count("Task event") == 5


def test_a_flood_of_output_keeps_to_its_limits_and_starves_nobody(node):
    node.submit(job("flood", task("exec yes", LogConfig={"MaxFiles": 2, "MaxFileSizeMB": 1})))
    [flood] = node.wait_for("running")
    folder = node.data_dir / "alloc" / flood["ID"] / "alloc" / "logs"
    until(lambda: any(int(path.suffix[1:]) > 3 for path in folder.glob("main.stdout.[0-9]*")))
    node.submit(job("quiet", task("seq 100000"), kind="batch"))
    assert node.logs(node.wait_for("complete")[0]).split() == [str(n) for n in range(1, 100001)]
    node.cli("job", "stop", "flood")
    node.wait_for("complete", 2)
    sizes = [path.stat().st_size for path in folder.glob("main.stdout.[0-9]*")]
    assert len(sizes) <= 2
    assert max(sizes) <= 1 << 20


@pytest.mark.slow
def test_fifty_allocations_failing_their_checks_delay_no_command(node):
    check = {"Type": "tcp", "Interval": SECOND, "Timeout": SECOND}
    service = {"Name": "s", "Provider": "nomad", "PortLabel": "p", "Checks": [check]}
    service["CheckRestart"] = {"Limit": 1, "Grace": 0}
    group = {
        "Count": 50,
        "Networks": [{"DynamicPorts": [{"Label": "p"}]}],
        "RestartPolicy": {"Attempts": 1000, "Delay": 0, "Interval": 3600 * SECOND},
    }
    sick = task("exec sleep 3600", Services=[service], ShutdownDelay=3600 * SECOND)
    node.submit(job("sick", sick, group=group))
    until(
        lambda: (
            [each["TaskStates"]["main"]["Restarts"] > 0 for each in node.allocations()]
            == [True] * 50
        )
    )
    node.submit(job("well", task("true"), kind="batch"))
    node.wait_for("complete")
    node.cli("job", "stop", "sick")
    assert "Collected" in node.cli("gc")
    # What is left is waiting out an hour's delay.
    until(lambda: [kill(pid) for pid in pids(*SLEEP)] == [] and not node.allocations("running"))
