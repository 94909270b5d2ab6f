"""A scenario played in the simulated world, with the state after each step."""

from collections.abc import Sequence
from typing import NamedTuple

from ..model.machine import Machine
from ..model.table import Row
from ..properties.play import play
from ..properties.reports import story
from ..properties.scenario import Scenario
from ..properties.steps import Do, Placement, Step
from ..properties.worlds.protocol import Listener
from ..properties.worlds.simulated.world import SimulatedWorld
from ._trials import WELL_FORMED, OwnInvariant, Trial
from ._views import Allocation, view


class Still(NamedTuple):
    allocations: tuple[Allocation, ...]
    agent_up: bool
    fired: tuple[Row, ...] = ()


class Frame(NamedTuple):
    told: story.Paragraph
    after: Still


class Film(NamedTuple):
    frames: list[Frame]  # one for each step, and one for the end
    stills: list[Still]  # before the first step, and after each
    options: list[Step]  # after the last step

    @property
    def broken(self) -> tuple[str, ...]:
        names = {str(wrong.invariant) for frame in self.frames for wrong in frame.told.violations}
        return (WELL_FORMED,) if WELL_FORMED in names else tuple(sorted(names))


class _FilmedWorld(SimulatedWorld):
    def __init__(
        self, placements: Sequence[Placement], listener: Listener | None, trial: Trial, steps: int
    ) -> None:
        super().__init__(placements, listener, trial.machine.step)
        self.state.own_monitor = trial.check
        self._fired, self._steps = trial.machine.fired, steps
        self.stills: list[Still] = []
        self.last_options: list[Step] = []
        self._shoot()

    def take(self, step: Step) -> bool:
        taken = super().take(step)
        if len(self.stills) <= self._steps:
            self._shoot()
        return taken

    def still(self) -> Still:
        allocations = tuple(view(*case) for case in self.state.cases())
        return Still(allocations, self.state.node.agent_up, tuple(self._fired or ()))

    def _shoot(self) -> None:
        self.stills.append(self.still())
        if self._fired:
            self._fired.clear()
        if len(self.stills) > self._steps:
            self.last_options = [step for do in Do for step in self.options(do)]


def film(scenario: Scenario, machine: Machine, own: dict[str, OwnInvariant]) -> Film:
    worlds = []

    def open_world(placements: Sequence[Placement], listener: Listener | None) -> _FilmedWorld:
        trial = Trial(machine, own, filmed=True)
        worlds.append(_FilmedWorld(placements, listener, trial, len(scenario.steps)))
        return worlds[0]

    paragraphs = story.tell(play(scenario, open_world))
    (world,) = worlds
    afters = [*world.stills[1:], world.still()]
    frames = [Frame(*pair) for pair in zip(paragraphs, afters, strict=True)]
    return Film(frames, world.stills, world.last_options)
