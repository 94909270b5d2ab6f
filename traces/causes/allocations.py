"""The explanations of one allocation: those of its tasks, and what concerns it as a whole."""

from collections.abc import Iterator

from ...model.events import ClientStatus
from ..conformance.tolerances import GRACE
from ..histories.history import ENDED, History
from ..histories.timeline import grouped
from ..readers.observations import LogSign, Problem, ProblemKind, Snapshot
from ..readers.times import span
from .commands import of_task, target
from .explanation import (
    ENDED_STATES,
    Cause,
    Condition,
    Explanation,
    Rank,
    Trouble,
    explained,
    quoting,
)
from .failures import check_cause, kernel_cause
from .logged import blocks_start, logged_cause, telling
from .progress import TaskProgress
from .surroundings import Surroundings, latest, task_of
from .tasks import explain_tasks, progress_of

_CUT_OFF: dict[str, Condition] = {
    ClientStatus.LOST: Condition.LOST,
    ClientStatus.UNKNOWN: Condition.DISCONNECTED,
}
_STATES = {
    "running": Condition.RUNNING,
    "pending": Condition.PENDING,
    "complete": Condition.STOPPED,
}


def explain(history: History, around: Surroundings) -> list[Explanation]:
    tasks = [progress_of(task, history) for task in history.tasks]
    about, found = target(history), []
    for progress, one in explain_tasks(tasks, history, around).items():
        one.target = of_task(about, progress.task.name, progress.task.known.facts.driver)
        found.append(one)
    shot = latest(history)
    whole = [*_taken_away(history, shot, around), *_drain(history, tasks, shot, around)]
    if shot and shot.client in _CUT_OFF:
        # What the servers still show of its tasks is from before they lost the node.
        found = [one for one in found if one.rank is Rank.FAILED]
    if not found:
        found += _problems_alone(history, tasks, around)
    if shot and not whole and not any(one.rank.is_current for one in found):
        stopped = [one for one in found if one.rank is Rank.STOPPED]
        if stopped and shot.client == ClientStatus.FAILED:
            stopped[0].rank, stopped[0].state = Rank.FAILED, Condition.FAILED
        else:
            whole += _status_alone(history, shot, bool(found))
    for one in whole:
        one.target = about
        if shot and around.is_replaced(shot):
            one.rank = max(one.rank, Rank.STOPPED)
    return found + whole


def _taken_away(
    history: History, shot: Snapshot | None, around: Surroundings
) -> Iterator[Explanation]:
    """By the loss of its node, or for work of a higher priority."""
    lines = around.problems(history, ProblemKind.NODE_DOWN)[-1:]
    said = (shot.desired_description or shot.client_description) if shot else ""
    if shot and (shot.client in _CUT_OFF or "its node is d" in said):
        state = _CUT_OFF.get(shot.client) or _STATES.get(shot.client, Condition.FAILED)
        ago = f" at least {span(shot.modified_ago)} ago" if shot.modified_ago else ""
        sentence = quoting(f"The servers lost contact with its node{ago}", said)
        rank = Rank.FAILING if shot.client in _CUT_OFF else Rank.STOPPED
        yield explained(state, shot, rank, Cause(Trouble.NODE, sentence, "", (shot, *lines)))
    elif shot and shot.desired == "evict":
        sentence = quoting("The scheduler took its place for other work", said)
        cause = Cause(Trouble.EVICTED, sentence, "", (shot,))
        yield explained(Condition.EVICTED, shot, Rank.FAILING, cause)
    elif lines:
        sentence = quoting("Its client lost contact with the servers", lines[0].text)
        cause = Cause(Trouble.NODE, sentence, lines[0].text, (*lines,))
        yield explained(Condition.STOPPED, lines[0], Rank.STOPPED, cause)


def _drain(
    history: History, tasks: list[TaskProgress], shot: Snapshot | None, around: Surroundings
) -> Iterator[Explanation]:
    has_ended = bool(tasks) and all(task.state in ENDED_STATES for task in tasks)
    if has_ended or (shot and shot.client in ENDED):
        return
    for line in around.problems(history, ProblemKind.DRAIN)[-1:]:
        sentence = quoting("The drain of its node still waits for it to stop", line.text)
        cause = Cause(Trouble.DRAIN, sentence, line.text, (line,))
        yield explained(Condition.DRAINING, line, Rank.CONSEQUENCE, cause)


def _problems_alone(
    history: History, tasks: list[TaskProgress], around: Surroundings
) -> Iterator[Explanation]:
    """The lines about tasks of which no event is shown."""
    followed = {p.task.name for p in tasks}
    shot = latest(history)
    state = _STATES.get(shot.client, Condition.NOT_SHOWN) if shot else Condition.NOT_SHOWN
    if state is Condition.STOPPED:
        return
    has_ended = bool(history.all(LogSign.MARKED))
    for name, lines in grouped(history.problems, task_of).items():
        if name in followed or (followed and not name):
            # Of a task with no event, only a check or the kernel has yet to be heard.
            is_silent = not any(p.entered for p in tasks if name in ("", p.task.name))
            lines = [p for p in lines if is_silent and p.kind is not ProblemKind.LOGGED]
        if one := of_lines([p for p in lines if p not in around.used], state, has_ended):
            one.target = of_task(target(history), name) if name else target(history)
            yield one


def of_lines(lines: list[Problem], state: Condition, has_ended: bool = False) -> Explanation | None:
    by_kind = grouped(lines, lambda problem: problem.kind)
    for line in by_kind[ProblemKind.KERNEL_OOM][-1:]:
        return explained(state, line, Rank.FAILING, kernel_cause(line))
    if checks := by_kind[ProblemKind.CHECK]:
        return explained(state, checks[-1], Rank.FAILING, check_cause(checks))
    for line in telling(by_kind[ProblemKind.LOGGED])[-1:]:
        if line.text.startswith("prerun failed"):
            return explained(Condition.FAILED, line, Rank.FAILED, logged_cause(line))
        if blocks_start(line) and not has_ended and state is not Condition.RUNNING:
            rank = Rank.UNCLEAR if line.is_waiting and line.task else Rank.WAITING
            return explained(state, line, rank, logged_cause(line))
        if not line.is_waiting:
            return explained(state, line, Rank.UNCLEAR, logged_cause(line))
    return None


def _status_alone(history: History, shot: Snapshot, has_hint: bool) -> Iterator[Explanation]:
    """A row of `job status`, or a status whose events are cut away."""
    age = shot.modified_ago or 0
    waited = f" for at least {span(age)}"
    state = _STATES.get(shot.client, Condition.FAILED)
    if shot.client == ClientStatus.FAILED:
        said = shot.client_description.removeprefix("Failed tasks")
        lead = "The client reports" if said else "The evidence does not show why it failed"
        cause = Cause(Trouble.UNSTATED, quoting(lead, said), said, (shot,))
        yield explained(state, shot, Rank.FAILED if said else Rank.UNSTATED, cause)
    elif has_hint or age <= GRACE or any(task.events for task in history.tasks):
        return
    elif shot.desired == "stop" and state in (Condition.RUNNING, Condition.PENDING):
        cause = Cause(Trouble.SLOW_STOP, f"It has been due to stop{waited}.", "", (shot,))
        yield explained(Condition.STOPPING, shot, Rank.UNSTATED, cause)
    elif state is Condition.PENDING:
        sentence = f"It has been pending{waited}, and the evidence shows no task event."
        yield explained(state, shot, Rank.UNSTATED, Cause(Trouble.UNSTATED, sentence, "", (shot,)))
