"""Holds each status that the agent gives against the ledger, and against the status before it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ....model.events import ClientStatus
from ....model.invariants import Invariant
from ....model.invariants.monitors import Violation
from ....model.node_rules import MAX_TASK_EVENTS
from ....model.specs import Role
from ....model.status import TaskState
from .ledger import COMMANDS_KEPT, Delivery, Ledger, Verb
from .run_checks import STOPS, Problems, TaskEvidence, exit_codes

Status = Mapping[str, Any]  # of one allocation, in the shape of Nomad's API


class SeenStatus(NamedTuple):
    status: Status
    asked: float
    answered: float

    @property
    def is_finished(self) -> bool:
        return ClientStatus(self.status["ClientStatus"]).is_terminal


class Judge:
    def __init__(self, ledger: Ledger) -> None:
        self.violations: dict[tuple[str, str], Violation] = {}  # the first of each kind and place
        self.sightings: dict[str, SeenStatus] = {}  # the last before a tombstone, if any
        self._ledger = ledger
        self._finished: dict[str, float] = {}  # when it was first seen so
        self._collected: set[str] = set()

    def note(self, alloc: str, problems: Iterable[tuple[str, str]]) -> None:
        for invariant, message in problems:
            if (invariant, alloc) not in self.violations:
                self.violations[invariant, alloc] = Violation(str(invariant), alloc, message)
                truth = self._ledger.allocations.get(alloc)
                self._ledger.tell(f"{invariant} is violated", truth.job.name if truth else "")

    def see(self, shown: Sequence[Status], asked: float, answered: float) -> None:
        """The ledger must have all that happened before the answer came."""
        collected_before = set(self._collected)
        for status in shown:
            alloc, new = status["ID"], SeenStatus(status, asked, answered)
            if not status["Collected"]:
                self._ledger.allocation(status["JobID"], alloc)
            if old := self.sightings.get(alloc):
                self.note(alloc, self._changes(alloc, old, new))
            if not (old and status["Collected"]):
                self.sightings[alloc] = new
            self.note(alloc, self._falsehoods(alloc, new))
            if new.is_finished:
                self._finished.setdefault(alloc, answered)
            if status["Collected"]:
                self._collected.add(alloc)
        self.review(asked, self._ledger.allocations.keys() - collected_before)

    def missing(self, shown: Sequence[Status], asked: float) -> list[str]:
        """Allocations that this list lacks, though they existed. Each must have a tombstone."""
        accounted_for = self._collected | {status["ID"] for status in shown}
        return [
            alloc
            for alloc, truth in self._ledger.allocations.items()
            if alloc not in accounted_for
            if alloc in self.sightings
            or min([truth.promised, *(runs[0].began for runs in truth.runs.values())]) <= asked
        ]

    def review(self, heard_until: float, allocs: Iterable[str]) -> None:
        """What the processes did, whatever the agent says of it."""
        for alloc in allocs:
            for name, task in self._tasks(alloc).items():
                self.note(alloc, task.misdeeds(heard_until))
                finished = self._finished.get(alloc)
                if finished is not None and task.runs and task.runs[-1].began > finished:
                    message = f"{name} began after its allocation had finished"
                    self.note(alloc, [(Invariant.NO_RESURRECTION, message)])
        for stranger in self._ledger.strangers:
            if stranger.signals or not stranger.is_alive:
                name = stranger.signals[0][1] if stranger.signals else "SIGKILL"
                message = f"the stranger with PID {stranger.pid} got {name}"
                self.note("", [(Invariant.NO_FOREIGN_KILL, message)])

    def review_placements(self) -> None:
        """No job is rescheduled, so only `alloc stop` makes room for another allocation."""
        ledger, placed = self._ledger, Counter[str]()
        for alloc, truth in ledger.allocations.items():
            job = truth.job
            placed[job.name] += 1
            stops = [c for c in ledger.commands[job.name] if c.verb is Verb.ALLOC_STOP]
            room = job.allocations + sum(stop.delivery is not Delivery.REFUSED for stop in stops)
            if placed[job.name] > room:
                message = f"{job.name} has had more than its {room} allocations"
                self.note(alloc, [(Invariant.NO_RESURRECTION, message)])

    def owed(self, alloc: str, since: float) -> Problems:
        """What would be wrong if it stayed so. No fault or command has come after `since`."""
        if alloc in self._finished:
            return
        if (seen := self.sightings.get(alloc)) is None:
            yield Invariant.START_COMPLETES, "the allocation is not shown"
            return
        states, drawn = seen.status["TaskStates"], self._ledger.allocations[alloc].job.tasks
        mains = [name for name, task in drawn.items() if task.spec.role is Role.MAIN]
        left = [name for name in mains if states[name]["State"] != TaskState.DEAD]
        has_failed = any(state["Failed"] for state in states.values())
        if seen.status["DesiredStatus"] == "stop" or has_failed or not left:
            yield Invariant.STOP_COMPLETES, "the allocation has to end, and has not"
        for name, task in self._tasks(alloc).items():
            yield from task.unanswered(since)
            events, is_running = states[name]["Events"], states[name]["State"] == TaskState.RUNNING
            recorded = max(task.accounted_for(events), default=0)
            is_alive = any(run.is_alive for run in task.runs)
            new_runs = sum(run.began > since for run in task.runs)  # Some are too brief to be seen.
            if _is_whole(events) and recorded < sum(run.ended < since for run in task.runs):
                yield Invariant.NO_PHANTOM, f"{name} has ended, and its exit is not recorded"
            elif is_running and not is_alive and not new_runs:
                yield Invariant.NO_PHANTOM, f"{name} is shown as running, and has no process"
            elif name in left and not (is_running and is_alive) and new_runs < 2:
                yield Invariant.START_COMPLETES, f"{name} is wanted, and is not shown running"

    def unfinished(self) -> list[str]:
        return [alloc for alloc in self._ledger.allocations if alloc not in self._finished]

    def has_ended(self, job: str) -> bool:
        """Whether all its allocations have finished, with no replacement to come."""
        own = [a for a, truth in self._ledger.allocations.items() if truth.job.name == job]
        if any(command.verb is Verb.ALLOC_STOP for command in self._ledger.commands[job]):
            return False
        return len(own) >= self._ledger.jobs[job].allocations and self._finished.keys() >= set(own)

    def hazards(self) -> Counter[str]:
        """How often each check had something to judge."""
        counts = Counter[str]({Invariant.NO_FOREIGN_KILL: self._ledger.counts["strangers"]})
        for alloc, seen in self.sightings.items():
            is_stopped = bool(self._ledger.commands_for(alloc, None, *STOPS))
            counts[Invariant.STOP_COMPLETES] += is_stopped and alloc in self._finished
            counts[Invariant.NO_RESURRECTION] += alloc in self._finished
            counts[Invariant.NO_GHOST_EVENTS] += seen.is_finished and alloc in self._collected
            for name, task in self._tasks(alloc).items():
                events = seen.status["TaskStates"].get(name, {}).get("Events", ())
                for each in (Invariant.SINGLE_INSTANCE, Invariant.RESTART_POLICY):
                    counts[each] += len(task.runs[1:])
                counts[Invariant.START_COMPLETES] += len(task.runs)
                counts[Invariant.NO_LEAK] += len(task.children)
                counts[Invariant.HISTORY_APPEND_ONLY] += len(events)
                counts[Invariant.TRUE_EXIT_STATUS] += len(exit_codes(events))
                for run in task.runs:
                    counts[Invariant.NO_PHANTOM] += run.code is not None
                    counts[Invariant.KILL_GRACE] += run.code is None and not run.is_alive
                    counts[Invariant.JUSTIFIED_STOP] += len(run.signals)
        counts[COMMANDS_KEPT] = self._ledger.counts[Delivery.ACKNOWLEDGED]
        return counts

    def _tasks(self, alloc: str) -> dict[str, TaskEvidence]:
        names = self._ledger.allocations[alloc].job.tasks
        return {name: TaskEvidence(self._ledger, alloc, name) for name in names}

    def _changes(self, alloc: str, old: SeenStatus, new: SeenStatus) -> Problems:
        was, now = old.status["ClientStatus"], new.status["ClientStatus"]
        if old.is_finished and now != was:
            yield Invariant.NO_RESURRECTION, f"the allocation was {was}, and is now {now}"
        for name, state in old.status["TaskStates"].items():
            before = state["Events"]
            after = new.status["TaskStates"].get(name, {}).get("Events", [])
            if old.is_finished and after[-1:] != before[-1:] and after:
                message = f"{name} got the event {after[-1]['Type']} after its allocation's end"
                yield Invariant.NO_GHOST_EVENTS, message
            elif (
                not new.status["Collected"] and _is_whole(after) and after[: len(before)] != before
            ):
                yield Invariant.HISTORY_APPEND_ONLY, f"events of {name} were lost or changed"

    def _falsehoods(self, alloc: str, seen: SeenStatus) -> Problems:
        status = seen.status
        for stop in self._ledger.commands_for(alloc, None, *STOPS):
            is_owed = stop.delivery is Delivery.ACKNOWLEDGED and stop.answered <= seen.asked
            if is_owed and status["DesiredStatus"] != "stop" and not seen.is_finished:
                yield COMMANDS_KEPT, "a stop was acknowledged, and the allocation is still wanted"
        for name, task in self._tasks(alloc).items():
            state = status["TaskStates"].get(name)
            is_dead = seen.is_finished or state["State"] == TaskState.DEAD
            for process in (*task.runs, *task.children) if is_dead else ():
                if process.is_alive and (seen.is_finished or process.began < seen.asked):
                    who = "the child of PID" if process in task.children else "PID"
                    yield Invariant.NO_LEAK, f"{name} is shown dead, and {who} {process.pid} lives"
            if not status["Collected"] and _is_whole(state["Events"]):
                yield from task.misreports(state["Events"], seen.asked, is_dead)


def _is_whole(events: Sequence[object]) -> bool:
    return len(events) < MAX_TASK_EVENTS
