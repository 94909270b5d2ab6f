"""An allocation at one moment, as a user's own invariant sees it."""

from collections.abc import Mapping
from dataclasses import InitVar, dataclass
from types import MappingProxyType
from typing import Any, NoReturn, TypeVar

from ..model import states
from ..model.invariants.stop_completes import must_exit
from ..model.specs import TaskSpec
from ..model.status import client_status, task_state
from ..properties.spec.describe import one_of
from ..properties.worlds.simulated.counts import OF_A_TASK, OF_AN_ALLOCATION, Uncounted
from ..properties.worlds.simulated.own_monitor import Case

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class StoredTask:
    """What the job says of a task, and what the node believes of it."""

    name: str
    role: str
    """`prestart`, `main`, `poststart` or `poststop`."""
    sidecar: bool
    leader: bool
    batch: bool
    state: str | None
    """In the task machine. None before the node has the allocation, and after collection."""
    shown: str | None
    """As Nomad shows that state: `pending`, `running` or `dead`."""
    wish: str | None
    """`run`, `restart`, `replace`, `rerun`, `end` or `stop`."""
    attempts: int
    """Used in this restart interval."""
    failed: bool


@dataclass(frozen=True, kw_only=True)
class Task(StoredTask):
    """What the node believes of a task, and what is true."""

    alive: bool
    """The truth: its program is running."""
    registered: bool
    """The truth: its services are published."""
    restart_wanted: bool
    """An operator, a check or a template has called for a restart that is still to come."""
    _counts: InitVar[dict[str, int] | None] = None

    def __post_init__(self, counts: dict[str, int] | None) -> None:
        vars(self)["_counts"] = counts

    def times(self, what: str) -> int:
        """How often, up to 3, it had a `start`, an `exit`, a signal, or a type of task event."""
        return _count(self, one_of(OF_A_TASK, what, "thing that happens to a task"))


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
    stop_wanted: bool
    """The node has heard that the servers want it stopped, or has been cut off for too long."""
    tasks: Mapping[str, Task]
    """By name."""
    _counts: InitVar[dict[str, int] | None] = None

    def __post_init__(self, counts: dict[str, int] | None) -> None:
        vars(self)["_counts"] = counts

    def times(self, what: str) -> int:
        """How often, up to 3, there was an `agent-crash` or a `keeper-crash`. A reboot is both."""
        return _count(self, one_of(OF_AN_ALLOCATION, what, "thing that happens to a node"))


def _count(owner: Task | Allocation, name: str) -> int:
    counts: dict[str, int] = vars(owner)["_counts"]
    if name not in counts:
        raise Uncounted(name)
    return counts[name]


class NoSuchTask(KeyError):
    """The allocation that an invariant was asked about has no task of that name."""


class _ByName(dict[str, T]):
    def __missing__(self, name: str) -> NoReturn:
        raise NoSuchTask(name)


def stored_fields(spec: TaskSpec, task: states.Task | None) -> dict[str, Any]:
    return {
        "name": spec.name,
        "role": str(spec.role),
        "sidecar": spec.sidecar,
        "leader": spec.leader,
        "batch": spec.batch,
        "state": task and str(task.phase),
        "shown": task and str(task_state(task)),
        "wish": task and str(task.wish),
        "attempts": task.attempts if task else 0,
        "failed": bool(task and task.failed),
    }


def view(case: Case) -> Allocation:
    entry, specs = case.entry, case.group.tasks
    held = entry.allocation.tasks if entry.allocation else (None,) * len(specs)
    tasks = {
        spec.name: Task(
            **stored_fields(spec, task),
            alive=truth.live > 0,
            registered=truth.registered,
            restart_wanted=truth.down_for is not None or must_exit.of(truth),
            _counts=case.counts.of(spec.name),
        )
        for spec, task, truth in zip(specs, held, case.monitored.tasks, strict=True)
    }
    return Allocation(
        id=case.alloc,
        node_state=str(entry.phase),
        state=str(entry.allocation.phase) if entry.allocation else None,
        shown=str(client_status(entry)),
        stop_wanted=case.monitored.told_to_stop,
        tasks=MappingProxyType(_ByName(tasks)),
        _counts=case.counts.of(None),
    )
