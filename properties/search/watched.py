"""A machine whose rows somebody has changed: which changes matter, and where the rows go wrong."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any

from ...formats.phrases import printable
from ...model.events import Event
from ...model.invariants.monitors import Violation
from ...model.machine import SOUND, Machine, Unsettled
from ...model.states import Entry
from ...model.table import Row, Table, Undecided
from .pure_agent import Explained

WELL_FORMED = "well-formed"
WELL_FORMED_SENTENCE = "Some row decides every event, and the rows come to rest."


@dataclass(frozen=True)
class WatchedMachine(Machine):
    """Where changed rows leave a gap or a loop, it notes that and lets the event pass."""

    errors: list[str] = field(default_factory=list)
    untried: dict[str, set[int]] = field(default_factory=dict)
    """Changes that have made no difference to any step yet, with the identities of their rows."""
    unfired: dict[int, str] = field(default_factory=dict)
    """New rows that have not fired yet. The row beside one may be what made the difference."""

    @classmethod
    def of(cls, machine: Machine) -> "WatchedMachine":
        tables = machine.node, machine.allocation, machine.task
        return cls(*tables, untried=changes_in(machine), unfired=added_rows(machine))

    def explain(self, entry: Entry, event: Event) -> Explained:
        try:
            explained = super().explain(entry, event)
        except Exception as error:  # An action that is put in the wrong row may raise anything.
            self.errors.append(printable(str(error)))
            return entry, (), ()
        for row in explained[2] if self.unfired else ():
            self.unfired.pop(id(row), None)
        if self.untried:
            self._compare(entry, event, explained)
        return explained

    def take_errors(self) -> tuple[Violation, ...]:
        if not self.errors:
            return ()
        found = tuple(Violation(WELL_FORMED, "", error) for error in self.errors)
        self.errors.clear()
        return found

    def _compare(self, entry: Entry, event: Event, explained: Explained) -> None:
        try:
            sound = SOUND.explain(entry, event)
        except (Undecided, Unsettled):  # in a state that only the changed rows reach
            sound = Entry(), (), ()
        if sound[:2] != explained[:2]:
            fired = set(map(id, sound[2] + explained[2]))
            for name in [name for name, rows in self.untried.items() if rows & fired]:
                del self.untried[name]


def changes_in(machine: Machine, base: Machine = SOUND) -> dict[str, set[int]]:
    """Each run of rows that differs from those of `base` in more than its reasons."""
    return {
        f"{table.name} row {new.start + 1}": {*map(id, old), *(id(table.rows[at]) for at in new)}
        for table, old, new in _differing(machine, base)
    }


def added_rows(machine: Machine, base: Machine = SOUND) -> dict[int, str]:
    """The name of each row that `base` lacks, by its identity."""
    return {
        id(table.rows[at]): f"{table.name} row {at + 1}"
        for table, _, new in _differing(machine, base)
        for at in new
    }


def _differing(
    machine: Machine, base: Machine
) -> Iterator[tuple[Table[Any, Event], tuple[Row, ...], range]]:
    for theirs, mine in zip(base.tables, machine.tables, strict=True):
        if theirs is mine:
            continue
        old, new = ([row.but(why="") for row in table.rows] for table in (theirs, mine))
        matcher = SequenceMatcher(None, old, new, autojunk=False)
        for tag, old_from, old_to, new_from, new_to in matcher.get_opcodes():
            if tag != "equal":
                yield mine, theirs.rows[old_from:old_to], range(new_from, new_to)
