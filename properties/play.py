"""Running a scenario in an arena, through to the calm that ends every run."""

from collections import Counter
from collections.abc import Hashable, Sequence
from contextlib import closing
from dataclasses import dataclass, field

from .arena import Arena, OpenArena
from .judging.court import Violation
from .judging.facts import Fact
from .scenario import Scenario
from .steps import Do, Placement, Step

SETTLE = Step(Do.SETTLE)
TICK = Step(Do.WAIT, value=1)
MAX_STEPS_A_SECOND = 500

# The calm goes event by event, since a debt can be paid and owed again within one SETTLE.
_AT_ONCE = (Do.FIRE, Do.SYNC, Do.DIE, Do.DELIVER)


@dataclass
class Scene:
    """One step, and what came of it."""

    step: Step | None  # None: the calm at the end
    taken: bool = True
    facts: list[tuple[str, Fact]] = field(default_factory=list)
    violations: list[Violation] = field(default_factory=list)


@dataclass
class Performance:
    scenario: Scenario
    scenes: list[Scene]
    faults: Counter[str]
    hazards: Counter[str]

    @property
    def violations(self) -> list[Violation]:
        return [violation for scene in self.scenes for violation in scene.violations]

    def breaks(self, invariant: str) -> bool:
        return any(violation.invariant == invariant for violation in self.violations)


def play(scenario: Scenario, open_arena: OpenArena) -> Performance:
    """A step that is not possible when its turn comes is passed over."""
    scenes = [Scene(None)]

    def listen(alloc: str, fact: Fact) -> None:
        scenes[-1].facts.append((alloc, fact))

    with closing(open_arena(scenario.placements, listen)) as arena:
        scenes.clear()
        looping: frozenset[Violation] | None = None
        for number, step in enumerate(scenario.steps):
            if number == scenario.loop_from:
                looping = arena.debts()
            scenes.append(Scene(step))
            known = len(arena.violations)
            scenes[-1].taken = arena.take(step)
            scenes[-1].violations = arena.violations[known:]
            if looping:
                looping = looping & arena.debts() if scenes[-1].taken else None
        scenes.append(Scene(None))
        known = len(arena.violations)
        unpaid = looping or calm(arena, scenario.placements)
    scenes[-1].violations = arena.violations[known:] + sorted(unpaid)
    return Performance(scenario, scenes, arena.faults, arena.hazards)


def calm(arena: Arena, placements: Sequence[Placement]) -> frozenset[Violation]:
    """Mend agent, disk and servers, and let time pass. Returns the debts that are never paid."""
    for do in (Do.FREE_DISK, Do.SERVERS_BACK, Do.START_AGENT):
        arena.take(Step(do))
    patience = _longest_wait(placements)
    ages: dict[Violation, int] = {}
    first_seen: dict[Hashable, int] = {}
    for second in range(3 * patience):
        for _ in range(MAX_STEPS_A_SECOND):
            ages = {debt: ages.get(debt, 0) for debt in arena.debts()}
            if not any(arena.take(step) for do in _AT_ONCE for step in arena.options(do)):
                break
        if not ages or not arena.options(Do.WAIT):
            return frozenset(ages)
        if overdue := frozenset(debt for debt, age in ages.items() if age > patience):
            return overdue
        if situation := arena.situation():
            period = second - first_seen.setdefault(situation, second)
            if max(ages.values()) < period:
                break  # The same round would repeat for ever, and each debt is paid in it.
        ages = {debt: age + 1 for debt, age in ages.items()}
        arena.take(TICK)
    return frozenset()


def _longest_wait(placements: Sequence[Placement]) -> int:
    """More seconds than the job files can make anything wait, one wait after another."""
    return 2 + int(
        sum(
            2 * placement.group.shutdown_delay
            + sum(
                task.shutdown_delay + task.kill_timeout + task.restart.delay + task.restart.interval
                for task in placement.group.tasks
            )
            for placement in placements
        )
    )
