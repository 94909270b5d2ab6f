"""Whether what the supervisor says of its tasks is true."""

from .....model.events import ClientStatus, Exit
from .....model.specs import Role
from .....model.status import TaskState
from .....model.task_notes import exit_message
from ....steps import Do
from . import causes
from .history import EARLY, Duty, Findings, SeenHistory, SeenRun


def no_phantom(seen: SeenHistory) -> Findings:
    for run in seen.runs if seen.has_status else ():
        shown = seen.first_shown(run.spec, run.end.earliest, other_than=TaskState.RUNNING)
        message = f"{run.spec.name} stays reported as running, but is gone"
        yield Duty(message, seen.due(run.end.latest, 0), min(shown, run.next_start.earliest))


def history_append_only(seen: SeenHistory) -> Findings:
    for task in seen.rewritten:
        yield f"recorded events of {task} were lost or changed"


def true_exit_status(seen: SeenHistory) -> Findings:
    for spec in seen.group.tasks:
        yield from _exits_are_real(seen, spec.name)
    yield from _the_end_is_real(seen)


def has_told_an_exit(seen: SeenHistory) -> bool:
    """One that could be held against the truth."""
    return any(
        event.exit and event.exit.code is not None and run.end.earliest <= time + EARLY
        for time, event in seen.recorded
        for run in seen.runs_of(event.task)
    )


def _exits_are_real(seen: SeenHistory, task: str) -> Findings:
    """A history is capped and may have gaps, so each exit need only be that of some later run."""
    runs = seen.runs_of(task)
    for time, event in seen.recorded:
        if event.task != task or (told := event.exit) is None:
            continue
        ended = [run for run in runs if run.end.earliest <= time + EARLY]
        sure = [run for run in ended if not causes.end_may_be_unknown(seen, run)]
        if told.code is None:
            if sure and not any(causes.end_may_be_unknown(seen, run) for run in runs):
                yield f"the exit status of {task} is said to be unknown, but it could be known"
        elif fitting := next((run for run in ended if _agrees(told, run)), None):
            runs = runs[runs.index(fitting) + 1 :]
        elif sure and (real := sure[-1].exit):
            yield f"{task} ended with {exit_message(real)}, not {exit_message(told)}"
            return


def _agrees(told: Exit, run: SeenRun) -> bool:
    real = run.exit
    assert real
    is_same = told.signal == real.signal if told.signal else told.code == real.code
    return is_same and (told.oom == real.oom or run.limit_was_the_rigs)


def _the_end_is_real(seen: SeenHistory) -> Findings:
    statuses = {report.status for _, report in seen.reports}
    last = [run for run in seen.runs if not run.following]
    was_killed = any(run.stop_signals and not causes.stop_causes(seen, run) for run in last)
    has_failed = was_killed or any(causes.may_have_failed(seen, run) for run in last)
    if ClientStatus.FAILED in statuses and not (has_failed or causes.failed_starts(seen)):
        yield "the allocation is reported failed, but no task failed"
    has_leader = any(spec.leader for spec in seen.group.tasks)
    ends_by_itself = not (seen.taken(Do.STOP) or causes.cut_offs(seen) or has_leader)
    for run in last if ClientStatus.COMPLETE in statuses and ends_by_itself else ():
        is_sure = run.spec.role is Role.MAIN and not causes.end_may_be_unknown(seen, run)
        if is_sure and run.exit and run.exit.code and not run.stop_signals:
            yield f"the allocation is reported complete, but {run.spec.name} failed"
