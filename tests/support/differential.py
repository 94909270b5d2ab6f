"""Runs job files on allocward and on real Nomad, and makes what they record comparable."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from itertools import pairwise
from typing import NamedTuple

from allocward.impl.prepare.layout import alloc_dir
from allocward.properties.lab.nomad import wait_for

STOP = ("job", "stop", "{job}")
KILLED = "Exit Code: 137, Signal: 9"
LOST_EXECUTOR = "executor: error waiting on process"

# What Nomad's messages have, and what allocward's have in its place. As in docs/differences.md.
WORDING = {
    "rpc error: code = Unknown desc = ": "",
    r', Exit Message: "Docker container exited with non-zero exit code: \d+"': "",
    r"(?<=start container) \w{64}|API error \(\d+\): |Error response from daemon: ": "",
    r" with executor: file (.*) not found under .*": r": find \1: not found in the task's root",
}
ONLY_UNDER_NOMAD = {"NOMAD_PARENT_CGROUP", "NOMAD_CPU_CORES", "executor.out"} | {
    f"NOMAD_ALLOC_{name}_http" for name in ("ADDR", "INTERFACE", "IP")
}


class Outcome(NamedTuple):
    status: str
    tasks: dict  # whether each has failed, its restarts and its events
    seen: dict  # the lines of each file that the tasks left in `alloc/data`, and of a page


class Nomad:
    def __init__(self, agent):
        self.agent, self.log = agent, agent.log

    def command(self, *words):
        self.agent.cli(*words[:2], *["-detach"] * (words[0] == "job"), *words[2:])

    def allocation(self, job):
        return next(iter(self.agent.api(f"/v1/job/{job}/allocations")), None)

    def directory(self, alloc_id):
        return self.agent.data_dir / "alloc" / alloc_id

    def forget(self, job):
        """Until it is collected, a failed allocation keeps its job from being placed again."""

        def is_collected():
            self.agent.cli("system", "gc")
            return all(each["JobID"] != job for each in self.agent.api("/v1/allocations"))

        self.command("job", "stop", "-purge", job)
        wait_for(is_collected, f"{job} to be collected")


class Allocward:
    def __init__(self, node):
        self.node, self.log = node, node.data_dir / "events/000001.log"

    def command(self, *words):
        self.node.cli(*words)

    def allocation(self, job):
        return next(iter(self.node.status(job)["allocations"]), None)

    def directory(self, alloc_id):
        return alloc_dir(self.node.data_dir, alloc_id)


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
    all_dead = {state["State"] for state in states.values()} == {"dead"}
    return all_dead and allocation["ClientStatus"] in ("complete", "failed") and allocation


def page_once_ready(directory, starts):
    """Each start adds a line to `ready` once it is set up: an address that it serves, if any."""
    ready = directory / "alloc/tmp/ready"
    [address] = wait_for(lambda: ready.read_text().split("\n")[:-1][starts - 1 :], f"{ready}")

    def page():
        with closing(HTTPConnection(address, timeout=5)) as connection:
            connection.request("GET", "/")
            return connection.getresponse().read().decode().splitlines()

    return {"page": wait_for(page, address)} if address else {}


def outcome(supervisor, job, file, commands):
    seen = {}
    supervisor.command("job", "run", file)
    for starts, command in enumerate(commands, 1):
        allocation = wait_for(
            lambda n=starts: has_come_to_rest(supervisor, job, n), f"{job} to run"
        )
        if "/alloc/tmp/ready" in file.read_text():
            seen |= page_once_ready(supervisor.directory(allocation["ID"]), starts)
        supervisor.command(*(word.format(job=job, alloc=allocation["ID"]) for word in command))
    allocation = wait_for(lambda: has_finished(supervisor, job), f"{job} to finish")
    tasks = {
        task: (
            state["Failed"],
            state["Restarts"],
            logged_events(supervisor, allocation["ID"], task),
        )
        for task, state in allocation["TaskStates"].items()
    }
    notes = supervisor.directory(allocation["ID"]).glob("alloc/data/*")
    seen |= {note.name: note.read_text().splitlines() for note in notes}
    return Outcome(allocation["ClientStatus"], tasks, seen)


def without_jitter(events):
    return [(kind, re.sub(r"in 1(\.[0-2]\d*)?s$", "in 1s", text), f) for kind, text, f in events]


def in_our_words(text):
    for theirs, ours in WORDING.items():
        text = re.sub(theirs, ours, text)
    return text


def with_true_kills(events, job):
    """Nomad's `exec` names no OOM kill, and may lose the status of a task that it killed itself."""
    for (before, *_), (kind, text, fails) in pairwise([("",), *events]):
        if (before, text) == ("Killing", "Exit Code: 1"):
            yield kind, KILLED, fails
        elif (job, text) == ("out-of-memory", KILLED):
            yield kind, f'{KILLED}, Exit Message: "OOM Killed"', fails
        else:
            yield kind, text, fails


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
            kept.append((kind, in_our_words(text), fails))
        ended = kind in ("Terminated", "Not Restarting") or (ended and kind != "Restarting")
        killed |= kind == "Killing"
    return kept


def comparable(supervisor, job, file, commands):
    found = outcome(supervisor, job, file, commands)
    for task, (failed, restarts, events) in found.tasks.items():
        if isinstance(supervisor, Nomad):
            events = without_listed_differences(events, stopped=STOP in commands)
            if '"exec"' in file.read_text():
                events = with_true_kills(events, job)
        found.tasks[task] = failed, restarts, without_jitter(events)
    if isinstance(supervisor, Nomad):
        for lines in found.seen.values():
            lines[:] = (line for line in lines if line not in ONLY_UNDER_NOMAD)
    return found


def on_both(node, agent, jobs):
    """`jobs` has each one's file and commands. Gives allocward's outcomes, and then Nomad's."""
    both = Allocward(node), Nomad(agent)
    with ThreadPoolExecutor(8) as pool:
        runs = {
            job: [pool.submit(comparable, each, job, *plan) for each in both]
            for job, plan in jobs.items()
        }
    ours, theirs = ({job: pair[side].result() for job, pair in runs.items()} for side in (0, 1))
    # A run in which Nomad loses its own executor is not a healthy one, so it is made again.
    for job in [*jobs] * 2:
        if LOST_EXECUTOR in str(theirs[job]):
            both[1].forget(job)
            theirs[job] = comparable(both[1], job, *jobs[job])
    return ours, theirs
