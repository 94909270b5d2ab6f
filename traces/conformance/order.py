"""The order in which the tasks of a group start and stop."""

from itertools import permutations

from ...model.events import EventType as T
from ...model.invariants import Invariant
from ...model.machine import Machine
from ...model.specs import Role
from ..histories.history import History, Timeline
from ..histories.timeline import TaskStep, elapsed
from ..readers.observations import Snapshot
from ..readers.times import span
from .findings import AllocFindings
from .kinds import Signature
from .stops import stops
from .tolerances import FIRST_START, GRACE
from .turns import Kind, Wait, waits

MAX_TASKS = 30
_MET_BY = {Wait.START_FOR_END: ("dead",), Wait.START_FOR_START: ("running",)}


def check(history: History, machine: Machine, findings: AllocFindings) -> None:
    kinds = {task: kind for task in history.tasks[:MAX_TASKS] if (kind := _kind(task))}
    for task, other in permutations(kinds, 2):
        owed = waits(kinds[task], kinds[other], machine)
        if owed:
            findings.tested(Invariant.LIFECYCLE_ORDER)
        if Wait.START_FOR_END in owed:
            _started_during(task, other, findings)
        if Wait.START_FOR_START in owed:
            _started_before(task, other, findings)
        if Wait.STOP_FOR_END in owed:
            _stopped_before(task, other, findings)
    for snapshot in history.snapshots if kinds else ():
        _sidecar_outlives(history, snapshot, findings)
        _turn_missed(kinds, snapshot, machine, findings)


def _kind(task: Timeline) -> Kind | None:
    facts = task.known.facts
    if facts.role is None or facts.sidecar is None:
        return None
    return Kind(facts.role, facts.sidecar, bool(facts.leader))


def _runs(task: Timeline) -> list[tuple[TaskStep, TaskStep]]:
    """Each start with the exit that a list shows to be of the same run."""
    runs = []
    start: TaskStep | None = None
    for step in task.events:
        same_run = start if step.follows or task.is_logged else None
        start = step if step.what == T.STARTED else same_run
        if start and step.what in (T.TERMINATED, T.RESTARTING, T.RECEIVED):
            runs += [(start, step)] * (step.what == T.TERMINATED)
            start = None
    return runs[:200]


def _started_during(task: Timeline, other: Timeline, findings: AllocFindings) -> None:
    # Only a first start waits at the gate; a restart by the policy does not.
    for step in _first_start(task):
        for start, end in _runs(other):
            is_owed = start.time < step.time or start in _first_start(other)
            if is_owed and elapsed(step.seen, end.seen) > 0:
                _out_of_turn(task, other, "had ended", step, [start, end], findings)
                return


def _first_start(task: Timeline) -> list[TaskStep]:
    """None if an earlier run shows, or can hide among rows that were left out."""
    is_set_up = False
    for step in task.events:
        if step.what == T.TERMINATED or (is_set_up and not (step.follows or task.is_logged)):
            break
        if step.what == T.STARTED:
            return [step] * is_set_up
        is_set_up |= step.what == T.TASK_SETUP
    return []


def _started_before(task: Timeline, other: Timeline, findings: AllocFindings) -> None:
    for step in _first_start(task):
        for start in _first_start(other):
            if elapsed(step.seen, start.seen) > 0 and start.follows:
                _out_of_turn(task, other, "had started", step, [start], findings)


def _out_of_turn(
    task: Timeline,
    other: Timeline,
    what: str,
    step: TaskStep,
    context: list[TaskStep],
    findings: AllocFindings,
) -> None:
    role, other_role = task.known.facts.role, other.known.facts.role
    sentence = f'({role}) started before task "{other.name}" ({other_role}) {what}.'
    proved = step.stored and all(one.stored for one in context)
    findings.add(Signature.STARTED_OUT_OF_TURN, task.name, sentence, step, context, proved)


def _stopped_before(task: Timeline, other: Timeline, findings: AllocFindings) -> None:
    """A status does not show the leader, but a leader ends before the others are told."""
    mine, theirs = (
        [s for s in stops(t) if s.killed and s.request.what == T.KILLING] for t in (task, other)
    )
    for stop, awaited in zip(mine[-1:], theirs[-1:], strict=False):
        told_together = elapsed(stop.end.seen, awaited.request.seen) <= 0
        may_lead = task.known.facts.leader is None and not told_together
        if elapsed(stop.end.seen, awaited.end.seen) > 0 and not may_lead:
            lead = span(awaited.end.time - stop.end.time)
            sentence = f'should outlive task "{other.name}", but was stopped {lead} before it.'
            context = [stop.end, awaited.request, awaited.end]
            findings.add(Signature.STOPPED_OUT_OF_TURN, task.name, sentence, stop.request, context)


def _sidecar_outlives(history: History, snapshot: Snapshot, findings: AllocFindings) -> None:
    states = {record.name: record.state for record in snapshot.tasks}
    shown = [task for task in history.tasks if task.name in states]
    workers = [
        t for t in shown if not t.known.facts.sidecar and t.known.facts.role is not Role.POSTSTOP
    ]
    if not any(task.known.facts.role is Role.MAIN for task in workers):
        return
    if any(states[task.name] != "dead" for task in workers):
        return
    age = snapshot.modified_ago or 0
    for task in shown:
        facts = task.known.facts
        left = facts.sidecar and states[task.name] == "running"
        if left and not task.all(T.KILLING, T.MAIN_DEAD) and age > GRACE:
            sentence = f"is a sidecar, and still runs {span(age)} after the main tasks ended."
            ends = [step for worker in workers for step in worker.all(T.TERMINATED)[-1:]]
            findings.add(Signature.SIDECAR_OUTLIVES, task.name, sentence, snapshot, ends[:3])


def _turn_missed(
    kinds: dict[Timeline, Kind], snapshot: Snapshot, machine: Machine, findings: AllocFindings
) -> None:
    """Until one of its tasks has started, an allocation may be waiting for the one before it."""
    records = {record.name: record for record in snapshot.tasks}
    shown = {task: records[task.name] for task in kinds if task.name in records}
    states = {record.state for record in snapshot.tasks}
    age = snapshot.modified_ago or 0
    is_live = snapshot.client == ("running" if "running" in states else "pending")
    if age <= FIRST_START or snapshot.desired != "run" or not is_live or len(shown) < len(records):
        return
    if any(task.all(T.KILLING, T.NOT_RESTARTING, T.SETUP_FAILURE) for task in shown):
        return
    starts = [step for task in shown for step in task.all(T.STARTED, T.TERMINATED)[-1:]]
    for task, record in shown.items() if starts else ():
        is_untouched = {event.what for event in record.events} - {T.ALLOC_UNHEALTHY} == {T.RECEIVED}
        if not (is_untouched and record.has_newest and record.state == "pending"):
            continue
        others = (
            (waits(kinds[task], kinds[other], machine), theirs.state)
            for other, theirs in shown.items()
            if other is not task
        )
        owed = [(wait, state) for theirs, state in others for wait in theirs if wait in _MET_BY]
        if owed and all(state in _MET_BY[wait] for wait, state in owed):
            sentence = f"has not been set up, though its turn came at least {span(age)} ago."
            findings.add(Signature.START_STUCK, task.name, sentence, snapshot, starts[:3])
