"""The real agent in the simulated world."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence

from ....model.invariants.monitors import REMEMBERED, Violation
from ....model.machine import SOUND, Machine, StepFunction
from ...steps import FAULTS, Do, Placement, Step
from ..protocol import Listener, OpenWorld
from . import enabled
from .agent_ports import AgentPorts
from .apply_step import apply_step
from .state import WorldState


class SimulatedWorld:
    """The real agent in the simulated world."""

    def __init__(
        self,
        placements: Sequence[Placement],
        listener: Listener | None = None,
        step: StepFunction = SOUND.step,
        write_log: Callable[[str], None] | None = None,
    ) -> None:
        self.state = WorldState(placements)
        self.state.listener = listener
        self.supervisor = AgentPorts(self.state, step, write_log)
        self.violations, self.hazards = self.state.violations, self.state.hazards
        self.faults: Counter[str] = Counter()

    def options(self, do: Do) -> list[Step]:
        return enabled.options(self.state, do)

    def take(self, step: Step) -> bool:
        if not enabled.is_possible(self.state, step):
            return False
        apply_step(self.state, step)
        if fault := FAULTS.get(step.do):
            self.faults[fault] += 1
        if step.crash_after == self.state.acts_done and not self.state.node.agent_up:
            self.faults[FAULTS[Do.CRASH_AGENT]] += 1
        return True

    def obligations(self) -> frozenset[Violation]:
        return self.state.obligations()

    def situation(self) -> Hashable:
        state = self.state
        timers = self.supervisor.countdowns()
        return state.node, *state.places, *state.records, *state.cases(), *timers

    def close(self) -> None:
        """There is nothing outside this object."""


def simulated(machine: Machine = SOUND) -> OpenWorld:
    step = machine.remembering(REMEMBERED)
    return lambda placements, listener: SimulatedWorld(placements, listener, step)
