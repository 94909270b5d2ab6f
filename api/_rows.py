"""A table's row in plain strings, and the way back to a real one."""

import inspect
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from ..formats.errors import InputError
from ..model import table as model
from ..model.invariants import Invariant
from ..properties.spec import markdown
from ..properties.spec.describe import RowText, describe_row, one_of
from ._monitoring import function_name
from ._transitions import OwnFunction, for_table, guards_and_actions

_LISTS = ("states", "events", "when", "unless", "do")
_STATE_NAME = re.compile(r"[a-z][a-z0-9_]*")


@dataclass(frozen=True, kw_only=True)
class Row:
    """In `states`, on `events`, where each `when` holds and no `unless`: `do`, and go `to`."""

    table: str
    states: tuple[str, ...]
    """Empty: every state, wherever no other row decides."""
    events: tuple[str, ...]
    when: tuple[str | OwnFunction, ...] = ()
    unless: tuple[str | OwnFunction, ...] = ()
    do: tuple[str | OwnFunction, ...] = ()
    to: str | None = None
    """None: stay."""
    refuses: str | None = None
    """The invariant at stake, if the row turns the event down."""
    why: str = ""

    def __post_init__(self) -> None:
        for name in _LISTS:
            value = getattr(self, name)
            names = (value,) if isinstance(value, str) or not isinstance(value, Iterable) else value
            object.__setattr__(self, name, tuple(names))
            for one in getattr(self, name):
                if inspect.isfunction(one) and name in _LISTS[2:]:
                    function_name(one, "a guard or an action")
                elif not isinstance(one, str):
                    functions = ", or functions made with `def`" * (name in _LISTS[2:])
                    raise InputError(f"a row's {name!r} takes names, as strings{functions}")

    def but(self, **changes: Any) -> "Row":
        """A copy with some fields changed. One name stands for a list of one."""
        for name in changes:
            one_of((field.name for field in fields(self)), name, "field of a row")
        return replace(self, **changes)

    def without(self, name: str) -> "Row":
        """A copy that lacks this guard or action."""
        one_of(_names(self.when + self.unless + self.do), name, "guard or action of this row")
        kept = {
            key: [n for n in getattr(self, key) if _names([n]) != (name,)] for key in _LISTS[2:]
        }
        return self.but(**kept)

    def _repr_markdown_(self) -> str:
        text = RowText(
            0, "", _kind(self), self.states, self.events, _names(self.when), _names(self.unless),
            _names(self.do), self.to, self.refuses, self.why,
        )  # fmt: skip
        return markdown.table(markdown.ROW_HEADINGS[1:], [markdown.row_cells(text)[1:]])


def public(table: str, row: model.Row) -> Row:
    text = describe_row(table, 0, row)
    lists = {name: getattr(text, name) for name in _LISTS}
    return Row(table=table, to=text.to, refuses=text.invariant, why=text.why, **lists)


def by_names(row: Row) -> Row:
    """As a machine gives it back."""
    return row.but(**{key: _names(getattr(row, key)) for key in _LISTS[2:]})


def real(row: Row, tables: Sequence[model.Table[Any, Any]], new_states: set[str]) -> model.Row:
    """The row may use any name of these versions of its table, and lead to a new state."""
    rows = [one for table in tables for one in table.rows]
    states = {str(state): state for table in tables for state in table.states}
    states = {name: name for name in sorted(new_states)} | states
    events = {str(event): event for table in tables for event in table.events}
    guards, actions = guards_and_actions(rows)

    def resolved(
        parts: Iterable[str | OwnFunction], known: dict[str, Any], what: str
    ) -> tuple[Any, ...]:
        return tuple(
            known[one_of(known, part, f"{what} of the {row.table} machine")]
            if isinstance(part, str)
            else for_table(part, row.table, what == "action")
            for part in parts
        )

    if not row.events:
        raise InputError("a row needs at least one event")
    if row.refuses and (row.do or row.to):
        raise InputError("a row that refuses its event has no `do` and no `to`")
    return model.Row(
        "refuse" if row.refuses else "move" if _kind(row) == "move" else "ignore",
        resolved(row.states, states, "state"),
        resolved(row.events, events, "event"),
        row.why,
        None if row.to is None else resolved([row.to], states, "state")[0],
        resolved(row.when, guards, "guard"),
        resolved(row.unless, guards, "guard"),
        resolved(row.do, actions, "action"),
        Invariant(one_of(Invariant, row.refuses, "invariant")) if row.refuses else None,
    )


def states_made_by(rows: Sequence[Row]) -> set[str]:
    """A new state needs a way in and a row of its own, so a misspelt name does not make one."""
    names = {row.to for row in rows if row.to} & {state for row in rows for state in row.states}
    return set(filter(_STATE_NAME.fullmatch, names))


def _names(parts: Iterable[str | OwnFunction]) -> tuple[str, ...]:
    return tuple(part if isinstance(part, str) else part.__name__ for part in parts)


def _kind(row: Row) -> str:
    return "refuse" if row.refuses else "move" if row.to or row.do else "ignore"
