"""What the machines are told. Time, jitter and probe results all arrive this way."""

from enum import StrEnum, auto
from typing import NamedTuple

from .specs import ChangeRule, GroupSpec


class On(StrEnum):
    """The kinds of event. A timer is named after the event that it fires."""

    # From the control plane.
    COPY = auto()
    ABSENT = auto()
    SERVERS_LOST = auto()
    SERVERS_BACK = auto()
    # From an operator, a check or the agent itself.
    RESTART = auto()
    RESTART_ALL = auto()
    SIGNAL = auto()
    UNHEALTHY = auto()
    NOTICE = auto()
    COLLECT = auto()
    RESTORE = auto()
    CLEARED = auto()
    # From the host.
    PREPARED = auto()
    SPAWNED = auto()
    LAUNCHED = auto()
    START_FAILED = auto()
    EXITED = auto()
    SWEPT = auto()
    SWEEP_FAILED = auto()
    PROBED = auto()
    KEEPER_LOST = auto()
    CANNOT_TELL = auto()
    SIGNAL_SENT = auto()
    DATA_MISSING = auto()
    DATA_ARRIVED = auto()
    TEMPLATE_CHANGED = auto()
    MIGRATED = auto()
    MIGRATION_FAILED = auto()
    SET_UP = auto()
    SETUP_FAILED = auto()
    TORN_DOWN = auto()
    TEARDOWN_FAILED = auto()
    REMOVED = auto()
    REMOVAL_FAILED = auto()
    # From timers.
    BACKOFF_OVER = auto()
    WINDOW_OVER = auto()
    DELAY_OVER = auto()
    KILL_TIMEOUT = auto()
    DISCONNECT_TIMEOUT = auto()
    PREPARE_TIMEOUT = auto()
    SPLAY_OVER = auto()
    # From one machine to the machine below it.
    INWARD = auto()
    RECEIVE = auto()
    START = auto()
    STOP = auto()
    END = auto()
    KILL = auto()
    # Put to a machine after every event, until it has no further move to make.
    REVIEW = auto()


class ClientStatus(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    COMPLETE = "complete"
    FAILED = "failed"
    LOST = "lost"  # written only by servers
    UNKNOWN = "unknown"  # written only by servers

    @property
    def is_terminal(self) -> bool:
        return self in _TERMINAL


_TERMINAL = frozenset((ClientStatus.COMPLETE, ClientStatus.FAILED, ClientStatus.LOST))


class EventType(StrEnum):
    """The types of Nomad's task events that the machine records."""

    RECEIVED = "Received"
    TASK_SETUP = "Task Setup"
    DOWNLOADING = "Downloading Artifacts"
    DOWNLOAD_FAILED = "Failed Artifact Download"
    SETUP_FAILURE = "Setup Failure"
    FAILED_VALIDATION = "Failed Validation"
    HOOK_FAILED = "Task hook failed"
    HOOK_MESSAGE = "Task hook message"
    TEMPLATE = "Template"
    DRIVER_FAILURE = "Driver Failure"
    DRIVER_MESSAGE = "Driver"
    STARTED = "Started"
    TERMINATED = "Terminated"
    RESTARTING = "Restarting"
    NOT_RESTARTING = "Not Restarting"
    RESTART_SIGNALED = "Restart Signaled"
    SIGNALING = "Signaling"
    KILLING = "Killing"
    SHUTDOWN_DELAY = "Waiting for shutdown delay"
    KILLED = "Killed"
    SIBLING_FAILED = "Sibling Task Failed"
    LEADER_DEAD = "Leader Task Dead"
    MAIN_DEAD = "Main Tasks Dead"
    RECONNECTED = "Reconnected"
    ALLOC_UNHEALTHY = "Alloc Unhealthy"


class RestartCause(StrEnum):
    """What a Restart Signaled answers. A Signaling can have TEMPLATE too."""

    ONE_TASK = auto()  # this and the next two: an operator's request
    RUNNING_TASKS = auto()
    ALL_TASKS = auto()
    CHECK = auto()
    TEMPLATE = auto()


class Identity(NamedTuple):
    """Names one process for all time. A PID alone does not."""

    boot: str
    pid: int
    start: int  # clock ticks from the boot
    inode: int | None = None  # of its pidfd, where the kernel makes that unique


class Container(NamedTuple):
    """Names one run of a container. Its ID alone does not, since it can be started again."""

    boot: str
    id: str
    started: str | None = None  # the engine's StartedAt, once there is one


RunIdentity = Identity | Container


class Exit(NamedTuple):
    """How a process ended. The default is an end of which nothing is known."""

    code: int | None = None  # 128 + signal, if a signal ended it
    signal: int = 0
    oom: bool = False
    ran: bool = True  # false if the child never passed its gate
    at: int | None = None  # Unix nanoseconds


class Notice(NamedTuple):
    """Something to record on a task, such as the reason why it could not start."""

    type: EventType
    message: str
    recoverable: bool = False  # of a failed start: may the restart policy try again?
    subject: str = ""  # the sibling that failed


class Answer(StrEnum):
    """Who was at the keeper's saved address when the agent started."""

    KEEPER = auto()
    NOBODY = auto()
    STRANGER = auto()


class Copy(NamedTuple):
    """One allocation as a server showed it, which may have been long ago."""

    spec: GroupSpec
    modify_index: int  # AllocModifyIndex
    wanted: bool = True  # DesiredStatus is "run"
    shown: ClientStatus = ClientStatus.PENDING


class Event(NamedTuple):
    kind: On
    task: str | None = None  # None: for the allocation as a whole
    # SPAWNED: the child. LAUNCHED: a container, with its start. PROBED: who lives in its place.
    process: RunIdentity | None = None
    exit: Exit = Exit()  # EXITED. PROBED: what the keeper recorded of the saved process.
    notice: Notice | None = None  # NOTICE, CANNOT_TELL, a failure. PROBED: a launch error.
    answer: Answer = Answer.KEEPER  # PROBED
    text: str = ""  # SIGNAL: the signal's name. UNHEALTHY: the check's.
    for_group: bool = False  # RESTART of a task: it was asked of its whole allocation
    copy: Copy | None = None  # COPY
    list_index: int = 0  # ABSENT: the index of the list that lacks the allocation
    jitter: float = 0  # SWEPT, TEMPLATE_CHANGED: a draw from [0, 1)
    window_left: float = 0  # SWEPT: seconds until the restart window ends
    changes: tuple[ChangeRule, ...] = ()  # TEMPLATE_CHANGED: of the templates that did
