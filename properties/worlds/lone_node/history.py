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


@dataclass(frozen=True)
class ProcessSignalled(NodeFact):
    alloc: str


@dataclass(frozen=True)
class ProcessExited(NodeFact):
    alloc: str
    code: int | None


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
