"""What the agent needs of the world. The real parts and the simulated world both provide these.

No method may block: whatever takes time is answered later, through `Agent.post`.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

from ..formats.assignment import Assignment
from ..formats.history import TaskEvent, TaskHistory
from ..model.effects import Act
from ..model.events import Event
from ..model.states import Entry
from ..model.turn import TimerKey

Post = Callable[[str, Event], None]  # `Agent.post`


class Deadline(NamedTuple):
    at: int  # Unix nanoseconds
    duration: float  # bounds the wait if the clock is set back while the agent is down


class Held(NamedTuple):
    """All that is stored of one allocation. A change makes a new value, dicts included."""

    id: str
    entry: Entry
    assignment: Assignment | None  # None for a tombstone
    histories: dict[str, TaskHistory]
    deadlines: dict[TimerKey, Deadline]
    modified: int = 0  # Unix nanoseconds


class StoreChange(NamedTuple):
    held: Held  # replaces whatever is stored under this ID
    events: tuple[TaskEvent, ...] = ()  # those of its events that are new
    buried: bool = False  # it is now a tombstone


class Usage(NamedTuple):
    cpu_percent: float  # of one core, since the last measurement or else since the start
    memory_bytes: int  # resident: anonymous memory and mapped files


class CheckResult(NamedTuple):
    task: str | None
    service: str
    name: str
    status: str = "pending"  # or "success" or "failure"
    status_code: int = 0  # of an http check
    output: str = ""
    at: int = 0  # Unix nanoseconds


class StoreError(Exception):
    """The store could not be read or written, and is unchanged. The message names the cause."""


class Store(Protocol):
    def load(self) -> Iterable[Held]:
        """Every allocation that is not a tombstone, least recently modified first."""

    def tombstone(self, alloc_id: str) -> Held | None: ...

    def commit(self, changes: Sequence[StoreChange], *, durable: bool = True) -> None:
        """Store all or none. Unless `durable`, it need outlast only the agent, not a reboot."""


class Host(Protocol):
    """Processes, cgroups, directories and checks.

    Events about one task are posted in order, and none about a run comes after its SWEPT.
    """

    def perform(self, held: Held, act: Act) -> None:
        """Any act but Countdown, AwaitPrevious, Retire and Report, which are the agent's own."""

    def updated(self, held: Held) -> None:
        """Its assignment was changed in place."""

    def flush(self) -> None:
        """This turn has no more acts."""


class ControlPlane(Protocol):
    """The source of desired state. It calls `Agent.offer` and `Agent.listed`."""

    def report(self, held: Held) -> None:
        """Take the committed state. It may be a repeat, or a tombstone."""

    def register(self, held: Held, task: str | None) -> None: ...

    def deregister(self, held: Held, task: str | None) -> None: ...

    def await_previous(self, held: Held) -> None:
        """Post CLEARED once the allocation that it replaces, which is not here, has ended."""

    def buried(self, alloc_id: str) -> None: ...

    def flush(self) -> None:
        """This turn has no more acts."""


class Clock(Protocol):
    def monotonic(self) -> float: ...

    def time_ns(self) -> int: ...


class ScheduledCall(Protocol):
    def when(self) -> float: ...

    def cancel(self) -> None: ...


class TimerLoop(Protocol):
    """What timers need of an event loop."""

    def time(self) -> float: ...

    def call_later(self, delay: float, callback: Callable[[], None], /) -> ScheduledCall: ...
