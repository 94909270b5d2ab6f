"""The three coupled tables, to read, change, check and run."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from ..formats.errors import InputError
from ..model import machine as model
from ..model.table import Table
from ..properties.defects import DEFECTS
from ..properties.scenario import FORMAT_VERSION, load_scenario
from ..properties.search.scopes import SCOPES
from ..properties.spec import diagrams, markdown
from ..properties.spec.describe import describe, one_of
from . import _figures, _rows
from ._arguments import given_limit, given_seed
from ._checks import Check
from ._differences import Diff
from ._figures import Figure
from ._monitoring import Criteria, OwnInvariant
from ._rows import Row
from ._runs import Run, checked
from ._searching import search_scope
from ._setups import OwnJob, Setup, given_jobs
from ._simulations import Simulation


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
        table, wanted = self._table(row.table), _rows.by_names(row)
        old = next((one for one in table.rows if _rows.public(row.table, one) == wanted), None)
        if old is None:
            raise InputError("this machine does not have the row to replace")
        if any(one.table != row.table for one in new):
            raise InputError(f"a {row.table} row can be replaced only by {row.table} rows")
        versions, states = (getattr(model.SOUND, row.table), table), _rows.states_made_by(new)
        changed = table.replacing(old, *(_rows.real(one, versions, states) for one in new))
        machine, tables = Machine(), dict[str, Any]({row.table: changed})
        machine._real = replace(self._real, **tables)
        return machine

    def diff(self, other: "Machine | None" = None, *, time_limit: float | None = 30) -> Diff:
        """What this machine lacks (-) or adds (+), against `other` or the sound one."""
        if not isinstance(other, Machine | None):
            raise InputError("diff takes another Machine")
        return Diff(self._real, other._real if other else model.SOUND, given_limit(time_limit))

    def check(
        self,
        scope: str = "small",
        *,
        invariants: Iterable[OwnInvariant] = (),
        time_limit: float | None = None,
        waive: Iterable[str] = (),
        job: OwnJob | None = None,
    ) -> Check:
        """Search every interleaving, for the built-in invariants and any of your own.

        Changed rows are also searched wherever else they make a difference. With `job`, a job file
        or an allocation as in a scenario, only its shape is searched.
        """
        criteria, scope = Criteria.given(invariants, waive), one_of(SCOPES, scope, "scope")
        placements = given_jobs(None if job is None else [job])
        searched = search_scope(self._real, criteria, scope, placements, given_limit(time_limit))
        return Check(self._real, scope, searched, criteria)

    def simulate(
        self,
        examples: int = 300,
        *,
        seed: int | None = None,
        invariants: Iterable[OwnInvariant] = (),
        jobs: Iterable[OwnJob] | None = None,
        faults: Iterable[str] | None = None,
        waive: Iterable[str] = (),
    ) -> Simulation:
        """Make random runs, for the built-in invariants and any of your own.

        `jobs` are job files, or allocations as in a scenario. Without them, Hypothesis draws some.
        `faults` names the only ones that may happen, and each of them must.
        """
        seed = given_seed(examples, seed)
        from ..properties.random.simulate import simulate  # Hypothesis is slow to import.

        setup = Setup(self._real, Criteria.given(invariants, waive), jobs, faults)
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
        waive: Iterable[str] = (),
    ) -> Run:
        """Take the steps of another run, or of a scenario, passing over those that cannot happen.

        A run brings the invariants that it was checked against, and those that were waived.
        """
        criteria = Criteria.given(invariants, waive)
        if not isinstance(steps, Run):
            found = (
                checked(steps) if isinstance(steps, Mapping) else load_scenario(os.fspath(steps))
            )
            return Run(self._real, found, criteria)
        scenario = steps._scenario
        if steps._machine != self._real:  # With other rows, those steps need not be a loop.
            scenario = scenario._replace(loop_from=None)
        return Run(self._real, scenario, steps._criteria.beside(criteria))

    def _table(self, name: str) -> Table[Any, Any]:
        tables = {table.name: table for table in self._real.tables}
        return tables[one_of(tables, name, "table that can be changed")]


def invariants() -> Figure:
    """The invariants, each with its sentence."""
    return Figure(markdown.invariants_table())
