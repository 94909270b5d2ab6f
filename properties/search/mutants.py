"""Small wrong versions of the tables, to learn whether the invariants would notice."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from ...model.events import Event
from ...model.machine import SOUND, Machine
from ...model.table import OTHERWISE, STAY, Row, Table, ignore


@dataclass(frozen=True)
class Mutant:
    name: str
    kind: str
    table: Table[Any, Event]
    row: Row
    changed: Row | None

    def machine(self) -> Machine:
        """The changed row comes first, so that it wins where guards now overlap.

        Whatever no row decides any more is ignored: only an invariant may catch a mutant.
        """
        table = self.table
        rows = [self.changed] if self.changed else []
        rows += [row for row in table.rows if row is not self.row]
        rows.append(ignore(OTHERWISE, table.events, why="No row is left for this."))
        return replace(SOUND, **{table.name: Table(table.name, table.states, table.ends, rows)})


def mutants() -> list[Mutant]:
    return [
        Mutant(f"{_name(table, row)}: {change}", change.split()[0], table, row, changed)
        for table in SOUND.tables
        for row in table.rows
        if row.kind == "move"
        for change, changed in _changes(table, row)
    ]


def _name(table: Table[Any, Event], row: Row) -> str:
    """It survives the renumbering of rows."""
    guards = [*(g.__name__ for g in row.when), *(f"!{g.__name__}" for g in row.unless)]
    return " ".join([table.name, row.sources[0], row.events[0], *guards])


def _changes(table: Table[Any, Event], row: Row) -> Iterator[tuple[str, Row | None]]:
    yield "drop-row", None
    for at, action in enumerate(row.do):
        yield f"drop-effect {action.__name__}", row.but(do=row.do[:at] + row.do[at + 1 :])
    for side in ("when", "unless"):
        guards = getattr(row, side)
        for guard in guards:
            rest = [other for other in guards if other is not guard]
            yield f"drop-guard {guard.__name__}", row.but(**{side: rest})
    for at, (first, second) in enumerate(zip(row.do, row.do[1:], strict=False)):
        swapped = (*row.do[:at], second, first, *row.do[at + 2 :])
        yield f"swap {first.__name__} {second.__name__}", row.but(do=swapped)
    for to in _other_destinations(table, row):
        yield f"redirect {to or 'stay'}", row.but(to=to)


def _other_destinations(table: Table[Any, Event], row: Row) -> list[str | None]:
    """Staying put, going one state too far, and going straight to the end."""
    states = table.states
    following = states[(states.index(row.to or row.sources[0]) + 1) % len(states)]
    same = {row.to, *(row.sources if row.to is STAY and len(row.sources) == 1 else ())}
    return [to for to in dict.fromkeys((STAY, following, table.ends[0])) if to not in same]
