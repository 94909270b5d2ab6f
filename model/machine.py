"""`step`: one event, through the node, allocation and task tables, to a fixed point."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, TypeVar

from .allocation import ALLOCATION
from .effects import Effect, Note, Refused, Report, Tell, combined
from .events import Event, On
from .invariants import Invariant
from .node import NODE
from .states import Allocation, Entry, Phase, Task
from .status import client_status, task_state
from .table import Row, Table
from .task import TASK

MAX_REVIEWS = 32
"""More moves than this without an outside event mean that the rows form a loop."""

_REVIEW = Event(On.REVIEW)
_State = TypeVar("_State", Entry, Allocation, Task)

StepFunction = Callable[[Entry, Event], tuple[Entry, tuple[Effect, ...]]]


class Unsettled(Exception):
    """The rows keep moving with no outside event."""


@dataclass(frozen=True)
class Machine:
    """The three coupled tables. A defect or an experiment is a `Machine` with other rows."""

    node: Table[Entry, Event] = NODE
    allocation: Table[Allocation, Event] = ALLOCATION
    task: Table[Task, Event] = TASK

    @property
    def tables(self) -> tuple[Table[Any, Event], ...]:
        return self.node, self.allocation, self.task

    def step(self, entry: Entry, event: Event) -> tuple[Entry, tuple[Effect, ...]]:
        """The next state of one allocation, and the effects to perform, in order."""
        return self.explain(entry, event)[:2]

    def remembering(self, steps: int) -> StepFunction:
        """As `step`, but its latest results are kept. That is safe because it is pure."""
        return lru_cache(steps)(self.step)

    def explain(
        self, entry: Entry, event: Event
    ) -> tuple[Entry, tuple[Effect, ...], tuple[Row, ...]]:
        """As `step`, with the rows that fired."""
        run = _Run(self)
        after = run.at_node(entry, event)
        if _has_news(entry, after, run.effects):
            run.effects.append(Report())
        return after, combined(run.effects), tuple(run.rows)

    def unsettled(self, table: str, phase: str) -> None:
        raise Unsettled(f"the {table} machine does not come to rest in {phase}")

    def replacing(self, old: Row, *new: Row) -> "Machine":
        """A machine with `new` rows where `old` stood. With none, `old` is dropped."""
        for table in self.tables:
            if old in table.rows:
                return replace(self, **{table.name: table.replacing(old, *new)})
        raise LookupError("that row is in none of this machine's tables")


def _has_news(before: Entry, after: Entry, effects: list[Effect]) -> bool:
    """Whatever changes the history or a shown state is reported, so no row has to remember to."""
    if any(type(effect) is Note for effect in effects):
        return True
    old, new = before.allocation, after.allocation
    if old is None or new is None or old is new:
        return False
    pairs = zip(old.tasks, new.tasks, strict=True)
    changed = any(a is not b and task_state(a) != task_state(b) for a, b in pairs)
    return changed or client_status(before) != client_status(after)


class _Run:
    """The effects and rows of one step, gathered as the tables pass events down."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.effects: list[Effect] = []
        self.rows: list[Row] = []

    def at_node(self, entry: Entry, event: Event) -> Entry:
        table = self.machine.node
        kind = event.kind if event.task is None and event.kind in table.events else On.INWARD
        entry = self._fire(table, entry, event, self._below_node, kind)
        return self._settle(table, entry, self._below_node)

    def _below_node(self, entry: Entry, event: Event) -> Entry:
        allocation, table = entry.allocation, self.machine.allocation
        if allocation is None:
            return entry
        if event.task is None:
            allocation = self._fire(table, allocation, event, self._below_allocation)
        else:
            allocation = self._below_allocation(allocation, event)
        allocation = self._settle(table, allocation, self._below_allocation)
        return entry if allocation is entry.allocation else entry._replace(allocation=allocation)

    def _below_allocation(self, allocation: Allocation, event: Event) -> Allocation:
        tasks, table = allocation.tasks, self.machine.task
        at = next((i for i, task in enumerate(tasks) if task.spec.name == event.task), None)
        if at is None:
            why = f"The allocation has no task named {event.task!r}."
            self.effects.append(Refused(invariant=Invariant.NO_FOREIGN_KILL, why=why))
            return allocation
        task = self._fire(table, tasks[at], event, _nothing_below)
        if task.resume and task.phase is not Phase.PROBING:
            task = task._replace(resume=None)
        task = self._settle(table, task, _nothing_below)
        if task is tasks[at]:
            return allocation
        return allocation._replace(tasks=(*tasks[:at], task, *tasks[at + 1 :]))

    def _fire(
        self,
        table: Table[_State, Event],
        state: _State,
        event: Event,
        below: Callable[[_State, Event], _State],
        kind: str | None = None,
    ) -> _State:
        state, effects, row = table.apply(state, event, kind)
        self.rows.append(row)
        for effect in effects:
            if isinstance(effect, Tell):
                state = below(state, effect.event)
            else:
                self.effects.append(effect)
        return state

    def _settle(
        self, table: Table[_State, Event], state: _State, below: Callable[[_State, Event], _State]
    ) -> _State:
        for _ in range(MAX_REVIEWS):
            reviewed = self._fire(table, state, _REVIEW, below)
            if reviewed is state:
                return state
            state = reviewed
        self.machine.unsettled(table.name, state.phase)
        return state


def _nothing_below(task: Task, event: Event) -> Task:
    raise LookupError(f"a task has no machine below it to take {event.kind}")


SOUND = Machine()
step = SOUND.step
