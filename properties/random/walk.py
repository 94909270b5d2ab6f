"""Random steps for a subject on the real clock.

Hypothesis repeats itself, and draws rules that no such subject can take. That costs nothing in the
simulator, and most of the time here. So it draws only the jobs, and each step is one that can be.
"""

import random
from collections.abc import Iterator, Sequence

import hypothesis

from ..steps import FAULTS, MENDS, Do, Placement, Step
from ..worlds.protocol import World
from .jobs import PROCESSES, placements
from .seeds import seeded, without_constants_from_source

STEPS_A_RUN = 20

_JOBS_TO_CHOOSE_FROM = 200
_FAULT_IS_USED = 0.7  # In some runs a fault must be left out, or it would hide what the others do.
_SAME_ALLOCATION = 0.7
_STEPS_WITHOUT_A_TASK = 8
_WEIGHTS = {Do.SETTLE: 0, Do.PLACE: 3, **dict.fromkeys((Do.EXIT, Do.REUSE_PID, Do.COLLECT), 2)}
_WEIGHTS |= dict.fromkeys(MENDS, 5)
# After these little of an allocation is judged, or no stale read can come. Scenarios have them.
_WEIGHTS |= dict.fromkeys((Do.UPDATE, Do.PURGE, Do.FAIL_LAUNCH), 0)


def drawn_jobs(seed: int) -> list[tuple[Placement, ...]]:
    found: list[tuple[Placement, ...]] = []

    @hypothesis.seed(seed)
    @seeded(_JOBS_TO_CHOOSE_FROM)
    @hypothesis.given(placements(PROCESSES))
    def draw(placed: tuple[Placement, ...]) -> None:
        found.append(placed)

    with without_constants_from_source():
        draw()
    return found


def random_steps(
    world: World, placed: Sequence[Placement], dice: random.Random, *, every_fault: bool
) -> Iterator[Step]:
    """Each must be taken before the next is asked for."""
    kinds = [do for do in Do if do not in FAULTS or every_fault or dice.random() < _FAULT_IS_USED]
    yield Step(Do.PLACE, alloc := placed[0].id)
    if not world.options(Do.EXIT):  # No task has started.
        return
    idle = 0
    for _ in range(STEPS_A_RUN):
        possible = [do for do in kinds if world.options(do)]
        idle = 0 if Do.EXIT in possible else idle + 1
        if not possible or idle > _STEPS_WITHOUT_A_TASK:
            return
        (do,) = dice.choices(possible, [_WEIGHTS.get(each, 1) for each in possible])
        options = world.options(do)
        same = [step for step in options if step.alloc == alloc]
        step = dice.choice(same if same and dice.random() < _SAME_ALLOCATION else options)
        alloc = step.alloc or alloc
        yield step
