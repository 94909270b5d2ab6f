"""For `reproduce`: what led up to a finding, as a short sequence that a run has to match."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum, auto
from math import inf
from typing import NamedTuple

from ...model.events import EventType as T
from ..conformance.findings import AllocFindings, Cite, Finding, cite
from ..conformance.kinds import Signature
from ..histories.history import History, Timeline
from ..histories.timeline import TaskStep
from ..readers import messages
from ..readers.event_types import RESTORE_FAILED
from ..readers.observations import LogSign, Observation, ProblemKind, TaskSettings

MAX_OF_A_KIND = 10
MAX_RUNS = 3
"""Of the task, up to the finding. Earlier ones are left out."""

_ONE_START = 10.0  # seconds, within which all signs of an agent's start are of the same start
_SAME_MOMENT = 1.0
_AS_THEY_ARE = (
    T.STARTED, T.RESTARTING, T.NOT_RESTARTING, T.KILLED, T.SIBLING_FAILED, T.LEADER_DEAD,
)  # fmt: skip
_FAILED_STARTS = (T.SETUP_FAILURE, T.DRIVER_FAILURE, T.FAILED_VALIDATION, T.DOWNLOAD_FAILED)
_SIGNS_OF_A_START = (T.RECEIVED, LogSign.REATTACH_FAILED, LogSign.RECOVERY_FAILED, RESTORE_FAILED)


class NodeMark(StrEnum):
    AGENT_START = auto()
    COLLECTION = auto()
    OLD_VIEW = auto()
    STRANGER_ANSWERS = auto()  # at the executor's address


class Ending(StrEnum):
    """The detail of a Terminated."""

    SUCCESS = auto()
    ERROR = auto()
    OOM = auto()
    OBEYED = auto()  # its kill_signal
    FORCED = auto()
    LOST = auto()  # The agent did not see it.
    LOST_AT_START = auto()  # of a new agent
    HUNG_UP = auto()  # The agent did not wait for it, and its executor was well.


class Asker(StrEnum):
    """The detail of a Restart Signaled."""

    OPERATOR = auto()
    ALL_TASKS = auto()
    CHECK = auto()
    TEMPLATE = auto()


class Mark(NamedTuple):
    kind: str  # an event's type, or a NodeMark
    detail: str = ""
    cite: Cite | None = None  # None: it must have happened, and is not shown
    value: float | None = None  # an exit code, or the seconds of a delay


@dataclass
class Incident:
    finding: Finding
    task: str
    settings: dict[str, TaskSettings]  # of every task of the allocation
    marks: list[Mark]
    needed: int  # so many lead up to the finding
    at_once: int  # Of those, so many come at its very moment. Any before them are innocent.
    has_every_event: bool  # of the task, from the first mark to the last
    is_logged: bool  # The agent's log would show a start of it, and a collection.
    is_stopped: bool  # The servers are shown to want that.
    shows_oom: bool


def incidents(history: History, findings: AllocFindings, met: Counter[Signature]) -> list[Incident]:
    """`met` counts those of each kind so far, since only the first few are wanted."""
    found = []
    for finding in findings.by_kind.values() if history.tasks else ():
        met[finding.signature] += 1
        if met[finding.signature] <= MAX_OF_A_KIND:
            task = next((t for t in history.tasks if t.name == finding.task), history.tasks[0])
            found.append(_incident(finding, history, task, findings))
    return found


def _incident(finding: Finding, history: History, task: Timeline, found: AllocFindings) -> Incident:
    timed = sorted(
        [*_of_task(task, finding), *_of_node(history, task, found)], key=lambda each: each[0]
    )
    timed = list(_each_once(timed))
    guilty = (each for each in finding.evidence if each.guilty and each.time is not None)
    clocks = {mark.cite.clock for _, mark in timed if mark.cite}
    until = next((each.time or 0 for each in guilty if each.clock in clocks), inf)
    needed = sum(time <= until + _SAME_MOMENT for time, _ in timed)
    at_once = max(sum(abs(time - until) <= _SAME_MOMENT for time, _ in timed), 1)
    marks = [mark for _, mark in timed]
    starts = [at for at, mark in enumerate(marks[:needed]) if mark.kind == T.STARTED]
    if len(starts) > MAX_RUNS:
        marks, needed = marks[starts[-MAX_RUNS] :], needed - starts[-MAX_RUNS]
    kinds = [mark.kind for mark in marks if mark.kind in (T.STARTED, T.TERMINATED)]
    if kinds[:1] == [T.TERMINATED]:
        marks, needed = [Mark(T.STARTED), *marks], needed + 1
    is_listed = any(step.stored or step.seen.is_event_line for step in task.steps)
    return Incident(
        finding,
        task.name,
        {each.name: each.known.facts for each in history.tasks},
        marks,
        needed,
        at_once,
        has_every_event=is_listed and not any(record.gaps for _, record in task.shown),
        is_logged=bool(history.node.starts),
        is_stopped=any(snapshot.desired == "stop" for snapshot in history.snapshots),
        shows_oom=any(mark.detail == Ending.OOM for mark in marks)
        or any(problem.kind is ProblemKind.KERNEL_OOM for problem in history.problems),
    )


def _of_task(task: Timeline, finding: Finding) -> Iterator[tuple[float, Mark]]:
    is_stopping, has_run = False, False
    last_start = max((step.time for step in task.all(T.STARTED)), default=-inf)
    for step in task.steps:
        what, seen = step.what, step.seen
        if what in _SIGNS_OF_A_START and (has_run or what != T.RECEIVED):
            yield step.time, Mark(NodeMark.AGENT_START, cite=cite(step))
        if what == LogSign.NO_HANDSHAKE:
            yield step.time, Mark(NodeMark.STRANGER_ANSWERS, cite=cite(step))
        elif what in (LogSign.RECOVERY_FAILED, RESTORE_FAILED):
            yield step.time, Mark(T.TERMINATED, Ending.LOST_AT_START, cite(step))
        elif what == T.TERMINATED:
            ending = _ending(seen, is_stopping)
            yield step.time, Mark(what, ending, cite(step), messages.exit_code(seen))
        elif what == T.RESTART_SIGNALED:
            yield step.time, Mark(what, _asker(seen), cite(step))
        elif step.time > last_start and _holds_up_a_start(seen):  # Earlier ones were got over.
            yield step.time, Mark(what, cite=cite(step))
        elif what in _AS_THEY_ARE or (what == T.KILLING and _matters(step, finding)):
            detail = Asker.TEMPLATE * seen.text.startswith("Template")
            yield step.time, Mark(what, detail, cite(step), messages.wait(seen))
        is_stopping = what in (T.KILLING, T.RESTART_SIGNALED) or (is_stopping and what != T.STARTED)
        has_run |= what in (T.STARTED, T.TERMINATED)


def _holds_up_a_start(seen: Observation) -> bool:
    is_pull = seen.what == T.DRIVER_MESSAGE and seen.text.startswith("Downloading image")
    return is_pull or seen.what in _FAILED_STARTS


def _matters(killing: TaskStep, finding: Finding) -> bool:
    """Nomad tells dead tasks `Killing` as a matter of course, or through another bug."""
    return not killing.before.is_dead or finding.signature is Signature.GHOST


def _of_node(
    history: History, task: Timeline, found: AllocFindings
) -> Iterator[tuple[float, Mark]]:
    began = next((step.time for step in task.all(T.STARTED)), inf)
    for start in history.node.starts:
        if began + _SAME_MOMENT < start.time <= task.steps[-1].time:
            yield start.time, Mark(NodeMark.AGENT_START, cite=cite(start))
    for sign in history.all(LogSign.COLLECTING)[:1]:
        yield sign.time, Mark(NodeMark.COLLECTION, cite=cite(sign))
    if old := found.by_kind.get((Signature.OLD_VIEW, "")):
        for line in [each for each in old.evidence if each.guilty and each.time][:1]:
            yield line.time or 0, Mark(NodeMark.OLD_VIEW, cite=line)


def _each_once(timed: list[tuple[float, Mark]]) -> Iterator[tuple[float, Mark]]:
    """A log tells of one thing on several lines, and Nomad can record `Killing` twice."""
    last_start, last = -inf, Mark("")
    for time, mark in timed:
        if mark.kind == NodeMark.AGENT_START:
            is_repeat, last_start = time - last_start < _ONE_START, time
        else:
            is_repeat, last = mark[:2] == last[:2], mark
        if not is_repeat:
            yield time, mark


def _ending(terminated: Observation, is_stopping: bool) -> Ending:
    code, message = messages.exit_code(terminated), messages.exit_message(terminated)
    if "OOM" in message:
        return Ending.OOM
    if messages.hung_up(terminated):
        return Ending.HUNG_UP
    if messages.lost_executor(terminated) or (message and code in (0, -1)):
        return Ending.LOST
    if is_stopping:
        return Ending.FORCED if messages.by_sigkill(terminated) else Ending.OBEYED
    return Ending.ERROR if code else Ending.SUCCESS


def _asker(signaled: Observation) -> Asker:
    if messages.by_check(signaled):
        return Asker.CHECK
    if signaled.text.startswith("Template"):
        return Asker.TEMPLATE
    return Asker.ALL_TASKS if messages.for_all_tasks(signaled) else Asker.OPERATOR
