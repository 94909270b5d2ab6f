"""What a world tells the monitors about one allocation, in the order in which it happened.

Facts are tuples, to hash quickly. Each ends in a tag, so that two kinds never compare equal.
"""

from typing import NamedTuple

from ..events import ClientStatus, EventType, Exit, On, RestartCause
from ..specs import ChangeRule
from ..status import TaskState

_START_FAILURES = (
    EventType.DOWNLOAD_FAILED,
    EventType.DRIVER_FAILURE,
    EventType.FAILED_VALIDATION,
    EventType.HOOK_FAILED,
    EventType.SETUP_FAILURE,
)
_REQUESTS = {RestartCause.ALL_TASKS: On.RESTART_ALL, RestartCause.CHECK: On.UNHEALTHY}

# What the supervisor was given. These open the turn in which it deals with them.


class Offered(NamedTuple):
    modify_index: int
    wanted: bool
    shown: ClientStatus = ClientStatus.PENDING
    kill_signals: tuple[str, ...] = ()  # in the order of the group's tasks
    tag: str = "offered"


class Omitted(NamedTuple):
    """A list of the node's allocations lacked this one."""

    list_index: int
    tag: str = "omitted"


class Asked(NamedTuple):
    """RESTART, RESTART_ALL, SIGNAL or COLLECT from an operator, or UNHEALTHY from a check."""

    request: On
    task: str | None = None
    signal: str = ""
    tag: str = "asked"


class Contact(NamedTuple):
    """The servers were lost, or reached again."""

    reachable: bool
    tag: str = "contact"


class JitterSet(NamedTuple):
    """What it draws, from 0 to 1, for each restart delay from now on."""

    jitter: float
    tag: str = "jitter set"


class SweepFailed(NamedTuple):
    """Its host could not end all that a run had left."""

    task: str
    tag: str = "sweep failed"


class SignalConfirmed(NamedTuple):
    """The engine said that the container has had its kill_signal."""

    task: str
    tag: str = "signal confirmed"


class Explained(NamedTuple):
    """Its host said why the task is held up."""

    task: str
    by_template: bool = False
    tag: str = "explained"


class ChangeReported(NamedTuple):
    """Its host said that it has rendered templates of the task anew."""

    task: str
    changes: tuple[ChangeRule, ...]
    tag: str = "change reported"


class MigrationExplained(NamedTuple):
    """Its host said why sticky data has not come."""

    tag: str = "migration explained"


class SetupAnswered(NamedTuple):
    """Its host said that the allocation's network is ready, or cannot be made."""

    tag: str = "setup answered"


class RemovalFailed(NamedTuple):
    """Its host could not delete all of the allocation's directory."""

    tag: str = "removal failed"


# What the supervisor did.


class Accepted(NamedTuple):
    """It stored the job that came with this copy."""

    modify_index: int
    tag: str = "accepted"


class Recorded(NamedTuple):
    task: str
    type: EventType
    message: str = ""  # only to be shown: no monitor may depend on a wording
    exit: Exit | None = None
    cause: RestartCause | None = None  # of Restart Signaled, or of a template's Signaling
    tag: str = "recorded"

    @property
    def is_start_failure(self) -> bool:
        return self.type in _START_FAILURES

    @property
    def request(self) -> On | None:
        """The kind of request that a Restart Signaled answers."""
        return _REQUESTS.get(self.cause, On.RESTART) if self.cause else None

    @property
    def is_group_restart(self) -> bool:
        return self.cause in (RestartCause.RUNNING_TASKS, RestartCause.ALL_TASKS)


class Rewritten(NamedTuple):
    """The stored history no longer begins with what it held before."""

    task: str
    tag: str = "rewritten"


class Erased(NamedTuple):
    """It cut its record of the allocation down to a tombstone."""

    tag: str = "erased"


class Registered(NamedTuple):
    task: str | None
    tag: str = "registered"


class Deregistered(NamedTuple):
    task: str | None
    tag: str = "deregistered"


class Counting(NamedTuple):
    """It began to count a shutdown_delay or a kill_timeout, unless it had already."""

    task: str | None
    timer: On
    tag: str = "counting"


class Preparing(NamedTuple):
    """It began, or left off, a preparation that has a deadline. No task: the group's network."""

    task: str | None
    begins: bool
    tag: str = "preparing"


class AwaitingData(NamedTuple):
    """It has a preparation with a deadline wait for a template's data."""

    task: str
    tag: str = "awaiting data"


class Rendered(NamedTuple):
    """It had the task's templates rendered for a new run, from the data as it is."""

    task: str
    tag: str = "rendered"


class Migrated(NamedTuple):
    """It had the data of the allocation that this one replaces moved here."""

    beside_previous: bool = False  # A process of that allocation is alive.
    tag: str = "migrated"


class PreviousRemoved(NamedTuple):
    """It had the directory of the allocation that this sticky one replaces deleted."""

    tag: str = "previous removed"


class NetworkRemoved(NamedTuple):
    tag: str = "network removed"


class Adopted(NamedTuple):
    """It had a living keeper take the task's output."""

    task: str
    tag: str = "adopted"


class Removed(NamedTuple):
    """It had its host delete the allocation's directory."""

    tag: str = "removed"


class Reported(NamedTuple):
    status: ClientStatus
    states: tuple[TaskState, ...]  # in the order of the group's tasks
    remains: tuple[str, ...] = ()  # the truth: tasks that have a descendant, cgroup or container
    has_timers: bool = False
    network_remains: bool = False  # the truth, too
    tag: str = "reported"


class TurnEnded(NamedTuple):
    refused: bool = False  # the request that opened it
    tag: str = "turn ended"


# What really happened.


class Started(NamedTuple):
    """The task's program began."""

    task: str
    beside_leftovers: bool = False  # descendants of an earlier run are alive
    beside_previous: bool = False  # so is a process or network of the allocation it replaces
    without_network: bool = False  # its group has one of its own, which was never made or is gone
    tag: str = "started"


class StartFailed(NamedTuple):
    task: str
    recoverable: bool
    tag: str = "start failed"


class SetupFailed(NamedTuple):
    """The allocation's network could not be made."""

    tag: str = "setup failed"


class MigrationFailed(NamedTuple):
    """Not all of the data has come after all."""

    tag: str = "migration failed"


class DataChanged(NamedTuple):
    """What one of the task's templates was rendered from is no longer so."""

    task: str
    rule: ChangeRule
    tag: str = "data changed"


class Stalled(NamedTuple):
    """Whether the host now waits on an engine, a download or data, and cannot act on the task."""

    task: str
    is_stalled: bool
    tag: str = "stalled"


class StatusLost(NamedTuple):
    """The engine cannot know how the container's run ends, or only whether memory was the cause."""

    task: str
    only_oom: bool = False
    tag: str = "status lost"


class Exited(NamedTuple):
    task: str
    exit: Exit
    left_children: bool = False
    tag: str = "exited"


class Signalled(NamedTuple):
    """A live process got a signal that was meant for this task."""

    task: str
    name: str
    foreign: bool = False
    tag: str = "signalled"


class ChildrenKilled(NamedTuple):
    """Descendants that had outlived the task's program were ended."""

    task: str
    tag: str = "children killed"


class StrangerMet(NamedTuple):
    """The supervisor looked at a saved PID, and another process had it."""

    task: str
    tag: str = "stranger met"


class Waited(NamedTuple):
    seconds: float
    attended: bool  # the agent was up, could write, and had heard of all that had happened
    tag: str = "waited"


class AgentDied(NamedTuple):
    mid_turn: bool = False
    tag: str = "agent died"


class KeeperDied(NamedTuple):
    """By itself or with the machine."""

    tag: str = "keeper died"


Fact = (
    Offered | Omitted | Asked | Contact | JitterSet | SweepFailed | RemovalFailed
    | SignalConfirmed | Explained | ChangeReported | MigrationExplained | SetupAnswered
    | Accepted | Recorded | Rewritten | Erased | Registered | Deregistered | Counting | Adopted
    | Preparing | AwaitingData | Rendered | Migrated | PreviousRemoved | NetworkRemoved
    | Removed | Reported | TurnEnded
    | Started | StartFailed | Exited | Signalled | ChildrenKilled | StrangerMet | Waited
    | SetupFailed | MigrationFailed | DataChanged | Stalled | StatusLost | AgentDied | KeeperDied
)  # fmt: skip
