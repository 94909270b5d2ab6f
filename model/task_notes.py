"""The actions that record task events, in Nomad's wording."""

from typing import Any

from .durations import go_duration
from .effects import Note
from .events import EventType, Exit, RestartCause
from .states import Outcome, Wish
from .status import has_run
from .task_guards import TaskTurn, change_signals

UNKNOWN_EXIT = "exit status unknown: the keeper or the machine died before recording it"
UNKNOWN_CONTAINER_EXIT = "exit status unknown: the container engine has no record of it"
UNKNOWN_EXIT_CODE = -1
WITHIN_POLICY = "Restart within policy"
BEYOND_POLICY = "Exceeded allowed attempts, applying a delay"
RESTART_REASONS = {
    RestartCause.ONE_TASK: "User requested task to restart",
    RestartCause.RUNNING_TASKS: "User requested running tasks to restart",
    RestartCause.ALL_TASKS: "User requested all tasks to restart",
    RestartCause.CHECK: 'healthcheck: check "{check}" unhealthy',
    RestartCause.TEMPLATE: "Template with change_mode restart re-rendered",
}
MAX_JITTER = 0.25


def backoff_delay(t: TaskTurn) -> float:
    return t.state.spec.restart.delay * (1 + MAX_JITTER * t.event.jitter)


def exit_message(status: Exit, unknown: str = UNKNOWN_EXIT) -> str:
    if status.code is None:
        return f'Exit Code: {UNKNOWN_EXIT_CODE}, Exit Message: "{unknown}"'
    signal = f", Signal: {status.signal}" if status.signal else ""
    oom = ', Exit Message: "OOM Killed"' if status.oom else ""
    return f"Exit Code: {status.code}{signal}{oom}"


def _note(t: TaskTurn, type: EventType, message: str, **details: Any) -> None:
    t.emit(Note(t.state.spec.name, type=type, message=message, **details))


def note_received(t: TaskTurn) -> None:
    _note(t, EventType.RECEIVED, "Task received by client")


def note_first_setup(t: TaskTurn) -> None:
    if t.state.set_up:
        return
    t.state = t.state._replace(set_up=True)
    _note(t, EventType.TASK_SETUP, "Building Task Directory")
    if t.state.spec.has_artifacts:
        _note(t, EventType.DOWNLOADING, "Client is downloading artifacts")


def note_notice(t: TaskTurn) -> None:
    if notice := t.event.notice:
        _note(t, notice.type, notice.message, subject=notice.subject)


def note_first_sweep_failure(t: TaskTurn) -> None:
    """Record why the sweep failed, once for each run: repeats would push out its history."""
    if not t.state.sweep_failed:
        t.state = t.state._replace(sweep_failed=True)
        note_notice(t)


def note_out_of_memory(t: TaskTurn) -> None:
    """Record `Driver Failure`, for lack of memory."""
    _note(t, EventType.DRIVER_FAILURE, "failed to launch command: out of memory")


def note_timed_out(t: TaskTurn) -> None:
    """Record that the preparation is given up: as `Driver Failure` if there is an image to pull."""
    spec = t.state.spec
    kind = EventType.DRIVER_FAILURE if spec.in_container else EventType.SETUP_FAILURE
    _note(t, kind, f"preparing the task took more than {go_duration(spec.prepare_timeout)}")


def note_setup_failure(t: TaskTurn) -> None:
    """Record why the allocation's network could not be made, which fails the task."""
    if notice := t.event.notice:
        _note(t, EventType.SETUP_FAILURE, notice.message, fails=True)


def note_started(t: TaskTurn) -> None:
    _note(t, EventType.STARTED, "Task started by client")


def note_terminated(t: TaskTurn) -> None:
    unknown = UNKNOWN_CONTAINER_EXIT if t.state.spec.in_container else UNKNOWN_EXIT
    _note(t, EventType.TERMINATED, exit_message(t.event.exit, unknown), exit=t.event.exit)


def note_restarting_now(t: TaskTurn) -> None:
    _note(t, EventType.RESTARTING, "Task restarting in 0s")


def note_backoff(t: TaskTurn) -> None:
    delay = backoff_delay(t)
    message = f"Task restarting in {go_duration(delay)}"
    _note(t, EventType.RESTARTING, message, duration=delay, subject=WITHIN_POLICY)


def note_held(t: TaskTurn) -> None:
    delay = t.event.window_left
    message = f"{BEYOND_POLICY} - Task restarting in {go_duration(delay)}"
    _note(t, EventType.RESTARTING, message, duration=delay, subject=BEYOND_POLICY)


def note_not_restarting(t: TaskTurn) -> None:
    policy = t.state.spec.restart
    if policy.attempts == 0:
        reason = "Policy allows no restarts"
    elif t.state.outcome is Outcome.UNSTARTABLE:
        reason = "Error was unrecoverable"
    else:
        reason = (
            f"Exceeded allowed attempts {policy.attempts} in interval "
            f'{go_duration(policy.interval)} and mode is "fail"'
        )
    _note(t, EventType.NOT_RESTARTING, reason, fails=True, subject=reason)


def _note_restart_signaled(t: TaskTurn, cause: RestartCause) -> None:
    reason = RESTART_REASONS[cause].format(check=t.event.text)
    _note(t, EventType.RESTART_SIGNALED, reason, subject=reason, cause=cause)


def note_restart_asked(t: TaskTurn) -> None:
    cause = RestartCause.RUNNING_TASKS if t.event.for_group else RestartCause.ONE_TASK
    _note_restart_signaled(t, cause)


def note_rerun_asked(t: TaskTurn) -> None:
    _note_restart_signaled(t, RestartCause.ALL_TASKS)


def note_unhealthy(t: TaskTurn) -> None:
    _note_restart_signaled(t, RestartCause.CHECK)


def note_signaling(t: TaskTurn) -> None:
    _note(t, EventType.SIGNALING, "Task being sent a signal", subject=t.event.text)


def note_template_restart(t: TaskTurn) -> None:
    """Record `Restart Signaled`, for a template."""
    _note_restart_signaled(t, RestartCause.TEMPLATE)


def note_template_signals(t: TaskTurn) -> None:
    """Record `Signaling`, for each `change_signal`."""
    for signal in change_signals(t.state):
        message = "Template re-rendered"
        _note(t, EventType.SIGNALING, message, subject=signal, cause=RestartCause.TEMPLATE)


def note_killing(t: TaskTurn) -> None:
    timeout = t.state.spec.kill_timeout
    message = f"Sent interrupt. Waiting {go_duration(timeout)} before force killing"
    _note(t, EventType.KILLING, message, duration=timeout)


def note_shutdown_delay(t: TaskTurn) -> None:
    delay = t.state.spec.shutdown_delay
    message = f"Waiting for shutdown_delay of {go_duration(delay)} before killing the task."
    _note(t, EventType.SHUTDOWN_DELAY, message, duration=delay)


def note_killing_if_never_ran(t: TaskTurn) -> None:
    """Record Killing, if the stop found the task starting and its program never ran."""
    if t.state.wish is Wish.END and t.state.outcome is Outcome.NEVER_RAN:
        note_killing(t)


def note_killed_if_stopped(t: TaskTurn) -> None:
    if t.state.wish is Wish.STOP and has_run(t.state):
        _note(t, EventType.KILLED, "Task successfully killed")
