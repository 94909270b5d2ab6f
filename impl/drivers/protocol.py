"""What the host needs of a driver. A driver decides nothing, and only `prepare` may block."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from ...formats.assignment import Assignment, NodeInfo
from ...formats.errors import InputError
from ...formats.job import TaskBlock
from ...model.events import Event, On, RunIdentity
from ..exec_session import ExecRequest, ExecSession
from ..ports import Post, Usage
from ..prepare.layout import path_safe

Sent = Callable[[], None] | None


class TaskContext(NamedTuple):
    assignment: Assignment
    task: TaskBlock
    node: NodeInfo
    alloc_dir: Path


class TaskRun(ABC):
    """One run of one task, from its preparation or its probe until it is swept.

    The host answers for what `create` and `sweep` raise. The other acts retry until they work.
    """

    def __init__(self, alloc_id: str, task: str, post: Post) -> None:
        self.alloc_id, self.task, self._post = alloc_id, task, post
        self.key = f"{path_safe(alloc_id)}/{path_safe(task)}"
        self.ended = False  # its last event has been posted, or it is being swept
        self.pid: int | None = None

    def post(self, kind: On, **fields: Any) -> None:
        if not self.ended:
            self.ended = kind in (On.START_FAILED, On.EXITED)
            self._post(self.alloc_id, Event(kind, self.task, **fields))

    async def pull(self, context: TaskContext) -> None:  # noqa: B027
        """Fetch its image, after a preparation that is not quick. A sweep cancels this."""

    @abstractmethod
    def create(self, context: TaskContext, answered: Callable[[], None]) -> None:
        """Make it wait at a gate, and post SPAWNED. Unless this raises, call `answered` once."""

    @abstractmethod
    def release(self) -> None:
        """Open the gate, and post LAUNCHED. Post EXITED when the task ends."""

    @abstractmethod
    def probe(self, saved: RunIdentity) -> None:
        """Post PROBED, with whatever now stands in the place of `saved`."""

    @abstractmethod
    def adopt(self, task: TaskBlock | None, alloc_dir: Path) -> None:
        """Watch what was probed. The task is None if an update has taken it out of its group."""

    @abstractmethod
    def send_signal(self, name: str, *, confirm: bool = False, sent: Sent = None) -> None:
        """With `confirm`, which only a container is asked for, post SIGNAL_SENT once it is.

        Call `sent` once the task has surely had it, and never if that is in doubt.
        """

    @abstractmethod
    async def sweep(self, process: RunIdentity | None) -> None:
        """End all that is left of it. Idempotent, and needs nothing that is only in memory."""

    async def open_exec(self, context: TaskContext, request: ExecRequest) -> ExecSession:
        """Start a command beside the task, to end with it. Raises InputError or OSError."""
        raise InputError(f'the driver "{context.task.driver}" cannot run a command in a task')

    @abstractmethod
    def usage(self) -> Usage | None: ...

    @abstractmethod
    def close(self) -> None:
        """Free what the agent holds for it. A task that runs lives on."""


class Driver(Protocol):
    async def start(self) -> None:
        """Raises InputError if the agent cannot go on."""

    async def close(self) -> None: ...

    def is_quick(self, task: TaskBlock) -> bool:
        """Whether `prepare` needs no thread."""

    def prepare(self, context: TaskContext, cancelled: threading.Event) -> None:
        """Raises PrepareError, also for a task that this driver cannot run."""

    def new_run(self, alloc_id: str, task: str, post: Post) -> TaskRun: ...

    def tidy(self) -> None:
        """The node's last run has been swept."""

    def is_idle(self) -> bool: ...
