"""Simulated runs, written out as Nomad and the host would have shown them."""

import json
import subprocess
import sys
import uuid
from collections import Counter, defaultdict

from allocward.model.allocation import FINISHED, STOPPING
from allocward.model.invariants import facts
from allocward.model.machine import SOUND
from allocward.model.status import client_status, task_state
from allocward.model.task import BACKOFF, HELD
from allocward.properties.play import play
from allocward.properties.scenario import parse_scenario
from allocward.properties.steps import Do
from allocward.properties.worlds.simulated.apply_step import request
from support import pastes
from support.needs import ROOT

LOOKED_AFTER = "3h ago"
"""A run ends once it has settled, so what is shown then would stay, unless it is a crash loop."""


class RunPastes:
    """A view of a recording: every status that the agent stored, and what really ran."""

    def __init__(self, scenario, machine, number=0):
        results = play(scenario, machine, _time_passes_before_collection).in_detail
        self._groups = {placement.id: placement.group for placement in scenario.placements}
        self.ids = {
            name: str(uuid.uuid5(uuid.NAMESPACE_OID, f"{number}{name}")) for name in self._groups
        }
        self._log = [line for result in results for line in result.log]
        self._kept = [held.id for held in results[-1].after.stored]
        self._crash_loops = {
            held.id
            for held in results[-1].after.stored
            if any(task.phase in (BACKOFF, HELD) for task in held.entry.allocation.tasks)
        }
        self.copies = defaultdict(list)
        self._unwanted, self._given_up = set(), set()
        self._alive, self._strangers = Counter(), []
        for result in results:
            for name, fact in result.facts:
                self._read_fact(name, fact, result.after.seconds)
            for held in result.after.stored:
                self._read_stored(held.id, held)

    def _read_fact(self, name, fact, seconds):
        match fact:
            case facts.Offered(wanted=False):
                self._unwanted.add(name)
            case facts.Omitted() | facts.Contact(reachable=False):
                self._given_up.add(name)
            case facts.Started(task):
                self._alive[name, task] += 1
            case facts.Exited(task):
                self._alive[name, task] -= 1
            case facts.Signalled(task, foreign=True):
                self._strangers.append((seconds, name, task))

    def _read_stored(self, name, held):
        tasks = {
            task.spec.name: (task_state(task), _events(held.histories.get(task.spec.name)))
            for task in held.entry.allocation.tasks
        }
        if name in self._given_up and held.entry.allocation.phase in (*STOPPING, FINISHED):
            self._unwanted.add(name)
        copy = client_status(held.entry), "stop" if name in self._unwanted else "run", tasks
        if self.copies[name][-1:] != [copy]:
            self.copies[name].append(copy)

    def last_events(self):
        """The last state of each task, and the events that its list then held."""
        return [task for copies in self.copies.values() for task in copies[-1][2].values()]

    def json_log(self):
        records = [json.loads(line) for line in "".join(self._log).splitlines()]
        for record in records:
            for key, names in (
                ("alloc_id", self.ids),
                ("node_id", defaultdict(lambda: self.ids["a"])),
            ):
                if key in record:
                    record[key] = names[record[key]]
        return "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records)

    def text_log(self):
        lines = []
        for record in map(json.loads, self.json_log().splitlines()):
            pairs = " ".join(f"{k}={json.dumps(v)}" for k, v in record.items() if k[0] != "@")
            time = record["@timestamp"][:23]
            lines.append(f"{time}Z [INFO]  {record['@module']}: {record['@message']}: {pairs}\n")
        return "".join(lines)

    def stream(self):
        copies = [
            pastes.allocation(
                *copy[:2], index, copy[2], self.ids[name], Job=_job(self._groups[name])
            )
            for name, history in self.copies.items()
            for index, copy in enumerate(history)
        ]
        return "".join(
            json.dumps({"Events": [{"Payload": {"Allocation": c}}]}) + "\n" for c in copies
        )

    def statuses(self):
        return "\n".join(self._status(name) for name in self.copies)

    def host(self):
        """The status of each allocation that is still there, beside a search for its processes."""
        parts = [self._kill_record(*stranger) for stranger in self._strangers]
        for name in self._kept:
            tasks = [
                task for (owner, task), count in self._alive.items() if owner == name and count > 0
            ]
            age = "0s ago" if name in self._crash_loops else LOOKED_AFTER
            parts += [self._status(name, age), f"$ ps -ef | grep {self.ids[name]}\n"]
            parts += [
                f"root 9{n} 2 0 10:00 ? 00:00:01 /a/{self.ids[name]}/{task}/run\n"
                for n, task in enumerate(tasks)
            ]
        return "".join(parts)

    def _status(self, name, modified="0s ago"):
        client, desired, tasks = self.copies[name][-1]
        blocks = [
            pastes.task(tasks[s.name][1], tasks[s.name][0], s.name, _role(s))
            for s in self._groups[name].tasks
        ]
        return pastes.status(client, desired, *blocks, alloc=self.ids[name], modified=modified)

    def _kill_record(self, at, name, task):
        failure = pastes.line(
            at, "failed to reattach to executor", task_id=f"{self.ids[name]}/{task}/0a1b"
        )
        ended = r"The process 'C:\other.exe' was terminated by the process 'C:\nomad.exe'"
        return f"{failure}{pastes.when(at, '%Y-%m-%d %H:%M:%S')} {ended}\n"


def sound_runs(seed, runs):
    command = [sys.executable, "-P", ROOT / "tests/support/random_runs.py", str(seed), str(runs)]
    texts = json.loads(subprocess.check_output(command))
    scenarios = [parse_scenario(text.encode(), "a run") for text in texts]
    return [RunPastes(scenario, SOUND, number) for number, scenario in enumerate(scenarios)]


def _time_passes_before_collection(world):
    """Simulated time stands still unless something waits, but real time does not."""

    def collect(step):
        if not world.supervisor.has_timers():
            world.supervisor.pass_second()
        request(world, step)

    world.overrides[Do.COLLECT] = collect


def _events(history):
    events = history.events if history else ()
    return [(e.time / 1e9 - pastes.EPOCH, str(e.note.type), e.note.message) for e in events]


def _role(spec):
    return "" if spec.role == "main" else f"{spec.role}{' sidecar' * spec.sidecar}"


def _job(group):
    tasks = [
        {
            "Name": spec.name,
            "Leader": spec.leader,
            "Lifecycle": {"Hook": spec.role, "Sidecar": spec.sidecar},
            "KillTimeout": spec.kill_timeout * 10**9,
            "ShutdownDelay": spec.shutdown_delay * 10**9,
            "RestartPolicy": {
                "Attempts": spec.restart.attempts,
                "Interval": spec.restart.interval * 10**9,
                "Mode": spec.restart.mode,
            },
        }
        for spec in group.tasks
    ]
    kind = "batch" if group.tasks[0].batch else "service"
    return {
        "Type": kind,
        "TaskGroups": [{"ShutdownDelay": group.shutdown_delay * 10**9, "Tasks": tasks}],
    }
