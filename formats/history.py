"""A task's recorded events, and their shape in Nomad's API."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

from ..model.durations import go_duration
from ..model.effects import Note
from ..model.events import EventType
from ..model.node_rules import MAX_TASK_EVENTS
from ..model.states import Entry
from ..model.status import TaskState, task_state
from ..model.task_notes import UNKNOWN_EXIT, UNKNOWN_EXIT_CODE


class TaskEvent(NamedTuple):
    time: int  # Unix nanoseconds
    note: Note


class TaskHistory(NamedTuple):
    """Times are Unix nanoseconds, and 0 for never."""

    events: tuple[TaskEvent, ...] = ()
    restarts: int = 0
    started_at: int = 0
    last_restart: int = 0
    failed: bool = False

    def adding(self, event: TaskEvent) -> "TaskHistory":
        restarting = event.note.type is EventType.RESTARTING
        return TaskHistory(
            (*self.events, event)[-MAX_TASK_EVENTS:],
            self.restarts + restarting,
            event.time if event.note.type is EventType.STARTED else self.started_at,
            event.time if restarting else self.last_restart,
            self.failed or event.note.fails,
        )


def task_states(entry: Entry, histories: dict[str, TaskHistory]) -> dict[str, dict[str, Any]]:
    """`TaskStates` as the API gives it. A tombstone's tasks are all dead."""
    tasks = entry.allocation.tasks if entry.allocation else ()
    states = {task.spec.name: task_state(task) for task in tasks}
    return {
        name: _task_state(states.get(name, TaskState.DEAD), history)
        for name, history in histories.items()
    }


def _task_state(state: TaskState, history: TaskHistory) -> dict[str, Any]:
    finished_at = history.events[-1].time if state is TaskState.DEAD and history.events else 0
    return {
        "State": str(state),
        "Failed": history.failed,
        "Restarts": history.restarts,
        "LastRestart": rfc3339(history.last_restart),
        "StartedAt": rfc3339(history.started_at),
        "FinishedAt": rfc3339(finished_at),
        "Events": [event_json(event) for event in history.events],
    }


def rfc3339(nanoseconds: int) -> str | None:
    if not nanoseconds:
        return None
    seconds, fraction = divmod(nanoseconds, 10**9)
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%S}.{fraction:09d}Z"


def event_json(event: TaskEvent) -> dict[str, Any]:
    note = event.note
    plain = {
        "Type": str(note.type),
        "Time": event.time,
        "DisplayMessage": note.message,
        "FailsTask": note.fails,
        "ExitCode": 0,
        "Signal": 0,
        "Details": {},
    }
    return plain | _particulars(note)


def _particulars(note: Note) -> dict[str, Any]:
    nanoseconds = round(note.duration * 1e9)
    match note.type:
        case EventType.TERMINATED if note.exit:
            status = note.exit
            code = UNKNOWN_EXIT_CODE if status.code is None else status.code
            message = UNKNOWN_EXIT if status.code is None else "OOM Killed" if status.oom else ""
            details = {
                "exit_code": str(code),
                "signal": str(status.signal),
                "oom_killed": str(status.oom).lower(),
            } | ({"exit_message": message} if message else {})
            return {
                "ExitCode": code,
                "Signal": status.signal,
                "Message": message,
                "Details": details,
            }
        case EventType.RESTARTING:
            details = {"restart_reason": note.subject, "start_delay": str(nanoseconds)}
            return {"RestartReason": note.subject, "StartDelay": nanoseconds, "Details": details}
        case EventType.NOT_RESTARTING | EventType.RESTART_SIGNALED:
            return {"RestartReason": note.subject, "Details": {"restart_reason": note.subject}}
        case EventType.KILLING:
            details = {"kill_timeout": go_duration(note.duration)}
            return {"KillTimeout": nanoseconds, "Details": details}
        case EventType.SIGNALING:
            return {"TaskSignal": note.subject, "Details": {"task_signal": note.subject}}
        case EventType.SIBLING_FAILED:
            return {"FailedSibling": note.subject, "Details": {"failed_sibling": note.subject}}
        case EventType.DRIVER_FAILURE:
            return {"DriverError": note.message, "Details": {"driver_error": note.message}}
        case EventType.DOWNLOAD_FAILED:
            return {"DownloadError": note.message, "Details": {"download_error": note.message}}
        case _:
            return {}
