"""What the supervisor gives a control plane, and what it needs of one beyond the agent's port."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import NamedTuple, Protocol

from ..formats.assignment import Assignment, NodeInfo
from .agent import Agent
from .engine_watch import EngineWatch
from .exec_session import ExecRequest, ExecSession
from .ports import CheckResult, Clock, ControlPlane, Host, Usage
from .store.sqlite import SqliteStore
from .templates.data import TemplateData
from .templates.variables import VariableStore


class HostView(Host, Protocol):
    """What a control plane and the control socket may ask of the host, beyond the port."""

    node: NodeInfo
    check_listeners: list[Callable[[str], None]]
    """Each is called with an allocation's ID when its checks, or their statuses, change."""
    removal_failures: dict[str, str]
    """By allocation, why its latest removal has failed."""
    variables: VariableStore
    template_data: TemplateData
    """This node's own services and variables, unless a control plane puts others here."""

    def when_free(self, admission: Callable[[], None]) -> None:
        """Call it once no start in hand can be taken any further for now."""

    def is_idle(self) -> bool: ...

    def usage(self, alloc_id: str) -> dict[str, Usage]:
        """Of each task that is running."""

    def exec_session(
        self, assignment: Assignment, task: str, request: ExecRequest
    ) -> AbstractAsyncContextManager[ExecSession]:
        """A command in a running task, which is ended on leaving. Raises InputError."""

    def check_results(self, alloc_id: str) -> list[CheckResult]: ...


class Site(NamedTuple):
    agent: Agent
    host: HostView
    node: NodeInfo
    data_dir: Path
    store: SqliteStore
    clock: Clock
    engine: EngineWatch | None = None


class Plane(ControlPlane, Protocol):
    async def start(self) -> None:
        """The agent has loaded its allocations, and has yet to take its first turn."""

    async def close(self) -> None: ...

    def is_wanted(self, alloc_id: str) -> bool:
        """Whether its DesiredStatus is `run`."""

    async def stop_allocation(self, alloc_id: str) -> None:
        """Have it stopped and replaced. Raises InputError if that cannot be done."""
