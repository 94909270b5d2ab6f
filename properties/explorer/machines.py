"""The sound machine and every defect's, side by side.

A defect changes a few rows, so most steps are the same on all of them. Each decision is made by
one machine, and comes with the set of those that would have made it with the very same rows.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from ...model.effects import Effect
from ...model.events import Event
from ...model.machine import SOUND
from ...model.states import Task
from ...model.table import Row, Table, Undecided
from ...model.turn import Decision, Pending, decide
from ..defects import DEFECTS
from ..search.memo import Memo, Numbering

NAMES = ("", *DEFECTS)
"""A machine is known by its position here. The first is the sound one."""
MACHINES = (SOUND, *(defect.machine for defect in DEFECTS.values()))

MachineSet = int
"""One bit for each machine."""
EVERY_MACHINE: MachineSet = (1 << len(NAMES)) - 1

_Applied = tuple[Any, list[Effect], Row]


def members(machines: MachineSet) -> Iterator[int]:
    return (at for at in range(len(NAMES)) if machines >> at & 1)


def first_of(machines: MachineSet) -> int:
    return (machines & -machines).bit_length() - 1


class Firing(NamedTuple):
    table: str
    row: Row
    task: str | None
    event: str
    source: str
    target: str


class TracedDecision(NamedTuple):
    decision: Decision
    firings: tuple[int, ...]  # their numbers in `Decisions.firings`
    machines: MachineSet


class Decisions:
    def __init__(self) -> None:
        self.firings: Numbering[Firing] = Numbering()
        self._made: dict[tuple[Pending, tuple[Event, ...]], list[TracedDecision]] = {}
        self._same_rows = Memo(_with_same_rows)
        self._fired: list[int] = []
        self._agreeing = EVERY_MACHINE
        self._traced = [
            replace(machine, **{t.name: self._traced_table(at, t) for t in machine.tables})
            for at, machine in enumerate(MACHINES)
        ]

    def decide(self, machine: int, pending: Pending, events: tuple[Event, ...]) -> TracedDecision:
        known = self._made.setdefault((pending, events), [])
        for made in known:
            if made.machines >> machine & 1:
                return made
        self._fired, self._agreeing = [], EVERY_MACHINE
        decision = decide(self._traced[machine].step, pending, events)
        known.append(TracedDecision(decision, tuple(self._fired), self._agreeing))
        return known[-1]

    def _traced_table(self, machine: int, table: Table[Any, Event]) -> Any:
        return _TracedTable(table, partial(self._apply, machine, table))

    def _apply(
        self, machine: int, table: Table[Any, Event], state: Any, event: Event, kind: str | None
    ) -> _Applied:
        applied = after, _, row = table.apply(state, event, kind)
        kind = kind or event.kind
        same = self._same_rows[machine, table.name, state.phase, kind]
        if others := self._agreeing & ~same:
            for other in members(others):
                if _apply_on(other, table.name, state, event, kind) != applied:
                    self._agreeing &= ~(1 << other)
        if not _is_plumbing(row, kind):
            task = state.spec.name if isinstance(state, Task) else None
            firing = Firing(table.name, row, task, kind, state.phase, after.phase)
            self._fired.append(self.firings[firing])
        return applied


class _TracedTable:
    """Stands in for a table, as far as `Machine.step` uses one."""

    def __init__(self, table: Table[Any, Event], apply: Any) -> None:
        self.name, self.events, self.apply = table.name, table.events, apply


def _is_plumbing(row: Row, kind: str) -> bool:
    """These two fire for every event, and say nothing about it."""
    return (kind, row.kind) in (("review", "ignore"), ("inward", "move"))


def _apply_on(machine: int, table: str, state: Any, event: Event, kind: str) -> _Applied | None:
    try:
        applied: _Applied = getattr(MACHINES[machine], table).apply(state, event, kind)
    except Undecided:  # The state is one that only another machine has.
        return None
    return applied


def _with_same_rows(key: tuple[int, str, str, str]) -> MachineSet:
    machine, name, phase, kind = key

    def rows(table: Table[Any, Event]) -> list[Row]:
        fitting = (row for row in table.rows if kind in row.events and phase in table.states)
        return [row for row in fitting if phase in row.sources or not row.sources]

    own = getattr(MACHINES[machine], name)
    tables = enumerate(getattr(each, name) for each in MACHINES)
    return sum(1 << at for at, table in tables if table is own or rows(table) == rows(own))
