"""All that the spec says of one name: a state, an event, a guard, an action or an invariant."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from ...model.invariants import Invariant
from ..defects import DEFECTS
from . import markdown
from .describe import FORMAT_VERSION, MachineText, RowText, invariant_kind


@dataclass(frozen=True)
class SpecEntry:
    kind: str
    name: str
    machine: str | None
    meaning: str
    notes: tuple[str, ...]
    rows: dict[str, tuple[RowText, ...]]  # by a heading that says what they have to do with it


def names_in(machines: Sequence[MachineText]) -> list[str]:
    own = (
        name
        for one in machines
        for name in (*(state.name for state in one.states), *one.events, *one.guards, *one.actions)
    )
    return list(dict.fromkeys([*map(str, Invariant), *own]))


def look_up(name: str, machines: Sequence[MachineText]) -> list[SpecEntry]:
    """One name can mean several things, such as a state of two machines."""
    if name in tuple(Invariant):
        return [_invariant(Invariant(name), machines)]
    return [entry for machine in machines for entry in _in_machine(name, machine)]


def _in_machine(name: str, machine: MachineText) -> Iterator[SpecEntry]:
    rows = machine.rows
    for state in (state for state in machine.states if state.name == name):
        shown = [f"Nomad shows it as {' or '.join(state.shown)}."] * bool(state.shown)
        own = [row for row in rows if name in row.states]
        always = {event for row in own if not row.guards for event in row.events}
        related = {
            "Rows that lead to it": tuple(row for row in rows if row.to == name),
            "Rows that fire in it": tuple(own),
            "Where none of those fits": tuple(
                row for row in rows if not row.states and not always.issuperset(row.events)
            ),
        }
        yield SpecEntry("state", name, machine.name, state.meaning, tuple(shown), related)
    for kind, meanings, heading, using in (
        ("event", machine.events, "decide", [row for row in rows if name in row.events]),
        ("guard", machine.guards, "ask", [row for row in rows if name in row.when + row.unless]),
        ("action", machine.actions, "do", [row for row in rows if name in row.do]),
    ):
        if name in meanings:
            related = {f"Rows that {heading} it": tuple(using)}
            yield SpecEntry(kind, name, machine.name, meanings[name], (), related)


def _invariant(invariant: Invariant, machines: Sequence[MachineText]) -> SpecEntry:
    definition = invariant.definition
    monitors = (monitor for theirs in definition.monitors.values() for monitor in theirs)
    checks = dict.fromkeys(one.__name__ for one in (*monitors, *definition.obligations))
    defects = [defect.name for defect in DEFECTS.values() if defect.breaks is invariant]
    in_words = "; ".join(checks).replace("_", " ")
    notes = (
        f"It is a {invariant_kind(invariant)} invariant.",
        f"A run has put it to the test once {definition.hazard}.",
        f"Its checks are in `model/invariants/{invariant.name.lower()}.py`: {in_words}.",
        *[f"Defects that break it: {', '.join(defects)}."] * bool(defects),
    )
    refusing = {
        f"{one.name.capitalize()} rows that refuse an event for its sake": tuple(
            row for row in one.rows if row.invariant == invariant
        )
        for one in machines
    }
    return SpecEntry("invariant", str(invariant), None, invariant.sentence, notes, refusing)


def as_markdown(entries: Sequence[SpecEntry]) -> str:
    blocks = []
    for entry in entries:
        whose = f" of the {entry.machine} machine" if entry.machine else ""
        blocks += [f"## The {entry.kind} `{entry.name}`{whose}", entry.meaning]
        blocks += ["\n".join(entry.notes)] * bool(entry.notes)
        for heading, rows in entry.rows.items():
            if rows:
                blocks += [
                    f"### {heading}",
                    markdown.table(markdown.ROW_HEADINGS, map(markdown.row_cells, rows)),
                ]
    return "\n\n".join(blocks) + "\n"


def entries_json(entries: Sequence[SpecEntry]) -> dict[str, Any]:
    def flat(entry: SpecEntry) -> dict[str, Any]:
        rows = dict.fromkeys(row for rows in entry.rows.values() for row in rows)
        return asdict(entry) | {"rows": [asdict(row) for row in rows]}

    return {"version": FORMAT_VERSION, "entries": list(map(flat, entries))}
