"""What all monitors know of one allocation. It is made from facts alone, never from the machine."""

from enum import StrEnum, auto
from typing import Any, NamedTuple

from ..events import Exit, On
from ..specs import Role, TaskSpec
from ..status import TaskState
from ..tuples import often_replaced
from . import facts as f


class End(StrEnum):
    SUCCESS = auto()
    FAILURE = auto()
    FATAL = auto()  # a failed start that no retry can mend


class Migration(StrEnum):
    OWED = auto()
    FAILED = auto()  # and owed unless the allocation is stopped


@often_replaced
class MonitoredTask(NamedTuple):
    spec: TaskSpec
    memories: tuple[Any, ...]  # of single invariants
    live: int = 0  # copies of its program
    shown: TaskState = TaskState.PENDING
    registered: bool = False
    stalled: bool = False  # on an engine, a download or data
    prepare_left: float | None = None  # of its prepare_timeout
    # Since it arrived, or since all tasks were restarted:
    ran: bool = False
    over: bool = False  # its work is done, or it has failed
    failed: bool = False
    # Its latest run:
    announced: bool = False  # Started is recorded
    exit: Exit | None = None  # the true one, until it is recorded
    trouble: End | None = None  # a true failure to start, until it is recorded
    end: End | None = None  # as recorded, until the restart policy has answered
    down_for: On | None = None  # RESTART, RESTART_ALL or UNHEALTHY

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def is_poststop(self) -> bool:
        return self.spec.role is Role.POSTSTOP


class TaskReported(NamedTuple):
    """One task's share of a `Reported`. Its `after_own` is given this in its place."""

    state: TaskState


@often_replaced
class MonitorState(NamedTuple):
    tasks: tuple[MonitoredTask, ...]
    memories: tuple[Any, ...]  # of single invariants
    shutdown_delay: float  # of the group
    stop_after_disconnect: float | None
    setup_timeout: float
    migration: Migration | None = None  # of the data of the allocation that it replaces
    stopped_for: float = 0  # while it waits for that data, up to its setup_timeout
    accepted: int = 0  # the highest index of a copy that was stored, or that brought a stop
    wanted: bool = False
    received: bool = False
    registered: bool = False  # the group's services
    told_to_stop: bool = False
    closing: bool = False  # it has had to end since an earlier turn
    finished: bool = False
    collectable: bool = False
    removed: bool = False
    cut_off_left: float | None = None  # of stop_after_client_disconnect
    setup_left: float | None = None  # of its setup_timeout
    setup_failed: bool = False  # truly, or by taking too long
    queued: bool = False  # for obligations only: the allocation that it replaces is unfinished
    # Within one turn:
    asked: f.Asked | None = None
    signal_recorded: bool = False

    def task(self, name: str) -> MonitoredTask:
        for task in self.tasks:
            if task.spec.name == name:
                return task
        raise LookupError(f"the allocation has no task named {name!r}")

    @property
    def before_poststop(self) -> list[MonitoredTask]:
        return [task for task in self.tasks if task.spec.role is not Role.POSTSTOP]

    @property
    def any_live(self) -> bool:
        return any(task.live for task in self.tasks)

    @property
    def any_failed(self) -> bool:
        return any(task.failed for task in self.tasks)

    @property
    def must_end(self) -> bool:
        """The servers or the job file call for the end of the whole allocation."""
        tasks = self.before_poststop
        return (
            self.told_to_stop
            or any(task.failed or (task.over and task.spec.leader) for task in tasks)
            or all(task.over for task in tasks if not task.spec.sidecar)
        )

    @property
    def is_to_be_collected(self) -> bool:
        return self.collectable or (self.asked is not None and self.asked.request is On.COLLECT)

    @property
    def lacks_data(self) -> bool:
        """It is here and sticky, and has yet to take over the data."""
        is_hopeless = self.migration is Migration.FAILED or self.stopped_for >= self.setup_timeout
        has_given_up = self.told_to_stop and is_hopeless
        return self.received and self.migration is not None and not has_given_up

    @property
    def is_cut_off(self) -> bool:
        return bool(self.cut_off_left)

    @property
    def is_counting(self) -> bool:
        """Whether the passing of time can change this state, or break a deadline in it."""
        values = (*self.memories, *(value for task in self.tasks for value in task.memories))
        deadlines = (self.setup_left, *(task.prepare_left for task in self.tasks))
        return (
            self.is_cut_off
            or any(left is not None for left in deadlines)
            or any(getattr(value, "is_counting", False) for value in values)
        )

    def is_over_for(self, copy: f.Offered) -> bool:
        """It has finished, here or before the node heard of it, so the copy can change nothing."""
        return self.finished or (copy.shown.is_terminal and not self.wanted)

    def is_update(self, copy: f.Offered) -> bool:
        """The copy places the allocation, or changes it in place."""
        is_newer = copy.wanted and copy.modify_index > self.accepted
        return is_newer and not (self.told_to_stop or self.is_over_for(copy))

    def is_asked_signal(self, signal: f.Signalled) -> bool:
        asked = self.asked
        return (
            asked is not None and asked.signal == signal.name and asked.task in (None, signal.task)
        )

    def is_change_signal(self, signal: f.Signalled) -> bool:
        return any(rule.signal == signal.name for rule in self.task(signal.task).spec.templates)

    def is_stop_signal(self, signal: f.Signalled) -> bool:
        return not (signal.foreign or self.is_asked_signal(signal) or self.is_change_signal(signal))

    def newly_dead(self, report: f.Reported) -> list[MonitoredTask]:
        return [
            task
            for task, shown in zip(self.tasks, report.states, strict=True)
            if shown is not task.shown and shown is TaskState.DEAD and self.received
        ]


def ends_turn(fact: f.Fact | TaskReported) -> bool:
    return isinstance(fact, f.TurnEnded) or (isinstance(fact, f.AgentDied) and fact.mid_turn)


def may_have_granted(fact: f.Fact) -> bool:
    """The turn has ended, and its request was not refused, or the agent died before it said."""
    return ends_turn(fact) and not (isinstance(fact, f.TurnEnded) and fact.refused)


def less(left: float | None, waited: f.Waited) -> float | None:
    """A countdown stops at 0."""
    return left and max(0, left - waited.seconds)
