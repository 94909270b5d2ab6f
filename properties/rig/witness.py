"""Turns the process table and a subject's statuses into facts, in the order of their times."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...model.events import ClientStatus, EventType, Exit
from ...model.status import TaskState
from ..judging import facts as f
from ..judging.facts import Fact
from ..sim.kernel import SIGNAL_NUMBERS
from ..steps import Placement
from .troupe import Puppet, Troupe

Owner = tuple[str, str]  # an allocation and a task


class Witness:
    def __init__(self, placements: Sequence[Placement]) -> None:
        self.troupe = Troupe()
        self.latest: dict[Owner, Puppet] = {}
        self.stubborn: set[Puppet] = set()
        self.usurpers: dict[Puppet, Owner] = {}  # strangers, and whose PID or port they took
        self.ports = {(p.id, task): port for p in placements for task, port in p.ports}
        self._tasks = {p.id: [task.name for task in p.group.tasks] for p in placements}
        self._gathered: list[tuple[int, str, Fact]] = []
        self._seen_events: set[tuple[str, str, int, str]] = set()

    def note(self, alloc: str, fact: Fact, at: int | None = None) -> None:
        self._gathered.append((at or time.time_ns(), alloc, fact))

    def note_end(self, puppet: Puppet) -> None:
        if puppet.end and puppet.alloc and puppet.task and not puppet.is_child:
            children = self.troupe.of(puppet.alloc, puppet.task, children=True)
            self.note(puppet.alloc, f.Exited(puppet.task, puppet.end, bool(children)))

    def count(self) -> int:
        return len(self._gathered)

    def testify(self) -> list[tuple[str, Fact]]:
        gathered, self._gathered = sorted(self._gathered, key=lambda item: item[0]), []
        return [(alloc, fact) for _, alloc, fact in gathered]

    def look_at_processes(self) -> None:
        """Tasks obey their kill_signal at once here, since nothing else waits for a step."""
        arrivals = self.troupe.arrivals()
        for puppet in [each for each in self.troupe.living() if each not in arrivals]:
            self._note_signals(puppet)
        for puppet in arrivals:
            owner = puppet.alloc or "", puppet.task or ""
            self.latest[owner] = puppet
            self.note(owner[0], f.Started(owner[1], bool(self.troupe.of(*owner, children=True))))
            if owner in self.ports and not puppet.listen(self.ports[owner]):
                puppet.exit(1)
                self.note_end(puppet)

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
        return (name for name in self._tasks[alloc] if self.troupe.of(alloc, name, children=True))

    def _note_signals(self, puppet: Puppet) -> None:
        for name in puppet.signals():
            if puppet in self.usurpers:
                alloc, task = self.usurpers[puppet]
                self.note(alloc, f.Signalled(task, name, foreign=True))
            elif puppet.alloc and puppet.task and not puppet.is_child:
                self.note(puppet.alloc, f.Signalled(puppet.task, name))
                if name in SIGNAL_NUMBERS and not puppet.end and puppet not in self.stubborn:
                    puppet.die_of(SIGNAL_NUMBERS[name])
        self.note_end(puppet)


def _recorded(task: str, event: Mapping[str, Any]) -> f.Recorded:
    kind = EventType(event["Type"])
    # A code that comes with a message, other than of an OOM kill, is not one that was seen.
    oom = (event.get("Details") or {}).get("oom_killed") == "true"
    code = None if event.get("Message") and not oom else event["ExitCode"]
    status = Exit(code, event["Signal"], oom) if kind is EventType.TERMINATED else None
    return f.Recorded(task, kind, event["DisplayMessage"], status)
