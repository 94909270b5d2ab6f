"""Running a scenario in a world, through to the calm that ends every run."""

from collections import Counter
from collections.abc import Hashable, Sequence
from contextlib import closing
from dataclasses import dataclass, field

from ..model.invariants.facts import Fact
from ..model.invariants.monitors import Violation
from .scenario import Scenario
from .steps import Do, Placement, Step
from .worlds.protocol import OpenWorld, World

SETTLE = Step(Do.SETTLE)
TICK = Step(Do.WAIT, value=1)
MAX_STEPS_A_SECOND = 500

# The calm goes event by event, since an obligation can be paid and owed again within one SETTLE.
_AT_ONCE = (Do.FIRE, Do.SYNC, Do.DIE, Do.DELIVER)


@dataclass
class StepResult:
    """One step, and what came of it."""

    step: Step | None  # None: the calm at the end
    taken: bool = True
    facts: list[tuple[str, Fact]] = field(default_factory=list)
    violations: list[Violation] = field(default_factory=list)


@dataclass
class RunResult:
    scenario: Scenario
    step_results: list[StepResult]
    faults: Counter[str]
    hazards: Counter[str]

    @property
    def violations(self) -> list[Violation]:
        return [
            violation for step_result in self.step_results for violation in step_result.violations
        ]

    def breaks(self, invariant: str) -> bool:
        return any(violation.invariant == invariant for violation in self.violations)


def play(scenario: Scenario, open_world: OpenWorld) -> RunResult:
    """A step that is not possible when its turn comes is passed over."""
    step_results = [StepResult(None)]

    def listen(alloc: str, fact: Fact) -> None:
        step_results[-1].facts.append((alloc, fact))

    with closing(open_world(scenario.placements, listen)) as world:
        step_results.clear()
        looping: frozenset[Violation] | None = None
        for number, step in enumerate(scenario.steps):
            if number == scenario.loop_from:
                looping = world.obligations()
            step_results.append(StepResult(step))
            known = len(world.violations)
            step_results[-1].taken = world.take(step)
            step_results[-1].violations = world.violations[known:]
            if looping:
                looping = looping & world.obligations() if step_results[-1].taken else None
        step_results.append(StepResult(None))
        known = len(world.violations)
        unpaid = looping or calm(world, scenario.placements)
    step_results[-1].violations = world.violations[known:] + sorted(unpaid)
    return RunResult(scenario, step_results, world.faults, world.hazards)


def calm(world: World, placements: Sequence[Placement]) -> frozenset[Violation]:
    """Mend agent, disk and servers, and let time pass. Returns the obligations left unmet."""
    for do in (Do.FREE_DISK, Do.SERVERS_BACK, Do.START_AGENT):
        world.take(Step(do))
    patience = _longest_wait(placements)
    ages: dict[Violation, int] = {}
    first_seen: dict[Hashable, int] = {}
    for second in range(3 * patience):
        for _ in range(MAX_STEPS_A_SECOND):
            ages = {obligation: ages.get(obligation, 0) for obligation in world.obligations()}
            if not any(world.take(step) for do in _AT_ONCE for step in world.options(do)):
                break
        if not ages or not world.options(Do.WAIT):
            return frozenset(ages)
        if overdue := frozenset(obligation for obligation, age in ages.items() if age > patience):
            return overdue
        if situation := world.situation():
            period = second - first_seen.setdefault(situation, second)
            if max(ages.values()) < period:
                break  # The same round would repeat for ever, and each obligation is paid in it.
        ages = {obligation: age + 1 for obligation, age in ages.items()}
        world.take(TICK)
    return frozenset()


def _longest_wait(placements: Sequence[Placement]) -> int:
    """More seconds than the job files can make anything wait, one wait after another."""
    return 2 + int(
        sum(
            2 * placement.group.shutdown_delay
            + sum(
                task.shutdown_delay
                + task.kill_timeout
                + task.restart.interval
                + 2 * task.restart.delay
                for task in placement.group.tasks
            )
            for placement in placements
        )
    )
