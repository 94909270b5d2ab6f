"""A world in which only some of the faults can happen."""

from collections.abc import Collection, Hashable, Sequence

from ...model.invariants.monitors import Violation
from ..steps import Do, Placement, Step, faults_in
from ..worlds.protocol import Listener, OpenWorld, World


def with_only(faults: Collection[str], open_world: OpenWorld) -> OpenWorld:
    def open_limited(placements: Sequence[Placement], listener: Listener | None) -> World:
        return _LimitedWorld(open_world(placements, listener), frozenset(faults))

    return open_limited


class _LimitedWorld:
    def __init__(self, world: World, allowed: frozenset[str]) -> None:
        self.violations, self.hazards, self.faults = world.violations, world.hazards, world.faults
        self._world, self._allowed = world, allowed

    def options(self, do: Do) -> list[Step]:
        return self._world.options(do) if self._allowed.issuperset(faults_in(Step(do))) else []

    def take(self, step: Step) -> bool:
        return self._allowed.issuperset(faults_in(step)) and self._world.take(step)

    def obligations(self) -> frozenset[Violation]:
        return self._world.obligations()

    def situation(self) -> Hashable | None:
        return self._world.situation()

    def close(self) -> None:
        self._world.close()
