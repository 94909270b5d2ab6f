"""What a task waits for: before it starts, or while it is being stopped."""

from ...model.events import EventType as T
from ...model.specs import Role
from ..conformance.findings import shown_name
from ..conformance.tolerances import GRACE, LONG_OVERDUE, UNKNOWN_TIMEOUT
from ..histories.history import History
from ..histories.timeline import TaskStep
from ..readers import messages
from ..readers.event_types import RESTORE_FAILED
from ..readers.observations import LogSign, Problem, ProblemKind
from ..readers.patterns import lazy
from ..readers.times import FINE, span
from .explanation import ENDED_STATES, Cause, Condition, Rank, Ranked, Trouble, quoting
from .logged import blocks_start, logged_cause, telling
from .progress import TaskProgress
from .surroundings import SETTLED, Surroundings, is_after, shown_age

TEMPLATE = "Template"

_DEPENDENCY = lazy(r"[\w.]+\([^()]+\)")
_BEGUN = (T.TASK_SETUP, LogSign.STARTING, T.STARTED)
_COMES_AFTER: dict[Role | None, tuple[Role | None, ...]] = {
    Role.MAIN: (Role.PRESTART,),
    Role.POSTSTART: (Role.PRESTART, Role.MAIN),
    None: (Role.PRESTART, None),
}
_MAX_UNNAMED = 200


def stated_wait(progress: TaskProgress, history: History, around: Surroundings) -> Ranked | None:
    """An event or a line of the log that says what holds up the start."""
    notice, name = progress.notice, progress.task.name
    logged = telling(around.problems(history, ProblemKind.LOGGED, name))
    if notice and notice.what == TEMPLATE:
        return Rank.WAITING, _template(notice, logged, around)
    if notice and notice.what == RESTORE_FAILED:
        lead = "The client lost it when the agent restarted, and waits to hear from a server"
        return Rank.WAITING, Cause(Trouble.RESTORE, quoting(lead, notice.seen.text), "", (notice,))
    logged = [problem for problem in logged if _still_holds(problem, progress, history)]
    if not logged or (logged[-1].is_waiting and _is_fresh(history)):
        return None
    problem = logged[-1]
    if progress.entered or not problem.task:
        rank = Rank.WAITING if blocks_start(problem) else Rank.UNCLEAR
        return rank, logged_cause(problem, "It has not started")
    # A log before Nomad 1.5 shows no start, so only a retry tells that the task still waits.
    is_retried = blocks_start(problem) and around.time_after(problem) <= SETTLED
    rank = Rank.WAITING if is_retried else Rank.UNCLEAR
    return None if problem.is_waiting else (rank, logged_cause(problem))


def _still_holds(problem: Problem, progress: TaskProgress, history: History) -> bool:
    """Whether nothing shows that the start has got past it."""
    if not problem.task:
        begun = (step for task in history.tasks for step in task.all(*_BEGUN)[-1:])
        if not all(is_after(problem, step.seen, -FINE) for step in begun):
            return False
    if progress.is_failing:  # The errors of a failed start are told with that failure.
        last = progress.failures[-1].decision
        is_new = last is not None and is_after(problem, last.seen, -1)
        return is_new and blocks_start(problem) and not problem.is_waiting
    passed = progress.notice or (progress.entered if progress.started else None)
    return not passed or is_after(problem, passed.seen)


def blockers(tasks: list[TaskProgress]) -> dict[TaskProgress, TaskProgress]:
    """For each task that waits for its turn in the lifecycle order, the task before it."""
    first: dict[Role | None, TaskProgress] = {}
    for one in tasks:
        if one.state not in ENDED_STATES and _holds_up_others(one):
            first.setdefault(one.task.known.facts.role, one)
    turns = {}
    for one in tasks:
        if one.state is Condition.PENDING and not (one.notice or one.failures):
            before = (first.get(role) for role in _COMES_AFTER.get(one.task.known.facts.role, ()))
            if other := next(filter(None, before), None):
                turns[one] = other
    return turns


def _holds_up_others(progress: TaskProgress) -> bool:
    facts = progress.task.known.facts
    if facts.role is None:  # A log gives no roles, but a task that is set up has had its turn.
        return bool(progress.task.all(T.TASK_SETUP))
    must_end = facts.role is Role.PRESTART and not facts.sidecar
    return must_end or progress.state is not Condition.RUNNING


def turn_cause(progress: TaskProgress, first: TaskProgress) -> Cause:
    role, name = first.task.known.facts.role, shown_name(first.task.name)
    state = "has exited" if first.state is Condition.EXITED else f"is still {first.state}"
    if role:
        sentence = f'It waits for the {role} task "{name}", which {state}.'
    else:
        sentence = (
            f'It has not had its turn, and task "{name}" {state}. Either that is a prestart task '
            "which it waits for, or this is a poststop task and all is in order."
        )
    return Cause(Trouble.TURN, sentence, name, (first.entered, progress.entered), name)


def silent_wait(progress: TaskProgress, history: History, around: Surroundings) -> Ranked | None:
    """A start that gives no reason. It is trouble only if it is known to be slow."""
    last = progress.notice or progress.entered
    if not last or (not progress.notice and not last.stored and not progress.unhealthy):
        return None  # In a log, a lone Received is also what an agent's restart leaves.
    age = around.age(history, last.seen)
    is_slow = age > GRACE or bool(progress.unhealthy)
    if not is_slow and _is_fresh(history):
        return None
    waited = f" for at least {span(age)}" * (age > GRACE)
    kind, message = Trouble.SLOW_START, last.seen.text
    if last.what == LogSign.RECOVERY_FAILED:
        lost = "The client lost it when the agent restarted, and no new start is shown."
        return (Rank.UNSTATED, Cause(Trouble.RESTORE, lost, "", (last,))) if is_slow else None
    if progress.notice:
        sentence = quoting(
            f"It has not started{waited}, and its last event is", message or last.what
        )
    else:
        kind, sentence = Trouble.NOT_SET_UP, f"The client has not begun to set it up{waited}."
    cause = Cause(kind, sentence, message, (last, progress.unhealthy))
    return Rank.UNSTATED if is_slow else Rank.UNCLEAR, cause


def slow_stop(progress: TaskProgress, history: History, around: Surroundings) -> Ranked | None:
    """A stop within its shutdown_delay and kill_timeout is no trouble."""
    if errors := progress.kill_errors:
        times = f", {len(errors):,} times" * (len(errors) > 1)
        sentence = quoting(f"Its driver failed to kill it{times}", errors[-1].seen.text)
        return Rank.FAILING, Cause(Trouble.SLOW_STOP, sentence, errors[-1].seen.text, (errors[-1],))
    steps = progress.task.all(T.KILLING, T.SHUTDOWN_DELAY)
    waits = {s.what: s for s in steps if progress.stop and s.time >= progress.stop.time}
    if not waits:
        return None
    last = waits.get(T.SHUTDOWN_DELAY) or waits[T.KILLING]
    allowed = sum(messages.wait(step.seen) or UNKNOWN_TIMEOUT for step in waits.values())
    age = around.age(history, last.seen)
    if age <= GRACE or not (last.stored or progress.started):
        return None
    is_overdue = age > allowed + GRACE
    how = "no exit is shown" if is_overdue else "is still within the time that its job allows"
    sentence = quoting(f"It was told to stop at least {span(age)} ago, and {how}", last.seen.text)
    cause = Cause(Trouble.SLOW_STOP, sentence, how, (last,))
    return Rank.UNSTATED if is_overdue else Rank.WAITING, cause


def overdue_restart(progress: TaskProgress, history: History, around: Surroundings) -> Cause | None:
    """Its last event asks for a restart or announces one, and nothing has come of that."""
    for step in progress.task.all(T.RESTART_SIGNALED, T.RESTARTING, T.STARTED, T.TERMINATED)[-1:]:
        age = around.age(history, step.seen)
        is_late = age > 2 * (messages.wait(step.seen) or 0) + GRACE + LONG_OVERDUE
        if is_late and step.what == T.RESTARTING and not progress.notice:
            sentence = f"Its restart was announced at least {span(age)} ago, and no start is shown."
            return Cause(Trouble.SLOW_START, sentence, "", (step,))
        if is_late and step.what == T.RESTART_SIGNALED:
            lead = f"It was asked to restart at least {span(age)} ago, and no exit is shown"
            return Cause(Trouble.SLOW_STOP, quoting(lead, step.seen.text), "", (step,))
    return None


def _is_fresh(history: History) -> bool:
    age = shown_age(history)
    return age is not None and age <= GRACE


def _template(notice: TaskStep, logged: list[Problem], around: Surroundings) -> Cause:
    """The template runner's own lines name no task, but they name what it is missing."""
    text = notice.seen.text
    missing = _DEPENDENCY.findall(text)
    lines = [*around.unnamed[ProblemKind.LOGGED][-_MAX_UNNAMED:], *logged]
    errors = [p for p in lines if not p.is_waiting and any(name in p.text for name in missing)]
    sentence = quoting("A template waits for data", text)
    if errors:
        sentence += f" {logged_cause(errors[-1]).sentence}"
    return Cause(Trouble.TEMPLATE, sentence, text, (notice, *errors[-1:]))
