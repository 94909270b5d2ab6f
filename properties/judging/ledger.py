"""What the judges remember of one allocation. It is made from facts alone, never from the machine.

Times are countdowns, so that a ledger has no clock and stays one of finitely many.
"""

from collections.abc import Iterator
from enum import StrEnum, auto
from typing import NamedTuple

from ...model.events import Exit, On
from ...model.specs import GroupSpec, Role, TaskSpec
from ...model.status import TaskState
from .facts import Asked


class Terms(NamedTuple):
    group: GroupSpec
    slack: float = 0  # seconds by which a real clock may be early or late


class End(StrEnum):
    SUCCESS = auto()
    FAILURE = auto()
    FATAL = auto()  # a failed start that no retry can mend


class TaskLedger(NamedTuple):
    live: int = 0  # copies of its program
    shown: TaskState = TaskState.PENDING
    registered: bool = False
    tended: bool = False  # registered by the agent that is up now
    set_up: bool = False  # Task Setup is recorded
    # Since it arrived, or since all tasks were restarted:
    ran: bool = False
    over: bool = False  # its work is done, or it has failed
    failed: bool = False
    # Its latest run:
    announced: bool = False  # Started is recorded
    exit: Exit | None = None  # the true one, until it is recorded
    excused: bool = False  # its keeper died, so the status may be unknown
    unread: bool = False  # its keeper died, and no other has taken its output
    trouble: End | None = None  # a true failure to start, until it is recorded
    sweep_failed: bool = False
    told_sweep_failed: bool = False
    end: End | None = None  # as recorded, until the restart policy has answered
    # Its restart policy:
    may_start_in: float | None = 0  # None: no start is allowed
    restarts: int = 0
    window_left: float | None = None
    # Its stop:
    down_for: On | None = None  # RESTART, RESTART_ALL or UNHEALTHY
    unhealthy: bool = False  # a check has called for its restart, which has no delay
    told_why: bool = False  # its history says why the group ends by itself
    told_killing: bool = False
    told_delay: bool = False
    owes_killed: bool = False  # Terminated followed Killing, and Killed has not
    doomed: bool = False  # a granted request calls for the end of this process
    delay_left: float | None = None  # from its deregistration
    grace_left: float | None = None  # from its kill_signal
    due: float | None = None  # by when the stop's next signal must come


class Ledger(NamedTuple):
    tasks: tuple[TaskLedger, ...]
    accepted: int = 0  # the highest index of a copy that was stored, or that brought a stop
    kill_signals: tuple[tuple[str, ...], ...] = ()  # of the copies that may be in force
    wanted: bool = False
    received: bool = False
    began: bool = False  # its services were registered
    told_to_stop: bool = False
    closing: bool = False  # it has had to end since an earlier turn
    finished: bool = False
    misinformed: bool = False  # a server has shown an old status, and awaits a report
    collectable: bool = False
    may_collect: bool = False  # the agent died before it could answer a request to collect
    removed: bool = False
    erased: bool = False
    cut_off_left: float | None = None
    # The group's services:
    registered: bool = False
    restart_granted: On | None = None
    delay_left: float | None = None
    due: float | None = None
    due_stands: bool = False  # across an agent crash
    # Within one turn:
    asked: Asked | None = None
    stale_omission: bool = False
    signal_recorded: bool = False
    signal_sent: bool = False
    newer_copy: int = 0  # its index, until it is accepted
    settles_signals: bool = False  # that copy, or a stop, came while nothing was ending
    owes_reconnected: bool = False

    @property
    def is_cut_off(self) -> bool:
        return bool(self.cut_off_left)

    @property
    def is_counting(self) -> bool:
        """Whether the passing of time can change this ledger, or break a deadline in it."""
        return bool(self.cut_off_left or self.delay_left or self.due is not None) or any(
            task.may_start_in
            or task.window_left
            or task.delay_left
            or task.grace_left
            or task.due is not None
            for task in self.tasks
        )


def opened(group: GroupSpec) -> Ledger:
    signals = tuple(task.kill_signal for task in group.tasks)
    return Ledger((TaskLedger(),) * len(group.tasks), kill_signals=(signals,))


def position(terms: Terms, name: str) -> int:
    return [spec.name for spec in terms.group.tasks].index(name)


def task_of(terms: Terms, ledger: Ledger, name: str) -> tuple[TaskSpec, TaskLedger]:
    at = position(terms, name)
    return terms.group.tasks[at], ledger.tasks[at]


def kill_signals_of(terms: Terms, ledger: Ledger, name: str) -> list[str]:
    """Two, where an update came as the group began to end: a stop keeps its own timings."""
    return [signals[position(terms, name)] for signals in ledger.kill_signals]


def pairs(terms: Terms, ledger: Ledger) -> Iterator[tuple[TaskSpec, TaskLedger]]:
    return zip(terms.group.tasks, ledger.tasks, strict=True)


def before_poststop(terms: Terms, ledger: Ledger) -> list[tuple[TaskSpec, TaskLedger]]:
    return [pair for pair in pairs(terms, ledger) if pair[0].role is not Role.POSTSTOP]


def must_end(terms: Terms, ledger: Ledger) -> bool:
    """The servers or the job file call for the end of the whole allocation."""
    tasks = before_poststop(terms, ledger)
    return (
        ledger.told_to_stop
        or any(task.failed or (task.over and spec.leader) for spec, task in tasks)
        or all(task.over for spec, task in tasks if not spec.sidecar)
    )


def restart_named_in(message: str) -> tuple[On, bool]:
    """From a `Restart Signaled` message: the request, and whether it was for the whole group."""
    if message.startswith("healthcheck"):
        return On.UNHEALTHY, False
    if "all tasks" in message:
        return On.RESTART_ALL, True
    return On.RESTART, "running tasks" in message


def is_asked_signal(ledger: Ledger, task: str, name: str) -> bool:
    asked = ledger.asked
    return asked is not None and asked.signal == name and asked.task in (None, task)
