"""The label of an edge of the search."""

from functools import cache
from typing import NamedTuple

from ...model.invariants.monitors import Violation
from ..steps import FAULTS, PROGRESS, Step
from .configuration import REQUESTS


class Move(NamedTuple):
    steps: tuple[Step, ...]  # one, or one with what `cuts` has tied to it
    violations: tuple[Violation, ...]
    spends: bool  # a fault or a request, so it is on no cycle
    fair_action: Step | None

    def then(self, other: "Move") -> "Move":
        spends = self.spends or other.spends
        steps, violations = self.steps + other.steps, self.violations + other.violations
        return Move(steps, violations, spends, None if spends else self.fair_action)


@cache
def move_of(step: Step) -> Move:
    spends = step.do in FAULTS or step.do in REQUESTS or step.crash_after is not None
    is_fair = step.do in PROGRESS and not spends
    return Move((step,), (), spends, step._replace(pid=None) if is_fair else None)
