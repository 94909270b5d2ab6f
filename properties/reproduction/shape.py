"""The job of an incident: what the evidence says of it, and what its events imply."""

from collections.abc import Iterator
from itertools import pairwise

from ...model.events import EventType as T
from ...model.specs import ChangeMode, ChangeRule, GroupSpec, Mode, RestartPolicy, Role, TaskSpec
from ...traces.conformance.findings import shown_name
from ...traces.readers.observations import TaskSettings
from ...traces.reports.incidents import Asker, Ending, Incident, Mark, NodeMark
from ..job_placements import scenario_name, shortened_group
from ..steps import Placement

ALLOC = "a"
MAX_TASKS = 4

_DRIVERS = (None, "raw_exec", "exec", "java", "docker")  # The first ones have an executor.
_MOST_ATTEMPTS = 3
_TIME_TO_ACT = 3  # seconds of kill_timeout, in which a fault can be placed on a real clock


def shapes(incident: Incident) -> Iterator[Placement]:
    """The incident's own task comes first. A paste may lack the others, so one is tried too."""
    if incident.settings[incident.task].driver not in _DRIVERS:
        return
    own = _task(incident.task, incident.settings[incident.task], incident.marks)
    others = [
        _task(name, known, []) for name, known in incident.settings.items() if name != incident.task
    ]
    others.sort(key=lambda task: task.role is not Role.MAIN)  # A main task must not be cut.
    tasks = list({task.name: task for task in [own, *others]}.values())
    tasks = [own, *tasks[1:MAX_TASKS]]
    helper = TaskSpec(f"{own.name[:30]}-other", batch=own.batch, restart=RestartPolicy(0))
    group_delay = incident.settings[incident.task].group_delay or 0
    if any(task.role is Role.MAIN for task in tasks):
        yield _placement(tasks, group_delay)
    if len(tasks) == 1 or not any(task.role is Role.MAIN for task in tasks):
        is_leader = any(mark.kind == T.LEADER_DEAD for mark in incident.marks)
        yield _placement([*tasks[: MAX_TASKS - 1], helper._replace(leader=is_leader)], group_delay)


def _placement(tasks: list[TaskSpec], group_delay: float) -> Placement:
    is_batch = any(task.batch for task in tasks)
    group = shortened_group(GroupSpec(tuple(tasks), group_delay))
    fitted = (
        task._replace(batch=is_batch, kill_timeout=max(task.kill_timeout, _TIME_TO_ACT))
        for task in group.tasks
    )
    return Placement(ALLOC, group._replace(tasks=tuple(fitted)))


def _task(name: str, known: TaskSettings, marks: list[Mark]) -> TaskSpec:
    plain = TaskSpec(scenario_name(shown_name(name) or "task"))
    in_container = known.driver == "docker" or any(mark.kind == T.DRIVER_MESSAGE for mark in marks)
    by_template = [mark.kind for mark in marks if mark.detail == Asker.TEMPLATE]
    rules = {T.KILLING: ChangeRule(ChangeMode.SIGNAL, "SIGUSR1", 1)}
    rules[T.RESTART_SIGNALED] = ChangeRule(ChangeMode.RESTART, splay=1)
    return plain._replace(
        role=known.role or Role.MAIN,
        sidecar=bool(known.sidecar),
        leader=bool(known.leader),
        batch=_ends_on_success(marks) if known.batch is None else known.batch,
        restart=_policy(known, marks),
        kill_signal=known.kill_signal or plain.kill_signal,
        kill_timeout=known.kill_timeout or plain.kill_timeout,
        shutdown_delay=known.shutdown_delay or 0,
        in_container=in_container,
        prepare_timeout=plain.kill_timeout * in_container,
        templates=tuple(rule for kind, rule in rules.items() if kind in by_template),
    )


def _events(marks: list[Mark]) -> list[Mark]:
    return [mark for mark in marks if mark.kind not in tuple(NodeMark)]


def _ends_on_success(marks: list[Mark]) -> bool:
    """In a service, the restart policy would have answered."""
    answers = T.RESTARTING, T.NOT_RESTARTING
    pairs = pairwise([*_events(marks), Mark("")])
    return any(one.detail == Ending.SUCCESS and other.kind not in answers for one, other in pairs)


def _policy(known: TaskSettings, marks: list[Mark]) -> RestartPolicy:
    """It has as many attempts as the marks use, since earlier runs are left out."""
    plain, used, is_asked = RestartPolicy(), 0, False
    attempts = min(plain.attempts if known.attempts is None else known.attempts, _MOST_ATTEMPTS)
    delays = [mark.value for mark in marks if mark.kind == T.RESTARTING and mark.value]
    for one, other in pairwise([*_events(marks), Mark("")]):
        if one.kind == T.NOT_RESTARTING:
            attempts = used
            break
        is_asked |= one.kind == T.RESTART_SIGNALED and one.detail != Asker.CHECK
        if one.kind == T.TERMINATED:
            used += other.kind in (T.RESTARTING, T.STARTED) and not is_asked
            attempts, is_asked = max(attempts, used), False
    mode = known.mode if attempts and known.mode else Mode.FAIL
    return RestartPolicy(
        attempts, known.interval or plain.interval, min(delays or [plain.delay]), mode
    )
