"""Shrinking for a subject on the real clock, where every try takes seconds."""

from collections.abc import Callable, Iterator

from ...model.invariants.monitors import Violation
from ..play import SETTLE
from ..reports.recorder import Recording
from ..scenario import Scenario
from ..steps import Do, Step
from ..worlds.outside.world import UNNOTICED
from .shrink import shrink

_LONGEST_END = 4


def shortened(
    found: Recording,
    invariant: str,
    play: Callable[[Scenario], Recording],
    runs: int,
    *,
    keep_jobs: bool = False,
) -> Recording:
    """The result says where things settle, so that it means the same in every world."""
    best = found

    def fails(candidate: Scenario) -> bool:
        nonlocal best
        result = play(_with_settling(candidate))
        best = result if result.breaks(invariant) else best
        return best is result

    whole, violation = _up_to_violation(found, invariant)
    smaller = next(filter(fails, list(_guesses(whole, violation))[-1 if keep_jobs else 0 :]), whole)
    shrink(
        next(filter(fails, _ends(smaller, violation)), smaller), fails, runs, keep_jobs=keep_jobs
    )
    return best


def _up_to_violation(found: Recording, invariant: str) -> tuple[Scenario, Violation]:
    violation = next(each for each in found.violations if each.invariant == invariant)
    last = next(n for n, each in enumerate(found.step_results) if violation in each.violations)
    taken = (each.step for each in found.step_results[: last + 1] if each.taken)
    steps = tuple(step for step in taken if step and step.do is not SETTLE.do)
    return Scenario(found.scenario.placements, steps), violation


def _guesses(whole: Scenario, violation: Violation) -> Iterator[Scenario]:
    """Each task of the violation's allocation alone; then that allocation alone."""
    placement = next(each for each in whole.placements if each.id == violation.alloc)
    placement = placement._replace(previous=None)
    steps = tuple(step for step in whole.steps if step.alloc in (None, violation.alloc))
    for task in placement.group.tasks:
        alone = placement._replace(group=placement.group._replace(tasks=(task,)), ports=())
        yield Scenario((alone,), tuple(s for s in steps if s.task in (None, task.name)))
    yield Scenario((placement,), steps)


def _ends(scenario: Scenario, violation: Violation) -> Iterator[Scenario]:
    """Most failures need only their last few steps, and those tries are the quickest."""
    place = Step(Do.PLACE, violation.alloc)
    rest = [step for step in scenario.steps if step != place]
    for count in range(1, min(_LONGEST_END + 1, len(rest))):
        yield scenario._replace(steps=(place, *rest[-count:]))


def _with_settling(scenario: Scenario) -> Scenario:
    pairs = ((step,) if step.do in UNNOTICED else (step, SETTLE) for step in scenario.steps)
    return scenario._replace(steps=tuple(step for pair in pairs for step in pair))
