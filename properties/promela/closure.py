"""Every stored state that `step` can reach under the alphabet, and what each event does there."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from ...model import effects as fx
from ...model.events import Event, RunIdentity
from ...model.machine import Machine, Unsettled
from ...model.states import Entry
from ...model.status import client_status
from ...model.table import Undecided
from .alphabet import CHILD, SAVED, Words, timer_name

MAX_STATES = 5_000
"""The sound machine has a ninth of this. Rows that count without end would never close."""


class TooManyStates(ValueError):
    """The machine's states do not close within `MAX_STATES`."""


class Successor(NamedTuple):
    state: int | None  # None: the export has no answer, and spin fails if the event comes
    effects: tuple[Words, ...] = ()
    comment: str = ""  # the rows that moved, or why there is no answer


class Closure(NamedTuple):
    entries: list[Entry]  # a state's number is its position, and the first is the initial one
    successors: list[dict[Words, Successor]]


def closure(machine: Machine, events: Mapping[Words, Event]) -> Closure:
    labels = {
        id(row): table.label(row)
        for table in machine.tables
        for row in table.rows
        if row.kind == "move"
    }
    entries, numbers = [Entry()], {Entry(): 0}

    def successor(before: Entry, event: Event) -> Successor:
        try:
            after, effects, rows = machine.explain(before, event)
        except (Undecided, Unsettled) as error:
            return Successor(None, comment=str(error))
        words = [_words(effect, after) for effect in effects if type(effect) is not fx.Refused]
        if (saved := _saved(after)) != _saved(before):
            if saved not in (None, CHILD):
                return Successor(None, comment="it saves a process that is not its child")
            words.insert(0, ("SAVE", "CHILD" if saved else "NOBODY"))
            after = _with_child_renamed(after)
        if (number := numbers.setdefault(after, len(entries))) == len(entries):
            entries.append(after)
        moved = ", ".join([labels[id(row)] for row in rows if id(row) in labels])
        return Successor(number, tuple(words), moved)

    successors = []
    for entry in entries:  # It grows meanwhile.
        if len(entries) > MAX_STATES:
            raise TooManyStates(f"this machine has more than {MAX_STATES:,} states for one task")
        successors.append({name: successor(entry, event) for name, event in events.items()})
    return Closure(entries, successors)


def kind_name(kind: type[fx.Effect]) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", kind.__name__).upper()


def _words(effect: fx.Effect, after: Entry) -> Words:
    kind = kind_name(type(effect))
    match effect:
        case fx.Note():
            return kind, effect.type.name
        case fx.Arm() | fx.Disarm() | fx.Countdown():
            return kind, timer_name(effect.task, effect.timer)
        case fx.Signal():
            return kind, effect.name
        case fx.Register() | fx.Deregister():
            return kind, "TASK" if effect.task else "GROUP"
        case fx.Report():
            return kind, client_status(after).name
    return (kind,)


def _saved(entry: Entry) -> RunIdentity | None:
    return entry.allocation.tasks[0].process if entry.allocation else None


def _with_child_renamed(entry: Entry) -> Entry:
    """Once it is stored, the child is the saved process, and the next child is another one."""
    if entry.allocation is None or _saved(entry) is None:
        return entry
    task = entry.allocation.tasks[0]._replace(process=SAVED)
    return entry._replace(allocation=entry.allocation._replace(tasks=(task,)))
