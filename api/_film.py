"""A scenario played in the simulated world, with the state after each step."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..model.machine import Machine
from ..model.table import Row
from ..properties import story
from ..properties.arena import Listener, SimArena
from ..properties.judging.court import Violation
from ..properties.play import Scene, play
from ..properties.scenario import Scenario
from ..properties.steps import Do, Placement, Step
from ._trials import WELL_FORMED, OwnInvariant, Trial
from ._views import Allocation, ingredients, view

_CALM = "From here on nothing more goes wrong, and time passes."
_LOOP = "Steps {} to {} repeat for ever."
_ROUTINE = (Do.DELIVER, Do.FIRE, Do.SETTLE)


class Still(NamedTuple):
    allocations: tuple[Allocation, ...]
    agent_up: bool
    fired: tuple[Row, ...] = ()


class Frame(NamedTuple):
    number: int | None  # None: what follows the last step
    sentence: str
    taken: bool
    routine: bool  # it shows nothing that a story needs
    consequences: list[str]
    violations: list[Violation]  # that no earlier frame has
    after: Still


class Film(NamedTuple):
    frames: list[Frame]  # one for each step, and one for the end
    stills: list[Still]  # before the first step, and after each
    options: list[Step]  # after the last step

    @property
    def broken(self) -> tuple[str, ...]:
        names = {str(wrong.invariant) for frame in self.frames for wrong in frame.violations}
        return (WELL_FORMED,) if WELL_FORMED in names else tuple(sorted(names))


class _FilmedArena(SimArena):
    def __init__(
        self, placements: Sequence[Placement], listener: Listener | None, trial: Trial, steps: int
    ) -> None:
        super().__init__(placements, listener, trial.machine)
        self.world.own_judge = trial.judge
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
        allocations = tuple(view(*arguments) for arguments in ingredients(self.world))
        return Still(allocations, self.world.node.agent_up, tuple(self._fired or ()))

    def _shoot(self) -> None:
        self.stills.append(self.still())
        if self._fired:
            self._fired.clear()
        if len(self.stills) > self._steps:
            self.last_options = [step for do in Do for step in self.options(do)]


def film(scenario: Scenario, machine: Machine, own: dict[str, OwnInvariant]) -> Film:
    arenas = []

    def open_arena(placements: Sequence[Placement], listener: Listener | None) -> _FilmedArena:
        trial = Trial(machine, own, filmed=True)
        arenas.append(_FilmedArena(placements, listener, trial, len(scenario.steps)))
        return arenas[0]

    scenes = play(scenario, open_arena).scenes
    (arena,) = arenas
    afters = [*arena.stills[1:], arena.still()]
    return Film(list(_frames(scenario, scenes, afters)), arena.stills, arena.last_options)


def _frames(scenario: Scenario, scenes: list[Scene], afters: list[Still]) -> Iterator[Frame]:
    known: set[Violation] = set()
    for number, (scene, after) in enumerate(zip(scenes, afters, strict=True), 1):
        said = (story.describe_fact(alloc, fact) for alloc, fact in scene.facts)
        consequences = list(dict.fromkeys(filter(None, said)))
        wrongs = [wrong for wrong in dict.fromkeys(scene.violations) if wrong not in known]
        known.update(wrongs)
        if step := scene.step:
            plain = step.do in _ROUTINE and step.crash_after is None
            routine = plain and not consequences and not wrongs
            sentence = story.describe_step(step)
            yield Frame(number, sentence, scene.taken, routine, consequences, wrongs, after)
        else:
            loop = scenario.loop_from
            looped = loop is not None and wrongs and not scene.facts
            sentence = _LOOP.format((loop or 0) + 1, number - 1) if looped else _CALM
            yield Frame(None, sentence, True, False, consequences, wrongs, after)
