"""The search's simulated world: it is given the agent's output, and has no monitors."""

from collections.abc import Iterator, Sequence

from ...model.events import Event, Identity, On
from ...model.invariants.facts import Reported
from ...model.states import Entry
from ..steps import Placement, Step
from ..worlds.simulated import kernel
from ..worlds.simulated.apply_step import OVER_LIMIT, apply_step
from ..worlds.simulated.state import Input, WorldState
from .monitor_cache import StepFacts
from .pure_agent import AgentCall, AgentOutput

_CLEARED = Event(On.CLEARED)


class _Called(Exception):
    """Ends a step at the point where it calls on the supervisor."""


class SearchWorld(WorldState):
    """It stands in for its own supervisor, by repeating `output`."""

    def __init__(self, placements: Sequence[Placement]) -> None:
        super().__init__(placements)
        self.supervisor = self
        self.output = AgentOutput()
        self.timers_run = False
        self._asking = self._starts = False

    def call_in(self, step: Step) -> AgentCall:
        """What the step would ask of the supervisor. It leaves the world half changed."""
        self.output, self._asking, self._starts = AgentOutput(), True, False
        try:
            apply_step(self, step)
        except _Called as called:
            call: AgentCall = called.args[0]
            return call
        finally:
            self._asking = False
            self.step_facts()
        return AgentCall()

    def step_facts(self) -> StepFacts:
        gathered = tuple(map(tuple, self.facts))
        self.facts = [[] for _ in gathered]
        return gathered

    def check_facts(self) -> None:
        """The facts wait for `step_facts`."""

    def saved(self) -> Iterator[Identity]:
        return iter(self.output.saved)

    # As the supervisor.

    def start(self) -> None:
        self._starts = True

    def turn(self, inputs: Sequence[Input]) -> bool:
        if self._asking:
            raise _Called(AgentCall(self._starts, tuple(inputs), self.node.disk_full))
        for at, facts in self.output.facts:
            self.facts[at] += facts
        for at, act, clears in self.output.acts:
            self.begin_act()
            if isinstance(act, Reported):
                self.report(at, act)
            else:
                self.perform(at, act)
            for cleared in clears:
                self._post(cleared, _CLEARED)
        for at in self.output.collect:
            self._post(at, OVER_LIMIT)
        return self.output.refused

    def _post(self, at: int, event: Event) -> None:
        slot = self.slot[at, None]
        self.places[slot] = kernel.told(self.places[slot], event)

    def pass_second(self) -> None:
        if self._asking:
            raise _Called(AgentCall(seconds_pass=1))

    def has_work(self) -> bool:
        return self.output.has_work

    def has_timers(self) -> bool:
        return self.timers_run

    def entry(self, at: int) -> Entry:
        raise LookupError("the search keeps the agent's state apart from the world")
