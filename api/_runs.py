"""A run: some steps in the simulated world, and what came of them."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from ..formats.errors import InputError
from ..model.events import On
from ..model.machine import Machine
from ..properties.reports import story
from ..properties.scenario import Scenario, parse_scenario, step_json
from ..properties.spec import markdown
from ..properties.spec.describe import describe_row, one_of
from ..properties.steps import TURNS, Do, Step
from ._figures import Figure
from ._film import Frame, Still, film
from ._timeline import NOT_POSSIBLE, timeline
from ._trials import OwnInvariant, sentence
from ._verdicts import HOLDS, VIOLATED, Judged
from ._views import Allocation


class Run(Judged):
    """Steps that the real agent has taken in the simulated world. It never changes.

    Its verdict covers the steps and a calm after them, in which all that is owed must be paid.
    A notebook shows its last step.
    """

    def __init__(
        self,
        machine: Machine,
        scenario: Scenario,
        own: dict[str, OwnInvariant],
        about: str | None = None,
    ) -> None:
        self._machine, self._scenario, self._own, self._about = machine, scenario, own, about
        self._film = film(scenario, machine, own)

    @property
    def verdict(self) -> str:
        return VIOLATED if self.broken else HOLDS

    @property
    def broken(self) -> tuple[str, ...]:
        return self._film.broken

    @property
    def allocations(self) -> Mapping[str, Allocation]:
        """By ID, as they stand after the last step."""
        return {one.id: one for one in self._film.stills[-1].allocations}

    def options(self) -> list[dict[str, Any]]:
        """The steps that are possible next, each as keyword arguments for `step`."""
        return [step_json(step) | {"do": str(step.do)} for step in self._film.options]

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
        kind = Do(one_of(Do, do, "step"))
        if crash_after is not None and kind not in TURNS:
            raise InputError(f"the agent does not act in {do!r}, so `crash_after` does not apply")
        if kind is Do.WAIT:
            step = Step(kind, alloc, task, value or 1)
        else:
            step = self._choose(Step(kind, alloc, task, value))
        steps = [*map(step_json, self._scenario.steps), step_json(step)]
        steps[-1]["crash_after"] = crash_after
        longer = checked(self.to_json() | {"steps": steps, "loop_from": None})
        return Run(self._machine, longer, self._own)

    def timeline(self) -> Figure:
        """A picture of the whole run, with what the node believes beside what is true."""
        return Figure(str(self), svg=timeline(self._title(), self._cast(), self._story()))

    def to_json(self) -> dict[str, Any]:
        """The run as a scenario file holds it, for `Machine.play` or `allocward simulate`."""
        plain: dict[str, Any] = json.loads(self._scenario.to_json())
        return plain

    def __str__(self) -> str:
        lines = [self._title(), *(f"  {line}" for line in self._cast())]
        for told, _ in self._story():
            lines.append(f"{told.label:>5} {told.sentence}" + f" {NOT_POSSIBLE}" * (not told.taken))
            lines += (f"        {consequence}" for consequence in told.consequences)
            lines += (f"      ! {one.invariant}: {one.message}" for one in told.violations)
        return "\n".join(lines)

    def _choose(self, wanted: Step) -> Step:
        possible = [step for step in self._film.options if step.do is wanted.do]
        if not possible:
            kinds = ", ".join(dict.fromkeys(step.do for step in self._film.options))
            raise InputError(f"'{wanted.do}' is not possible now; these are: {kinds}")
        if wanted.do is Do.EXIT:  # with any code
            possible = [step._replace(value=wanted.value or 0) for step in possible]
        fitting = [
            step
            for step in dict.fromkeys(possible)
            if all(mine in (None, theirs) for mine, theirs in zip(wanted, step, strict=True))
        ]
        if len(fitting) > 1 and wanted.task is None:  # No task means the whole allocation.
            fitting = [step for step in fitting if step.task is None] or fitting
        if len(fitting) != 1:
            choices = "; ".join(dict.fromkeys(map(_arguments, fitting or possible)))
            raise InputError(f"{len(fitting)} '{wanted.do}' steps fit; choose from: {choices}")
        return fitting[0]

    def _title(self) -> str:
        names = [self._about] if self._about else self.broken
        said = (f"{name} is broken. {sentence(name, self._own)}".strip() for name in names)
        return " ".join(said) or "Every invariant holds in this run."

    def _cast(self) -> list[str]:
        return [story.describe_placement(one) for one in self._scenario.placements]

    def _story(self) -> list[Frame]:
        """A counterexample shows its own invariant alone, and ends where that is broken."""
        frames = []
        for told, after in self._film.frames:
            wrongs = [one for one in told.violations if self._about in (None, one.invariant)]
            if not told.routine:
                frames.append(Frame(told._replace(violations=wrongs), after))
            if wrongs and self._about:
                break
        return frames

    def _repr_markdown_(self) -> str:
        return "\n\n".join(self._last_step())

    def _last_step(self) -> Iterator[str]:
        if not self._scenario.steps:
            yield from map(markdown.escaped, self._cast())
            return
        told, after = self._film.frames[-2]
        yield f"**{told.label} {markdown.escaped(told.sentence)}**"
        if rows := list(self._fired(after)):
            yield markdown.table(("Row", "On", "To", "Do", "Why"), rows)
        wrongs = (
            f"**{one.invariant}: {markdown.escaped(one.message)}**" for one in told.violations
        )
        yield "\n".join(f"- {one}" for one in (*map(markdown.escaped, told.consequences), *wrongs))
        yield " ".join(markdown.escaped(_standing(one)) for one in after.allocations)

    def _fired(self, after: Still) -> Iterator[list[str]]:
        """Without the rows that only pass an event down, or find that nothing is owed."""
        places = {
            id(row): (table.name, number)
            for table in self._machine.tables
            for number, row in enumerate(table.rows, 1)
        }
        for row in after.fired:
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


def _arguments(step: Step) -> str:
    return ", ".join(f"{key}={value!r}" for key, value in list(step_json(step).items())[1:])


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
