"""Mutants of a table's rows: each drops, swaps or redirects one thing in one row."""

from functools import partial

from allocward.model.table import STAY

from .mutant import Mutant, table_with


def row_mutants(tables):
    return [
        Mutant(
            f"{_name(table, row)}: {change}",
            change.split()[0],
            f"{table.name} rows",
            (row,),
            partial(_tables, table, row, changed),
        )
        for table in tables
        for row in table.rows
        if row.kind == "move"
        for change, changed in _changes(table, row)
    ]


def _tables(table, old, new):
    """The changed row comes first, so that it wins where guards now overlap."""
    others = [row for row in table.rows if row is not old]
    return {table.name: table_with(table, [new, *others] if new else others)}


def _name(table, row):
    """It survives the renumbering of rows."""
    guards = [*(g.__name__ for g in row.when), *(f"!{g.__name__}" for g in row.unless)]
    return " ".join([table.name, row.sources[0], row.events[0], *guards])


def _changes(table, row):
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


def _other_destinations(table, row):
    """Staying put, going one state too far, and going straight to the end."""
    states = table.states
    following = states[(states.index(row.to or row.sources[0]) + 1) % len(states)]
    same = {row.to, *(row.sources if row.to is STAY and len(row.sources) == 1 else ())}
    return [to for to in dict.fromkeys((STAY, following, table.ends[0])) if to not in same]
