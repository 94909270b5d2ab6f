"""`restart-policy`"""

from typing import NamedTuple

from ..events import EventType, On, RestartCause
from ..specs import Mode
from ..status import TaskState
from . import facts as f
from .definition import Definition, Messages
from .state import End, MonitoredTask, MonitorState, TaskReported, less

invariant = Definition(
    "Restarts keep to the policy's attempts, interval, delay and mode, across agent restarts too.",
    hazard="a task used its last attempt",
)

_BY_AN_OPERATOR = (On.RESTART, On.RESTART_ALL)


class Window(NamedTuple):
    may_start_in: float | None = 0  # None: no start is allowed
    restarts: int = 0
    left: float | None = None

    @property
    def is_counting(self) -> bool:
        return bool(self.may_start_in or self.left)


window = invariant.task_memory(Window())
jitter = invariant.allocation_memory(0.0)


@jitter.after(f.JitterSet)
def _jitter(state: MonitorState, before: float, fact: f.JitterSet) -> float:
    return fact.jitter


@invariant.witness(f.Recorded)
def is_last_attempt(state: MonitorState, fact: f.Recorded) -> bool:
    task = state.task(fact.task)
    is_last = window.of(task).restarts + 1 == task.spec.restart.attempts
    return fact.type is EventType.RESTARTING and is_last and not task.down_for


@window.after(f.Recorded)
def _restarting(state: MonitorState, task: MonitoredTask, now: Window, fact: f.Recorded) -> Window:
    policy = task.spec.restart
    if fact.type is not EventType.RESTARTING:
        return now
    if task.down_for in _BY_AN_OPERATOR:
        return now._replace(may_start_in=0)
    if now.restarts >= policy.attempts:
        return now._replace(may_start_in=now.left)
    delay = round(policy.delay * (1 + jitter.of(state) / 4), 6)  # as in Nomad
    return Window(delay, now.restarts + 1, now.left or policy.interval)


@window.after_own(f.Recorded, f.Started, f.Waited, TaskReported)
def _window(task: MonitoredTask, now: Window, fact: f.Fact | TaskReported) -> Window:
    policy = task.spec.restart
    match fact:
        case f.Recorded(type=EventType.RECEIVED) if policy.attempts:
            return now._replace(left=policy.interval)
        case f.Recorded(cause=RestartCause.ALL_TASKS) if not task.is_poststop:
            return Window(now.may_start_in)
        case f.Started() | f.Recorded(is_start_failure=True):
            return now._replace(may_start_in=None)
        case f.Waited():
            left = less(now.left, fact) or None
            return Window(less(now.may_start_in, fact), now.restarts if left else 0, left)
        case TaskReported(TaskState.DEAD):
            return Window(None)
    return now


@invariant.monitor(f.Started)
def every_start_is_allowed(state: MonitorState, fact: f.Started) -> Messages:
    wait = window.of(state.task(fact.task)).may_start_in
    if wait is None:
        yield f"{fact.task} was started again without a restart that its policy had allowed"
    elif wait:
        yield f"{fact.task} was restarted {wait:g} s before its delay was over"


@invariant.monitor(f.Waited)
def no_restart_comes_late(state: MonitorState, fact: f.Waited) -> Messages:
    if fact.attended and not state.must_end:
        for task in state.tasks:
            if window.of(task).restarts and window.of(task).may_start_in == 0 and not task.stalled:
                yield f"the restart of {task.name} is overdue"


@invariant.monitor(f.Recorded)
def the_policy_decides(state: MonitorState, fact: f.Recorded) -> Messages:
    task = state.task(fact.task)
    policy, asked = task.spec.restart, task.down_for in _BY_AN_OPERATOR
    waits_when_spent = policy.mode is Mode.DELAY and policy.attempts
    spent = window.of(task).restarts >= policy.attempts and not waits_when_spent
    must_fail = spent or task.end is End.FATAL
    if fact.type is EventType.RESTARTING and not asked:
        if task.end is None or task.over:
            yield f"{fact.task} is restarted although it has not failed"
        elif must_fail:
            yield f"{fact.task} is restarted although its policy allows no more restarts"
    elif fact.type is EventType.NOT_RESTARTING:
        if task.end is None or task.over or asked:
            yield f"{fact.task} is given up although it has not failed"
        elif not must_fail:
            yield f"{fact.task} is given up although its policy allows a restart"
