"""Cutting a failing scenario down to what the failure needs.

It works on the scenario, not on Hypothesis's choices, so it serves every world and every source
of scenarios, and takes far fewer runs: that counts when each run starts real processes.
"""

from collections.abc import Callable, Iterator

from ...model.specs import GroupSpec, Role, TaskSpec
from ..scenario import Scenario
from ..steps import Placement

MAIN_NAMES = ("web", "worker")


def shrink(
    scenario: Scenario,
    fails: Callable[[Scenario], bool],
    max_runs: int = 3000,
    *,
    keep_jobs: bool = False,
) -> Scenario:
    """With `keep_jobs`, only steps and whole allocations go, so that a user knows what is left."""
    tried = {scenario}

    def first_to_fail(candidates: Iterator[Scenario]) -> Scenario | None:
        for candidate in candidates:
            if candidate not in tried and len(tried) <= max_runs:
                tried.add(candidate)
                if fails(candidate):
                    return candidate
        return None

    before = None
    while scenario != before:
        before = scenario
        for simplify in (*_OF_STEPS, *(() if keep_jobs else _OF_JOBS)):
            while smaller := first_to_fail(simplify(scenario)):
                scenario = smaller
    return scenario


def _fewer_steps(scenario: Scenario) -> Iterator[Scenario]:
    steps = scenario.steps
    size = len(steps) // 2
    while size:
        for start in range(len(steps) - size, -1, -size if size > 2 else -1):
            yield scenario._replace(steps=steps[:start] + steps[start + size :])
        size = 2 if size == 3 else size // 2


def _plainer_steps(scenario: Scenario) -> Iterator[Scenario]:
    steps = scenario.steps
    for at, step in enumerate(steps):
        for plainer in (step._replace(crash_after=None), step._replace(pid=None)):
            yield scenario._replace(steps=(*steps[:at], plainer, *steps[at + 1 :]))


def _fewer_allocations(scenario: Scenario) -> Iterator[Scenario]:
    for gone in scenario.placements if len(scenario.placements) > 1 else ():
        placements = tuple(
            placement._replace(previous=None) if placement.previous == gone.id else placement
            for placement in scenario.placements
            if placement is not gone
        )
        yield Scenario(placements, tuple(s for s in scenario.steps if s.alloc != gone.id))


def _plainer_groups(scenario: Scenario) -> Iterator[Scenario]:
    placements = scenario.placements
    for at, placement in enumerate(placements):
        for plainer in _plainer_placements(placement):
            names = {None, *(task.name for task in plainer.group.tasks)}
            plainer = plainer._replace(ports=tuple(p for p in plainer.ports if p[0] in names))
            steps = tuple(s for s in scenario.steps if s.alloc != placement.id or s.task in names)
            yield Scenario((*placements[:at], plainer, *placements[at + 1 :]), steps)


def _plainer_placements(placement: Placement) -> Iterator[Placement]:
    group, tasks = placement.group, placement.group.tasks
    for at, task in enumerate(tasks):
        if len(tasks) > 1:
            yield placement._replace(group=group._replace(tasks=tasks[:at] + tasks[at + 1 :]))
        for plainer in _plainer_tasks(task):
            theirs = (*tasks[:at], plainer, *tasks[at + 1 :])
            yield placement._replace(group=group._replace(tasks=theirs))
    yield placement._replace(group=group._replace(stop_after_disconnect=None))
    yield placement._replace(group=group._replace(is_sticky=False))
    yield placement._replace(group=group._replace(has_network=False))
    yield placement._replace(
        group=GroupSpec(tasks, group.shutdown_delay, group.stop_after_disconnect)
    )
    yield placement._replace(group=group._replace(shutdown_delay=0))
    yield placement._replace(ports=())
    yield placement._replace(previous=None)


def _plainer_tasks(task: TaskSpec) -> Iterator[TaskSpec]:
    plain = TaskSpec(task.name)
    yield task._replace(role=plain.role, sidecar=False)
    yield task._replace(leader=False)
    yield task._replace(batch=False)
    yield task._replace(in_container=False, prepare_timeout=0)
    yield task._replace(templates=task.templates[:-1])
    yield task._replace(shutdown_delay=0)
    yield task._replace(kill_signal=plain.kill_signal)
    yield task._replace(restart=task.restart._replace(attempts=0, mode=plain.restart.mode))


def _plainer_names(scenario: Scenario) -> Iterator[Scenario]:
    """A task that has lost its role should not keep a name such as `cleanup`."""
    if len(scenario.placements) > 1:
        return
    (placement,) = scenario.placements
    tasks = placement.group.tasks
    mains = [task.name for task in tasks if task.role is Role.MAIN and not task.leader]
    names = {task.name: task.name for task in tasks} | dict(zip(mains, MAIN_NAMES, strict=False))
    if len(set(names.values())) < len(names):
        return
    group = placement.group._replace(tasks=tuple(t._replace(name=names[t.name]) for t in tasks))
    ports = tuple((names[name], port) for name, port in placement.ports)
    steps = tuple(
        step._replace(alloc=step.alloc and "a", task=step.task and names[step.task])
        for step in scenario.steps
    )
    yield Scenario((Placement("a", group, ports),), steps)


_OF_STEPS = (_fewer_allocations, _fewer_steps, _plainer_steps)
_OF_JOBS = (_plainer_groups, _plainer_names)
