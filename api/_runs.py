"""A run: some steps in the simulated world, and what came of them."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..formats.errors import InputError
from ..model.events import On
from ..model.machine import Machine
from ..model.table import Row
from ..properties.play import play
from ..properties.reports import story
from ..properties.reports.timeline import timeline
from ..properties.scenario import Scenario, parse_scenario, step_json
from ..properties.search.endings import find_endings
from ..properties.search.watched import WELL_FORMED
from ..properties.spec import markdown
from ..properties.spec.describe import describe_row
from ._arguments import given_faults, given_limit
from ._endings import Endings
from ._figures import Figure
from ._monitoring import Criteria, ExtraMonitors
from ._steps import chosen_step, step_arguments
from ._timeline import cells
from ._verdicts import HOLDS, INCONCLUSIVE, VIOLATED, WithVerdict
from ._views import Allocation, view


class Run(WithVerdict):
    """Steps that the real agent has taken in the simulated world. It never changes.

    Its verdict covers the steps and a settling phase after them, in which every obligation must
    be met. A notebook shows its last step.
    """

    def __init__(
        self,
        machine: Machine,
        scenario: Scenario,
        criteria: Criteria,
        about: str | None = None,
    ) -> None:
        self._machine, self._scenario, self._about = machine, scenario, about
        self._criteria, extra = criteria, ExtraMonitors(machine, criteria)
        self._recording = play(scenario, extra.machine, extra.attach)

    @property
    def verdict(self) -> str:
        return (
            VIOLATED if self.broken else INCONCLUSIVE if self._recording.skipped_faults else HOLDS
        )

    @property
    def broken(self) -> tuple[str, ...]:
        return tuple(sorted(self._in_order()))

    @property
    def waived(self) -> tuple[str, ...]:
        """The invariants that do not count towards the verdict."""
        return self._criteria.waived

    @property
    def allocations(self) -> Mapping[str, Allocation]:
        """By ID, as they stand after the last step."""
        after = self._recording.in_detail[len(self._scenario.steps)].after
        return {case.alloc: view(case) for case in after.cases}

    def options(self) -> list[dict[str, Any]]:
        """The steps that are possible next, each as keyword arguments for `step`."""
        return [step_arguments(step) for step in self._recording.options]

    def step(
        self,
        do: str,
        task: str | None = None,
        value: int | None = None,
        *,
        alloc: str | None = None,
        crash_after: int | None = None,
    ) -> "Run":
        """This run and one more step. What only one of the `options` fits may be left out."""
        step = chosen_step(self._recording.options, do, task, value, alloc, crash_after)
        steps = [*map(step_json, self._scenario.steps), step_json(step)]
        longer = checked(self.to_json() | {"steps": steps, "loop_from": None})
        return Run(self._machine, longer, self._criteria)

    def endings(
        self, *, exits: bool = False, faults: Iterable[str] = (), time_limit: float | None = None
    ) -> "Endings[Run]":
        """Every distinct way in which it can end, in whatever order things take their course.

        With `exits`, tasks may also exit by themselves. One of the `faults` may also happen.
        """
        extra = ExtraMonitors(self._machine, self._criteria)
        found = find_endings(
            self._scenario,
            extra.machine,
            extra.attach if self._criteria.own else extra.attach_without_counts,
            exits=exits,
            faults=given_faults(faults) or (),
            seconds=given_limit(time_limit),
        )
        runs = [Run(self._machine, each.scenario, self._criteria) for each in found.endings]
        stories = [
            story.ending_text(number, each.summary, run._recording, len(self._scenario.steps))
            for number, (each, run) in enumerate(zip(found.endings, runs, strict=True), 1)
        ]
        return Endings(found, runs, stories)

    def timeline(self) -> Figure:
        """A picture of the whole run, with what the node believes beside what is true."""
        told = story.shown(self._recording, self._about)
        grid = [list(cells(each.result.after)) for each in told]
        return Figure(str(self), svg=timeline(self._title(), self._placements(), told, grid))

    def to_json(self) -> dict[str, Any]:
        """The run as a scenario file holds it, for `Machine.play` or `allocward simulate`."""
        plain: dict[str, Any] = json.loads(self._scenario.to_json())
        return plain

    def __str__(self) -> str:
        told = story.shown(self._recording, self._about)
        return story.as_text(self._title(), self._placements(), told)

    def _in_order(self) -> list[str]:
        return [WELL_FORMED] if self._recording.breaks(WELL_FORMED) else self._recording.broken

    def _title(self) -> str:
        if not (names := [self._about] if self._about else self._in_order()):
            skipped = "; ".join(self._recording.skipped_faults)
            holds = f"Every invariant holds in this run{self._criteria.exception}."
            return f"Inconclusive: {skipped}." if skipped else holds
        first, *later = names
        said = f"{first} is broken.", self._criteria.sentence(first), story.describe_later(later)
        return " ".join(filter(None, said))

    def _placements(self) -> list[str]:
        return [story.describe_placement(one) for one in self._scenario.placements]

    def _repr_markdown_(self) -> str:
        return "\n\n".join(self._last_step())

    def _last_step(self) -> Iterator[str]:
        if not self._scenario.steps:
            yield from map(markdown.escaped, self._placements())
            return
        told = story.tell(self._recording)[-2]
        yield f"**{told.label} {markdown.escaped(told.sentence)}**"
        if rows := list(self._fired(told.result.fired)):
            yield markdown.table(("Row", "On", "To", "Do", "Why"), rows)
        broken = (
            f"**{one.invariant}: {markdown.escaped(one.message)}**" for one in told.violations
        )
        yield "\n".join(f"- {one}" for one in (*map(markdown.escaped, told.consequences), *broken))
        yield " ".join(markdown.escaped(_standing(one)) for one in self.allocations.values())

    def _fired(self, rows: list[Row]) -> Iterator[list[str]]:
        """Without the rows that only pass an event down, or find that nothing is to be done."""
        places = {
            id(row): (table.name, number)
            for table in self._machine.tables
            for number, row in enumerate(table.rows, 1)
        }
        for row in rows:
            if (row.kind, On.REVIEW in row.events) == ("ignore", True):
                continue
            if (row.kind, On.INWARD in row.events) != ("move", True):
                name, number = places[id(row)]
                _, _, on, _, to, do, why = markdown.row_cells(describe_row(name, number, row))
                yield [f"{name}&nbsp;{number}", on, to, do, why]


def checked(scenario: Mapping[str, Any]) -> Scenario:
    try:
        data = json.dumps(dict(scenario)).encode()
    except (TypeError, ValueError) as error:
        raise InputError(f"this run is not a scenario: {error}") from error
    return parse_scenario(data, "this run")


def _standing(allocation: Allocation) -> str:
    def both(state: str | None, shown: str | None) -> str:
        return f"{state}" + f" (shown as {shown})" * (state != shown)

    if allocation.node_state == "unknown":
        return f"The node knows nothing of allocation {allocation.id}."
    own = both(allocation.state or allocation.node_state, allocation.shown)
    tasks = (
        f"; {t.name} is {both(t.state, t.shown)}" for t in allocation.tasks.values() if t.state
    )
    return f"Now allocation {allocation.id} is in {own}{''.join(tasks)}."
