"""The vocabulary of scenarios: who is on the node, and what can happen to them."""

from enum import StrEnum, auto
from typing import NamedTuple

from ..model.specs import GroupSpec


class Placement(NamedTuple):
    """One allocation of a scenario. Its durations are whole seconds."""

    id: str
    group: GroupSpec
    ports: tuple[tuple[str, int], ...] = ()  # a task, and which port of the pool it listens on
    previous: str | None = None  # the allocation that it replaces


class Do(StrEnum):
    # The servers.
    PLACE = auto()
    PLACE_FINISHED = auto()  # it ran to its end here, before the node lost its data directory
    UPDATE = auto()  # in place: every task gets UPDATED_SIGNAL for its kill_signal
    STOP = auto()
    STOP_ROLLED_BACK = auto()  # from servers whose indexes have gone back
    MARK_UNKNOWN = auto()
    MARK_LOST = auto()
    PURGE = auto()
    # An operator.
    RESTART = auto()
    RESTART_ALL = auto()
    SIGNAL = auto()
    COLLECT = auto()
    # A task. The value is its exit code.
    EXIT = auto()
    # Progress, which a fair world makes in the end.
    SYNC = auto()  # the agent gets the servers' present view of one allocation
    DELIVER = auto()  # the agent gets the host's next event about one task, or the allocation
    FIRE = auto()  # the agent deals with the timers that are due
    DIE = auto()  # a signalled process ends
    WAIT = auto()  # the value is in seconds
    SETTLE = auto()  # all of the above but WAIT, in batches, until nothing is left
    START_AGENT = auto()
    FREE_DISK = auto()
    SERVERS_BACK = auto()
    ENGINE_BACK = auto()  # with its containers
    DATA_BACK = auto()
    # Settings of the node.
    HIDE_INODES = auto()  # of new processes, as before Linux 6.9
    SET_JITTER = auto()  # the value is the agent's next draws, in percent
    SET_MAX_FINISHED = auto()
    # Faults.
    REBOOT = auto()
    REUSE_PID = auto()
    REUSE_ADDRESS = auto()
    TAKE_PORT = auto()
    STALE_READ = auto()  # the value is the index of the old view
    OOM_KILL = auto()
    OOM_AT_GATE = auto()
    CRASH_AGENT = auto()
    CRASH_KEEPER = auto()
    IGNORE_SIGNALS = auto()
    LEAVE_CHILD = auto()
    FAIL_CHECK = auto()
    FAIL_PREPARATION = auto()  # of a task, or of the allocation's network
    HANG_PREPARATION = auto()  # likewise
    FAIL_LAUNCH = auto()
    FAIL_SWEEP = auto()  # the task's next one
    FAIL_REMOVAL = auto()  # the next one of the allocation's directory
    SERVERS_AWAY = auto()
    FILL_DISK = auto()
    FAIL_TEARDOWN = auto()  # the next one of the allocation's network
    FAIL_MIGRATION = auto()  # of sticky data
    CHANGE_DATA = auto()  # that a template reads; the value is its position among the task's
    REMOVE_DATA = auto()  # that all templates read
    # Faults of a container engine.
    ENGINE_AWAY = auto()
    RESTART_ENGINE = auto()  # it is back at once, and has killed its containers
    LOSE_ANSWER = auto()  # the next create, start, kill or remove is done, but not answered
    REFUSE_KILL = auto()  # the next one
    OOM_KILL_CHILD = auto()
    START_CONTAINER = auto()  # somebody else starts the exited container
    REMOVE_CONTAINER = auto()  # or removes it


class Step(NamedTuple):
    do: Do
    alloc: str | None = None
    task: str | None = None
    value: int | None = None
    crash_after: int | None = None  # the agent dies after its commit and this many acts
    pid: int | None = None  # for the child that is spawned in this step


class View:
    """The indexes of an allocation's life on the servers."""

    UNPLACED = 1
    PLACED = 2
    UPDATED = 3
    UNKNOWN = 4
    STOPPED = 5
    PURGED = 6


FAULTS = {
    Do.REBOOT: "reboot",
    Do.REUSE_PID: "pid-reuse",
    Do.REUSE_ADDRESS: "port-reuse",
    Do.TAKE_PORT: "port-reuse",
    Do.STALE_READ: "stale-read",
    Do.OOM_KILL: "oom-kill",
    Do.OOM_AT_GATE: "oom-kill",
    Do.CRASH_AGENT: "agent-crash",
    Do.CRASH_KEEPER: "keeper-crash",
    Do.IGNORE_SIGNALS: "ignored-signal",
    Do.LEAVE_CHILD: "stray-child",
    Do.FAIL_CHECK: "failing-check",
    Do.FAIL_PREPARATION: "failed-start",
    Do.FAIL_LAUNCH: "failed-start",
    Do.FAIL_SWEEP: "failed-sweep",
    Do.FAIL_REMOVAL: "failed-removal",
    Do.SERVERS_AWAY: "unreachable-server",
    Do.FILL_DISK: "failed-write",
    Do.HANG_PREPARATION: "hung-preparation",
    Do.FAIL_TEARDOWN: "failed-teardown",
    Do.FAIL_MIGRATION: "failed-migration",
    Do.CHANGE_DATA: "changed-data",
    Do.REMOVE_DATA: "missing-data",
    Do.ENGINE_AWAY: "engine-away",
    Do.RESTART_ENGINE: "engine-restart",
    Do.LOSE_ANSWER: "lost-answer",
    Do.REFUSE_KILL: "refused-kill",
    Do.OOM_KILL_CHILD: "oom-kill",
    Do.START_CONTAINER: "changed-container",
    Do.REMOVE_CONTAINER: "changed-container",
}
FAULT_NAMES = tuple(dict.fromkeys(FAULTS.values()))


def faults_in(step: Step) -> list[str]:
    kinds = (step.do, *[Do.CRASH_AGENT] * (step.crash_after is not None))
    return [FAULTS[do] for do in kinds if do in FAULTS]


MENDS = (Do.START_AGENT, Do.FREE_DISK, Do.SERVERS_BACK, Do.ENGINE_BACK, Do.DATA_BACK)

PROGRESS = (*MENDS, Do.FIRE, Do.SYNC, Do.DELIVER, Do.DIE, Do.WAIT)

SETTINGS = (Do.HIDE_INODES, Do.SET_JITTER, Do.SET_MAX_FINISHED)

NODE_WIDE = frozenset(
    (
        *SETTINGS,
        Do.FIRE,
        Do.WAIT,
        Do.SETTLE,
        Do.START_AGENT,
        Do.FREE_DISK,
        Do.SERVERS_BACK,
        Do.REBOOT,
        Do.REUSE_ADDRESS,
        Do.CRASH_AGENT,
        Do.CRASH_KEEPER,
        Do.SERVERS_AWAY,
        Do.FILL_DISK,
        Do.ENGINE_AWAY,
        Do.ENGINE_BACK,
        Do.RESTART_ENGINE,
        Do.REMOVE_DATA,
        Do.DATA_BACK,
    )
)
"""The steps that name no allocation."""

TURNS = frozenset(
    (
        Do.RESTART,
        Do.RESTART_ALL,
        Do.SIGNAL,
        Do.COLLECT,
        Do.SYNC,
        Do.DELIVER,
        Do.FIRE,
        Do.SETTLE,
        Do.START_AGENT,
        Do.STALE_READ,
        Do.FAIL_CHECK,
    )
)
"""The steps in which the agent acts, and so the ones that `crash_after` can cut short."""

UPDATED_SIGNAL = "SIGQUIT"
ASKED_SIGNAL = "SIGHUP"
"""What an operator sends. Tasks note it and run on."""
