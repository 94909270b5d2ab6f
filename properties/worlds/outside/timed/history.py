"""All that was seen of one allocation, and when."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from .....model.events import Exit
from .....model.invariants import facts as f
from .....model.specs import GroupSpec, TaskSpec
from .....model.status import TaskState
from ....steps import ASKED_SIGNAL, Do
from ....subject_traits import Traits

EARLY = 0.1
"""The seconds by which anything may come too soon."""

AGENT_DEATHS = (Do.CRASH_AGENT, Do.REBOOT, Do.STALE_READ)
ENGINE_DEATHS = (Do.ENGINE_AWAY, Do.RESTART_ENGINE)
_OUTAGES = (*AGENT_DEATHS, *ENGINE_DEATHS, Do.CRASH_KEEPER, Do.SERVERS_AWAY)
_HARMLESS_SIGNALS = (ASKED_SIGNAL, "SIGCONT")


class Between(NamedTuple):
    """Something happened at some time within these seconds."""

    earliest: float
    latest: float


NEVER = Between(inf, inf)


@dataclass
class TakenStep:
    """What the rig did. A fault that lasts goes on from `earliest` to `latest`."""

    do: Do
    task: str | None
    earliest: float
    latest: float = inf
    granted: bool = True


@dataclass(eq=False)
class SeenRun:
    """One process of a task."""

    spec: TaskSpec
    start: Between
    end: Between = NEVER
    exit: Exit | None = None
    signals: list[tuple[str, Between]] = field(default_factory=list)
    limit_was_the_rigs: bool = False  # of its OOM kill, which the subject then cannot know of
    is_the_agents_child: bool = False
    following: "SeenRun | None" = None

    @property
    def stop_signals(self) -> list[tuple[str, Between]]:
        return [each for each in self.signals if each[0] not in _HARMLESS_SIGNALS]

    @property
    def stopped(self) -> Between:
        """When it got its first signal to stop."""
        return next((when for _, when in self.stop_signals), NEVER)

    @property
    def next_start(self) -> Between:
        return self.following.start if self.following else NEVER

    @property
    def has_done_its_work(self) -> bool:
        return self.spec.one_shot and self.exit is not None and self.exit.code == 0


class Duty(NamedTuple):
    """Something that has to happen. It is broken if that takes longer than the tolerance."""

    message: str
    due: float
    done: float  # when it was met, or ceased to be owed; else infinite
    leeway: float = 0  # beyond the tolerance


Findings = Iterator[str | Duty]
"""What a monitor yields. A text is a violation."""


@dataclass
class SeenHistory:
    group: GroupSpec
    traits: Traits
    runs: list[SeenRun] = field(default_factory=list)
    steps: list[TakenStep] = field(default_factory=list)
    reports: list[tuple[float, f.Reported]] = field(default_factory=list)
    recorded: list[tuple[float, f.Recorded]] = field(default_factory=list)
    rewritten: list[str] = field(default_factory=list)  # tasks
    previous: "SeenHistory | None" = None  # of the allocation that it replaces
    has_status: bool = True  # False once a report may have been lost through the rig's doing
    may_be_dropped: bool = False  # An old list has lacked it, and the subject believes any list.

    def add(self, fact: f.Fact, when: Between, *, by_the_agent: bool = False) -> None:
        runs = self.runs_of(getattr(fact, "task", None))
        live = next((run for run in reversed(runs) if run.exit is None), None)
        match fact:
            case f.Started():
                self.runs.append(
                    SeenRun(self.spec(fact.task), when, is_the_agents_child=by_the_agent)
                )
                if runs:
                    runs[-1].following = self.runs[-1]
            case f.Signalled(foreign=False) if live:
                live.signals.append((fact.name, when))
            case f.StatusLost(only_oom=True) if live:
                live.limit_was_the_rigs = True
            case f.Exited() if live:
                live.end, live.exit = when, fact.exit
            case f.Recorded():
                self.recorded.append((when.latest, fact))
            # A finished allocation may be collected at any time, and its history with it.
            case f.Rewritten() if self.finished == inf:
                self.rewritten.append(fact.task)
            case f.Reported():
                self.reports.append((when.latest, fact))

    @property
    def last_report(self) -> f.Reported | None:
        return self.reports[-1][1] if self.reports else None

    @property
    def finished(self) -> float:
        """When it was first reported so."""
        return min((time for time, each in self.reports if each.status.is_terminal), default=inf)

    def spec(self, task: str) -> TaskSpec:
        return next(spec for spec in self.group.tasks if spec.name == task)

    def runs_of(self, task: str | None) -> list[SeenRun]:
        return [run for run in self.runs if run.spec.name == task]

    def taken(self, *kinds: Do, since: float = -inf, until: float = inf) -> list[TakenStep]:
        """The steps of these kinds that were under way at some time in between."""
        return [
            step
            for step in self.steps
            if step.do in kinds and step.latest >= since and step.earliest <= until
        ]

    def shown(self, spec: TaskSpec) -> list[tuple[float, TaskState]]:
        at = self.group.tasks.index(spec)
        return [(time, report.states[at]) for time, report in self.reports]

    def first_shown(self, spec: TaskSpec, since: float, *, other_than: TaskState) -> float:
        """The first time from `since` on at which the task's state was another."""
        shown = self.shown(spec)
        standing = [(since, state) for time, state in shown if time <= since][-1:]
        later = [(time, state) for time, state in shown if time > since]
        return next((time for time, state in standing + later if state is not other_than), inf)

    def due(self, since: float, wait: float, anew: float | None = None) -> float:
        """The end of a wait. After an outage it begins again, and may then take `anew` seconds."""
        for outage in self.taken(*_OUTAGES):
            if outage.latest > since and outage.earliest < since + wait + self.traits.tolerance:
                since, wait = outage.latest, wait if anew is None else anew
        return since + wait

    def start_due(self, spec: TaskSpec, since: float, wait: float) -> float:
        """As `due`, but a start may also wait for the data of its templates."""
        due = self.due(since, wait)
        for missing in self.taken(Do.REMOVE_DATA) if spec.templates else ():
            if missing.latest > since and missing.earliest < due + self.traits.tolerance:
                due = max(due, self.due(missing.latest, 0))
        return due
