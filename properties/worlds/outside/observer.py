"""Turns the process table and a subject's statuses into facts, in the order of their times."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ....model.events import ClientStatus, EventType, Exit, RestartCause
from ....model.invariants import facts as f
from ....model.invariants.facts import Fact
from ....model.status import TaskState
from ...steps import Placement
from ..sandbox.test_processes import FakeTask, TestProcesses
from ..simulated.kernel import SIGNAL_NUMBERS

Owner = tuple[str, str]  # an allocation and a task

# Nomad's own words, which stay as they are when allocward rewords its events.
_RESTART_CAUSES = {
    "User requested running tasks to restart": RestartCause.RUNNING_TASKS,
    "User requested all tasks to restart": RestartCause.ALL_TASKS,
}


class Observer:
    def __init__(self, placements: Sequence[Placement]) -> None:
        self.test_processes = TestProcesses()
        self.latest: dict[Owner, FakeTask] = {}
        self.stubborn: set[FakeTask] = set()
        self.strangers: dict[FakeTask, Owner] = {}  # with the task whose PID or port each took
        self.ports = {(p.id, task): port for p in placements for task, port in p.ports}
        self._tasks = {p.id: [task.name for task in p.group.tasks] for p in placements}
        self._gathered: list[tuple[int, str, Fact]] = []
        self._seen_events: set[tuple[str, str, int, str]] = set()

    def note(self, alloc: str, fact: Fact, at: int | None = None) -> None:
        self._gathered.append((at or time.time_ns(), alloc, fact))

    def note_end(self, process: FakeTask) -> None:
        if process.end and process.alloc and process.task and not process.is_child:
            children = self.test_processes.of(process.alloc, process.task, children=True)
            self.note(process.alloc, f.Exited(process.task, process.end, bool(children)))

    def count(self) -> int:
        return len(self._gathered)

    def facts_so_far(self) -> list[tuple[str, Fact]]:
        gathered, self._gathered = sorted(self._gathered, key=lambda item: item[0]), []
        return [(alloc, fact) for _, alloc, fact in gathered]

    def look_at_processes(self) -> None:
        """Tasks obey their kill_signal at once here, since nothing else waits for a step."""
        arrivals = self.test_processes.arrivals()
        for process in [each for each in self.test_processes.living() if each not in arrivals]:
            self._note_signals(process)
        for process in arrivals:
            owner = process.alloc or "", process.task or ""
            self.latest[owner] = process
            self.note(
                owner[0], f.Started(owner[1], bool(self.test_processes.of(*owner, children=True)))
            )
            if owner in self.ports and not process.listen(self.ports[owner]):
                process.exit(1)
                self.note_end(process)

    def read_events(self, alloc: str, status: Mapping[str, Any]) -> None:
        for task, state in (status["TaskStates"] or {}).items():
            for event in state["Events"] or ():
                key = alloc, task, event["Time"], event["Type"]
                if key not in self._seen_events and event["Type"] in list(EventType):
                    self._seen_events.add(key)
                    self.note(alloc, _recorded(task, event), event["Time"])

    def reported(self, alloc: str, status: Mapping[str, Any]) -> f.Reported:
        """It counts as finished only once every task is dead, as the invariants have it."""
        names, shown = self._tasks[alloc], status["TaskStates"] or {}
        states = tuple(TaskState(shown[n]["State"] if n in shown else "pending") for n in names)
        overall = ClientStatus(status["ClientStatus"])
        if overall.is_terminal and set(states) != {TaskState.DEAD}:
            overall = ClientStatus.RUNNING
        return f.Reported(overall, states, tuple(self._with_children(alloc)))

    def _with_children(self, alloc: str) -> Iterator[str]:
        return (
            name
            for name in self._tasks[alloc]
            if self.test_processes.of(alloc, name, children=True)
        )

    def _note_signals(self, process: FakeTask) -> None:
        for name in process.signals():
            if process in self.strangers:
                alloc, task = self.strangers[process]
                self.note(alloc, f.Signalled(task, name, foreign=True))
            elif process.alloc and process.task and not process.is_child:
                self.note(process.alloc, f.Signalled(process.task, name))
                if name in SIGNAL_NUMBERS and not process.end and process not in self.stubborn:
                    process.die_of(SIGNAL_NUMBERS[name])
        self.note_end(process)


def _recorded(task: str, event: Mapping[str, Any]) -> f.Recorded:
    kind = EventType(event["Type"])
    # A code that comes with a message, other than of an OOM kill, is not one that was seen.
    oom = (event.get("Details") or {}).get("oom_killed") == "true"
    code = None if event.get("Message") and not oom else event["ExitCode"]
    status = Exit(code, event["Signal"], oom) if kind is EventType.TERMINATED else None
    cause = _restart_cause(event["DisplayMessage"]) if kind is EventType.RESTART_SIGNALED else None
    return f.Recorded(task, kind, event["DisplayMessage"], status, cause)


def _restart_cause(message: str) -> RestartCause:
    """Nomad's API has it only in words."""
    if message.startswith("healthcheck"):
        return RestartCause.CHECK
    return _RESTART_CAUSES.get(message, RestartCause.ONE_TASK)
