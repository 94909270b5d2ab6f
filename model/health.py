"""The health machine: the verdict on an allocation that Nomad's deployments and drains wait for."""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import NamedTuple

from .allocation import WANTED
from .effects import Act
from .states import Allocation, Phase, Stage, Task
from .table import OTHERWISE, Table, Turn, ignore, move, section


class Verdict(StrEnum):
    UNPROVEN = auto()
    PROVING = auto()
    HEALTHY = auto()
    UNHEALTHY = auto()
    WITHDRAWN = auto()


class Sign(StrEnum):
    UP = auto()
    DOWN = auto()
    TASK_FAILED = auto()
    STOPPING = auto()
    MIN_HEALTHY_TIME = auto()
    HEALTHY_DEADLINE = auto()


class Health(NamedTuple):
    phase: Verdict = Verdict.UNPROVEN


class HealthEvent(NamedTuple):
    kind: Sign


@dataclass(frozen=True, slots=True)
class StartProof(Act):
    """Send MIN_HEALTHY_TIME after min_healthy_time, in place of any such earlier timer."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Pronounce(Act):
    """Report the verdict to the control plane."""

    healthy: bool


def sign_of(allocation: Allocation, checks_pass: bool) -> Sign:
    """What the allocation's present state says of its health."""
    if any(task.failed for task in allocation.tasks):
        return Sign.TASK_FAILED
    if allocation.phase not in WANTED:
        return Sign.STOPPING
    up = allocation.phase is Stage.UP and all(map(_in_order, allocation.tasks))
    return Sign.UP if up and checks_pass else Sign.DOWN


def _in_order(task: Task) -> bool:
    # Once the allocation is UP, only poststop tasks wait, and only one-shot tasks are dead.
    return task.phase in (Phase.RUNNING, Phase.WAITING, Phase.DEAD)


_Turn = Turn[Health, HealthEvent]


def start_proof(t: _Turn) -> None:
    t.emit(StartProof())


def pronounce_healthy(t: _Turn) -> None:
    t.emit(Pronounce(healthy=True))


def pronounce_unhealthy(t: _Turn) -> None:
    t.emit(Pronounce(healthy=False))


UNPROVEN, PROVING, HEALTHY, UNHEALTHY, WITHDRAWN = Verdict

# fmt: off
HEALTH: Table[Health, HealthEvent] = Table(
    "health", Verdict, [HEALTHY, UNHEALTHY, WITHDRAWN], section(
    "deployment health",
    move(UNPROVEN, Sign.UP, PROVING, do=[start_proof],
         why="Its tasks run and its checks pass. That must last for min_healthy_time."),
    move(PROVING, Sign.DOWN, UNPROVEN,
         why="A restart or a failing check voids the time so far."),
    move(PROVING, Sign.MIN_HEALTHY_TIME, HEALTHY, do=[pronounce_healthy],
         why="It stayed up."),
    move((UNPROVEN, PROVING), (Sign.TASK_FAILED, Sign.HEALTHY_DEADLINE), UNHEALTHY,
         do=[pronounce_unhealthy], why="It cannot become healthy, or did not in time."),
    move((UNPROVEN, PROVING), Sign.STOPPING, WITHDRAWN,
         why="A stop says nothing of its health."),
    ignore(OTHERWISE, Sign, why="Nothing has changed, or the verdict is in and stands."),
))
# fmt: on
