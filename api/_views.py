"""An allocation at one moment, as a user's own invariant sees it."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType

from ..model.invariants.state import MonitorState
from ..model.specs import GroupSpec
from ..model.states import Entry
from ..model.status import client_status, task_state


@dataclass(frozen=True, kw_only=True)
class Task:
    """What the node believes of a task, and what is true."""

    name: str
    role: str
    """`prestart`, `main`, `poststart` or `poststop`."""
    sidecar: bool
    leader: bool
    state: str | None
    """In the task machine. None before the node has the allocation, and after collection."""
    shown: str | None
    """As Nomad shows that state: `pending`, `running` or `dead`."""
    failed: bool
    alive: bool
    """The truth: its program is running."""
    registered: bool
    """The truth: its services are published."""


@dataclass(frozen=True, kw_only=True)
class Allocation:
    """One allocation, after a step."""

    id: str
    node_state: str
    """In the node machine."""
    state: str | None
    """In the allocation machine, or None as for a task."""
    shown: str
    """Its `ClientStatus`."""
    tasks: Mapping[str, Task]
    """By name."""


def view(alloc_id: str, group: GroupSpec, entry: Entry, monitored: MonitorState) -> Allocation:
    held = entry.allocation.tasks if entry.allocation else (None,) * len(group.tasks)
    tasks = {
        spec.name: Task(
            name=spec.name,
            role=str(spec.role),
            sidecar=spec.sidecar,
            leader=spec.leader,
            state=str(task.phase) if task else None,
            shown=str(task_state(task)) if task else None,
            failed=bool(task and task.failed),
            alive=truth.live > 0,
            registered=truth.registered,
        )
        for spec, task, truth in zip(group.tasks, held, monitored.tasks, strict=True)
    }
    return Allocation(
        id=alloc_id,
        node_state=str(entry.phase),
        state=str(entry.allocation.phase) if entry.allocation else None,
        shown=str(client_status(entry)),
        tasks=MappingProxyType(tasks),
    )
