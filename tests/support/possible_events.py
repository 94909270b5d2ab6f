"""Could the task table have recorded these events? Found by brute force, apart from replay."""

from functools import cache
from itertools import product

from allocward.model.effects import Note
from allocward.model.events import Event, EventType, Exit, Notice, On
from allocward.model.machine import SOUND
from allocward.model.specs import Mode, RestartPolicy, TaskSpec
from allocward.model.states import Task

_EVENTS = [
    Event(On(kind), exit=Exit(code, ran=ran), notice=Notice(failure, "", retry), window_left=1)
    for kind, code, ran, failure, retry in product(
        SOUND.task.events, (0, 1), (True, False), [EventType.DRIVER_FAILURE], (True, False)
    )
    if kind not in (On.NOTICE, On.SWEEP_FAILED, On.RESTORE, On.PROBED)
]
_POLICIES = [RestartPolicy(0), *(RestartPolicy(1, mode=mode) for mode in Mode)]
_SPECS = [
    TaskSpec("", batch=batch, restart=policy, shutdown_delay=delay, has_artifacts=has)
    for batch, policy, delay, has in product((False, True), _POLICIES, (0, 1), (False, True))
]
_FAILURES = ("Setup Failure", "Failed Artifact Download", "Failed Validation", "Task hook failed")
NOTICES = (
    "Template",
    "Task hook message",
    "Driver",
    "Sibling Task Failed",
    "Leader Task Dead",
    "Main Tasks Dead",
    "Reconnected",
)


def _key(what, message):
    if what == "Terminated":
        return what, message == "Exit Code: 0"
    if what == "Restart Signaled":
        return what, "all tasks" in message
    return "Driver Failure" if what in _FAILURES else str(what), None


@cache
def _moves(task):
    results = (SOUND.task.apply(task, event) for event in _EVENTS)
    return {
        (after, tuple(_key(e.type, e.message) for e in effects if type(e) is Note))
        for after, effects, _ in results
    }


def _search(starts, keys):
    todo = list(starts)
    seen = set(todo)
    for task, at in todo:
        for after, notes in _moves(task):
            if notes[: len(keys) - at] == keys[at : at + len(notes)]:
                reached = after, min(at + len(notes), len(keys))
                if reached not in seen:
                    seen.add(reached)
                    todo.append(reached)
    return seen


def is_possible(events):
    """From the task's arrival, whatever its settings. Times are not looked at."""
    keys = tuple(_key(what, text) for _, what, text in events if what not in NOTICES)
    return any(at == len(keys) for _, at in _search([(Task(spec), 0) for spec in _SPECS], keys))
