"""Whether each task of an allocation is in trouble, and which trouble is the one to tell."""

from ...model.events import ClientStatus
from ...model.events import EventType as T
from ...model.specs import Role
from ..conformance.tolerances import GRACE
from ..histories.history import ENDED, History, Timeline
from ..histories.timeline import elapsed
from ..readers import messages
from ..readers.observations import LogSign
from .explanation import Cause, Condition, Explanation, Rank, Ranked, Trouble, explained, quoting
from .failures import aftermath, failure_cause
from .progress import TaskProgress
from .running import lost_disk, present_trouble, warned
from .surroundings import SETTLED, Surroundings, latest, shown_age
from .waits import blockers, overdue_restart, silent_wait, slow_stop, stated_wait, turn_cause

LOOP = 1800
"""Failures this close together are a loop. It is Nomad's default restart interval."""


def progress_of(task: Timeline, history: History) -> TaskProgress:
    """Its events, and then what is known of its end from elsewhere."""
    progress, shot = TaskProgress(task), latest(history)
    last = task.steps[-1] if task.steps else None
    marks = [s for s in history.signs if s.what in (LogSign.MARKED, LogSign.COLLECTED)]
    is_collected = bool(marks) and (not last or marks[-1].time >= last.time)
    states = [record.state for _, record in task.shown if record.state]
    has_ended = (shot is not None and shot.client in ENDED) or set(states) == {"dead"}
    is_shown_last = not task.is_logged or not task.events or task.events[-1].stored
    has_ended &= is_shown_last or progress.state is not Condition.RUNNING
    if is_collected or has_ended or (last and last.after.is_dead):
        progress.end(has_failed=shot is not None and shot.client == ClientStatus.FAILED)
    elif set(states) == {"running"} and is_shown_last and progress.state is Condition.PENDING:
        progress.state = Condition.RUNNING  # Its Started row was cut away.
    return progress


def explain_tasks(
    tasks: list[TaskProgress], history: History, around: Surroundings
) -> dict[TaskProgress, Explanation]:
    turns, found = blockers(tasks), {}
    for progress in tasks:
        if progress not in turns and (one := _explain(progress, history, around)):
            found[progress] = one
    for progress, first in sorted(turns.items(), key=lambda pair: pair[1] in turns):
        if rank := _rank_of_turn(first, found.get(first), history, around):
            found[progress] = explained(
                Condition.PENDING, progress.entered, rank, turn_cause(progress, first)
            )
    return found


def _rank_of_turn(
    first: TaskProgress, reason: Explanation | None, history: History, around: Surroundings
) -> Rank | None:
    if reason:
        if reason.rank is Rank.RECOVERED and first.task.known.facts.role:
            reason.rank = Rank.FAILING  # It holds up another task.
        return max(reason.rank, Rank.CONSEQUENCE) if reason.rank < Rank.RECOVERED else None
    age = around.age(history, first.entered.seen) if first.entered else 0
    if age <= GRACE and shown_age(history) is not None:
        return None
    return Rank.WAITING if first.task.known.facts.role else Rank.UNCLEAR


def _explain(progress: TaskProgress, history: History, around: Surroundings) -> Explanation | None:
    match progress.state:
        case Condition.FINISHED:
            return None
        case Condition.RUNNING:
            return _running(progress, history, around)
        case Condition.STOPPING | Condition.STOPPED:
            return _stopped(progress, history, around)
        case Condition.FAILED:
            return _failing(progress, Rank.FAILED, history, around)
    wait = stated_wait(progress, history, around)
    if not wait and _may_run_unseen(progress, history, around):
        progress.state = Condition.NOT_SHOWN
        return _failing(progress, Rank.RECOVERED, history, around) if progress.is_failing else None
    overdue = None if wait else overdue_restart(progress, history, around)
    if not wait and progress.is_failing:
        failing = _failing(progress, Rank.FAILING, history, around)
        if overdue and overdue.kind is Trouble.SLOW_START:
            failing.cause += f" {overdue.sentence}"
        return failing
    if overdue:
        wait = Rank.UNSTATED, overdue
    is_poststop = progress.task.known.facts.role is Role.POSTSTOP
    if not wait and (progress.notice or (progress.state is Condition.PENDING and not is_poststop)):
        wait = silent_wait(progress, history, around)
    return _waiting(progress, wait)


def _may_run_unseen(progress: TaskProgress, history: History, around: Surroundings) -> bool:
    """A log before Nomad 1.5 shows each failure but no start, so a long silence is a run."""
    step = progress.entered
    shows_starts = progress.task.all(T.STARTED, T.RECEIVED)
    if not step or step.what != T.RESTARTING or step.stored or shows_starts:
        return False
    return around.age(history, step.seen) > (messages.wait(step.seen) or 0) + SETTLED


def _waiting(progress: TaskProgress, wait: Ranked | None) -> Explanation | None:
    if not wait:
        return None
    state = Condition.PENDING if progress.state is Condition.RESTARTING else progress.state
    return explained(state, progress.entered, *wait)


def _failing(
    progress: TaskProgress, rank: Rank, history: History, around: Surroundings
) -> Explanation:
    cause = failure_cause(progress, history, around)
    more = aftermath(progress)
    if progress.state is Condition.RUNNING:
        more = f"{more} It has been started again.".strip()
    elif rank is Rank.STOPPED:
        more = f"{more} {_end_of(progress)}".strip()
    return explained(progress.state, progress.entered, rank, cause, more)


def _is_looping(progress: TaskProgress, ran: float) -> bool:
    if len(progress.failures) < 2:
        return False
    gap = elapsed(*(failure.step.seen for failure in progress.failures[-2:]))
    return gap < LOOP and ran < max(SETTLED, 2 * gap)


def _running(progress: TaskProgress, history: History, around: Surroundings) -> Explanation | None:
    if overdue := overdue_restart(progress, history, around):
        return explained(Condition.RESTARTING, overdue.lines[0], Rank.UNSTATED, overdue)
    ran = around.age(history, progress.started.seen) if progress.started else 0
    if _is_looping(progress, ran) or (progress.failures and _missed_deadline(progress)):
        return _failing(progress, Rank.FAILING, history, around)
    # The failures come first, since they account for some of the kernel's kills.
    recovered = _failing(progress, Rank.RECOVERED, history, around) if progress.failures else None
    wait = present_trouble(progress, history, around)
    if recovered and not (wait and wait[0].is_current):
        return recovered
    return _waiting(progress, wait or lost_disk(history))


def _missed_deadline(progress: TaskProgress) -> bool:
    """Its deployment gave up because its last start came too late."""
    return progress.unhealthy is not None and "min_healthy_time" in progress.unhealthy.seen.text


def _stopped(progress: TaskProgress, history: History, around: Surroundings) -> Explanation | None:
    """A stop that was asked for is no trouble, but it can hide the trouble that led to it."""
    stop = progress.stop
    errors, exits = progress.kill_errors, progress.task.all(T.TERMINATED)
    if errors and not (exits and exits[-1].time >= errors[0].time):
        progress.state = Condition.STOPPING  # Nomad records Killed even if it gave up.
    if progress.state is Condition.STOPPING and (wait := slow_stop(progress, history, around)):
        return _waiting(progress, wait)
    if stop and stop.what == T.SIBLING_FAILED:
        sentence = quoting("It was stopped because another task failed", stop.seen.text)
        cause = Cause(Trouble.SIBLING, sentence, stop.seen.text, (stop,))
        return _waiting(progress, (Rank.CONSEQUENCE, cause))
    ran = elapsed(progress.started.seen, stop.seen) if stop and progress.started else 0
    wait = stated_wait(progress, history, around) if progress.notice else None
    if not wait and (progress.is_failing or _is_looping(progress, ran)):
        return _failing(progress, Rank.STOPPED, history, around)
    if not wait and progress.unhealthy and progress.notice:
        wait = silent_wait(progress, history, around)
    is_by_group = stop is not None and stop.what in (T.MAIN_DEAD, T.LEADER_DEAD)
    reason = wait[1] if wait else warned(progress) if progress.started else None
    if not reason or is_by_group:
        return None
    return explained(progress.state, progress.entered, Rank.STOPPED, reason, _end_of(progress))


def _end_of(progress: TaskProgress) -> str:
    return "It was then told to stop." if progress.stop else "It has since ended."
