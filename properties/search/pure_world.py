"""The simulated world around the pure agent. Its states are values, so a search can go back."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...model.events import Identity
from ...model.invariants.facts import Fact, Waited
from ...model.invariants.monitors import Violation
from ...model.invariants.state import MonitorState
from ...model.machine import Machine
from ...model.states import Entry
from ...model.turn import with_jitter
from ..steps import Placement, Step
from ..worlds.simulated.apply_step import apply_step
from ..worlds.simulated.enabled import is_idle
from ..worlds.simulated.kernel import HostTask
from ..worlds.simulated.servers import ServerRecord
from ..worlds.simulated.state import Crash, Input, Node, WorldState
from . import pure_agent
from .pure_agent import AgentCall, AgentState, PureAgent
from .search_world import SearchWorld


class Situation(NamedTuple):
    node: Node
    places: tuple[HostTask, ...]
    records: tuple[ServerRecord, ...]
    monitored: tuple[MonitorState, ...]
    store: AgentState


class PureWorld(SearchWorld):
    def __init__(self, placements: Sequence[Placement], machine: Machine) -> None:
        super().__init__(placements)
        self._agent = PureAgent(placements, machine)
        self._store = self._agent.initial
        self.steps_taken = 0
        self._heard: list[Fact] = []
        self.listener = lambda _, fact: self._heard.append(fact)

    def situation(self) -> Situation:
        places, records = tuple(self.places), tuple(self.records)
        return Situation(self.node, places, records, tuple(self.monitored), self._store)

    def go_to(self, situation: Situation) -> None:
        self.node, self._store = situation.node, situation.store
        self.places, self.records = list(situation.places), list(situation.records)
        self.monitored = list(situation.monitored)

    def take(self, *steps: Step) -> tuple[list[Fact], list[Violation]]:
        """They must be possible."""
        self._heard, self.violations = [], []
        self.steps_taken += 1
        for step in steps:
            apply_step(self, step)
        return self._heard, self.violations

    def timers(self) -> list[float]:
        """The seconds that each of the agent's timers has to go."""
        return [left for pending in self._store.allocations for _, left in pending.timers]

    def wait(self, seconds: int) -> None:
        """Let them pass at once. Nothing may be due, or fall due before their end."""
        self.tell_all(Waited(seconds, is_idle(self)))
        self._call(AgentCall(seconds_pass=seconds))

    def check_facts(self) -> None:
        WorldState.check_facts(self)

    def saved(self) -> Iterator[Identity]:
        return iter(pure_agent.saved(self._store))

    # As the supervisor.

    def start(self) -> None:
        self._call(AgentCall(starts=True))

    def turn(self, inputs: Sequence[Input]) -> bool:
        node = self.node
        drawn = tuple((at, with_jitter(event, lambda: node.jitter)) for at, event in inputs)
        crashed = self._call(
            AgentCall(False, drawn, node.disk_full, max_finished=node.max_finished)
        )
        try:
            return super().turn(inputs)
        except Crash:
            self._store = crashed
            raise

    def pass_second(self) -> None:
        self._call(AgentCall(seconds_pass=1))

    def has_work(self) -> bool:
        return pure_agent.has_work(self._store)

    def has_timers(self) -> bool:
        return pure_agent.has_timers(self._store)

    def entry(self, at: int) -> Entry:
        return self._store.allocations[at].entry

    def _call(self, call: AgentCall) -> AgentState:
        """Returns what is stored if the agent dies among its acts."""
        self._store, crashed, self.output = self._agent.respond(self._store, call)
        return crashed
