"""What the rig needs of a supervisor that it can only watch from outside."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, NotRequired

from typing_extensions import TypedDict  # Before Python 3.12, pydantic can check no other.


class SubjectEvent(TypedDict):
    """One entry of a task's history, as in Nomad's API."""

    Type: str
    """Such as `Started` or `Terminated`. A type that Nomad does not have is passed over."""
    Time: int
    """When it happened, in Unix nanoseconds. It must be the same in every status."""
    DisplayMessage: NotRequired[str]
    """Words for the story."""
    ExitCode: NotRequired[int | None]
    """Of `Terminated`: the exit code, or 128 plus the signal. Without one, the end is unknown."""
    Signal: NotRequired[int]
    """Of `Terminated`: the number of the signal that ended it, or 0."""
    Message: NotRequired[str]
    """Of `Terminated`: why the end is unknown. `ExitCode` is then not believed."""
    Details: NotRequired[Mapping[str, str] | None]
    """Of `Terminated`: `{"oom_killed": "true"}` if the kernel killed it for memory."""


class SubjectTask(TypedDict):
    """What a supervisor believes of one task."""

    State: Literal["pending", "running", "dead"]
    """`pending` if it is to start, or to start again. `dead` only if it is never to run again."""
    Events: NotRequired[Sequence[SubjectEvent] | None]
    """Oldest first. Once there are ten, the oldest may go."""


class SubjectStatus(TypedDict):
    """What a supervisor believes of a job's allocation."""

    ClientStatus: Literal["pending", "running", "complete", "failed", "lost", "unknown"]
    """`failed` if a task was given up; `complete` if all did their work, or were stopped."""
    TaskStates: Mapping[str, SubjectTask] | None
    """By the task's name. One that is left out is pending."""


class Subject(ABC):
    """A supervisor on the rig. Any class with the first five methods will do.

    It is made anew for each run, inside the run's namespaces, and all that it starts dies with
    them. Each job has one allocation, so a job's ID names that too.
    """

    lacks: ClassVar[Collection[str]] = ()
    """Features that it does not have. The rig neither asks for them nor expects them."""
    known_faults: ClassVar[Mapping[str, str]] = {}
    """Invariants that it is known to break, each with the reason. They do not fail a result."""
    runs_checks: ClassVar[bool] = False
    """Whether it runs the HTTP checks of a job's `Services`, and obeys their `CheckRestart`."""
    logs: ClassVar[Collection[str]] = ("**/*.log",)
    """Patterns for the files in its folder that are kept after a failure."""
    tolerance: ClassVar[float] = 5
    """The seconds by which it may be late."""
    step_limit: ClassVar[float] = 30
    """The seconds, beyond its own wait and twice the tolerance, after which a step is given up.
    The result is then inconclusive."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        """Empty at first, and its own. It outlasts a crash and a reboot."""

    @abstractmethod
    def start(self) -> int:
        """Start the agent, on its old data if there is any. Returns its PID once it is at work."""

    def elsewhere(self) -> Collection[int]:
        """The PIDs of its servers. A reboot spares them, and `unreachable-server` stops them."""
        return ()

    @abstractmethod
    def run(self, job: dict[str, Any]) -> None:
        """Have this job run. It is in the JSON of Nomad's API, and the agent is up."""

    @abstractmethod
    def ask(self, request: str, job: str, task: str | None) -> bool:
        """`stop`, `restart`, `restart_all`, `signal` (SIGHUP) or `collect`. False if it refuses.

        Without a `task`, the request is for the whole allocation. One that has finished is not
        restarted.
        """

    @abstractmethod
    def status(self, job: str) -> SubjectStatus | None:
        """What the agent believes now, or None while that is not to be had."""

    def roll_back(self, job: str, placed: bool) -> None:
        """For `stale-read`: have the servers answer as they did before the job was given to them,
        or with `placed`, before the agent first reported on it. The agent is down."""
        raise NotImplementedError

    def roll_forward(self) -> None:
        """Undo `roll_back`. The agent is up."""
        raise NotImplementedError
