"""The judge of runs in real time, on short histories that are sound or have one thing wrong."""

import json
import math

import pytest

from allocward.formats.history import rfc3339
from allocward.impl.linux.cgroup_layout import Cgroup
from allocward.model.specs import RestartPolicy, TaskSpec
from allocward.properties.worlds.real_time import remains
from allocward.properties.worlds.real_time.judge import Judge
from allocward.properties.worlds.real_time.ledger import (
    Delivery,
    Ledger,
    Lifetime,
    SentCommand,
    Verb,
)
from allocward.properties.worlds.real_time.workload import DrawnJob, DrawnTask

ALLOC = "0b5e55ed-0000-4000-8000-000000000001"
NOW = 100


def time_of(position):
    return (1_700_000_000 + position) * 10**9


class Case:
    """A batch job of one task with one attempt, submitted at time 0. All is judged at `NOW`."""

    def __init__(self):
        spec = TaskSpec("main", batch=True, restart=RestartPolicy(1), kill_timeout=2)
        self.ledger = Ledger()
        self.ledger.jobs["job"] = DrawnJob("job", 1, {"main": DrawnTask(spec)})
        self.ledger.commands["job"] = [SentCommand(Verb.JOB_RUN, 0)]
        self.truth = self.ledger.allocation("job", ALLOC)
        self.judge = Judge(self.ledger)

    def ran(self, began, ended=math.inf, code=None, **more):
        self.truth.runs.setdefault("main", []).append(Lifetime(7, began, ended, code, **more))
        return self

    def left_child(self):
        self.truth.children["main"] = [Lifetime(8, 1)]
        return self

    def asked(self, verb, at, delivery=Delivery.ACKNOWLEDGED):
        task = "main" if verb in (Verb.ALLOC_RESTART, Verb.ALLOC_SIGNAL) else None
        self.ledger.commands["job"].append(SentCommand(verb, at, None, task, at + 0.5, delivery))
        return self

    def lost_keeper(self, at):
        self.ledger.keeper_kills.append(at)
        return self

    def had_stranger(self, **more):
        self.ledger.strangers.append(Lifetime(9, 1, **more))
        return self

    def had_twin(self):
        self.ledger.allocation("job", "twin")
        self.judge.review_placements()
        return self

    def shown(self, state, *events, desired="run", at=NOW, collected=False):
        """An event is its type, or the exit code of a Terminated."""
        history = [
            {"Type": each, "Time": time_of(n), "DisplayMessage": ""}
            if isinstance(each, str)
            else {"Type": "Terminated", "Time": time_of(n), "ExitCode": each}
            for n, each in enumerate(events, 1)
        ]
        status = {
            "ID": ALLOC,
            "JobID": "job",
            "Collected": collected,
            "DesiredStatus": desired,
            "ClientStatus": "complete" if state == "dead" else state,
            "TaskStates": {"main": {"State": state, "Failed": False, "Events": history}},
        }
        self.judge.see([status], at, at + 0.1)
        return self

    def broken(self):
        self.judge.note(ALLOC, self.judge.owed(ALLOC, NOW - 1))
        return {each.invariant for each in self.judge.violations.values()}


def term(at):
    return [(at, "SIGTERM")]


STOP, RESTART, SIGNAL = Verb.JOB_STOP, Verb.ALLOC_RESTART, Verb.ALLOC_SIGNAL
ASKED = "Restart Signaled"

SOUND = {
    "a task that runs": Case().ran(1).had_stranger().shown("running"),
    "a failure and a success": Case().ran(1, 2, 3).ran(3, 4, 0).shown("dead", 3, 0),
    "a stop whose answer was lost, and which was stored": Case()
    .asked(STOP, 2, Delivery.LOST)
    .ran(1, 5, signals=term(3))
    .shown("dead", 137, desired="stop"),
    "a stop whose answer was lost, and which was not": Case()
    .asked(STOP, 2, Delivery.LOST)
    .ran(1)
    .shown("running"),
    "a run that was stopped before its first word": Case().asked(STOP, 2).shown("dead", 143),
    "a kill after its last word": Case().asked(STOP, 2).ran(1, 5, 9).shown("dead", 137),
    "a success that died with the keeper": Case()
    .lost_keeper(1.5)
    .ran(1, 2, 0)
    .ran(3)
    .shown("running", -1),
    "a restart of a run that the rig had not heard of yet": Case()
    .asked(RESTART, 1)
    .ran(2, 3, 0, signals=term(2))
    .ran(4)
    .shown("running", ASKED, 0),
    "a tombstone": Case().ran(1, 2, 0).shown("dead", "Started", 0).shown("dead", collected=True),
}

BROKEN = [
    ("single-instance", Case().ran(1, 2, 3).ran(3, had_company=True).shown("running", 3)),
    ("no-leak", Case().ran(1, 2, 0).left_child().shown("dead", 0)),
    ("no-foreign-kill", Case().ran(1).had_stranger(ended=2).shown("running")),
    ("no-foreign-kill", Case().ran(1).had_stranger(signals=term(2)).shown("running")),
    ("no-resurrection", Case().ran(1, 2, 0).ran(3).shown("running", 0)),
    ("no-resurrection", Case().shown("dead", at=1).ran(2, 3, 0).shown("dead", collected=True)),
    ("no-resurrection", Case().shown("dead", at=1).shown("pending")),
    ("no-resurrection", Case().ran(1).shown("running").had_twin()),
    ("no-ghost-events", Case().ran(1, 2, 0).shown("dead", 0).shown("dead", 0, "Killing")),
    ("history-append-only", Case().ran(1).shown("running", "Started").shown("running")),
    ("restart-policy", Case().ran(1, 2, 3).ran(3, 4, 3).ran(5).shown("running", 3, 3)),
    ("restart-policy", Case().ran(1, 2, 3).shown("dead", 3, "Not Restarting")),
    ("kill-grace", Case().asked(STOP, 2).ran(1, 3).shown("dead", 137)),
    ("justified-stop", Case().ran(1, signals=term(2)).shown("running")),
    ("justified-stop", Case().ran(1, signals=[(2, "SIGWINCH")]).shown("running")),
    ("justified-stop", Case().asked(STOP, 2, Delivery.REFUSED).ran(1, 5).shown("dead", 137)),
    (
        "justified-stop",  # One restart is taken for two.
        Case()
        .asked(RESTART, 2)
        .ran(1, 3, 1, signals=term(2.2))
        .ran(4, signals=term(5))
        .shown("running", ASKED, 1),
    ),
    ("true-exit-status", Case().ran(1, 2, 3).shown("dead", 4)),
    ("true-exit-status", Case().ran(1, 2, 3).shown("dead", -1)),
    ("true-exit-status", Case().ran(1, 2, 3).ran(3, 4, 0).shown("dead", 3)),
    ("true-exit-status", Case().shown("dead", 143)),
    ("no-phantom", Case().ran(1, 2, 3).shown("running")),
    ("no-phantom", Case().shown("running")),
    ("stop-completes", Case().asked(STOP, 2).ran(1).shown("running", desired="stop")),
    ("start-completes", Case()),
    ("start-completes", Case().shown("pending")),
    ("start-completes", Case().ran(1).shown("pending")),
    ("start-completes", Case().ran(1).shown("running", "Driver Failure")),
    ("commands-kept", Case().asked(STOP, 2).ran(1).shown("running")),
    ("commands-kept", Case().asked(RESTART, 2).ran(1).shown("running", ASKED)),
    ("commands-kept", Case().asked(SIGNAL, 2).ran(1).shown("running", "Signaling")),
    ("commands-kept", Case().asked(SIGNAL, 2).ran(1, signals=[(3, "SIGWINCH")]).shown("running")),
]


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_history_raises_no_alarm(name):
    assert SOUND[name].broken() == set()


@pytest.mark.parametrize(("invariant", "case"), BROKEN, ids=[name for name, _ in BROKEN])
def test_a_broken_history_breaks_just_its_invariant(invariant, case):
    assert case.broken() == {invariant}


def test_an_allocation_is_missed_only_in_a_list_from_after_its_placement():
    case = Case()
    case.truth.promised = 5
    assert (case.judge.missing([], 4), case.judge.missing([], 6)) == ([], [ALLOC])


def write(folder, name, text=""):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text)


@pytest.mark.parametrize("name", ["agent.log", remains.KEEPER_ERRORS])
def test_a_traceback_is_found(tmp_path, name):
    write(tmp_path, "agent.log", "[WARNING] the keeper has died\n")
    assert list(remains.tracebacks(tmp_path)) == []
    write(tmp_path, name, "Traceback (most recent call last):\n  File x\nKeyError: 1\nlater\n")
    assert [each.message for each in remains.tracebacks(tmp_path)] == [
        f"{name} has a traceback: KeyError: 1"
    ]


def test_a_directory_and_a_cgroup_that_are_left_are_named(tmp_path):
    write(tmp_path, "data/alloc/a/file")
    write(tmp_path, "cgroup/tasks/b/cgroup.procs")
    left = remains.leftovers(tmp_path, Cgroup(str(tmp_path / "cgroup")))
    assert left == ["the directory of a", "the cgroup b"]


@pytest.mark.parametrize(
    ("logged", "broken"),
    [
        (["Received", "Task Setup", "Started"], set()),
        (["Received", "Task Setup"], {"history-append-only"}),
        (["Received", "Task Setup", "Started", "Restarting", "Started"], {"clean-replay"}),
    ],
)
def test_the_event_log_must_have_every_event_and_replay_clean(tmp_path, logged, broken):
    case = Case().ran(1).shown("running", "Received", "Task Setup", "Started")
    common = {"@level": "info", "@message": "Task event", "alloc_id": ALLOC, "task": "main"}
    common |= {"@module": "client.alloc_runner.task_runner", "allocward_log": 1}
    lines = [
        common | {"type": kind, "@timestamp": rfc3339(time_of(n))}
        for n, kind in enumerate(logged, 1)
    ]
    write(tmp_path, f"{remains.EVENT_LOG}/000001.log", "".join(f"{json.dumps(x)}\n" for x in lines))
    found = remains.event_log_faults(tmp_path, case.judge.sightings)
    assert {each.invariant for each in found} == broken
