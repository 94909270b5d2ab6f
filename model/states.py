"""The state of one allocation on this node: frozen, hashable, and free of time and history."""

from enum import StrEnum, auto
from typing import NamedTuple

from .events import ClientStatus, RunIdentity
from .specs import ChangeRule, GroupSpec, TaskSpec
from .tuples import often_replaced


class Phase(StrEnum):
    """Where a task is."""

    WAITING = auto()  # for its turn in the lifecycle order
    PREPARING = auto()  # its directory, artifacts, templates and image
    AWAITING_DATA = auto()  # that a template reads
    SPAWNING = auto()  # a child that will wait at a gate
    RELEASING = auto()  # that child, whose identity is now stored
    RUNNING = auto()
    DRAINING = auto()  # deregistered, for its shutdown_delay
    SIGNALLED = auto()  # with its kill_signal, for its kill_timeout
    KILLING = auto()  # with SIGKILL
    SWEEPING = auto()  # what the run left behind
    BACKOFF = auto()  # for the restart delay
    HELD = auto()  # until the restart window ends
    PROBING = auto()  # what was saved, after an agent restart or when the engine cannot tell
    DEAD = auto()


class Wish(StrEnum):
    """What is wanted of a task, kept apart from what it is doing."""

    RUN = auto()
    RESTART = auto()  # for an operator or a template: uses no attempt
    REPLACE = auto()  # for a failing check: uses an attempt, skips the shutdown_delay
    RERUN = auto()  # with all the other tasks, in lifecycle order
    END = auto()  # never start again; its turn to be stopped is still to come
    STOP = auto()


class Outcome(StrEnum):
    """How a run ended, kept until the restart policy has been asked."""

    SUCCEEDED = auto()
    CRASHED = auto()
    NEVER_RAN = auto()
    START_FAILED = auto()
    UNSTARTABLE = auto()


@often_replaced
class Task(NamedTuple):
    spec: TaskSpec
    phase: Phase = Phase.WAITING
    wish: Wish = Wish.RUN
    process: RunIdentity | None = None
    outcome: Outcome | None = None  # while SWEEPING
    resume: Phase | None = None  # while PROBING: what it was doing
    attempts: int = 0  # used in this restart window
    window_open: bool = False
    set_up: bool = False
    failed: bool = False
    sweep_failed: bool = False  # while SWEEPING: its history says so
    changes: tuple[ChangeRule, ...] = ()  # of templates, while their splay runs


class Stage(StrEnum):
    """Where an allocation is."""

    QUEUED = auto()  # behind the allocation that it replaces
    MIGRATING = auto()  # the data of that allocation
    SETTING_UP = auto()  # its own network
    PRESTART = auto()
    MAIN = auto()
    UP = auto()
    PAUSING = auto()  # for the group's shutdown_delay, before a restart
    RESTARTING = auto()
    DRAINING = auto()  # for the group's shutdown_delay, before a stop
    STOP_LEADER = auto()
    STOP_MAIN = auto()
    STOP_SIDECARS = auto()
    POSTSTOP = auto()
    TEARING_DOWN = auto()  # its own network
    FINISHED = auto()


@often_replaced
class Allocation(NamedTuple):
    spec: GroupSpec
    tasks: tuple[Task, ...]
    phase: Stage = Stage.QUEUED
    all_tasks: bool = False  # while PAUSING: the restart is for finished tasks too
    cut_off: bool = False  # stop_after_client_disconnect is counting down


class Standing(StrEnum):
    """What the node holds of an allocation."""

    UNKNOWN = auto()
    LIVE = auto()
    DROPPED = auto()  # by the servers: stopping, then collected
    FINISHED = auto()
    COLLECTING = auto()
    BURIED = auto()  # only a tombstone is left


@often_replaced
class Entry(NamedTuple):
    """All that the node knows of one allocation ID. `step` takes and returns this."""

    phase: Standing = Standing.UNKNOWN
    modify_index: int = 0  # the highest AllocModifyIndex accepted
    allocation: Allocation | None = None
    final: ClientStatus | None = None  # the tombstone's status
