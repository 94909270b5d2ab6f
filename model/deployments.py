"""The deployment machine: how a lone node brings a job's slots to a new version, a few at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import NamedTuple

from .effects import Act
from .events import ClientStatus
from .health import Sign, Verdict
from .slots import EMPTYING, FILLED, REPLACING, RESCHEDULING, SPENT, Slot
from .table import OTHERWISE, STAY, Table, Turn, ignore, move, section


class DeploymentState(StrEnum):
    RUNNING = auto()
    REVERTING = auto()  # It has failed, and the version to go back to is yet to be stored.
    SUCCESSFUL = auto()
    FAILED = auto()
    CANCELLED = auto()


class DeploymentOn(StrEnum):
    REVIEW = auto()
    PROGRESS_DEADLINE = auto()
    REVERT_REFUSED = auto()
    SUPERSEDED = auto()  # by a newer version of the job, or by its stop


class Deployment(NamedTuple):
    phase: DeploymentState = DeploymentState.RUNNING
    description: str = "Deployment is running"
    reverted_to: int | None = None


class DeployedSlot(NamedTuple):
    number: int
    slot: Slot
    serial: int  # the order of placement


class DeployedGroup(NamedTuple):
    """A group whose `update` block asks for a rolling update."""

    name: str
    max_parallel: int
    auto_revert: bool
    slots: tuple[DeployedSlot, ...]


class DeploymentEvent(NamedTuple):
    kind: DeploymentOn
    groups: tuple[DeployedGroup, ...] = ()  # PROGRESS_DEADLINE: only those that have missed it
    stable: int | None = None  # the newest stable version, unless it is the same job as this one
    text: str = ""  # REVERT_REFUSED, SUPERSEDED: why


@dataclass(frozen=True, slots=True, kw_only=True)
class GiveTurn(Act):
    """Send WANTED to an outdated slot."""

    group: str
    number: int


@dataclass(frozen=True, slots=True)
class MarkStable(Act):
    """Keep this version in the job's history as one to go back to."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Revert(Act):
    """Run that version as a new one, in this commit. If it cannot run here: REVERT_REFUSED."""

    version: int


_Turn = Turn[Deployment, DeploymentEvent]


def is_healthy(slot: Slot) -> bool:
    """This and the next two speak of the new version."""
    return slot.phase is FILLED and not slot.outdated and slot.health is Verdict.HEALTHY


def is_unhealthy(slot: Slot) -> bool:
    has_had_it = slot.phase in (FILLED, RESCHEDULING, SPENT) and not slot.outdated
    return has_had_it and slot.health is Verdict.UNHEALTHY


def is_on_trial(slot: Slot) -> bool:
    is_open = slot.phase in (FILLED, REPLACING, RESCHEDULING) and not slot.outdated
    return is_open and not is_healthy(slot)


def awaits_turn(slot: Slot) -> bool:
    return slot.outdated and slot.phase is not EMPTYING


def awaits_verdict(deployment: Deployment | None, slot: Slot) -> bool:
    is_unproven = slot.phase is FILLED and not slot.outdated and slot.health is Verdict.UNPROVEN
    return is_unproven and deployment is not None and deployment.phase is DeploymentState.RUNNING


def is_done(group: DeployedGroup) -> bool:
    return all(is_healthy(each.slot) or each.slot.phase is EMPTYING for each in group.slots)


def is_stable_unjudged(signs: Sequence[Sign]) -> bool:
    """No deployment judges a version without an `update` block. It is stable if all of it is up."""
    return bool(signs) and all(sign is Sign.UP for sign in signs)


def state_without_deployment(
    slots: Sequence[tuple[Slot, ClientStatus]], *, is_batch: bool
) -> DeploymentState:
    """Given each slot with its allocation's status: a service has arrived once all of it runs, and
    a batch job once it is over.
    """
    wanted = [(slot.phase, status) for slot, status in slots if slot.phase is not EMPTYING]
    has_failure = any(status is ClientStatus.FAILED for _, status in wanted)
    if has_failure and not is_batch:
        return DeploymentState.FAILED
    for phase, status in wanted:
        if phase is not SPENT and (is_batch or (phase, status) != (FILLED, ClientStatus.RUNNING)):
            return DeploymentState.RUNNING
    return DeploymentState.FAILED if has_failure else DeploymentState.SUCCESSFUL


def _at_fault(t: _Turn) -> list[DeployedGroup]:
    if t.event.kind is DeploymentOn.PROGRESS_DEADLINE:
        return [group for group in t.event.groups if not is_done(group)]
    return [g for g in t.event.groups if any(is_unhealthy(each.slot) for each in g.slots)]


def has_failed(t: _Turn) -> bool:
    """An allocation of the new version is unhealthy, or a group has missed its deadline."""
    return bool(_at_fault(t))


def may_revert(t: _Turn) -> bool:
    """A group at fault has `auto_revert`, and there is a stable version that differs."""
    return t.event.stable is not None and any(group.auto_revert for group in _at_fault(t))


def all_healthy(t: _Turn) -> bool:
    """Every slot has the new version, and has been found healthy."""
    return all(map(is_done, t.event.groups))


def give_turns(t: _Turn) -> None:
    """Replace outdated slots, until `max_parallel` of a group are not yet healthy."""
    for group in t.event.groups:
        room = group.max_parallel - sum(is_on_trial(each.slot) for each in group.slots)
        waiting = sorted(
            (each for each in group.slots if awaits_turn(each.slot)), key=_least_missed
        )
        t.emit(*(GiveTurn(group=group.name, number=e.number) for e in waiting[: max(0, room)]))


def _least_missed(each: DeployedSlot) -> tuple[bool, bool, bool, int]:
    """First those that may be down already, or a second bad release would take another with it."""
    phase, health = each.slot.phase, each.slot.health
    return phase is FILLED, health is not Verdict.UNHEALTHY, health is Verdict.HEALTHY, -each.serial


def succeed(t: _Turn) -> None:
    """Mark the version as stable."""
    t.state = t.state._replace(description="Deployment completed successfully")
    t.emit(MarkStable())


def describe_failure(t: _Turn) -> None:
    """Say what it failed of."""
    is_late = t.event.kind is DeploymentOn.PROGRESS_DEADLINE
    cause = "progress deadline" if is_late else "unhealthy allocations"
    t.state = t.state._replace(description=f"Failed due to {cause}")


def describe_no_revert(t: _Turn) -> None:
    """If `auto_revert` was asked for, say why nothing comes of it."""
    if any(group.auto_revert for group in _at_fault(t)):
        _add(t, "no other stable job version to auto revert to")


def choose_version(t: _Turn) -> None:
    """Remember the version to go back to."""
    t.state = t.state._replace(reverted_to=t.event.stable)


def revert(t: _Turn) -> None:
    """Run that version as a new one."""
    if (version := t.state.reverted_to) is not None:
        _add(t, f"rolling back to job version {version}")
        t.emit(Revert(version=version))


def give_up_revert(t: _Turn) -> None:
    """Say why the job is not reverted after all."""
    _add(t, f"not rolling back to job version {t.state.reverted_to}: {t.event.text}")
    t.state = t.state._replace(reverted_to=None)


def describe_cancellation(t: _Turn) -> None:
    """Say what ended it."""
    t.state = t.state._replace(description=f"Cancelled because {t.event.text}")


def _add(t: _Turn, more: str) -> None:
    t.state = t.state._replace(description=f"{t.state.description} - {more}")


RUNNING, REVERTING, SUCCESSFUL, FAILED, CANCELLED = DeploymentState
JUDGED = (DeploymentOn.REVIEW, DeploymentOn.PROGRESS_DEADLINE)

# fmt: off
DEPLOYMENT: Table[Deployment, DeploymentEvent] = Table(
    "deployment", DeploymentState, [SUCCESSFUL, FAILED, CANCELLED], section(
    "rolling updates",
    move(RUNNING, DeploymentOn.REVIEW, STAY, unless=[has_failed, all_healthy], do=[give_turns],
         why="The next slot goes only when an earlier one has proved healthy."),
    move(RUNNING, DeploymentOn.REVIEW, SUCCESSFUL, when=[all_healthy], unless=[has_failed],
         do=[succeed], why="This is now the version to go back to."),
    move(RUNNING, JUDGED, FAILED, when=[has_failed], unless=[may_revert],
         do=[describe_failure, describe_no_revert],
         why="A bad release stops at its first batch. The other slots keep their version."),
    move(RUNNING, JUDGED, REVERTING, when=[has_failed, may_revert],
         do=[describe_failure, choose_version],
         why="The failure is stored first, since the old version may no longer fit the node."),
    move(REVERTING, DeploymentOn.REVIEW, FAILED, do=[revert],
         why="Slots that never had their turn run that version already, and are not restarted."),
    move(REVERTING, (DeploymentOn.REVERT_REFUSED, DeploymentOn.SUPERSEDED), FAILED,
         do=[give_up_revert],
         why="It cannot be done, or an operator has come first."),
    move(RUNNING, DeploymentOn.SUPERSEDED, CANCELLED, do=[describe_cancellation],
         why="The operator wants something else now."),
    ignore(OTHERWISE, DeploymentOn, why="It has ended, or the group has made it in time."),
))
# fmt: on
