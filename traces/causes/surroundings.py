"""What the evidence shows around an allocation: how long it goes on, and lines that name none."""

from math import inf

from ...model.events import EventType
from ..histories.history import History
from ..histories.nodes import LogEnds
from ..histories.timeline import grouped
from ..readers.observations import (
    ClockKind,
    Evidence,
    LogSign,
    Observation,
    Problem,
    ProblemKind,
    Snapshot,
)
from .kernel_kills import KernelKills

SETTLED = 600
"""After this many seconds without a failure or a retry, a task has got over its trouble."""


class Surroundings:
    def __init__(self, evidence: Evidence) -> None:
        self.unnamed = grouped((p for p in evidence.problems if not p.alloc), lambda p: p.kind)
        self.used: set[Problem] = set()  # those that an allocation's explanation accounts for
        allocs = {seen.alloc for seen in evidence.log} | {s.alloc for s in evidence.snapshots}
        self.is_single = len({alloc[:8] for alloc in allocs} - {""}) <= 1
        self.kills = KernelKills(self.unnamed[ProblemKind.KERNEL_OOM], self.is_single)
        self._starts = {
            seen.source.stream: seen for seen in evidence.log if seen.what == EventType.STARTED
        }
        self._last_lines = {
            seen.source.file: seen.line
            for seen in (evidence.log if self.unnamed[ProblemKind.PANIC] else ())
            if seen.what != LogSign.AGENT_STOPPED
        }
        self.time_after = LogEnds(evidence).time_after
        self.shows_starts = bool(self._starts)
        ages = [shot.created_ago for shot in evidence.snapshots if shot.created_ago is not None]
        self._youngest = min(ages, default=inf)

    def problems(self, history: History, kind: ProblemKind, task: str = "") -> list[Problem]:
        """Those of a task and of its whole allocation, oldest first. With no task, all."""
        own = [p for p in history.problems if p.kind is kind]
        if kind is ProblemKind.CHECK and self.is_single:
            own += self.unnamed[kind]
        if task and len(history.tasks) > 1:
            own = [p for p in own if task_of(p) in ("", task)]
        return sorted(own, key=lambda problem: problem.time or 0)

    def is_replaced(self, shot: Snapshot) -> bool:
        """Whether it was stopped a good while ago, and a newer allocation is shown."""
        is_old = shot.desired == "stop" and (shot.modified_ago or 0) > SETTLED
        return is_old and self._youngest < (shot.created_ago or 0)

    def is_outlived(self, problem: Problem) -> bool:
        """Whether its client started a task after it."""
        start = self._starts.get(problem.source.stream)
        return start is not None and not is_after(problem, start)

    def is_agent_back(self, problem: Problem) -> bool:
        """Whether its file goes on to show an agent at work."""
        return problem.line < self._last_lines.get(problem.source.file, 0)

    def age(self, history: History, seen: Observation) -> float:
        """How long ago an event was, at the least, when the evidence was taken."""
        if seen.source.clock is ClockKind.NONE:
            return shown_age(history) or 0
        last = max((task.steps[-1].time for task in history.tasks if task.steps), default=0)
        return max(self.time_after(seen), max(last - seen.time, 0) + (shown_age(history) or 0))


def task_of(problem: Problem) -> str:
    """The log gives `group-NAME` as the task of a group's check."""
    is_of_group = problem.kind is ProblemKind.CHECK and problem.task.startswith("group-")
    return "" if is_of_group else problem.task


def latest(history: History) -> Snapshot | None:
    """The newest view of the allocation that gives its status."""
    shots = [shot for shot in history.snapshots if shot.client]
    if all(shot.index is not None for shot in shots):
        return max(reversed(shots), key=lambda shot: shot.index or 0, default=None)
    if all(_newest_event(shot) for shot in shots):
        return max(reversed(shots), key=lambda shot: int(_newest_event(shot)))
    return shots[-1]


def shown_age(history: History) -> float | None:
    shot = latest(history)
    return shot.modified_ago if shot else None


def is_after(problem: Problem, seen: Observation, slack: float = 0) -> bool:
    """Where the two cannot be compared, the problem may still hold."""
    if problem.time is None or problem.source.clock is not seen.source.clock:
        return True
    return problem.time >= seen.time - slack


def _newest_event(shot: Snapshot) -> float:
    return max((task.events[-1].time for task in shot.tasks if task.events), default=0)
