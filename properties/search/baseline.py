"""The sound machine's search of one configuration, kept so that a mutant's can begin where the
two part ways."""

import copy
from collections import defaultdict
from typing import Any

from ...model import effects as fx
from ...model.events import Event
from ...model.machine import SOUND, Machine
from ...model.table import Row, Table
from ..sim.bare import Commit, Stored
from .cycles import CycleSearch
from .explore import Enough, Exploration, Limits
from .mutants import Mutant
from .space import Configuration, Move, Space, State, fair_action

_Case = tuple[Any, Event]  # what one table was given
_Turn = tuple[Stored, tuple[Event, ...]]
_ROOT = (-1, 0, 0)


class Baseline:
    def __init__(self, configuration: Configuration) -> None:
        self._cases: dict[tuple[str, str, str], dict[_Case, list[_Turn]]] = defaultdict(dict)
        self._states_with: dict[_Turn, list[State]] = defaultdict(list)
        self._commits: dict[_Turn, Commit] = {}
        self._space = Space(configuration, Machine(*map(self._watched, SOUND.tables)))
        self._space.supervisor.commit = self._commit
        self._known = Exploration(self._space.initial, self._successors).run().numbers
        self.size = len(self._known)

    def _successors(self, state: State) -> list[tuple[Move, State]]:
        self._state = state
        return self._space.successors(state)

    def _commit(self, stored: Stored, events: tuple[Event, ...]) -> Commit:
        self._turn = turn = stored, events
        if turn not in self._commits:
            self._commits[turn] = self._space.supervisor.work_out(*turn)
        self._states_with[turn].append(self._state)
        return self._commits[turn]

    def _watched(self, table: Table[Any, Event]) -> Table[Any, Event]:
        def apply(state: Any, event: Event, kind: str | None = None) -> Any:
            cases = self._cases[table.name, state.phase, kind or event.kind]
            cases.setdefault((state, event), []).append(self._turn)
            return table.apply(state, event, kind)

        watched: Any = copy.copy(table)
        watched.apply = apply
        return watched  # type: ignore[no-any-return]

    def departures(self, mutant: Mutant, machine: Machine) -> set[State]:
        """The states in which the mutant's row can do what the sound table does not."""
        sound, changed = mutant.table, getattr(machine, mutant.table.name)
        turns = {
            turn
            for source in mutant.row.sources
            for kind in mutant.row.events
            for case, theirs in self._cases[sound.name, source, kind].items()
            if _meaning(*sound.apply(*case, kind)) != _meaning(*changed.apply(*case, kind))
            for turn in theirs
        }
        return {state for turn in turns for state in self._states_with[turn]}

    def goes_wrong(self, machine: Machine, departures: set[State]) -> bool:
        """Follow the machine from there until it is back among the sound states."""
        space = self._space.with_machine(machine)

        def is_open(state: State) -> bool:
            return state != _ROOT and (state in departures or state not in self._known)

        def successors(state: State) -> list[tuple[Move, State]]:
            if state == _ROOT:
                return [(Move((), (), True), start) for start in sorted(departures)]
            return space.successors(state) if is_open(state) else []

        exploration = Exploration(_ROOT, successors)
        cycles = CycleSearch(
            exploration, lambda s: space.debts(s) if is_open(s) else frozenset(), fair_action
        )

        def on_edge(source: int, move: Move, target: int) -> None:
            if move.violations:
                raise Enough("it found a violation")
            if not move.spends:
                cycles.add_edge(source, move, target)

        exploration.run(Limits(states=3 * self.size), on_edge)
        return bool(exploration.cut_short or cycles.lassos(lambda debt: None))


def _meaning(state: Any, effects: list[fx.Effect], _: Row) -> tuple[Any, list[fx.Effect]]:
    """Records share one commit, so their order matters only among notes and among timers."""
    kinds = (fx.Note, fx.Record)
    return state, sorted(effects, key=lambda effect: [isinstance(effect, kind) for kind in kinds])
