"""On healthy job files, allocward and real Nomad record the same, but for docs/differences.md."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from allocward.properties.lab.nomad import NomadAgent, wait_for
from support.needs import ROOT
from support.supervised import Node

RECORDED, OWN = ROOT / "tests/data/recordings", ROOT / "tests/data/differential"
STOP = ("job", "stop", "{job}")
LOST_EXECUTOR = "executor: error waiting on process"

# The n-th command is given once the tasks have started n times.
JOBS = {
    "batch-success": [],
    "restarts-mode-fail": [],
    "missing-binary": [],
    "many-events-truncated": [],
    "lifecycle-hooks": [],
    "sibling-failure": [],
    "leader": [],
    "failed-prestart": [],
    "failing-check": [],
    "service-exits": [],
    "service-stop": [STOP],
    "kill-timeout": [STOP],
    "shutdown-delay": [STOP],
    "signalled": [("alloc", "signal", "-s", "SIGTERM", "{alloc}", "main")],
    "alloc-restart": [("alloc", "restart", "{alloc}"), STOP],
    "alloc-restart-all-tasks": [("alloc", "restart", "-all-tasks", "{alloc}"), STOP],
}


class Nomad:
    def __init__(self, agent):
        self.agent, self.log = agent, agent.log

    def command(self, *words):
        self.agent.cli(*words[:2], *["-detach"] * (words[0] == "job"), *words[2:])

    def allocation(self, job):
        return next(iter(self.agent.api(f"/v1/job/{job}/allocations")), None)


class Allocward:
    def __init__(self, node):
        self.node, self.log = node, node.data_dir / "events/000001.log"

    def command(self, *words):
        self.node.cli(*words)

    def allocation(self, job):
        return next(iter(self.node.status(job)["allocations"]), None)


def logged_events(supervisor, alloc_id, task):
    """Both write the same log lines, and a log has no cap."""
    lines = supervisor.log.read_text().split("\n")[:-1]
    entries = [json.loads(line) for line in lines if '"Task event"' in line]
    mine = [each for each in entries if (each["alloc_id"], each["task"]) == (alloc_id, task)]
    return [(each["type"], each["msg"], each["failed"]) for each in mine]


def has_come_to_rest(supervisor, job, starts):
    allocation = supervisor.allocation(job)
    for task, state in ((allocation and allocation["TaskStates"]) or {"main": None}).items():
        if state is None:
            return False
        kinds = [kind for kind, *_ in logged_events(supervisor, allocation["ID"], task)]
        if task != "poststop" and kinds.count("Started") < starts:
            return False
        if task in ("init", "poststart") and kinds.count("Terminated") < starts:
            return False
        if task == "main" and state["State"] != "running":
            return False
    return allocation


def has_finished(supervisor, job):
    allocation = supervisor.allocation(job)
    states = (allocation and allocation["TaskStates"]) or {}
    return {state["State"] for state in states.values()} == {"dead"} and allocation


def outcome(supervisor, job):
    recorded = RECORDED / job / "job.nomad.hcl"
    supervisor.command("job", "run", recorded if recorded.exists() else OWN / f"{job}.nomad.hcl")
    for starts, command in enumerate(JOBS[job], 1):
        allocation = wait_for(
            lambda n=starts: has_come_to_rest(supervisor, job, n), f"{job} to run"
        )
        supervisor.command(*(word.format(job=job, alloc=allocation["ID"]) for word in command))
    allocation = wait_for(lambda: has_finished(supervisor, job), f"{job} to finish")
    return allocation["ClientStatus"], {
        task: (
            state["Failed"],
            state["Restarts"],
            logged_events(supervisor, allocation["ID"], task),
        )
        for task, state in allocation["TaskStates"].items()
    }


def without_jitter(events):
    return [(kind, re.sub(r"in 1(\.[0-2]\d*)?s$", "in 1s", text), f) for kind, text, f in events]


def without_listed_differences(events, stopped):
    """Applied to Nomad's events alone. Each rule is a row of docs/differences.md."""
    kept, ended, killed = [], False, False
    for kind, text, fails in events:
        listed = {
            "Killing": ended or killed,
            "Main Tasks Dead": stopped,
            "Alloc Unhealthy": True,
        }
        if not listed.get(kind):
            kept.append((kind, text.replace("rpc error: code = Unknown desc = ", ""), fails))
        ended = kind in ("Terminated", "Not Restarting") or (ended and kind != "Restarting")
        killed |= kind == "Killing"
    return kept


def healthy_outcome(supervisor, job):
    """A run in which Nomad loses its own executor is not a healthy one, so it is made again."""
    for _ in range(3):
        found = outcome(supervisor, job)
        if not (isinstance(supervisor, Nomad) and LOST_EXECUTOR in str(found)):
            break
        supervisor.command("job", "stop", "-purge", job)
    return found


def comparable(supervisor, job):
    status, tasks = healthy_outcome(supervisor, job)
    for task, (failed, restarts, events) in tasks.items():
        if isinstance(supervisor, Nomad):
            events = without_listed_differences(events, stopped=STOP in JOBS[job])
        tasks[task] = failed, restarts, without_jitter(events)
    return status, tasks


@pytest.mark.nomad
@pytest.mark.slow
def test_healthy_jobs_get_the_same_events_and_statuses(tmp_path):
    (tmp_path / "ours").mkdir()
    with (
        NomadAgent(tmp_path / "nomad", server=True, client=True, config="log_json = true") as agent,
        closing(Node(tmp_path / "ours")) as node,
        ThreadPoolExecutor(8) as pool,
    ):
        both = Allocward(node.start()), Nomad(agent)
        runs = {job: [pool.submit(comparable, each, job) for each in both] for job in JOBS}
        results = {job: [run.result() for run in pair] for job, pair in runs.items()}
    assert {ours[0] for ours, _ in results.values()} == {"complete", "failed"}
    for job, (ours, theirs) in results.items():
        assert ours == theirs, job
