"""The sound machine's search of a configuration, kept so that a changed machine's can reuse it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any

from allocward.model.effects import Effect, Note
from allocward.model.events import Event, RestartCause
from allocward.model.machine import SOUND, Machine
from allocward.model.table import OTHERWISE, Row, Table
from allocward.model.turn import Decision, decide
from allocward.properties.search.check import search_in
from allocward.properties.search.configuration import Configuration
from allocward.properties.search.enabled_steps import EnabledSteps
from allocward.properties.search.pure_agent import Batch, PureAgent
from allocward.properties.search.space import Space
from allocward.properties.search.world_steps import WorldSteps

_Input = tuple[Any, Event, str | None]  # the arguments of `Table.apply`


class _LoggingTable(Table[Any, Event]):
    def __init__(self, table: Table[Any, Event], log: list[tuple[int, _Input]]) -> None:
        super().__init__(table.name, table.states, table.ends, table.rows)
        self._log = log

    def apply(
        self, state: Any, event: Event, kind: str | None = None
    ) -> tuple[Any, list[Effect], Row]:
        result = super().apply(state, event, kind)
        self._log.append((id(result[2]), (state, event, kind)))
        return result


class Baseline:
    def __init__(self, configuration: Configuration) -> None:
        self._enabled = EnabledSteps(WorldSteps(configuration))
        self._space = Space(self._enabled, SOUND)
        self.size = search_in(self._space).states
        self._decisions = list(self._space.agent.decisions.items())
        # For the identity of each row: the inputs on which it fired, and in which decisions.
        self._fired: dict[int, dict[_Input, list[int]]] = defaultdict(lambda: defaultdict(list))
        log: list[tuple[int, _Input]] = []
        machine = Machine(*(_LoggingTable(table, log) for table in SOUND.tables))
        for number, (batch, _) in enumerate(self._decisions):
            decide(machine.step, *batch)
            for row, given in log:
                self._fired[row][given].append(number)
            log.clear()

    def space_for(self, machine: Machine, changed: Collection[Row]) -> Space | None:
        """None if the machine, which differs in those rows alone, makes the very same decisions."""
        space = Space(self._enabled, machine)
        suspects = (self._decisions[number] for number in set(self._suspects(machine, changed)))
        differing = [batch for batch, old in suspects if not _decides(space.agent, batch, old)]
        if not differing:
            return None
        space.reuse(self._space, differing)
        return space

    def _suspects(self, machine: Machine, changed: Collection[Row]) -> Iterator[int]:
        """The decisions in which some table now answers otherwise."""
        for sound, table in zip(SOUND.tables, machine.tables, strict=True):
            for row in sound.rows if table is not sound else ():
                if any(_overlap(row, other) for other in changed):
                    for given, numbers in self._fired[id(row)].items():
                        if not _agree(sound, table, given):
                            yield from numbers


def _overlap(row: Row, other: Row) -> bool:
    sources = OTHERWISE in (row.sources, other.sources) or set(row.sources) & set(other.sources)
    return bool(sources and set(row.events) & set(other.events))


def _decides(agent: PureAgent, batch: Batch, decision: Decision) -> bool:
    with suppress(Exception):  # The search will meet it again, unless a violation comes first.
        theirs = agent.decisions[batch]
        return theirs == decision and _causes(theirs.records) == _causes(decision.records)
    return False


def _agree(sound: Table[Any, Event], table: Table[Any, Event], given: _Input) -> bool:
    with suppress(Exception):
        # A table has come to rest only when it returns the very object that it was given.
        old, new = (
            (state, state is given[0], effects, _causes(effects))
            for state, effects, _ in (sound.apply(*given), table.apply(*given))
        )
        return old == new
    return False


def _causes(effects: Iterable[Effect]) -> list[RestartCause | None]:
    """Monitors read these, though notes that differ only in them compare equal."""
    return [effect.cause for effect in effects if type(effect) is Note]
