"""An executor that died while the agent was down, told apart from a reboot.

A reboot ends the log collector too. If only the executor is gone, the task can live on.
"""

from ...model.events import EventType as T
from ...model.invariants import Invariant
from ..conformance.findings import AllocFindings
from ..conformance.kinds import Signature
from ..conformance.tolerances import GRACE, RACE
from ..histories.history import History, Timeline
from ..histories.nodes import NodeLog
from ..histories.timeline import TaskStep
from ..readers.observations import LogSign, Observation, Problem

_NEARBY = 12
_LOGMON_TROUBLE = (LogSign.REATTACH_FAILED, LogSign.NO_HANDSHAKE, LogSign.PLUGIN_KILLED,
                   LogSign.REATTACHED_EXIT, LogSign.RECOVERY_FAILED, T.HOOK_FAILED)  # fmt: skip


def check(history: History, findings: AllocFindings) -> None:
    if not history.problems or findings.has(Invariant.NO_FOREIGN_KILL):
        return
    for task in history.tasks:
        for at, step in enumerate(task.steps):
            if step.what == LogSign.RECOVERY_FAILED:
                _started_again(history, task, at, findings)


def _started_again(history: History, task: Timeline, at: int, findings: AllocFindings) -> None:
    failure, later = task.steps[at], task.steps[at + 1 : at + _NEARBY]
    started = next((step for step in later if step.what == T.STARTED), None)
    if not started or any(
        step.what in _LOGMON_TROUBLE and failure.time < step.time <= started.time for step in later
    ):
        return
    own = (problem for problem in history.problems if problem.task == task.name)
    records = [one for one in own if _was_logged(one, failure.time - RACE, started.time + RACE)]
    lost = next((r for r in records if r.text.startswith("failed to reattach to executor")), None)
    if not lost or any("logmon" in record.text for record in records):
        return
    node = history.node
    if sign := _old_logmon_exit(node, task, started) or _whole_start(node, task, failure, started):
        sentence = (
            "lost its executor while the agent was down, and was started again. Its log collector "
            "was not lost, as it is in a reboot, so its old process may still run."
        )
        findings.add(Signature.EXECUTOR_LOST, task.name, sentence, started, [sign, lost, failure])


def _was_logged(problem: Problem, earliest: float, latest: float) -> bool:
    """A record stands for all of its repeats, from the first to the last."""
    if problem.time is None:
        return False
    return (problem.since or problem.time) <= latest and problem.time >= earliest


def _old_logmon_exit(node: NodeLog, task: Timeline, started: TaskStep) -> Observation | None:
    """The new executor was never reattached, so a reattached plugin that exits is logmon."""
    step = next((s for s in task.all(LogSign.REATTACHED_EXIT) if s.time > started.time), None)
    return step.seen if step and not node.start_between(started.time, step.time) else None


def _whole_start(
    node: NodeLog, task: Timeline, failure: TaskStep, started: TaskStep
) -> Observation | None:
    """A missing warning counts only in a log that was not filtered.

    An agent logs its start both before and after it restores its tasks. A filter keeps one at most.
    """
    runs = [step.time for step in task.all(T.STARTED) if step.time < failure.time]
    opening = node.start_between(max([failure.time - GRACE, *runs]), failure.time)
    closing = node.start_between(failure.time, failure.time + GRACE)
    restarted_again = node.start_between(failure.time + GRACE, started.time)
    return opening if closing and closing is not opening and not restarted_again else None
