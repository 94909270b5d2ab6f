"""What the Hypothesis rules and the scenario runner need of a world."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Protocol

from ...model.invariants.facts import Fact
from ...model.invariants.monitors import Violation
from ..steps import Do, Placement, Step

Listener = Callable[[str, Fact], None]
"""Told each fact, with the ID of its allocation."""


class World(Protocol):
    """One run: a supervisor in a world, checked by the monitors."""

    violations: list[Violation]
    hazards: Counter[str]  # by invariant
    faults: Counter[str]  # by name, as they fired

    def options(self, do: Do) -> list[Step]:
        """The steps of this kind that are possible now."""

    def take(self, step: Step) -> bool:
        """Take the step and check what comes of it. If it is not possible now, say so."""

    def obligations(self) -> frozenset[Violation]:
        """What would be violated if nothing more ever happened."""

    def situation(self) -> Hashable | None:
        """All that decides what can happen from here on. None, where that cannot be known."""

    def close(self) -> None: ...


OpenWorld = Callable[[Sequence[Placement], Listener | None], World]
