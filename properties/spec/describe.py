"""The machines and invariants in plain strings. Every format is written from this."""

import inspect
import tomllib
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from difflib import get_close_matches
from functools import cache
from importlib import resources
from typing import Any

from ...formats.errors import InputError
from ...model.checks import CHECK
from ...model.deployments import DEPLOYMENT
from ...model.health import HEALTH
from ...model.invariants import Invariant
from ...model.machine import SOUND, Machine
from ...model.slots import SLOT
from ...model.specs import GroupSpec, TaskSpec
from ...model.states import Allocation, Entry, Outcome, Phase, Stage, Task
from ...model.status import client_status, task_state
from ...model.table import Row, Table

FORMAT_VERSION = 1
NORMAL_PATH = "normal path"

_ON_NORMAL_PATH = {
    "task": ("start", "exit and restart policy"),
    "allocation": ("start",),
    "node": ("servers", "life", "collection"),
}
"""The sections that are drawn together. Every other section is a part of its own."""


@dataclass(frozen=True)
class RowText:
    number: int
    part: str
    kind: str
    states: tuple[str, ...]  # none: wherever no other row decides
    events: tuple[str, ...]
    when: tuple[str, ...]
    unless: tuple[str, ...]
    do: tuple[str, ...]
    to: str | None
    invariant: str | None
    why: str

    @property
    def guards(self) -> list[str]:
        return [*self.when, *(f"not {name}" for name in self.unless)]

    def __str__(self) -> str:
        guards = f" [{', '.join(self.guards)}]" if self.guards else ""
        actions = f" / {', '.join(self.do)}" if self.do else ""
        states, events = ", ".join(self.states) or "otherwise", ", ".join(self.events)
        return f"{states}: {events}{guards} -> {self.outcome}{actions}. {self.why}"

    @property
    def outcome(self) -> str:
        if self.kind == "move":
            return self.to or "stays"
        return f"refused ({self.invariant})" if self.invariant else "ignored"


@dataclass(frozen=True)
class StateText:
    name: str
    meaning: str
    shown: tuple[str, ...]  # what Nomad's API may show for it
    final: bool


@dataclass(frozen=True)
class MachineText:
    name: str
    summary: str
    states: tuple[StateText, ...]  # the first is the initial one
    events: dict[str, str]
    guards: dict[str, str]
    actions: dict[str, str]
    rows: tuple[RowText, ...]

    @property
    def parts(self) -> list[str]:
        return list(dict.fromkeys(row.part for row in self.rows))

    def rows_of(self, part: str | None) -> list[RowText]:
        if part is not None:
            one_of(self.parts, part, f"part of the {self.name} machine")
        return [row for row in self.rows if part in (None, row.part)]


def one_of(names: Iterable[str], name: str, what: str) -> str:
    known = [str(one) for one in names]
    if name in known:
        return name
    close = get_close_matches(str(name), known, 1)
    hint = f"did you mean {close[0]!r}?" if close else f"there are: {', '.join(known) or 'none'}"
    raise InputError(f"{name!r} is no {what}; {hint}")


def tables(machine: Machine = SOUND) -> dict[str, Table[Any, Any]]:
    """In the order in which to read them."""
    tables = (*reversed(machine.tables), CHECK, HEALTH, SLOT, DEPLOYMENT)
    return {table.name: table for table in tables}


def describe(name: str, machine: Machine = SOUND) -> MachineText:
    table = tables(machine)[one_of(tables(machine), name, "machine")]
    words = _glossary()[name]
    events = words.get("events", _glossary()["events"])
    return MachineText(
        name,
        words["summary"],
        tuple(
            StateText(str(one), words["states"].get(one, ""), _shown(one), one in table.ends)
            for one in table.states
        ),
        {str(event): events.get(event, "") for event in table.events},
        _meanings(
            (g for row in table.rows for g in row.when + row.unless), words.get("guards", {})
        ),
        _meanings((action for row in table.rows for action in row.do), words.get("actions", {})),
        tuple(describe_row(name, number, row) for number, row in enumerate(table.rows, 1)),
    )


def describe_row(table: str, number: int, row: Row) -> RowText:
    return RowText(
        number,
        NORMAL_PATH if row.section in _ON_NORMAL_PATH.get(table, ()) else row.section,
        row.kind,
        tuple(map(str, row.sources)),
        tuple(map(str, row.events)),
        tuple(guard.__name__ for guard in row.when),
        tuple(guard.__name__ for guard in row.unless),
        tuple(action.__name__ for action in row.do),
        row.to and str(row.to),
        row.invariant and str(row.invariant),
        row.why,
    )


def invariant_kind(invariant: Invariant) -> str:
    return "liveness" if invariant.is_liveness else "safety"


def as_json(machines: Iterable[MachineText], part: str | None = None) -> dict[str, Any]:
    return {
        "version": FORMAT_VERSION,
        "machines": [
            asdict(machine) | {"rows": [asdict(row) for row in machine.rows_of(part)]}
            for machine in machines
        ],
        "invariants": [
            {"name": str(one), "kind": invariant_kind(one), "sentence": one.sentence}
            for one in Invariant
        ],
    }


@cache
def _glossary() -> dict[str, Any]:
    return tomllib.loads((resources.files(__package__) / "glossary.toml").read_text("utf-8"))


def _meanings(functions: Iterable[Callable[..., Any]], words: dict[str, str]) -> dict[str, str]:
    docs = {function.__name__: inspect.getdoc(function) or "" for function in functions}
    return {name: words.get(name) or " ".join(docs[name].split()) for name in sorted(docs)}


_BEFORE_TASKS = (Stage.QUEUED, Stage.MIGRATING, Stage.SETTING_UP)


def _shown(state: str) -> tuple[str, ...]:
    """Asked of the model's own mapping, for each value of the fields that it reads."""
    task = Task(TaskSpec(""))
    shown: list[str] = []
    if isinstance(state, Phase):
        variants = {
            Phase.SWEEPING: [task._replace(outcome=o) for o in (Outcome.NEVER_RAN, *Outcome)],
            Phase.PROBING: [task._replace(resume=p) for p in (Phase.RELEASING, Phase.RUNNING)],
        }
        shown += (task_state(one._replace(phase=state)) for one in variants.get(state, [task]))
    elif isinstance(state, Stage):
        later = [task._replace(phase=Phase.RUNNING), task._replace(failed=True)]
        if state is Stage.TEARING_DOWN:
            later = [task._replace(set_up=True)]
        for one in [task] if state in _BEFORE_TASKS else [task, *later]:
            shown.append(client_status(Entry(allocation=Allocation(GroupSpec(()), (one,), state))))
    return tuple(dict.fromkeys(map(str, shown)))
