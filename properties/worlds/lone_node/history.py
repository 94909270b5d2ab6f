"""What really happened on the lone node. This is all that its monitors see."""

from dataclasses import dataclass

from ....formats.job import Job
from ....impl.embedded.records import JobKey
from .jobs import SmallJob
from .steps import SlotName


@dataclass(frozen=True)
class NodeFact:
    at: float  # seconds


@dataclass(frozen=True)
class Revocable(NodeFact):
    """It is true of the store, so a power cut can undo it until the store is synced."""


# The operator's requests, once they are granted.


@dataclass(frozen=True)
class JobRun(NodeFact):
    """From a file, from its history, or as a forced launch."""

    job: SmallJob


@dataclass(frozen=True)
class JobStopped(NodeFact):
    key: JobKey
    purged: bool = False


@dataclass(frozen=True)
class AllocStopped(NodeFact):
    alloc: str


# The host.


@dataclass(frozen=True)
class ProcessStarted(NodeFact):
    alloc: str
    slot: SlotName
    port: int
    finds: frozenset[str]  # the allocations whose data is in its directory. It adds its own.


@dataclass(frozen=True)
class ProcessSignalled(NodeFact):
    alloc: str


@dataclass(frozen=True)
class ProcessExited(NodeFact):
    alloc: str
    code: int | None


@dataclass(frozen=True)
class ExitHeard(NodeFact):
    """Word of the exit has reached the agent."""

    alloc: str


@dataclass(frozen=True)
class CheckChanged(NodeFact):
    """Whether its task would pass the check from now on. Until the first of these, it would."""

    alloc: str
    passes: bool


@dataclass(frozen=True)
class DataDeleted(NodeFact):
    writers: frozenset[str]  # the allocations whose data the directory had


@dataclass(frozen=True)
class AgentKilled(NodeFact):
    """By itself, or with the machine."""


# The store.


@dataclass(frozen=True)
class AllocPlaced(Revocable):
    """Its ID is written for the first time."""

    alloc: str
    slot: SlotName
    port: int
    job: Job


@dataclass(frozen=True)
class TurnsHad(Revocable):
    """These slots are written, and are not said to wait for a turn."""

    slots: tuple[SlotName, ...]


@dataclass(frozen=True)
class AllocJudged(Revocable):
    alloc: str
    healthy: bool


@dataclass(frozen=True)
class DeploymentShown(Revocable):
    key: JobKey
    version: int
    status: str  # as in `job history`, or "forgotten"


@dataclass(frozen=True)
class JobReverted(Revocable):
    """The job has a new version that no request brought."""

    key: JobKey
    job: Job


@dataclass(frozen=True)
class TaskShown(Revocable):
    """The agent has stored this of the allocation's task."""

    alloc: str
    running: bool
    failed: bool  # for good


@dataclass(frozen=True)
class JobReceived(Revocable):
    """The agent has stored this version of the job for the allocation."""

    alloc: str
    job: Job


@dataclass(frozen=True)
class AllocEnded(Revocable):
    """The agent has stored its final status. The control plane may not have heard."""

    alloc: str
    failed: bool


@dataclass(frozen=True)
class AllocCollected(Revocable):
    alloc: str


@dataclass(frozen=True)
class JobForgotten(Revocable):
    key: JobKey


@dataclass(frozen=True)
class NodeSettled(Revocable):
    """The agent is up, has had time to repeat any failed write, and has nothing to handle."""

    for_good: bool = False  # the settling phase is over
