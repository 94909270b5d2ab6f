"""A machine as a table of rows, built into a `transitions` machine that `apply` then obeys."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic, Literal, NamedTuple, Protocol, TypeVar

import transitions

from .effects import Effect, Refused
from .invariants import Invariant

OTHERWISE: tuple[str, ...] = ()
"""As a row's sources: every state, wherever no other row decides the event."""

STAY = None
"""As a row's destination: the state that it came from."""


class _Phased(Protocol):
    @property
    def phase(self) -> str: ...


class _Kinded(Protocol):
    @property
    def kind(self) -> str: ...


S = TypeVar("S", bound=_Phased)
E = TypeVar("E", bound=_Kinded)


class Turn(Generic[S, E]):
    """One event at one machine. Guards read it; actions replace its state and add effects."""

    __slots__ = ("effects", "event", "state")

    def __init__(self, state: S, event: E) -> None:
        self.state = state
        self.event = event
        self.effects: list[Effect] = []

    def emit(self, *effects: Effect) -> None:
        self.effects += effects


Guard = Callable[[Any], bool]
Action = Callable[[Any], None]
Names = str | Iterable[str]


@dataclass(frozen=True)
class Row:
    kind: Literal["move", "ignore", "refuse"]
    sources: tuple[str, ...]
    events: tuple[str, ...]
    why: str
    to: str | None = STAY
    when: tuple[Guard, ...] = ()
    unless: tuple[Guard, ...] = ()
    do: tuple[Action, ...] = ()
    invariant: Invariant | None = None
    section: str = ""

    def but(self, **changes: Any) -> "Row":
        """A copy with some fields changed. Lists are taken for tuples."""
        fields: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in changes.items()
        }
        return replace(self, **fields)


def move(
    sources: Names,
    events: Names,
    to: str | None,
    *,
    when: Sequence[Guard] = (),
    unless: Sequence[Guard] = (),
    do: Sequence[Action] = (),
    why: str,
) -> Row:
    """Where every `when` holds and no `unless` does, run the actions in order and go to `to`."""
    guards = tuple(when), tuple(unless)
    return Row("move", _names(sources), _names(events), why, to, *guards, tuple(do))


def ignore(sources: Names, events: Names, *, why: str) -> Row:
    """Doing nothing, as a written choice."""
    return Row("ignore", _names(sources), _names(events), why)


def refuse(sources: Names, events: Names, invariant: Invariant, *, why: str) -> Row:
    """Turning an event down, with the invariant that is at stake."""
    return Row("refuse", _names(sources), _names(events), why, invariant=invariant)


def section(title: str, *rows: Row) -> tuple[Row, ...]:
    return tuple(replace(row, section=title) for row in rows)


def _names(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


class Undecided(Exception):
    """No row decides this state and event."""


class _RowTransition(transitions.Transition):
    def __init__(self, *args: Any, row: Row, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.row = row


class _RowMachine(transitions.Machine):
    transition_cls = _RowTransition


class _Choice(NamedTuple):
    conditions: tuple[tuple[Guard, bool], ...]
    actions: tuple[Action, ...]
    to: str | None
    row: Row


class Table(Generic[S, E]):
    """The rows of one machine. Its first state is the initial one."""

    def __init__(
        self, name: str, states: Iterable[str], ends: Iterable[str], rows: Iterable[Row]
    ) -> None:
        self.name = name
        self.rows = tuple(rows)
        self.ends = tuple(ends)
        destinations = [row.to for row in self.rows if row.to is not STAY]
        self.states = tuple(dict.fromkeys([*states, *destinations]))
        self.events = tuple(dict.fromkeys(event for row in self.rows for event in row.events))

    def build_machine(self) -> transitions.Machine:
        """The table as a `transitions` machine, whose triggers take a `Turn`."""
        names: list[Any] = [str(state) for state in self.states]
        machine = _RowMachine(model=None, states=names, initial=names[0], auto_transitions=False)
        # A machine takes the first transition that fits, so the OTHERWISE rows go last.
        for row in sorted(self.rows, key=lambda row: row.sources == OTHERWISE):
            sources: list[Any] = [str(source) for source in row.sources] or names
            for event in row.events:
                machine.add_transition(
                    str(event),
                    sources,
                    None if row.to is STAY else str(row.to),
                    conditions=list(row.when),
                    unless=list(row.unless),
                    before=[_refusal(row.invariant, row.why)] if row.invariant else list(row.do),
                    row=row,
                )
        return machine

    @cached_property
    def _choices(self) -> dict[tuple[str, str], tuple[_Choice, ...]]:
        machine: Any = self.build_machine()
        state_named = {str(state): state for state in self.states}
        return {
            (source, name): tuple(
                _Choice(
                    tuple((condition.func, condition.target) for condition in option.conditions),
                    tuple(option.before),
                    state_named.get(option.dest),
                    option.row,
                )
                for option in options
            )
            for name, event in machine.events.items()
            for source, options in event.transitions.items()
        }

    def apply(self, state: S, event: E, kind: str | None = None) -> tuple[S, list[Effect], Row]:
        """Fire the one row that fits, taking the event as one of `kind` if that is given."""
        turn: Turn[Any, E] = Turn(state, event)
        for conditions, actions, to, row in self._choices.get(
            (state.phase, kind or event.kind), ()
        ):
            for guard, wanted in conditions:
                if guard(turn) != wanted:
                    break
            else:
                for action in actions:
                    action(turn)
                return turn.state._replace(phase=to) if to else turn.state, turn.effects, row
        raise Undecided(f"the {self.name} machine has no row for {event.kind} in {state.phase}")

    def label(self, row: Row) -> str:
        """The row's name in the spec, such as `task 12`."""
        return f"{self.name} {self.rows.index(row) + 1}"

    def find(self, source: str, event: str, *, to: str | None = None, uses: str = "") -> Row:
        """The one row for a state and event, by its destination or a guard or action it `uses`."""
        rows = [
            row
            for row in self.rows
            if source in row.sources
            and event in row.events
            and to in (None, row.to)
            and (not uses or uses in (part.__name__ for part in row.when + row.do))
        ]
        if len(rows) != 1:
            raise LookupError(f"{len(rows)} {self.name} rows fit {event} in {source}, not one")
        return rows[0]

    def replacing(self, old: Row, *new: Row) -> "Table[S, E]":
        """A table with `new` rows where `old` stood. With none, `old` is dropped."""
        at = self.rows.index(old)
        placed = section(old.section, *new)
        rows = self.rows[:at] + placed + self.rows[at + 1 :]
        return Table(self.name, self.states, self.ends, rows)


def _refusal(invariant: Invariant, why: str) -> Action:
    def turn_down(turn: Turn[Any, Any]) -> None:
        turn.emit(Refused(invariant=invariant, why=why))

    return turn_down
