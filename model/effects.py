"""What the machines ask for, in order.

A `Record` is committed together with the new state, before anything else is done. An `Act`
follows that commit. A crash can fall between any two acts, so each is idempotent, and a restore
derives again those that the stored state still needs.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from .events import Event, EventType, Exit, On, RestartCause, RunIdentity
from .invariants import Invariant


@dataclass(frozen=True, slots=True)
class Effect:
    task: str | None = None


class Record(Effect):
    """Committed with the state."""


class Act(Effect):
    """Performed after the commit."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Note(Record):
    """Append a task event to the history."""

    type: EventType
    message: str
    fails: bool = False
    exit: Exit | None = None
    duration: float = 0  # of the delay or timeout that the message names
    subject: str = ""  # the reason, signal or sibling that the message names
    # For the monitors. It is not stored, so a note that is read back must still compare equal.
    cause: RestartCause | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class Arm(Record):
    """Set a timer, counted from this commit."""

    timer: On
    duration: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Disarm(Record):
    """Cancel a timer, if it is set."""

    timer: On


class Accept(Record):
    """Keep the job and placement that came with this copy."""


class Bury(Record):
    """Keep only a tombstone of the allocation."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Countdown(Act):
    """Set a timer, counted from the act before it. A deadline that is already stored stands."""

    timer: On
    duration: float


class Prepare(Act):
    """Make the task's directory, artifacts and templates, and fetch its image.

    If a reboot or the engine has taken the allocation's network, make that again first.
    Answer: PREPARED, START_FAILED or DATA_MISSING. A NOTICE says what takes long.
    The next run reads the files as they are now, so no change of a template is pending any more.
    """


class AwaitData(Act):
    """Answer DATA_ARRIVED once the data that the preparation missed is there."""


class WatchTemplates(Act):
    """Keep the task's templates up to date until its Deregister or its Sweep.

    It ends so soon because a template may read the task's own service. Each change gives
    TEMPLATE_CHANGED. A change is stored as pending before its file is replaced. Those that are
    pending are told again now: the machine may have lost them, or their signal may never have left.
    """


class Spawn(Act):
    """Make a child or a container that waits at a gate. Answer: SPAWNED, START_FAILED or EXITED."""


class Release(Act):
    """Let the child run the task's program. Answer: LAUNCHED, START_FAILED, EXITED or CANNOT_TELL.

    It is never repeated, since a second start would run an exited container again.
    """


@dataclass(frozen=True, slots=True, kw_only=True)
class Probe(Act):
    """Open a pidfd on the saved PID and read the keeper's record, or ask the engine.

    Answer: PROBED, however long it takes to be sure.
    """

    process: RunIdentity


class Adopt(Act):
    """Hold and watch what was probed, and have the task's output taken. Without a probe, only that.

    A container is held until CANNOT_TELL, after which nothing is said of it until the next probe.
    """


@dataclass(frozen=True, slots=True, kw_only=True)
class Signal(Act):
    """Send a signal to what is held for the task. If nothing is, do nothing.

    An engine that refuses, or does not answer, gives CANNOT_TELL.
    """

    name: str
    confirm: bool = False  # Answer SIGNAL_SENT once the engine has taken it.
    for_change: bool = False  # Once it is surely sent, the changes that it answers are not pending.


@dataclass(frozen=True, slots=True, kw_only=True)
class Sweep(Act):
    """End what is left of this run: preparation, watches, child, descendants, cgroup, container.

    Answer: SWEPT or SWEEP_FAILED. After a failure the host pauses before it tries again.
    """

    process: RunIdentity | None


class Register(Act):
    """Publish the task's services, or the group's, and start their checks."""


class Deregister(Act):
    """Withdraw those services and stop their checks."""


class MoveData(Act):
    """Move `alloc/data` and each `local/` here from the allocation that this one replaces.

    Answer: MIGRATED, with a notice if the data is not on this node, or MIGRATION_FAILED. After a
    failure the host pauses before it tries again.
    """


class SetUp(Act):
    """Make the allocation's own network, or finish making it. Answer: SET_UP or SETUP_FAILED."""


class TearDown(Act):
    """Cut a setup short, and remove the namespace, pause container, address and firewall rules.

    Answer: TORN_DOWN or TEARDOWN_FAILED. After a failure the host pauses before it tries again.
    """


@dataclass(frozen=True, slots=True)
class AwaitPrevious(Act):
    """Answer CLEARED once the allocation that this one replaces is not live."""

    only_here: bool = False  # One on another node is not waited for.


class Retire(Act):
    """Count the allocation among the finished ones."""


class Remove(Act):
    """Delete the allocation's directory. Answer: REMOVED or REMOVAL_FAILED."""


class Report(Act):
    """Send the committed status to the control plane."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Refused(Effect):
    """The event was turned down, since obeying it would break this invariant."""

    invariant: Invariant
    why: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Tell(Effect):
    """Pass an event to the machine below. `step` does so itself and never returns this."""

    event: Event


def combined(effects: Sequence[Effect]) -> tuple[Effect, ...]:
    """One allocation's effects, made fit to share one commit.

    Records run ahead of acts, so a countdown that a later record cancels must not start. A report
    shows the committed state, so it is sent once, after every act that this state relies on.
    """
    kept: list[Effect] = []
    cancelled: set[tuple[str | None, On]] = set()
    report: list[Effect] = []
    for effect in reversed(effects):
        if type(effect) is Report:
            report = [effect]
            continue
        if type(effect) is Disarm:
            cancelled.add((effect.task, effect.timer))
        elif type(effect) is Countdown and (effect.task, effect.timer) in cancelled:
            continue
        kept.append(effect)
    return (*reversed(kept), *report)
