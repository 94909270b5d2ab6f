"""Playing a scenario in a world, through to the settling phase that ends every run."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import closing

from ..model.invariants import Invariant
from ..model.invariants.monitors import Violation
from ..model.machine import Machine
from .reports.recorder import Recorder, Recording, SetUp
from .scenario import Scenario
from .steps import MENDS, Do, Placement, Step
from .worlds.protocol import OpenWorld, World

SETTLE = Step(Do.SETTLE)
TICK = Step(Do.WAIT, value=1)
MAX_STEPS_A_SECOND = 500

# Settling goes event by event, since an obligation can be met and arise again within one SETTLE.
_AT_ONCE = (Do.FIRE, Do.SYNC, Do.DIE, Do.DELIVER)


def play(scenario: Scenario, where: OpenWorld | Machine, set_up: SetUp | None = None) -> Recording:
    """A step that is not possible when its turn comes is passed over.

    A machine is run in the simulated world, which `set_up` may adjust first.
    """
    recorder = Recorder(scenario.placements, where, set_up)
    with closing(recorder.world) as world:
        looping: frozenset[Violation] | None = None
        for number, step in enumerate(scenario.steps):
            if number == scenario.loop_from:
                looping = world.obligations()
            taken = recorder.take(step)
            if looping:
                looping = looping & world.obligations() if taken else None
        options = [s for do in Do for s in world.options(do)] if isinstance(where, Machine) else []
        unmet = looping or settling_phase(world, longest_wait(scenario.placements), recorder.take)
    order: dict[str, int] = {invariant: at for at, invariant in enumerate(Invariant)}
    recorder.record(unmet=sorted(unmet, key=lambda v: (order.get(v.invariant, len(order)), v)))
    return recorder.recording(scenario, options)


def settling_phase(
    world: World, patience: int, take: Callable[[Step], bool]
) -> frozenset[Violation]:
    """Mend what is down, and let time pass. Returns the obligations that outlast `patience` s."""
    for do in sorted(MENDS, key=lambda do: do is Do.START_AGENT):
        take(Step(do))
    ages: dict[Violation, int] = {}
    first_seen: dict[Hashable, int] = {}
    for second in range(3 * patience):
        for _ in range(MAX_STEPS_A_SECOND):
            ages = {obligation: ages.get(obligation, 0) for obligation in world.obligations()}
            if not any(take(step) for do in _AT_ONCE for step in world.options(do)):
                break
        if not ages or not world.options(Do.WAIT):
            return frozenset(ages)
        if overdue := frozenset(obligation for obligation, age in ages.items() if age > patience):
            return overdue
        if situation := world.situation():
            period = second - first_seen.setdefault(situation, second)
            if max(ages.values()) < period:
                break  # The same round would repeat for ever, and each obligation is met in it.
        ages = {obligation: age + 1 for obligation, age in ages.items()}
        take(TICK)
    return frozenset()


def longest_wait(placements: Sequence[Placement]) -> int:
    """More seconds than the job files can make anything wait, one wait after another."""
    return 2 + int(
        sum(
            2 * placement.group.shutdown_delay
            + placement.group.setup_timeout
            * (placement.group.has_network + placement.group.is_sticky)
            + sum(
                task.shutdown_delay
                + task.prepare_timeout
                + max((rule.splay for rule in task.templates), default=0)
                + task.kill_timeout
                + task.restart.interval
                + 2 * task.restart.delay
                for task in placement.group.tasks
            )
            for placement in placements
        )
    )
