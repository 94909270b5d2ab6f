"""Whether each task of an allocation is in trouble, and which trouble is the one to tell."""

from ...model.events import ClientStatus
from ...model.events import EventType as T
from ...model.specs import Role
from ..conformance.tolerances import GRACE
from ..histories.history import ENDED, History, Timeline
from ..histories.timeline import elapsed
from ..readers import messages
from ..readers.observations import LogSign, ProblemKind
from .explanation import Cause, Explanation, Kind, Rank, State, explained, quoting
from .failures import aftermath, check_cause, failure_cause, kernel_cause
from .logged import blocks_start, logged_cause, telling
from .progress import Progress
from .surroundings import SETTLED, Surroundings, is_after, latest, shown_age
from .waits import Wait, blockers, silent_wait, slow_stop, stated_wait, turn_cause

LOOP = 1800
"""Failures this close together are a loop. It is Nomad's default restart interval."""

RESTARTS_IN_A_ROW = 3


def progress_of(task: Timeline, history: History) -> Progress:
    """Its events, and then what is known of its end from elsewhere."""
    progress, shot = Progress(task), latest(history)
    last = task.steps[-1] if task.steps else None
    marks = [s for s in history.signs if s.what in (LogSign.MARKED, LogSign.COLLECTED)]
    is_collected = bool(marks) and (not last or marks[-1].time >= last.time)
    states = [record.state for _, record in task.shown if record.state]
    has_ended = (shot is not None and shot.client in ENDED) or set(states) == {"dead"}
    is_shown_last = not task.is_logged or not task.events or task.events[-1].stored
    has_ended &= is_shown_last or progress.state is not State.RUNNING
    if is_collected or has_ended or (last and last.after.is_dead):
        progress.end(has_failed=shot is not None and shot.client == ClientStatus.FAILED)
    elif set(states) == {"running"} and is_shown_last and progress.state is State.PENDING:
        progress.state = State.RUNNING  # Its Started row was cut away.
    return progress


def explain_tasks(
    tasks: list[Progress], history: History, around: Surroundings
) -> dict[Progress, Explanation]:
    turns, found = blockers(tasks), {}
    for progress in tasks:
        if progress not in turns and (one := _explain(progress, history, around)):
            found[progress] = one
    for progress, first in sorted(turns.items(), key=lambda pair: pair[1] in turns):
        if rank := _rank_of_turn(first, found.get(first), history, around):
            found[progress] = explained(
                State.PENDING, progress.entered, rank, turn_cause(progress, first)
            )
    return found


def _rank_of_turn(
    first: Progress, reason: Explanation | None, history: History, around: Surroundings
) -> Rank | None:
    if reason:
        if reason.rank is Rank.RECOVERED and first.task.known.facts.role:
            reason.rank = Rank.FAILING  # It holds up another task.
        return max(reason.rank, Rank.CONSEQUENCE) if reason.rank < Rank.RECOVERED else None
    age = around.age(history, first.entered.seen) if first.entered else 0
    if age <= GRACE and shown_age(history) is not None:
        return None
    return Rank.WAITING if first.task.known.facts.role else Rank.UNCLEAR


def _explain(progress: Progress, history: History, around: Surroundings) -> Explanation | None:
    match progress.state:
        case State.FINISHED:
            return None
        case State.RUNNING:
            return _running(progress, history, around)
        case State.STOPPING | State.STOPPED:
            return _stopped(progress, history, around)
        case State.FAILED:
            return _failing(progress, Rank.FAILED, history, around)
    wait = stated_wait(progress, history, around)
    if not wait and progress.is_failing:
        rank = Rank.FAILING
        if _may_run_unseen(progress, history, around):
            progress.state, rank = State.NOT_SHOWN, Rank.RECOVERED
        return _failing(progress, rank, history, around)
    is_poststop = progress.task.known.facts.role is Role.POSTSTOP
    if not wait and (progress.notice or (progress.state is State.PENDING and not is_poststop)):
        wait = silent_wait(progress, history, around)
    return _waiting(progress, wait)


def _may_run_unseen(progress: Progress, history: History, around: Surroundings) -> bool:
    """A log before Nomad 1.5 shows each failure but no start, so a long silence is a run."""
    step = progress.entered
    if (
        not step
        or step.what != T.RESTARTING
        or step.stored
        or progress.task.all(T.STARTED, T.RECEIVED)
    ):
        return False
    return around.age(history, step.seen) > (messages.wait(step.seen) or 0) + SETTLED


def _waiting(progress: Progress, wait: Wait | None) -> Explanation | None:
    if not wait:
        return None
    state = State.PENDING if progress.state is State.RESTARTING else progress.state
    return explained(state, progress.entered, *wait)


def _failing(progress: Progress, rank: Rank, history: History, around: Surroundings) -> Explanation:
    cause = failure_cause(progress, history, around)
    more = aftermath(progress)
    if progress.state is State.RUNNING:
        more = f"{more} It has been started again.".strip()
    elif rank is Rank.STOPPED:
        more = f"{more} {_end_of(progress)}".strip()
    return explained(progress.state, progress.entered, rank, cause, more)


def _is_looping(progress: Progress, ran: float) -> bool:
    if len(progress.failures) < 2:
        return False
    gap = elapsed(*(failure.step.seen for failure in progress.failures[-2:]))
    return gap < LOOP and ran < max(SETTLED, 2 * gap)


def _running(progress: Progress, history: History, around: Surroundings) -> Explanation | None:
    started, name = progress.started, progress.task.name
    if _is_looping(progress, around.age(history, started.seen) if started else 0):
        return _failing(progress, Rank.FAILING, history, around)
    recovered = _failing(progress, Rank.RECOVERED, history, around) if progress.failures else None
    checks, kills, logged = (
        [
            p
            for p in around.problems(history, kind, name)
            if not started or is_after(p, started.seen)
        ]
        for kind in (ProblemKind.CHECK, ProblemKind.KERNEL_OOM, ProblemKind.LOGGED)
    )
    kills = [kill for kill in kills if kill not in around.used]
    logged = [p for p in telling(logged) if blocks_start(p) and not p.is_waiting]
    around.used.update(checks, kills)
    wait: Wait | None = None
    if kills:
        wait = Rank.FAILING, kernel_cause(kills[-1], "It still runs, but the kernel killed")
    elif checks:
        is_old = around.time_after(checks[-1]) > SETTLED
        cause = check_cause(max(reversed(checks), key=lambda check: not check.level))
        cause = cause._replace(lines=(*cause.lines, progress.unhealthy))
        wait = Rank.RECOVERED if is_old else Rank.FAILING, cause
    elif warned := _warned(progress):
        # A deployment also marks the tasks that are in order, when another is not.
        wait = Rank.FAILING if progress.warning else Rank.UNSTATED, warned
    elif rerendered := _rerendered(progress, history, around):
        wait = Rank.FAILING, rerendered
    elif logged and not recovered:
        wait = Rank.UNCLEAR, logged_cause(logged[-1], "It runs")
    return _waiting(progress, wait) or recovered or _waiting(progress, _lost_disk(history))


def _lost_disk(history: History) -> Wait | None:
    """A failed migration does not hold up the start, but the task misses its data."""
    errors = [p for p in history.problems if "migrat" in p.subject and not p.is_waiting]
    errors = [error for error in errors if "migrat" in error.text]
    if not errors:
        return None
    return Rank.RECOVERED, logged_cause(errors[-1], "It started without the data of its last disk")


def _rerendered(progress: Progress, history: History, around: Surroundings) -> Cause | None:
    """Such restarts use no attempt, so they can go on for ever."""
    requests = progress.requests[-RESTARTS_IN_A_ROW:]
    if len(requests) < RESTARTS_IN_A_ROW or around.age(history, requests[0].seen) > SETTLED:
        return None
    lead, text = f"It was restarted {len(progress.requests):,} times", requests[-1].seen.text
    return Cause(Kind.RERENDERED, quoting(lead, text), text, tuple(reversed(requests)))


def _warned(progress: Progress) -> Cause | None:
    if step := progress.warning:
        sentence = quoting(f'It got the event "{step.what}"', step.seen.text)
        return Cause(Kind.UNHEALTHY, sentence, step.seen.text, (step, progress.unhealthy))
    if step := progress.unhealthy:
        sentence = quoting("Its deployment marked the allocation unhealthy", step.seen.text)
        return Cause(Kind.UNHEALTHY, sentence, step.seen.text, (step,))
    return None


def _stopped(progress: Progress, history: History, around: Surroundings) -> Explanation | None:
    """A stop that was asked for is no trouble, but it can hide the trouble that led to it."""
    stop = progress.stop
    if progress.state is State.STOPPING and (wait := slow_stop(progress, history, around)):
        return _waiting(progress, wait)
    if stop and stop.what == T.SIBLING_FAILED:
        sentence = quoting("It was stopped because another task failed", stop.seen.text)
        cause = Cause(Kind.SIBLING, sentence, stop.seen.text, (stop,))
        return _waiting(progress, (Rank.CONSEQUENCE, cause))
    ran = elapsed(progress.started.seen, stop.seen) if stop and progress.started else 0
    wait = stated_wait(progress, history, around) if progress.notice else None
    if not wait and (progress.is_failing or _is_looping(progress, ran)):
        return _failing(progress, Rank.STOPPED, history, around)
    if not wait and progress.unhealthy and progress.notice:
        wait = silent_wait(progress, history, around)
    is_by_group = stop is not None and stop.what in (T.MAIN_DEAD, T.LEADER_DEAD)
    reason = wait[1] if wait else _warned(progress) if progress.started else None
    if not reason or is_by_group:
        return None
    return explained(progress.state, progress.entered, Rank.STOPPED, reason, _end_of(progress))


def _end_of(progress: Progress) -> str:
    return "It was then told to stop." if progress.stop else "It has since ended."
