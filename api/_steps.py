"""From a user's words for a step to the one possible step that they mean."""

from collections.abc import Sequence
from typing import Any

from ..formats.errors import InputError
from ..properties.scenario import step_json
from ..properties.spec.describe import one_of
from ..properties.steps import TURNS, Do, Step


def step_arguments(step: Step) -> dict[str, Any]:
    return step_json(step) | {"do": str(step.do)}


def chosen_step(
    options: Sequence[Step],
    do: str,
    task: str | None,
    value: int | None,
    alloc: str | None,
    crash_after: int | None,
) -> Step:
    kind = Do(one_of(Do, do, "step"))
    if crash_after is not None and kind not in TURNS:
        raise InputError(f"the agent does not act in {do!r}, so `crash_after` does not apply")
    if kind is Do.WAIT:
        return Step(kind, alloc, task, value or 1)
    return _fitting(options, Step(kind, alloc, task, value))._replace(crash_after=crash_after)


def _fitting(options: Sequence[Step], wanted: Step) -> Step:
    possible = [step for step in options if step.do is wanted.do]
    if not possible:
        kinds = ", ".join(dict.fromkeys(step.do for step in options))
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


def _arguments(step: Step) -> str:
    return ", ".join(f"{key}={value!r}" for key, value in list(step_json(step).items())[1:])
