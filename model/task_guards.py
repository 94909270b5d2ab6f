"""The questions that the task table asks."""

from .events import Container, Event, Identity
from .identity import is_same_container, is_same_process
from .specs import ChangeMode, Mode, Role
from .states import Outcome, Phase, Task, Wish
from .table import Turn

TaskTurn = Turn[Task, Event]


def is_ours(t: TaskTurn) -> bool:
    """The live process or container that was found is the very one started for this task."""
    match t.state.process, t.event.process:
        case Identity() as saved, Identity() as seen:
            return is_same_process(saved, seen)
        case Container() as created, Container() as found:
            return is_same_container(created, found)
    return False


def passed_gate(t: TaskTurn) -> bool:
    return t.event.exit.ran


def ran_out_of_memory(t: TaskTurn) -> bool:
    """The kernel killed it at its memory limit."""
    return t.event.exit.oom


def launch_failed(t: TaskTurn) -> bool:
    return t.event.notice is not None


def was_releasing(t: TaskTurn) -> bool:
    return t.state.resume is Phase.RELEASING


def was_running(t: TaskTurn) -> bool:
    return t.state.resume is Phase.RUNNING


def was_draining(t: TaskTurn) -> bool:
    return t.state.resume is Phase.DRAINING


def was_signalled(t: TaskTurn) -> bool:
    return t.state.resume is Phase.SIGNALLED


def was_killing(t: TaskTurn) -> bool:
    return t.state.resume is Phase.KILLING


def must_go_down(t: TaskTurn) -> bool:
    return t.state.wish not in (Wish.RUN, Wish.END)


def owes_delay(t: TaskTurn) -> bool:
    """It has a shutdown_delay, and is not going down for a failing check."""
    return t.state.spec.shutdown_delay > 0 and t.state.wish is not Wish.REPLACE


def is_serving(task: Task) -> bool:
    return (task.resume or task.phase) is Phase.RUNNING and task.wish is Wish.RUN


def undisturbed(t: TaskTurn) -> bool:
    """It was running when last seen, and nothing has asked it to go down."""
    return is_serving(t.state)


def ending(t: TaskTurn) -> bool:
    return t.state.wish in (Wish.END, Wish.STOP)


def restart_asked(t: TaskTurn) -> bool:
    return t.state.wish is Wish.RESTART


def rerun_asked(t: TaskTurn) -> bool:
    return t.state.wish is Wish.RERUN


def _policy_decides(t: TaskTurn) -> bool:
    return t.state.wish in (Wish.RUN, Wish.REPLACE)


def never_ran(t: TaskTurn) -> bool:
    return _policy_decides(t) and t.state.outcome is Outcome.NEVER_RAN


def work_done(t: TaskTurn) -> bool:
    """A one-shot task exited 0."""
    return _policy_decides(t) and t.state.outcome is Outcome.SUCCEEDED and t.state.spec.one_shot


def unstartable(t: TaskTurn) -> bool:
    return _policy_decides(t) and t.state.outcome is Outcome.UNSTARTABLE


def run_failed(t: TaskTurn) -> bool:
    """The run ended, nobody asked for that, and another try could help."""
    return _policy_decides(t) and not (never_ran(t) or work_done(t) or unstartable(t))


def has_attempts_left(t: TaskTurn) -> bool:
    return t.state.attempts < t.state.spec.restart.attempts


def mode_is_delay(t: TaskTurn) -> bool:
    policy = t.state.spec.restart
    return policy.mode is Mode.DELAY and policy.attempts > 0


def is_poststop(t: TaskTurn) -> bool:
    """It is a poststop task."""
    return t.state.spec.role is Role.POSTSTOP


def change_matters(t: TaskTurn) -> bool:
    """The `change_mode` of some template that changed is not `noop`."""
    return any(rule.mode is not ChangeMode.NOOP for rule in t.event.changes)


def change_restarts(t: TaskTurn) -> bool:
    """The `change_mode` of some template that changed within the splay is `restart`."""
    return any(rule.mode is ChangeMode.RESTART for rule in t.state.changes)


def change_signals(task: Task) -> list[str]:
    return sorted({rule.signal for rule in task.changes if rule.mode is ChangeMode.SIGNAL})
