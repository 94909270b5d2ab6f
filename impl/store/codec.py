"""The stored form of an allocation: JSON with named fields, validated when it is read.

The names are those of the model's fields, so renaming one changes the format. A field may be added
if it has a default. The sample store among the tests' data holds both rules in place.
"""

import json
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any, TypeVar

from pydantic import TypeAdapter

from ...formats.assignment import Assignment
from ...formats.history import TaskEvent, TaskHistory
from ...model.effects import Note
from ...model.events import EventType, Exit, On
from ...model.machine import Machine
from ...model.specs import GroupSpec, TaskSpec
from ...model.states import Allocation, Entry, Task
from ...model.turn import TimerKey
from ..ports import Deadline, Held

TOMBSTONE_EVENTS = 3
"""A tombstone keeps this many of each task's newest events: enough to say how it ended."""

T = TypeVar("T")
_EventRow = tuple[int, EventType, str, bool, float, str, Exit | None]
_DeadlineRow = tuple[str | None, On, int, float]

dumps = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def plain(value: Any) -> Any:
    """Named tuples as objects. Enums here are strings already."""
    if not isinstance(value, tuple):
        return value
    items = [plain(item) if isinstance(item, tuple) else item for item in value]
    names = getattr(value, "_fields", None)
    return dict(zip(names, items, strict=True)) if names else items


def checked(kind: type[T], value: object) -> T:
    """Raises ValueError unless `value` is the plain form of a `kind`."""
    result: T = _adapter(kind).validate_python(value)  # type: ignore[arg-type]
    return result


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def encode(held: Held) -> str:
    """All of an allocation but its assignment."""
    rest = _rest_json(tuple(held.histories.items()), tuple(held.deadlines.items()), held.modified)
    return f'{{"entry":{_entry_json(held.entry)},{rest.removeprefix("{")}'


def as_tombstone(held: Held) -> Held:
    histories = {
        name: history._replace(events=history.events[-TOMBSTONE_EVENTS:])
        for name, history in held.histories.items()
    }
    return held._replace(histories=histories)


@lru_cache(maxsize=64)  # Until they have processes, a group's allocations pass the same states.
def _entry_json(entry: Entry) -> str:
    return dumps(entry._asdict() | {"allocation": _allocation(entry.allocation)})


@lru_cache(maxsize=8)  # Those that go through the same turns have the same times too.
def _rest_json(
    histories: tuple[tuple[str, TaskHistory], ...],
    deadlines: tuple[tuple[TimerKey, Deadline], ...],
    modified: int,
) -> str:
    return dumps(
        {
            "histories": {name: _history(history) for name, history in histories},
            "deadlines": [(*key, *deadline) for key, deadline in deadlines],
            "modified": modified,
        }
    )


def _allocation(allocation: Allocation | None) -> dict[str, Any] | None:
    if allocation is None:
        return None
    tasks = [
        task._asdict()
        | {"spec": _plain_spec(task.spec), "process": plain(task.process)}
        | {"changes": plain(task.changes)}
        for task in allocation.tasks
    ]
    # The group's spec repeats those of its tasks, which are stored once.
    return allocation._asdict() | {
        "spec": plain(allocation.spec._replace(tasks=())),
        "tasks": tasks,
    }


_plain_spec = lru_cache(maxsize=256)(plain)


def _history(history: TaskHistory) -> dict[str, Any]:
    events = [
        (time, note.type, note.message, note.fails, note.duration, note.subject, plain(note.exit))
        for time, note in history.events
    ]
    return history._asdict() | {"events": events}


class Decoder:
    """Reads what `encode` wrote. The machine says which states there are."""

    def __init__(self, machine: Machine) -> None:
        self._standings, self._stages, self._phases = (
            {str(state): state for state in table.states} for table in machine.tables
        )
        self._specs: dict[TaskSpec, TaskSpec] = {}  # the allocations of a group share theirs

    def held(self, alloc_id: str, text: str | bytes, assignment: Assignment | None) -> Held:
        """Raises ValueError, LookupError, TypeError or AttributeError for anything else."""
        saved = json.loads(text)
        histories = {name: _read_history(name, h) for name, h in saved["histories"].items()}
        deadlines = {
            (task, timer): Deadline(at, duration)
            for task, timer, at, duration in checked(list[_DeadlineRow], saved["deadlines"])
        }
        entry, modified = self._entry(saved["entry"]), checked(int, saved["modified"])
        return Held(alloc_id, entry, assignment, histories, deadlines, modified)

    def _entry(self, saved: dict[str, Any]) -> Entry:
        phase, allocation = _state(self._standings, saved.pop("phase")), saved.pop("allocation")
        allocation = None if allocation is None else self._allocation(allocation)
        return checked(Entry, saved)._replace(phase=phase, allocation=allocation)

    def _allocation(self, saved: dict[str, Any]) -> Allocation:
        phase = _state(self._stages, saved.pop("phase"))
        tasks = tuple(map(self._task, saved["tasks"]))
        spec = checked(GroupSpec, saved["spec"])._replace(tasks=tuple(t.spec for t in tasks))
        allocation = checked(Allocation, saved | {"tasks": ()})
        return allocation._replace(spec=spec, tasks=tasks, phase=phase)

    def _task(self, saved: dict[str, Any]) -> Task:
        phase, resume = _state(self._phases, saved.pop("phase")), saved.pop("resume")
        resume = None if resume is None else _state(self._phases, resume)
        task = checked(Task, saved)
        spec = self._specs.setdefault(task.spec, task.spec)
        return task._replace(spec=spec, phase=phase, resume=resume)


def _state(states: Mapping[str, Any], name: str) -> Any:
    if name not in states:
        raise ValueError(f"there is no state {name!r}")
    return states[name]


def _read_history(task: str, saved: dict[str, Any]) -> TaskHistory:
    events = tuple(_read_event(task, row) for row in checked(list[_EventRow], saved.pop("events")))
    return checked(TaskHistory, saved)._replace(events=events)


def _read_event(task: str, row: _EventRow) -> TaskEvent:
    time, kind, message, fails, duration, subject, status = row
    note = Note(
        task or None,
        type=kind,
        message=message,
        fails=fails,
        exit=status,
        duration=duration,
        subject=subject,
    )
    return TaskEvent(time, note)
