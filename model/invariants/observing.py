"""How each fact changes what all monitors know. Nothing is judged here."""

from ..events import EventType, On, RestartCause
from ..status import TaskState
from . import facts as f
from .state import (
    End,
    Migration,
    MonitoredTask,
    MonitorState,
    TaskReported,
    ends_turn,
    less,
    may_have_granted,
)


def observed(state: MonitorState, fact: f.Fact) -> MonitorState:
    """Its tasks have been through `observed_task` already."""
    if isinstance(fact, f.Recorded):
        return _with_record(state, fact)
    is_of_a_task = getattr(fact, "task", None) is not None and not isinstance(fact, f.Asked)
    return state if is_of_a_task else _for_allocation(state, fact)


def _with_record(state: MonitorState, fact: f.Recorded) -> MonitorState:
    if state.setup_failed and fact.type is EventType.SETUP_FAILURE:
        tasks = (
            t._replace(over=True, failed=True) if t.name == fact.task else t for t in state.tasks
        )
        state = state._replace(tasks=tuple(tasks))
    is_asked = state.asked is not None and state.asked.request is On.SIGNAL
    if is_asked and fact.type is EventType.SIGNALING and fact.cause is None:
        state = state._replace(signal_recorded=True)
    return state if state.received else state._replace(received=True)


def _for_allocation(state: MonitorState, fact: f.Fact) -> MonitorState:
    match fact:
        case f.TurnEnded():
            return _turn_ended(state, may_have_granted(fact))
        case f.AgentDied():
            state = state._replace(setup_left=None)
            return _turn_ended(state, may_have_granted(fact)) if ends_turn(fact) else state
        case f.Reported():
            is_over = fact.status.is_terminal
            return state._replace(finished=True, cut_off_left=None) if is_over else state
        case f.Waited():
            return _waited(state, fact)
        case f.Preparing():
            left = state.setup_timeout if fact.begins else None
            return state._replace(setup_left=left, setup_failed=False)
        case f.SetupFailed():
            return state._replace(setup_failed=True)
        case f.Migrated():
            return state._replace(migration=None, stopped_for=0)
        case f.MigrationFailed():
            return state._replace(migration=Migration.FAILED)
        case f.Offered() if state.is_over_for(fact):
            return state._replace(finished=True)
        case f.Offered() if fact.wanted:
            return state._replace(wanted=True)
        case f.Offered():
            accepted = max(state.accepted, fact.modify_index)
            return state._replace(told_to_stop=True, accepted=accepted)
        case f.Omitted() if not state.received:
            # Once the servers have forgotten what never ran, nobody waits for word of it.
            return state._replace(finished=state.finished or state.told_to_stop)
        case f.Omitted() if fact.list_index > state.accepted:
            return state._replace(told_to_stop=True, collectable=True)
        case f.Asked():
            return state._replace(asked=fact)
        case f.Contact() if fact.reachable:
            return state._replace(cut_off_left=None)
        case f.Contact() if state.cut_off_left is None and state.received:
            return state._replace(cut_off_left=state.stop_after_disconnect)
        case f.Accepted():
            return state._replace(accepted=max(state.accepted, fact.modify_index))
        case f.Registered() | f.Deregistered():
            return state._replace(registered=isinstance(fact, f.Registered))
        case f.Removed():
            return state._replace(removed=True)
        case f.RemovalFailed():  # Nothing more is owed until somebody asks again.
            return state._replace(removed=False, collectable=False, asked=None)
    return state


def _waited(state: MonitorState, fact: f.Waited) -> MonitorState:
    cut_off_left, setup_left = less(state.cut_off_left, fact), less(state.setup_left, fact)
    waited = fact.seconds if state.told_to_stop and state.lacks_data else 0
    return state._replace(
        stopped_for=min(state.stopped_for + waited, state.setup_timeout),
        told_to_stop=state.told_to_stop or cut_off_left == 0,
        cut_off_left=cut_off_left or None,
        setup_left=setup_left,
        setup_failed=state.setup_failed or setup_left == 0,
    )


def _turn_ended(state: MonitorState, granted: bool) -> MonitorState:
    closing = state.told_to_stop or any(
        task.failed or (task.spec.leader and task.shown is TaskState.DEAD) for task in state.tasks
    )
    return state._replace(
        asked=None,
        signal_recorded=False,
        collectable=state.is_to_be_collected if granted and state.finished else state.collectable,
        closing=closing,
    )


def _shown(task: MonitoredTask, shown: TaskState) -> MonitoredTask:
    if shown is not TaskState.DEAD:
        return task._replace(shown=shown)
    kept = task.spec, task.memories, task.live, shown, task.registered
    return MonitoredTask(*kept, over=True, failed=task.failed)


def observed_task(task: MonitoredTask, fact: f.Fact | TaskReported) -> MonitoredTask:
    """The fact is of this task, or has no `task`."""
    match fact:
        case TaskReported():
            return _shown(task, fact.state)
        case f.AgentDied():  # Its preparations, and its waits on the engine, end with it.
            return task._replace(stalled=False, prepare_left=None)
        case f.Waited():  # A preparation that outlasts its deadline has truly failed.
            left = less(task.prepare_left, fact)
            trouble = End.FAILURE if left == 0 else task.trouble
            return task._replace(prepare_left=left, trouble=trouble)
        case f.Recorded():
            return _recorded(task, fact)
        case f.Started():
            return task._replace(live=task.live + 1, ran=True, trouble=None)
        case f.StartFailed():
            return task._replace(trouble=End.FAILURE if fact.recoverable else End.FATAL)
        case f.Preparing():
            return task._replace(prepare_left=task.spec.prepare_timeout if fact.begins else None)
        case f.AwaitingData() if not task.is_poststop:
            return task._replace(prepare_left=None)
        case f.Stalled():
            return task._replace(stalled=fact.is_stalled)
        case f.Exited():
            return task._replace(live=task.live - 1, exit=fact.exit)
        case f.Registered() | f.Deregistered():
            return task._replace(registered=isinstance(fact, f.Registered))
    return task


def _recorded(task: MonitoredTask, fact: f.Recorded) -> MonitoredTask:
    match fact.type:
        case EventType.STARTED:
            return task._replace(announced=True)
        case EventType.TERMINATED:
            success = fact.exit is not None and fact.exit.code == 0
            return task._replace(
                announced=False,
                exit=None,
                end=End.SUCCESS if success else End.FAILURE,
                over=success and task.spec.one_shot and task.down_for in (None, On.UNHEALTHY),
            )
        case EventType.RESTART_SIGNALED:
            if fact.cause is RestartCause.ALL_TASKS and not task.is_poststop:
                shown = TaskState.PENDING if task.shown is TaskState.DEAD else task.shown
                task = task._replace(shown=shown, ran=False, over=False)
            return task._replace(down_for=fact.request)
        case EventType.RESTARTING:
            return task._replace(end=None, down_for=None)
        case EventType.NOT_RESTARTING:
            return task._replace(over=True, failed=True)
    return task._replace(end=task.trouble, trouble=None) if fact.is_start_failure else task
