"""The configurations in which a user's own job is searched.

States multiply with each task, so a whole group gets fewer faults than its parts do.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, product

from ...model.specs import Role, TaskSpec
from ..job_placements import smallest_group
from ..steps import Placement
from .configuration import Configuration
from .scopes import unbounded

# For each scope and number of tasks, the faults and requests of each configuration.
_BUDGETS: dict[str, dict[int, tuple[tuple[int, int], ...]]] = {
    "small": {1: ((1, 0), (0, 1)), 2: ((0, 0),)},
    "default": {1: ((2, 0), (1, 1)), 2: ((1, 0), (0, 1))},
    "large": {1: ((3, 0), (2, 1)), 2: ((2, 0), (1, 1))},
    "unbounded": {1: ((0, 0),), 2: ((0, 0),)},
}
MOST_AT_ONCE = {"small": 3, "default": 4, "large": 5, "unbounded": 3}
"""Tasks that run side by side. A group with more is searched in each choice of so many."""
JOB_CUTS = (
    "Each of the job's times is cut to 1 s, and its restart policies to one attempt in 2 s. "
    "A group is searched in the parts that are listed."
)


def configurations_of(
    placements: Sequence[Placement], scope: str, *, names_matter: bool = False
) -> tuple[Configuration, ...]:
    """Groups share no state, so each is searched apart.

    One part stands for all of its shape, unless a user's function could tell them apart by name.
    """
    alike: dict[object, dict[str, Configuration]] = {}
    smallest = [each._replace(group=smallest_group(each.group)) for each in placements]
    for placement in smallest:
        for configuration in _of_group(placement, smallest, scope):
            shape = [each if names_matter else _nameless(each) for each in configuration.placements]
            key = *shape, configuration.faults, configuration.requests
            alike.setdefault(key, {})[configuration.summary] = configuration
    found = (_standing_for(*parts.values()) for parts in alike.values())
    return tuple(sorted(found, key=lambda each: len(each.placements[-1].group.tasks)))


def _standing_for(first: Configuration, *others: Configuration) -> Configuration:
    if not others:
        return first
    more = f" and {len(others) - 1} more" * (len(others) > 1)
    return replace(first, summary=f"{first.summary} (it stands for {others[0].summary}{more})")


def _of_group(
    placement: Placement, placements: Sequence[Placement], scope: str
) -> Iterator[Configuration]:
    tasks = placement.group.tasks
    if placement.previous:
        (previous,) = (each for each in placements if each.id == placement.previous)
        pair = _plainest(previous), _plainest(placement)
        summary = f"{previous.id} and its replacement, each with one main task, without restarts"
        faults = int(scope in ("default", "large"))
        yield Configuration(placement.id, summary, pair, faults, left_alone=(placement.id,))
        return
    has_main = any(task.role is Role.MAIN for task in tasks)
    largest = _largest_parts(tasks, MOST_AT_ONCE[scope])
    for chosen in (*combinations(tasks, 1), *combinations(tasks, 2), *largest):
        if not has_main or any(task.role is Role.MAIN for task in chosen):
            yield from _of_tasks(placement, chosen, scope)


def _largest_parts(tasks: tuple[TaskSpec, ...], most: int) -> Iterator[tuple[TaskSpec, ...]]:
    early = [task for task in tasks if task.role is Role.PRESTART and not task.sidecar]
    late = [task for task in tasks if task.role is Role.POSTSTOP]
    stages = early, [task for task in tasks if task not in early + late], late
    for parts in product(*(combinations(stage, min(len(stage), most)) for stage in stages)):
        yield tuple(task for task in tasks if any(task in part for part in parts))


def _of_tasks(
    placement: Placement, tasks: tuple[TaskSpec, ...], scope: str
) -> Iterator[Configuration]:
    summary = f"{', '.join(task.name for task in tasks)} of group {placement.id}"
    if len(tasks) > 2:
        tasks, summary = tuple(map(_without_restarts, tasks)), f"{summary}, without restarts"
    part = _with_tasks(placement, tasks)
    for faults, requests in _BUDGETS[scope].get(len(tasks), ((0, 0),)):
        configuration = Configuration(placement.id, summary, (part,), faults, requests)
        yield unbounded(configuration) if (scope, len(tasks)) == ("unbounded", 1) else configuration


def _with_tasks(placement: Placement, tasks: tuple[TaskSpec, ...]) -> Placement:
    """The first listens on a port, so that a stranger can take it."""
    return placement._replace(
        group=placement.group._replace(tasks=tasks), ports=((tasks[0].name, 0),)
    )


def _plainest(placement: Placement) -> Placement:
    tasks = placement.group.tasks
    main = next((task for task in tasks if task.role is Role.MAIN), tasks[0])
    return _with_tasks(placement, (_without_restarts(main),))


def _without_restarts(task: TaskSpec) -> TaskSpec:
    return task._replace(restart=task.restart._replace(attempts=0))


def _nameless(placement: Placement) -> object:
    tasks = tuple(task._replace(name="") for task in placement.group.tasks)
    return placement.group._replace(tasks=tasks)
