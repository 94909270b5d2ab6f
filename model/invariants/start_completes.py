"""`start-completes`"""

from typing import NamedTuple

from ..events import On, RestartCause
from ..specs import ChangeMode, ChangeRule, Role
from ..status import TaskState
from . import facts as f
from .definition import Definition, Messages
from .state import MonitoredTask, MonitorState, TaskReported, less

invariant = Definition(
    "Wanted work starts, or fails with a reason, and hears of each change to its templates.",
    hazard="a task could not be started",
)


@invariant.witness(f.StartFailed)
def any_failed_start(state: MonitorState, fact: f.StartFailed) -> bool:
    return True


unread = invariant.task_memory(False)
"""Its keeper has died, and no other has taken its output."""


@unread.after_own(f.KeeperDied, f.Adopted, f.Exited, TaskReported)
def _unread(task: MonitoredTask, so_far: bool, fact: f.Fact | TaskReported) -> bool:
    if isinstance(fact, TaskReported):
        return so_far and fact.state is not TaskState.DEAD
    return isinstance(fact, f.KeeperDied) and task.live > 0 and not task.spec.in_container


@invariant.monitor(f.TurnEnded)
def all_tasks_means_all(state: MonitorState, fact: f.TurnEnded) -> Messages:
    if state.asked == f.Asked(On.RESTART_ALL) and not fact.refused and not state.shutdown_delay:
        for task in state.before_poststop:
            if task.over:
                yield f"{task.name} was left out of a restart of all tasks"


setup_answered = invariant.allocation_memory(False)


@setup_answered.after(f.SetupAnswered, f.TurnEnded, f.AgentDied)
def _setup_answered(state: MonitorState, so_far: bool, fact: f.Fact) -> bool:
    return isinstance(fact, f.SetupAnswered)


@invariant.monitor(f.TurnEnded)
def an_answer_ends_the_setup(state: MonitorState, fact: f.TurnEnded) -> Messages:
    if setup_answered.of(state) and state.setup_left is not None:
        yield "the allocation still waits for its network, though the host has answered"


@invariant.monitor(f.Reported)
def no_task_is_left_pending(state: MonitorState, fact: f.Reported) -> Messages:
    if fact.status.is_terminal and TaskState.PENDING in fact.states:
        yield "the allocation is reported finished, and a task of it pending"


@invariant.monitor(f.Waited)
def no_preparation_outlasts_its_deadline(state: MonitorState, fact: f.Waited) -> Messages:
    if fact.attended and state.setup_left == 0:
        yield "the allocation still waits for its network, past the deadline"
    for task in state.tasks:
        if fact.attended and task.prepare_left == 0:
            yield f"{task.name} still waits to be prepared, past the deadline"


class Outdated(NamedTuple):
    """The templates whose data has changed, and whose change the run has not been told of."""

    rules: frozenset[ChangeRule] = frozenset()
    due: float | None = None  # the end of the longest splay

    @property
    def is_counting(self) -> bool:
        return self.due is not None


outdated = invariant.task_memory(Outdated())


@outdated.after_own(
    f.DataChanged,
    f.ChangeReported,
    f.Recorded,
    f.Signalled,
    f.Waited,
    f.Registered,
    f.AgentDied,
    f.Rendered,
    f.Exited,
)
def _outdated(task: MonitoredTask, now: Outdated, fact: f.Fact) -> Outdated:
    match fact:
        case f.DataChanged() if fact.rule.mode is not ChangeMode.NOOP:
            return now._replace(rules=now.rules | {fact.rule})
        case f.ChangeReported() if now.due is None and now.rules.intersection(fact.changes):
            return now._replace(due=max(rule.splay for rule in task.spec.templates))
        case f.Signalled():
            return now._replace(rules=frozenset(r for r in now.rules if r.signal != fact.name))
        case f.Waited():
            return now._replace(due=less(now.due, fact))
        # Once a task is taken back, its host tells of the change again, and a new splay may begin.
        case f.Recorded(cause=RestartCause.TEMPLATE) | f.Registered() | f.AgentDied():
            return now._replace(due=None)
        case f.Rendered() | f.Exited():
            return Outdated()
    return now


def _is_kept_up_to_date(state: MonitorState, task: MonitoredTask) -> bool:
    return task.live > 0 and (task.is_poststop or not state.must_end)


@invariant.monitor(f.Waited)
def no_change_outlasts_its_splay(state: MonitorState, fact: f.Waited) -> Messages:
    for task in state.tasks:
        is_reachable = fact.attended and not (task.stalled or task.down_for)
        if outdated.of(task).due == 0 and is_reachable and _is_kept_up_to_date(state, task):
            yield f"a template of {task.name} has changed, and its splay is over"


@invariant.obligation
def changes_are_answered(state: MonitorState) -> Messages:
    for task in state.tasks:
        if outdated.of(task).rules and _is_kept_up_to_date(state, task):
            yield f"{task.name} runs on with a template whose data has changed"


@invariant.obligation
def wanted_tasks_start(state: MonitorState) -> Messages:
    if not state.wanted or state.finished or state.queued:
        return
    ending = state.must_end
    for task in state.tasks:
        if unread.of(task):
            yield f"{task.name} is left to block on unread output"
        if task.shown is TaskState.PENDING and task.live:
            yield f"{task.name} runs, but stays reported pending"
        elif ending:
            continue
        elif task.shown is TaskState.PENDING and task.end:
            yield f"{task.name} failed to start, and is neither restarted nor given up"
        elif task.shown is TaskState.PENDING and _may_start(state, task):
            yield f"{task.name} neither starts nor fails"
        elif task.live and not task.registered:
            yield f"the services of {task.name} stay unregistered"
    if not ending and not state.registered:
        yield "the group's services stay unregistered"


def _may_start(state: MonitorState, task: MonitoredTask) -> bool:
    if task.ran or task.spec.role is Role.PRESTART:
        return True
    if task.is_poststop:
        return False
    for other in state.tasks:
        ready = TaskState.RUNNING if other.spec.sidecar else TaskState.DEAD
        if other.spec.role is Role.PRESTART and other.shown is not ready:
            return False
        follows_main = task.spec.role is Role.POSTSTART and other.spec.role is Role.MAIN
        if follows_main and other.shown is TaskState.PENDING:
            return False
    return True
