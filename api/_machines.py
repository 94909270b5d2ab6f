"""The three coupled tables, to read, change, check and run."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from difflib import SequenceMatcher
from typing import Any

from ..formats.errors import InputError
from ..model import machine as model
from ..model.table import Table
from ..properties.defects import DEFECTS
from ..properties.scenario import FORMAT_VERSION, load_scenario
from ..properties.search.check import check
from ..properties.search.explore import Limits
from ..properties.search.scopes import SCOPES
from ..properties.spec import diagrams, markdown
from ..properties.spec.describe import RowText, describe, one_of
from . import _figures, _rows
from ._checks import Check
from ._figures import Figure
from ._monitoring import ExtraMonitors, OwnInvariant, changed_rows, named
from ._rows import Row
from ._runs import Run, checked
from ._setups import OwnJob, Setup, given_seed
from ._simulations import Simulation

_MOST_STATES = {"small": 100_000, "default": 2_000_000, "large": 10_000_000}
"""In one configuration. Changed rows can make the states endless."""


class Machine:
    """The node, allocation and task tables: sound, or with one of Nomad's bugs put back.

    It never changes: `replace` gives a new one.
    """

    def __init__(self, defect: str | None = None) -> None:
        self._real = model.SOUND
        if defect is not None:
            self._real = DEFECTS[one_of(DEFECTS, defect, "defect")].machine

    def __repr__(self) -> str:
        sizes = (f"{len(table.rows)} {table.name} rows" for table in self._real.tables)
        return f"<Machine of {', '.join(sizes)}>"

    def states(self, table: str) -> Figure:
        """One table's states, with what Nomad shows for each."""
        return Figure(markdown.states_table(describe(table, self._real)))

    def table(self, table: str, part: str | None = None) -> Figure:
        """One table's rows with their reasons, or those of one part of it."""
        return Figure(markdown.rows_table(describe(table, self._real), part))

    def diagram(self, table: str, part: str | None = None) -> Figure:
        """The rows of one part that change state, drawn. The default is the normal path."""
        text = describe(table, self._real)
        drawing = diagrams.draw(text, part or text.parts[0])
        if not drawing.arrows:
            raise InputError(f"no row of {part!r} changes state: there is nothing to draw")
        return _figures.diagram(drawing)

    def row(self, table: str, state: str, event: str, *, uses: str | None = None) -> Row:
        """The one row for a state and event. Among several, name a guard or action it `uses`.

        A guard that must not hold is written `"not guard"`, as in the spec.
        """
        real = self._table(table)
        one_of(real.states, state, f"state of the {table} machine")
        one_of(real.events, event, f"event of the {table} machine")
        on_event = [row for row in describe(table, self._real).rows if event in row.events]
        rows = [row for row in on_event if state in row.states]
        rows = rows or [row for row in on_event if not row.states]
        fitting = [row for row in rows if uses is None or uses in (*row.guards, *row.do)]
        if len(fitting) != 1:
            choices = "".join(f"\n  {row}" for row in fitting or rows)
            raise InputError(f"{len(fitting)} rows fit; choose one with `uses`:{choices}")
        return _rows.public(table, real.rows[fitting[0].number - 1])

    def replace(self, row: Row, *new: Row) -> "Machine":
        """A machine with the `new` rows where `row` stood. With none, `row` is dropped."""
        if not all(isinstance(one, Row) for one in (row, *new)):
            raise InputError("replace takes rows, such as `Machine.row` gives")
        table = self._table(row.table)
        old = next((one for one in table.rows if _rows.public(row.table, one) == row), None)
        if old is None:
            raise InputError("this machine does not have the row to replace")
        if any(one.table != row.table for one in new):
            raise InputError(f"a {row.table} row can be replaced only by {row.table} rows")
        versions, states = (getattr(model.SOUND, row.table), table), _rows.states_made_by(new)
        changed = table.replacing(old, *(_rows.real(one, versions, states) for one in new))
        machine, tables = Machine(), dict[str, Any]({row.table: changed})
        machine._real = replace(self._real, **tables)
        return machine

    def diff(self, other: "Machine | None" = None) -> Figure:
        """The rows that this machine lacks (-) or adds (+), against `other` or the sound one."""
        base = other._real if other else model.SOUND
        blocks = []
        for table in self._real.tables:
            old, new = describe(table.name, base).rows, describe(table.name, self._real).rows
            if cells := list(_changes(old, new)):
                headings = (f"{table.name.capitalize()} row", *markdown.ROW_HEADINGS[1:])
                blocks.append(markdown.table(headings, cells))
        return Figure("\n\n".join(blocks) or "The tables are the same.")

    def check(
        self,
        scope: str = "small",
        *,
        invariants: Iterable[OwnInvariant] = (),
        time_limit: float | None = None,
    ) -> Check:
        """Search every interleaving, for the built-in invariants and any of your own."""
        own = named(invariants)
        extra = ExtraMonitors(self._real, own)
        extra.machine.untried.update(changed_rows(self._real))
        configurations = SCOPES[one_of(SCOPES, scope, "scope")]
        limits = Limits(time_limit, _MOST_STATES[scope])
        result = check(configurations, extra.machine, limits=limits, own_monitor=extra.check)
        # The small scope has no lifecycle roles and few requests, so a change can lie outside it.
        untried = list(extra.machine.untried) if scope == "small" else []
        return Check(self._real, scope, result, own, untried)

    def simulate(
        self,
        examples: int = 300,
        *,
        seed: int | None = None,
        invariants: Iterable[OwnInvariant] = (),
        jobs: Iterable[OwnJob] | None = None,
        faults: Iterable[str] | None = None,
    ) -> Simulation:
        """Make random runs, for the built-in invariants and any of your own.

        `jobs` are job files, or allocations as in a scenario. Without them, Hypothesis draws some.
        `faults` names the only ones that may happen, and each of them must.
        """
        seed = given_seed(examples, seed)
        from ..properties.random.simulate import simulate  # Hypothesis is slow to import.

        setup = Setup(self._real, invariants, jobs, faults)
        campaign = simulate(setup.open_world, seed=seed, examples=examples, jobs=setup.jobs)
        return Simulation(setup, campaign)

    def start(self, *tasks: str | Mapping[str, Any], **group: Any) -> Run:
        """A run of no steps yet, with one allocation, `a`. A task is a name, or its settings."""
        listed = [{"name": task} if isinstance(task, str) else task for task in tasks]
        allocations = [{"id": "a", **group, "tasks": listed}]
        return self.play({"version": FORMAT_VERSION, "allocations": allocations, "steps": []})

    def play(
        self,
        steps: Run | Mapping[str, Any] | str | os.PathLike[str],
        *,
        invariants: Iterable[OwnInvariant] = (),
    ) -> Run:
        """Take the steps of another run, or of a scenario, passing over those that cannot happen.

        A run brings the invariants that it was checked against.
        """
        own = named(invariants)
        if not isinstance(steps, Run):
            found = (
                checked(steps) if isinstance(steps, Mapping) else load_scenario(os.fspath(steps))
            )
            return Run(self._real, found, own)
        scenario = steps._scenario
        if steps._machine != self._real:  # With other rows, those steps need not be a loop.
            scenario = scenario._replace(loop_from=None)
        return Run(self._real, scenario, steps._own | own)

    def _table(self, name: str) -> Table[Any, Any]:
        tables = {table.name: table for table in self._real.tables}
        return tables[one_of(tables, name, "table that can be changed")]


def invariants() -> Figure:
    """The invariants, each with its sentence."""
    return Figure(markdown.invariants_table())


def _changes(old: tuple[RowText, ...], new: tuple[RowText, ...]) -> Iterator[list[str]]:
    matcher = SequenceMatcher(None, [*map(str, old)], [*map(str, new)], autojunk=False)
    for tag, old_from, old_to, new_from, new_to in matcher.get_opcodes():
        if tag != "equal":
            removed, added = old[old_from:old_to], new[new_from:new_to]
            yield from (_marked("-", row, added, "del") for row in removed)
            yield from (_marked("+", row, removed, "ins") for row in added)


def _marked(sign: str, row: RowText, others: tuple[RowText, ...], tag: str) -> list[str]:
    """The row's cells, with a mark on each guard and action that none of the `others` has."""
    theirs = {name for other in others for name in (*other.guards, *other.do)}

    def marked(names: Iterable[str]) -> str:
        return ", ".join(name if name in theirs else f"<{tag}>{name}</{tag}>" for name in names)

    number, states, events, _, to, _, why = markdown.row_cells(row)
    return [
        f"**{sign}**&nbsp;{number}",
        states,
        events,
        marked(row.guards),
        to,
        marked(row.do),
        why,
    ]
