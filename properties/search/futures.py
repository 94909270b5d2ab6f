"""What can follow a run's last step, as a model to search, and each of its states in words."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from ...model.events import ClientStatus
from ...model.invariants import facts as f
from ...model.invariants.monitors import Violation
from ...model.machine import Machine
from ...model.specs import TaskSpec
from ...model.status import TaskState, client_status, task_state
from ..reports.recorder import SetUp
from ..scenario import Scenario
from ..steps import FAULTS, PROGRESS, Do, Placement, Step
from ..worlds.simulated.counts import Counts
from ..worlds.simulated.enabled import is_possible, options
from .pure_world import PureWorld, Situation

_MOST_STARTS = 2  # stands for any more, so that a crash loop has finitely many states
_STARTS = ("", "starts", "starts more than once")


class _Since(NamedTuple):
    """What has really happened to one task after the given steps."""

    starts: int = 0
    exits: bool = False  # by itself
    signals: frozenset[str] = frozenset()


class Future(NamedTuple):
    situation: Situation
    since: tuple[_Since, ...]  # for each place of the world
    counts: tuple[Counts, ...]
    broken: frozenset[str]
    may_fault: bool


class Futures:
    def __init__(
        self,
        scenario: Scenario,
        machine: Machine,
        set_up: SetUp,
        exits: bool,
        faults: Collection[str],
    ) -> None:
        self._world = world = PureWorld(scenario.placements, machine)
        set_up(world)
        world.listener = self._note
        self._since = [_Since()] * len(world.keys)
        self._kinds = (*PROGRESS, *[Do.EXIT] * exits)
        self._faults = [do for do, name in FAULTS.items() if name in faults]
        self._durations = {0, 1, *_durations(scenario.placements)}
        broken: set[str] = set()
        for step in scenario.steps:
            if is_possible(world, step):
                broken.update(violation.invariant for violation in world.take(step)[1])
        world.overrides[Do.WAIT] = lambda step: world.wait(step.value or 1)
        since = (_Since(),) * len(world.keys)
        self.initial = Future(
            world.situation(), since, tuple(world.counts), frozenset(broken), bool(self._faults)
        )

    def successors(self, future: Future) -> Iterator[tuple[Step, Future]]:
        world = self._at(future)
        kinds = (*self._kinds, *self._faults * future.may_fault)
        for step in [self._whole(step) for do in kinds for step in options(world, do)]:
            for variant in self._with_crashes(step, future):
                self._at(future)
                _, violations = world.take(variant)
                broken = future.broken.union(violation.invariant for violation in violations)
                may_fault = future.may_fault and variant == step and step.do not in FAULTS
                since, counts = tuple(self._since), tuple(world.counts)
                yield variant, Future(world.situation(), since, counts, broken, may_fault)

    def _at(self, future: Future) -> PureWorld:
        self._world.go_to(future.situation)
        self._world.counts, self._since = list(future.counts), list(future.since)
        return self._world

    def unmet(self, future: Future) -> frozenset[Violation]:
        return self._at(future).obligations()

    def _with_crashes(self, step: Step, future: Future) -> Iterator[Step]:
        """The step, and once it has been taken, the same with a crash before each of its acts."""
        yield step
        if future.may_fault and Do.CRASH_AGENT in self._faults and step.do not in FAULTS:
            yield from (step._replace(crash_after=n) for n in range(self._world.acts_done))

    def _whole(self, step: Step) -> Step:
        """Time passes until some timer has as long to go as one that could be set, 1 s, or none."""
        if step.do is not Do.WAIT:
            return step
        waits = (left - each for left in self._world.timers() for each in self._durations)
        return step._replace(value=int(min((wait for wait in waits if wait >= 1), default=1)))

    def _note(self, alloc: str, fact: f.Fact) -> None:
        if isinstance(fact, f.Started | f.Exited | f.Signalled):
            slot = self._world.slot[self._world.position[alloc], fact.task]
            starts, exits, signals = self._since[slot]
            if isinstance(fact, f.Started):
                starts = min(starts + 1, _MOST_STARTS)
            elif isinstance(fact, f.Exited):
                exits |= not fact.exit.signal
            elif not fact.foreign:
                signals |= {fact.name}
            self._since[slot] = _Since(starts, exits, signals)

    def summary(self, future: Future) -> str:
        world, sentences = self._at(future), []
        for at, case in enumerate(world.cases()):
            status, allocation = client_status(case.entry), case.entry.allocation
            stored = allocation.tasks if allocation else (None,) * len(case.group.tasks)
            for slot, task, truth in zip(
                world.slots_of[at], stored, case.monitored.tasks, strict=True
            ):
                shown = task_state(task) if task else None
                end = _end(shown, bool(task and task.failed), truth.live > 0)
                if told := _listed([*_happened(future.since[slot]), *end]):
                    sentences.append(f"{case.alloc}/{truth.name} {told}.")
            is_here = allocation or status is not ClientStatus.PENDING
            kept = "" if allocation else ", and only its tombstone is left"
            sentences.append(
                f"Allocation {case.alloc} is {f'{status}{kept}' if is_here else 'not on the node'}."
            )
        broken = [f"That breaks {', '.join(sorted(future.broken))}."] * bool(future.broken)
        return " ".join(sentences + broken)


def _happened(since: _Since) -> list[str]:
    signals = [f"gets {name}" for name in sorted(since.signals, key=lambda n: (n == "SIGKILL", n))]
    return [*filter(None, [_STARTS[since.starts]]), *signals, *["exits by itself"] * since.exits]


def _end(shown: TaskState | None, failed: bool, alive: bool) -> list[str]:
    end = ["has failed" if failed else f"is {shown}"] if shown else []
    is_false = alive != (shown is TaskState.RUNNING)
    return end + [f"has {'a' if alive else 'no'} process"] * is_false


def _listed(parts: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(parts[:-1]), *parts[-1:])))


def _durations(placements: Iterable[Placement]) -> Iterator[float]:
    for group in (placement.group for placement in placements):
        yield from (group.shutdown_delay, group.stop_after_disconnect or 0)
        yield from (duration for task in group.tasks for duration in _of_task(task))


def _of_task(task: TaskSpec) -> tuple[float, ...]:
    splays = (rule.splay for rule in task.templates)
    return task.kill_timeout, task.shutdown_delay, task.restart.delay, task.prepare_timeout, *splays
