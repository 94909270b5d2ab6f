"""Shrinking for a subject on the real clock, where every try takes seconds."""

from ..arena import OpenArena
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

    steps = tuple(step for step in found.scenario.steps if step.do is not SETTLE.do)
    guesses = (guess for guess in _guesses(found, invariant) if fails(guess))
    shrink(next(guesses, Scenario(found.scenario.placements, steps)), fails, runs)
    return best


def _guesses(found: Performance, invariant: str) -> list[Scenario]:
    """Only the steps up to the harm, for the allocation that came to it, and then for one task."""
    for number, scene in enumerate(found.scenes, 1):
        for violation in scene.violations:
            if violation.invariant == invariant:
                return _for_allocation(found, violation.alloc, number, violation.message)
    return []


def _for_allocation(found: Performance, alloc: str, scenes: int, message: str) -> list[Scenario]:
    placement = next(each for each in found.scenario.placements if each.id == alloc)
    placement = placement._replace(previous=None)
    steps = tuple(
        scene.step._replace(crash_after=None, pid=None)
        for scene in found.scenes[:scenes]
        if scene.taken and scene.step and scene.step.alloc in (None, alloc)
        if scene.step.do is not SETTLE.do
    )
    words = message.replace(",", " ").split()
    lone = [
        Scenario(
            (placement._replace(group=placement.group._replace(tasks=(task,)), ports=()),),
            tuple(step for step in steps if step.task in (None, task.name)),
        )
        for task in placement.group.tasks
        if task.name in words
    ]
    return [*lone, Scenario((placement,), steps)]


def _with_settling(scenario: Scenario) -> Scenario:
    pairs = ((step,) if step.do in UNNOTICED else (step, SETTLE) for step in scenario.steps)
    return scenario._replace(steps=tuple(step for pair in pairs for step in pair))
