"""What a subject's class says of itself, and the jobs and faults that follow from that."""

from collections.abc import Collection, Iterator, Mapping
from enum import StrEnum
from pathlib import PurePath
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..formats.errors import Inconclusive, InputError
from ..model.invariants import Invariant
from ..model.specs import Mode, RestartPolicy, Role, TaskSpec
from .cluster_subject import ClusterSubject
from .scenario import MAX_ATTEMPTS
from .spec.describe import one_of
from .steps import FAULTS, Do, Placement
from .subject import Subject

METHODS = ("start", "elsewhere", "run", "ask", "status")
SHORTEST_INTERVAL = 5  # seconds; Nomad refuses less

_FOR_ANY_SUBJECT = (
    Do.REBOOT, Do.REUSE_PID, Do.TAKE_PORT, Do.OOM_KILL, Do.CRASH_AGENT, Do.CRASH_KEEPER,
    Do.IGNORE_SIGNALS, Do.LEAVE_CHILD, Do.SERVERS_AWAY,
)  # fmt: skip
_FOR_A_CLUSTER = (Do.FAIL_LAUNCH, Do.CHANGE_DATA, Do.REMOVE_DATA)
_OF_THE_ENGINE = (Do.ENGINE_AWAY, Do.RESTART_ENGINE)
_Seconds = Annotated[float, Field(gt=0, le=3600)]


class Feature(StrEnum):
    ROLES = "roles"
    RESTARTS = "restarts"
    RESTART_LIMITS = "restart-limits"
    STORED_RESTARTS = "stored-restarts"
    SHUTDOWN_DELAY = "shutdown-delay"
    COLLECTION = "collection"
    REATTACH = "reattach"
    ORPHANS = "orphans"
    LIST_INDEXES = "list-indexes"


class Traits(BaseModel):
    """The fields are those of `Subject`."""

    model_config = ConfigDict(frozen=True)

    lacks: frozenset[str] = frozenset(Subject.lacks)
    known_faults: Mapping[str, str] = Subject.known_faults
    runs_checks: bool = Subject.runs_checks
    logs: frozenset[str] = frozenset(Subject.logs)
    tolerance: _Seconds = Subject.tolerance
    step_limit: _Seconds = Subject.step_limit
    rolls_back: bool = False
    driver: str | None = None  # Only a `ClusterSubject` has one.

    @property
    def faults(self) -> list[str]:
        """Those that the rig can try on it."""
        asked_for = (Do.STALE_READ,) * self.rolls_back + (Do.FAIL_CHECK,) * self.runs_checks
        more = _FOR_A_CLUSTER * bool(self.driver) + _OF_THE_ENGINE * (self.driver == "docker")
        return [FAULTS[do] for do in (*_FOR_ANY_SUBJECT, *asked_for, *more)]

    def fitted(self, placement: Placement) -> Placement:
        """The allocation as this subject is given it."""
        for feature in sorted(self.lacks):
            placement = _without(feature, placement)
        tasks = tuple(map(_with_valid_interval, placement.group.tasks))
        if self.driver == "docker" and not any(task.in_container for task in tasks):
            tasks = tuple(task._replace(in_container=True) for task in tasks)
        placement = placement._replace(group=placement.group._replace(tasks=tasks))
        return placement if self.driver else on_its_own(placement)

    def refuse_misfits(self, placements: Collection[Placement]) -> None:
        if misfit := next(self.misfits(placements), None):
            raise Inconclusive(misfit)

    def misfits(self, placements: Collection[Placement]) -> Iterator[str]:
        """Why these allocations cannot be given to it as they are."""
        for placement in placements:
            alloc, group = f"allocation {placement.id}", placement.group
            has_container = any(task.in_container for task in group.tasks)
            if self.driver:
                if has_container and self.driver != "docker":
                    yield f"{alloc} has a container: use --driver docker"
                if group.has_network and self.driver == "raw_exec":
                    yield f"{alloc} has a network of its own: use --driver exec or docker"
            elif group.has_network or has_container:
                yield (
                    f"{alloc} has a container or a network of its own, and a subject is given "
                    "only raw_exec tasks"
                )
            elif group.is_sticky or any(task.templates for task in group.tasks):
                yield (
                    f"{alloc} has a template or sticky data, and a subject is given neither "
                    "variables nor replacements"
                )
            for feature in sorted(self.lacks):
                if _without(feature, placement) != placement:
                    yield f"{alloc} needs {feature}, which the subject lacks"


def driver_for(placements: Collection[Placement]) -> str:
    """The plainest with which Nomad can run them."""
    if any(task.in_container for each in placements for task in each.group.tasks):
        return "docker"
    return "exec" if any(each.group.has_network for each in placements) else "raw_exec"


def on_its_own(placement: Placement) -> Placement:
    """Neither a replacement, nor stopped when the servers are away."""
    group = placement.group._replace(stop_after_disconnect=None)
    return placement._replace(group=group, previous=None)


def traits_of(subject: Any) -> Traits:
    if not isinstance(subject, type):
        raise InputError(f"a subject is a class, and {subject!r} is not one")
    name, abstract = subject.__name__, getattr(subject, "__abstractmethods__", ())
    if missing := [m for m in METHODS if m in abstract or not callable(getattr(subject, m, None))]:
        raise InputError(f"the subject {name} needs these methods: {', '.join(missing)}")
    has_back, has_forward = (_has_own(subject, each) for each in ("roll_back", "roll_forward"))
    if has_back != has_forward:
        raise InputError(f"the subject {name} needs both roll_back and roll_forward, or neither")
    # A class of the first release may have methods of these names, which declare nothing.
    given = {key: getattr(subject, key) for key in Traits.model_fields if _declares(subject, key)}
    driver = subject.driver if issubclass(subject, ClusterSubject) else None
    try:
        traits = Traits.model_validate(given | {"rolls_back": has_back, "driver": driver})
    except ValidationError as error:
        first = error.errors()[0]
        wrong = first["msg"].replace("frozenset", "list")
        raise InputError(f"{name}.{first['loc'][0]} is wrong: {wrong}") from None
    for feature in traits.lacks:
        one_of(Feature, feature, f"feature that {name} can lack")
    for invariant in traits.known_faults:
        one_of(Invariant, invariant, f"invariant for {name}.known_faults")
    for pattern in map(PurePath, traits.logs):
        if pattern.is_absolute() or ".." in pattern.parts or not pattern.parts:
            raise InputError(f"{name}.logs takes patterns within its folder, not {str(pattern)!r}")
        if any("**" in part and part != "**" for part in pattern.parts):
            raise InputError(f"{name}.logs takes '**' only for a whole folder, as in '**/*.log'")
    return traits


def _has_own(subject: type, method: str) -> bool:
    return getattr(subject, method, None) not in (None, getattr(Subject, method))


def _declares(subject: type, name: str) -> bool:
    value = getattr(subject, name, None)
    return not (value is None or callable(value) or isinstance(value, property))


def _without(feature: str, placement: Placement) -> Placement:
    group = placement.group
    tasks = tuple(_task_without(feature, task) for task in group.tasks)
    if feature == Feature.ROLES:
        tasks = tasks[:1]
    elif feature == Feature.SHUTDOWN_DELAY:
        group = group._replace(shutdown_delay=0)
    return placement._replace(group=group._replace(tasks=tasks))


def _task_without(feature: str, task: TaskSpec) -> TaskSpec:
    policy = task.restart
    match feature:
        case Feature.ROLES:
            return task._replace(role=Role.MAIN, sidecar=False, leader=False)
        case Feature.SHUTDOWN_DELAY:
            return task._replace(shutdown_delay=0)
        case Feature.RESTARTS if policy.attempts:
            return task._replace(restart=policy._replace(attempts=0, mode=Mode.FAIL))
        case Feature.RESTART_LIMITS if policy.attempts:
            return task._replace(restart=RestartPolicy(MAX_ATTEMPTS, policy.interval, 0, Mode.FAIL))
    return task


def _with_valid_interval(task: TaskSpec) -> TaskSpec:
    policy = task.restart
    interval = max(policy.interval, policy.attempts * policy.delay, SHORTEST_INTERVAL)
    return task._replace(restart=policy._replace(interval=interval))
