"""Shrinking for a subject on the real clock, where every try takes seconds."""

from collections.abc import Iterator

from ..arena import OpenArena
from ..judging.court import Violation
from ..play import SETTLE, Performance, play
from ..scenario import Scenario
from ..shrink import shrink
from .outside import UNNOTICED


def shortened(found: Performance, invariant: str, open_arena: OpenArena, runs: int) -> Performance:
    """The result says where things settle, so that it means the same in every world."""
    best = found

    def fails(candidate: Scenario) -> bool:
        nonlocal best
        performance = play(_with_settling(candidate), open_arena)
        best = performance if performance.breaks(invariant) else best
        return best is performance

    if found.breaks(invariant):
        whole, harm = _up_to_harm(found, invariant)
        shrink(next(filter(fails, _guesses(whole, harm)), whole), fails, runs)
    return best


def _up_to_harm(found: Performance, invariant: str) -> tuple[Scenario, Violation]:
    harm = next(violation for violation in found.violations if violation.invariant == invariant)
    last = next(n for n, scene in enumerate(found.scenes) if harm in scene.violations)
    taken = (scene.step for scene in found.scenes[: last + 1] if scene.taken)
    steps = tuple(step for step in taken if step and step.do is not SETTLE.do)
    return Scenario(found.scenario.placements, steps), harm


def _guesses(whole: Scenario, harm: Violation) -> Iterator[Scenario]:
    """The task that the violation names, alone; then its allocation alone."""
    placement = next(each for each in whole.placements if each.id == harm.alloc)
    placement = placement._replace(previous=None)
    steps = tuple(step for step in whole.steps if step.alloc in (None, harm.alloc))
    for task in placement.group.tasks:
        if task.name in harm.message.replace(",", " ").split():
            alone = placement._replace(group=placement.group._replace(tasks=(task,)), ports=())
            yield Scenario((alone,), tuple(s for s in steps if s.task in (None, task.name)))
    yield Scenario((placement,), steps)


def _with_settling(scenario: Scenario) -> Scenario:
    pairs = ((step,) if step.do in UNNOTICED else (step, SETTLE) for step in scenario.steps)
    return scenario._replace(steps=tuple(step for pair in pairs for step in pair))
