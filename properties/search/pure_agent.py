"""The agent of the exhaustive search: `take_turn`, as a function from state to state."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...model import effects as fx
from ...model.events import Event, Identity
from ...model.invariants import facts as f
from ...model.invariants.facts import Fact
from ...model.machine import Machine
from ...model.states import Entry
from ...model.table import Row
from ...model.turn import AgentMemory, Decision, Pending, PlannedAct, decide, take_turn
from ..steps import Placement
from ..worlds.simulated.apply_step import is_request
from ..worlds.simulated.state import Input, identities, recorded, reported
from .memo import Memo


class AgentState(NamedTuple):
    allocations: tuple[Pending, ...]
    memory: AgentMemory[int] = AgentMemory()


class AgentCall(NamedTuple):
    """What one step of the world asks of the agent."""

    starts: bool = False
    inputs: tuple[Input, ...] | None = None  # None: it gets no turn
    disk_full: bool = False
    seconds_pass: int = 0
    max_finished: int | None = None  # None: the limit is out of reach


class AgentAct(NamedTuple):
    at: int
    act: fx.Act | f.Reported
    clears: tuple[int, ...] = ()  # the allocations that need wait no longer


class AgentOutput(NamedTuple):
    """All that the world gets to see of the agent in one step."""

    saved: frozenset[Identity] = frozenset()
    has_work: bool = False
    facts: tuple[tuple[int, tuple[Fact, ...]], ...] = ()
    acts: tuple[AgentAct, ...] = ()
    refused: bool = False
    only_refused: bool = False  # it refused, and had nothing else to do
    collect: tuple[int, ...] = ()  # the allocations that are over the limit


class AgentResponse(NamedTuple):
    done: AgentState
    crashed: AgentState  # what is left if it dies among its acts
    output: AgentOutput


Explained = tuple[Entry, tuple[fx.Effect, ...], tuple[Row, ...]]
Batch = tuple[Pending, tuple[Event, ...]]


class PureAgent:
    def __init__(self, placements: Sequence[Placement], machine: Machine) -> None:
        self.initial = AgentState((Pending(),) * len(placements))
        self.decisions: Memo[Batch, Decision] = Memo(lambda batch: decide(self._step, *batch))
        self._placements, self._machine = placements, machine
        self._steps: Memo[tuple[Entry, Event], Explained] = Memo(lambda key: machine.explain(*key))
        position = {placement.id: at for at, placement in enumerate(placements)}
        self._previous = [position.get(placement.previous or "") for placement in placements]
        self._stored: tuple[Pending, ...] = ()  # within a turn

    def fired(self) -> set[str]:
        """The labels of the rows that have fired. They are compared by identity, which is quick."""
        fired = {id(row) for _, _, rows in self._steps.values() for row in rows}
        return {t.label(row) for t in self._machine.tables for row in t.rows if id(row) in fired}

    def respond(self, store: AgentState, call: AgentCall) -> AgentResponse:
        if call.starts:
            loaded = (p._replace(unrestored=p.entry.allocation is not None) for p in store[0])
            store = AgentState(tuple(loaded))
        if call.inputs is not None and (response := self._turn(store, call.inputs, call)):
            return response
        after = store
        if call.seconds_pass:
            later = (_later(pending, call.seconds_pass) for pending in store.allocations)
            after = store._replace(allocations=tuple(later))
        return AgentResponse(after, after, AgentOutput(saved(store), has_work(store)))

    def _turn(
        self, store: AgentState, inputs: Sequence[Input], call: AgentCall
    ) -> AgentResponse | None:
        before = self._stored = store.allocations
        busy = [at for at, pending in enumerate(before) if _has_work(pending)]
        limit = len(before) if call.max_finished is None else call.max_finished
        turn = take_turn(self, store.memory, busy, inputs, limit)
        committed, writes, facts = list(before), False, []
        for at, decision in turn.decisions.items():
            committed[at] = Pending(decision.entry, decision.timers)
            writes |= bool(decision.records) or committed[at][:2] != before[at][:2]
            facts.append((at, tuple(_facts(decision, [e for to, e in inputs if to == at]))))
        if writes and call.disk_full:
            return None
        # The agent stores its countdowns only as the turn ends, so a crash loses them.
        working = list(committed)
        acts = tuple(self._act(working, planned) for planned in turn.acts)
        memory = turn.memory
        if call.max_finished is None:  # The order in which they finished does not matter then.
            memory = memory._replace(finished=tuple(sorted(memory.finished)))
        done = AgentState(tuple(working), memory)
        kept = (each for each in store.memory.finished if committed[each[0]].entry.allocation)
        crashed = AgentState(tuple(committed), store.memory._replace(finished=tuple(kept)))
        refused = bool(inputs and turn.refusals[-1] and is_request(inputs[-1][1]))
        only_refused = refused and not (busy or writes or acts)
        output = AgentOutput(saved(done), has_work(done), tuple(facts), acts, refused, only_refused)
        if turn.collect:
            output = output._replace(collect=tuple(turn.collect))
        return AgentResponse(done, crashed, output)

    def _act(self, allocations: list[Pending], planned: PlannedAct[int]) -> AgentAct:
        at, act, pending = planned.alloc, planned.act, allocations[planned.alloc]
        if type(act) is fx.Report:
            tasks = len(self._placements[at].group.tasks)
            return AgentAct(at, reported(pending.entry, tasks, bool(pending.timers)))
        if type(act) is fx.Countdown and planned.starts_timer:
            timers = (*pending.timers, ((act.task, act.timer), act.duration))
            allocations[at] = pending._replace(timers=timers)
        return AgentAct(at, act, (at,) if planned.asks_servers else planned.clears)

    def _step(self, entry: Entry, event: Event) -> tuple[Entry, tuple[fx.Effect, ...]]:
        return self._steps[entry, event][:2]

    # What `take_turn` asks.

    def decide(self, alloc: int, events: tuple[Event, ...]) -> Decision:
        return self.decisions[self._stored[alloc], events]

    def previous(self, alloc: int) -> int | None:
        return self._previous[alloc]

    def holds(self, alloc: int) -> bool:
        return self._stored[alloc].entry.allocation is not None

    def expects_replacement(self, alloc: int) -> bool:
        return False


def saved(store: AgentState) -> frozenset[Identity]:
    return frozenset(process for each in store.allocations for process in identities(each.entry))


def has_work(store: AgentState) -> bool:
    return any(map(_has_work, store.allocations))


def has_timers(store: AgentState) -> bool:
    return any(left for each in store.allocations for _, left in each.timers)


def _has_work(pending: Pending) -> bool:
    return pending.unrestored or not all(left for _, left in pending.timers)


def _later(pending: Pending, seconds: int) -> Pending:
    """Timers stop at 0, so only their order can show which of them fell due first."""
    in_order = sorted(pending.timers, key=lambda timer: min(timer[1], seconds + 1))
    return pending._replace(timers=tuple((key, max(0, left - seconds)) for key, left in in_order))


def _facts(decision: Decision, events: Sequence[Event]) -> Iterator[Fact]:
    """What the store shows of a commit."""
    copies = (events[at].copy for at in decision.accepted if at < len(events))
    for record in decision.records:
        if isinstance(record, fx.Note):
            yield recorded(record)
        elif isinstance(record, fx.Bury):
            yield f.Erased()
        elif copy := next(copies, None):
            yield f.Accepted(copy.modify_index)
