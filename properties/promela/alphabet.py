"""The allocations that can be exported, and every event that the export puts to them."""

from collections.abc import Iterator
from itertools import product

from ...model.events import (
    Answer,
    ClientStatus,
    Copy,
    Event,
    EventType,
    Exit,
    Identity,
    Notice,
    On,
)
from ...model.specs import GroupSpec, Mode, RestartPolicy, TaskSpec

Words = tuple[str, ...]
"""An event or an effect as Promela names it: its kind, and then its fields."""

TASK = "web"

# The Promela world has no clock, so a duration matters only in whether it is zero.
_PLAIN = TaskSpec(TASK, restart=RestartPolicy(attempts=0, interval=2, delay=1), kill_timeout=1)
_ONCE = _PLAIN.restart._replace(attempts=1)
_BATCH = _PLAIN._replace(batch=True, restart=_ONCE._replace(mode=Mode.DELAY))
GROUPS = {
    "service": GroupSpec((_PLAIN._replace(restart=_ONCE, shutdown_delay=1),)),
    "batch": GroupSpec((_BATCH,), shutdown_delay=1),
    "plain": GroupSpec((_PLAIN,)),
}

SAVED = Identity("this boot", pid=100, start=10, inode=1000)
"""Stands for whichever identity is stored. The world knows which process that is."""
CHILD = Identity("this boot", pid=101, start=20, inode=2000)
"""Stands for the child that SPAWNED tells of."""

_AT_SAVED_PID = {
    "NOBODY": None,
    "SAME_PROCESS": SAVED,
    "OTHER_START": SAVED._replace(start=11, inode=None),
    "OTHER_INODE": SAVED._replace(inode=1001),
    "OTHER_BOOT": SAVED._replace(boot="next boot"),
}
_EXITS = {
    "CODE_0": Exit(0),
    "CODE_1": Exit(1),
    "OOM_KILLED": Exit(137, 9, oom=True),
    "CODE_UNKNOWN": Exit(),
    "AT_GATE": Exit(ran=False),
    "OOM_AT_GATE": Exit(oom=True, ran=False),
}
_ERRORS = {
    "RECOVERABLE": Notice(EventType.DRIVER_FAILURE, "no memory", recoverable=True),
    "UNRECOVERABLE": Notice(EventType.DRIVER_FAILURE, "no such program"),
}
_INDEXES = {"UNPLACED": 1, "PLACED": 2, "STOPPED": 3, "PURGED": 4}
_SHOWN = ClientStatus.PENDING, ClientStatus.RUNNING, ClientStatus.COMPLETE, ClientStatus.FAILED

_FOR_THE_ALLOCATION = (
    On.RESTORE, On.CLEARED, On.KEEPER_LOST, On.COLLECT, On.REMOVED, On.REMOVAL_FAILED,
)  # fmt: skip
_FOR_THE_TASK = (
    On.PREPARED, On.LAUNCHED, On.SWEPT, On.RESTART, On.UNHEALTHY,
    On.BACKOFF_OVER, On.WINDOW_OVER, On.DELAY_OVER, On.KILL_TIMEOUT,
)  # fmt: skip


def timer_name(task: str | None, timer: On) -> str:
    """A timer is named after its event, and the group's are told apart from the task's."""
    return timer.name if task else f"GROUP_{timer.name}"


def alphabet(group: GroupSpec) -> dict[Words, Event]:
    """Each kind comes with every combination of its fields, which `step.pml` relies on."""
    return dict(_events(group))


def _events(group: GroupSpec) -> Iterator[tuple[Words, Event]]:
    for view, shown in product(("PLACED", "STOPPED"), _SHOWN):
        copy = Copy(group, _INDEXES[view], view == "PLACED", shown)
        yield ("COPY", view, shown.name), Event(On.COPY, copy=copy)
    for view in ("UNPLACED", "PURGED"):
        yield ("ABSENT", view), Event(On.ABSENT, list_index=_INDEXES[view])
    yield from (((kind.name,), Event(kind)) for kind in _FOR_THE_ALLOCATION)
    yield from (((kind.name,), Event(kind, TASK)) for kind in _FOR_THE_TASK)
    yield (timer_name(None, On.DELAY_OVER),), Event(On.DELAY_OVER)
    yield ("SIGNAL",), Event(On.SIGNAL, TASK, text="SIGHUP")
    yield ("SPAWNED",), Event(On.SPAWNED, TASK, CHILD)
    left = Notice(EventType.DRIVER_MESSAGE, "a process is left")
    yield ("SWEEP_FAILED",), Event(On.SWEEP_FAILED, TASK, notice=left)
    for name, error in _ERRORS.items():
        yield ("START_FAILED", name), Event(On.START_FAILED, TASK, notice=error)
    for name, status in _EXITS.items():
        yield ("EXITED", name), Event(On.EXITED, TASK, exit=status)
    for who, record, answer in product(_AT_SAVED_PID, (*_EXITS, *_ERRORS), Answer):
        found, status = _AT_SAVED_PID[who], _EXITS.get(record, Exit())
        probed = Event(On.PROBED, TASK, found, status, _ERRORS.get(record), answer)
        yield ("PROBED", who, record, answer.name), probed
