"""What readers find in evidence. Everything keeps its file and line; nothing is concluded here.

Times are Unix seconds and durations are seconds. An empty name means that the source gave none.
"""

from collections.abc import Sized
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import NamedTuple

from ...model.specs import Mode, Role

EVENT_CAP = 10
"""Nomad keeps this many events for each task, and drops the oldest."""


class ClockKind(StrEnum):
    """How far a time can be trusted. Only times of one kind are compared."""

    ZONED = auto()
    LOCAL = auto()  # in an unknown zone
    YEARLESS = auto()  # syslog's
    NONE = auto()  # only a position in a list


DATED_CLOCKS = (ClockKind.ZONED, ClockKind.LOCAL)


class LogSign(StrEnum):
    """What a log shows besides task events."""

    AGENT_STARTED = "agent started"
    AGENT_STOPPED = "agent stopped"
    STARTING = "about to start"
    NOT_RESTARTED = "not restarted"
    LOOP_ENDED = "task ended for good"
    RECOVERY_FAILED = "running task not recovered"
    REATTACH_FAILED = "reattach failed"
    NO_HANDSHAKE = "plugin does not answer"
    CLOSED_IN_ORDER = "plugin connection closed"
    PLUGIN_KILLED = "plugin killed by PID"
    REATTACHED_EXIT = "reattached plugin exited"
    KILL_FAILED = "kill failed"
    CHECK_FIRED = "check asks for a restart"
    GROUP_DELAY = "group shutdown_delay began"
    MARKED = "marked for collection"
    COLLECTING = "collection began"
    COLLECTED = "collected"
    DROPPED = "dropped from the servers' list"
    CONTAINER_SIGNALLED = "container signalled"
    CONTAINER_DIED = "container died"
    OTHER_KILLED = "Nomad ended a process"
    DRAINED = "drain declared complete"
    MENTIONED = "named in the log"  # by a line that says nothing of a lifecycle
    SHOWN_PENDING = "shown as pending"
    SHOWN_RUNNING = "shown as running"
    SHOWN_DEAD = "shown as dead"
    SHOWN_FINISHED = "shown as finished"


class InputSource(NamedTuple):
    """A stretch of one file that comes from one place."""

    file: str
    stream: int  # tells apart the hosts, agent runs and pasted blocks of a file
    clock: ClockKind = ClockKind.ZONED
    resolution: float = 0.005  # how far out of order its times can be
    agent_pid: int | None = None  # of the agent that wrote it, where syslog or the journal says


@dataclass(slots=True, eq=False)
class Observation:
    """One task event, or one `LogSign`."""

    what: str
    time: float
    source: InputSource
    line: int
    alloc: str = ""
    task: str = ""
    text: str = ""  # Nomad's message, or the value that the sign carries
    quote: int = -1  # where `Quotes` keeps the line
    is_event_line: bool = False  # a `Task event` line: such a log has one for every event


@dataclass(slots=True, eq=False)
class AllocList:
    """A list of allocations that a client took from a server."""

    time: float
    source: InputSource
    line: int
    index: int
    total: int | None
    quote: int = -1


@dataclass(eq=False)
class TaskRecord:
    """One task within a snapshot."""

    name: str = ""
    state: str = ""
    events: list[Observation] = field(default_factory=list)  # oldest first
    gaps: list[int] = field(default_factory=list)  # positions that follow left-out rows
    has_newest: bool = False  # no row was cut from the new end
    has_oldest: bool = False  # nor from the old end, except by Nomad's cap
    is_matched: bool = False  # its allocation or name comes from events that it shares
    line: int = 0
    quote: int = -1


@dataclass(eq=False)
class Snapshot:
    """An allocation as Nomad showed it at one moment, or the part of that which was pasted."""

    source: InputSource
    line: int
    alloc: str = ""
    job: str = ""
    job_version: int | None = None
    client: str = ""
    desired: str = ""
    client_description: str = ""
    desired_description: str = ""
    index: int | None = None  # ModifyIndex
    modified: float | None = None
    modified_ago: float | None = None
    created_ago: float | None = None
    ageless: bool = False  # from a release whose status shows no ages
    has_all_tasks: bool = False
    tasks: list[TaskRecord] = field(default_factory=list)
    quote: int = -1


@dataclass(eq=False)
class TaskSettings:
    """What a job file, a policy or a heading says of a task. None stands for unknown."""

    source: InputSource
    line: int
    alloc: str = ""
    job: str = ""
    job_version: int | None = None
    task: str = ""
    role: Role | None = None
    sidecar: bool | None = None
    leader: bool | None = None
    batch: bool | None = None
    attempts: int | None = None
    interval: float | None = None
    mode: Mode | None = None
    kill_signal: str | None = None
    kill_timeout: float | None = None
    max_kill_timeout: float | None = None
    shutdown_delay: float | None = None
    group_delay: float | None = None
    command: str | None = None
    driver: str | None = None
    quote: int = -1


class Thing(StrEnum):
    PROCESS = auto()
    EXECUTOR = auto()
    CONTAINER = auto()
    CGROUP = auto()


@dataclass(eq=False)
class Sighting:
    """One row of `ps`, `docker ps` or the like. The rows of one listing share a source."""

    source: InputSource
    line: int
    thing: Thing
    alloc: str = ""
    task: str = ""
    alive: bool = True
    gone_for: float | None = None
    pid: int | None = None
    parent: int | None = None  # 1 for the root of a tree
    command: str = ""
    quote: int = -1


class ProblemKind(StrEnum):
    LOGGED = "logged by the agent"  # a warning, an error, or a hook that says what it waits for
    KERNEL_OOM = "killed by the kernel for memory"
    CHECK = "failing check"
    PLACEMENT = "placement failure"
    DRAIN = "drain waits"  # for `alloc`, or for allocations that are not named
    NODE_DOWN = "node down"
    EVALUATION = "evaluation failed"
    PLAN_REJECTED = "plan rejected"
    DEPLOYMENT = "deployment failed"
    PLUGIN = "CSI plugin unhealthy"
    PANIC = "Nomad crashed"
    LOOSE_ERROR = "error without its event"


@dataclass(slots=True, eq=False)
class Problem:
    """A line that says that something is failing or waiting, and is no task event."""

    kind: ProblemKind
    source: InputSource
    line: int
    text: str  # in the source's own words; of a log record, its message and then its error
    time: float | None = None
    alloc: str = ""
    task: str = ""
    subject: str = ""  # the log's module, or the process, function, check, job, group or node
    count: int = 1  # lines that say the same; this is the last of them
    since: float | None = None  # the time of the first, if there are several
    level: str = ""  # of a log record: "error", "warn", "info", "debug" or "trace"
    is_over: bool = False  # it says that the problem has passed
    is_waiting: bool = False  # a hook says what it waits for, as it also does in healthy starts
    container: str = ""  # the short ID of one that the line names
    quote: int = -1


Sourced = Observation | AllocList | Snapshot | TaskSettings | Sighting | Problem


class Action(StrEnum):
    STOP = auto()
    STOP_AT_ONCE = auto()  # with -no-shutdown-delay
    CHANGE = auto()  # any other request that can end a task
    COLLECT = auto()
    DATE = auto()  # its output tells the time


class Command(NamedTuple):
    """A command of the operator's that changes what a later line means."""

    file: str
    line: int
    action: Action
    time: float | None = None


@dataclass
class Evidence:
    """All that was read."""

    log: list[Observation] = field(default_factory=list)
    views: list[AllocList] = field(default_factory=list)
    snapshots: list[Snapshot] = field(default_factory=list)
    settings: list[TaskSettings] = field(default_factory=list)
    sightings: list[Sighting] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    problems_left_out: int = 0  # for the limits on their number
    containers: dict[str, tuple[str, str]] = field(default_factory=dict)  # allocation and task
    commands: list[Command] = field(default_factory=list)
    versions: list[str] = field(default_factory=list)
    nodes: dict[int, list[str]] = field(default_factory=dict)  # node IDs, by stream
    damage: list[str] = field(default_factory=list)  # why the evidence is known to be incomplete

    def size(self) -> int:
        """How much there is, leaving out the events within snapshots."""
        parts: list[Sized] = [self.log, self.views, self.snapshots, self.settings, self.sightings]
        return sum(map(len, parts)) + len(self.problems)

    def count(self) -> int:
        return self.size() + distinct_events(self.snapshots)


def distinct_events(snapshots: list[Snapshot]) -> int:
    return len(
        {event for snapshot in snapshots for task in snapshot.tasks for event in task.events}
    )
