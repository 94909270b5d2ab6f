"""Whether tasks start at all, and whether they start and stop in their order."""

from math import inf

from .....model.specs import Role, TaskSpec
from .....model.status import TaskState
from ....steps import Do
from . import causes
from .history import EARLY, NEVER, Between, Duty, Findings, SeenHistory, SeenRun


def start_completes(seen: SeenHistory) -> Findings:
    ending = causes.group_may_end(seen)
    # After these a supervisor may go through the order again, and no start has a fixed time.
    kinds = *causes.RESTARTS, Do.FAIL_CHECK, Do.REBOOT, Do.CRASH_KEEPER
    upsets = (step.earliest for step in seen.taken(*kinds) if not step.task)
    upset = min(upsets, default=inf) if len(seen.group.tasks) > 1 else inf
    for spec in seen.group.tasks:
        if spec.role is not Role.POSTSTOP:
            due = seen.start_due(spec, _turn(seen, spec), 0)
            done = min(_first_start(seen, spec).earliest, ending, upset)
            yield Duty(f"{spec.name} neither starts nor fails", due, done)
    for run in seen.runs if seen.has_status else ():
        shown = seen.first_shown(run.spec, run.start.earliest, other_than=TaskState.PENDING)
        asked = (step.earliest for step in causes.requests_for(seen, run, *causes.RESTARTS))
        done = min(shown, run.end.earliest, causes.let_go(seen, run), ending, *asked)
        message = f"{run.spec.name} runs, but stays reported pending"
        yield Duty(message, seen.due(run.start.latest, 0), done)


def _turn(seen: SeenHistory, spec: TaskSpec) -> float:
    """From when nothing has stood in the way of its first start."""
    times = [step.latest for step in seen.taken(Do.PLACE)] or [inf]
    times += [seen.previous.finished] if seen.previous else []
    for other in _before(seen, spec):
        # It may have failed again before the supervisor saw it run, so only its last run counts.
        last = [run for run in seen.runs_of(other.name) if _readiness(run) != NEVER][-1:]
        is_down = last and last[0].exit and not last[0].has_done_its_work
        times.append(_readiness(last[0]).latest if last and not is_down else inf)
    return max(times)


def _before(seen: SeenHistory, spec: TaskSpec) -> list[TaskSpec]:
    role = {Role.MAIN: Role.PRESTART, Role.POSTSTART: Role.MAIN}.get(spec.role)
    return [other for other in seen.group.tasks if other.role is role]


def _readiness(run: SeenRun) -> Between:
    """When this run let those start that wait for it."""
    if run.spec.role is Role.MAIN or run.spec.sidecar:
        return run.start
    return run.end if run.has_done_its_work else NEVER


def _first_start(seen: SeenHistory, spec: TaskSpec) -> Between:
    return next((run.start for run in seen.runs_of(spec.name)), NEVER)


def lifecycle_order(seen: SeenHistory) -> Findings:
    for run in seen.runs:
        name, by = run.spec.name, run.start.latest + EARLY
        for other in _before(seen, run.spec):
            if all(_readiness(each).earliest > by for each in seen.runs_of(other.name)):
                yield f"{name} started before {other.name} ({other.role}) was ready"
        if run.spec.role is Role.POSTSTOP:
            for alive in _alive_at(seen, run.start):
                yield f"{name} (poststop) started before {alive.spec.name} was dead"
        for alive in _alive_at(seen.previous, run.start) if seen.previous else ():
            yield f"{name} started while {alive.spec.name} of the replaced allocation still ran"
        yield from _stops_in_its_turn(seen, run)
    yield from _poststop_tasks_run(seen)


def _stops_in_its_turn(seen: SeenHistory, run: SeenRun) -> Findings:
    spec = run.spec
    kinds = {cause.do for cause in causes.stop_causes(seen, run)}
    if causes.is_judged_stop(seen, run) and kinds == {Do.STOP} and not spec.leader:
        for other in (each.spec for each in _alive_at(seen, run.stopped)):
            if other.leader or (spec.sidecar and not other.sidecar):
                yield f"{spec.name} was signalled while {other.name}, which stops first, still ran"


def _poststop_tasks_run(seen: SeenHistory) -> Findings:
    # A run that was cut short, or that could not begin, may not have been seen.
    excuses = seen.taken(Do.REBOOT, Do.CRASH_KEEPER) or causes.failed_starts(seen)
    if seen.finished < inf and seen.runs and not excuses:
        for spec in seen.group.tasks:
            if spec.role is Role.POSTSTOP and not seen.runs_of(spec.name):
                yield f"the allocation is reported finished, and {spec.name} (poststop) never ran"


def _alive_at(seen: SeenHistory, when: Between) -> list[SeenRun]:
    """But for poststop tasks, and those that a crash has let the supervisor give up."""
    return [
        run
        for run in seen.runs
        if run.spec.role is not Role.POSTSTOP
        and run.start.latest < when.earliest
        and min(run.end.earliest, causes.let_go(seen, run)) > when.latest + EARLY
    ]
