"""What the supervisor gives a control plane, and what it needs of one beyond the agent's port."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from ..formats.assignment import NodeInfo
from .agent import Agent
from .ports import Clock, ControlPlane
from .store.sqlite import SqliteStore

if TYPE_CHECKING:
    from .linux.host import LinuxHost


class Site(NamedTuple):
    agent: Agent
    host: "LinuxHost"
    node: NodeInfo
    data_dir: Path
    store: SqliteStore
    clock: Clock


class Plane(ControlPlane, Protocol):
    async def start(self) -> None:
        """The agent has loaded its allocations, and has yet to take its first turn."""

    async def close(self) -> None: ...

    def is_wanted(self, alloc_id: str) -> bool:
        """Whether its DesiredStatus is `run`."""

    async def stop_allocation(self, alloc_id: str) -> None:
        """Have it stopped and replaced. Raises InputError if that cannot be done."""
