"""The slot machine: how the embedded control plane keeps one place of a group's `count` filled."""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import NamedTuple

from .effects import Act
from .table import OTHERWISE, STAY, Table, Turn, ignore, move, section


class Occupancy(StrEnum):
    EMPTY = auto()
    FILLED = auto()
    REPLACING = auto()  # its allocation is stopping, and another will follow
    EMPTYING = auto()  # its allocation is stopping, and none will follow
    RESCHEDULING = auto()
    SPENT = auto()  # its work is done, or has failed for good


class Change(StrEnum):
    WANTED = auto()  # a new or changed job has this slot; an unchanged job sends nothing
    UPDATED = auto()  # as WANTED, but the change leaves the group's tasks as they are
    UNWANTED = auto()  # the job was stopped, or no longer has this slot
    EVICTED = auto()  # by `alloc stop`
    COMPLETED = auto()
    FAILED = auto()
    RESCHEDULE_DUE = auto()


class ReschedulePolicy(NamedTuple):
    attempts: int = 0
    interval: float = 0
    delay: float = 0
    delay_function: str = "constant"
    max_delay: float = 0
    unlimited: bool = False


class Slot(NamedTuple):
    phase: Occupancy = Occupancy.EMPTY
    streak: int = 0  # reschedules since the delay last began anew


class SlotEvent(NamedTuple):
    kind: Change
    policy: ReschedulePolicy = ReschedulePolicy()  # this and the next: for FAILED and UPDATED
    recent: int = 0  # reschedules of this slot within the policy's interval
    lived: float = 0  # for FAILED: seconds since the allocation was placed


@dataclass(frozen=True, slots=True)
class Place(Act):
    """Make a new allocation from the job's current version."""


@dataclass(frozen=True, slots=True)
class UpdateInPlace(Act):
    """Give the slot's allocation the job's current version, under a higher index."""


@dataclass(frozen=True, slots=True)
class AskStop(Act):
    """Set the slot's allocation to the desired status `stop`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Reschedule(Act):
    """Send RESCHEDULE_DUE after this many seconds, in place of any such earlier timer."""

    delay: float


_Turn = Turn[Slot, SlotEvent]
_MAX_STREAK = 64  # Every delay has reached its cap long before.


def reschedule_delay(policy: ReschedulePolicy, streak: int) -> float:
    if policy.delay_function == "constant":
        return policy.delay
    delay = following = policy.delay
    for _ in range(streak):
        if policy.delay_function == "fibonacci":
            delay, following = following, delay + following
        else:
            delay *= 2
    return min(delay, policy.max_delay) if policy.max_delay else delay


def recent_reschedules(
    times: tuple[int, ...], *, failed: int, interval: int, unlimited: bool
) -> tuple[int, ...]:
    """Those that count against the policy: its interval ends at the failure, and not now."""
    return () if unlimited else tuple(at for at in times if at > failed - interval)


def may_reschedule(t: _Turn) -> bool:
    return t.event.policy.unlimited or t.event.recent < t.event.policy.attempts


def place(t: _Turn) -> None:
    t.emit(Place())


def update_in_place(t: _Turn) -> None:
    t.emit(UpdateInPlace())


def ask_stop(t: _Turn) -> None:
    t.emit(AskStop())


def forget_failures(t: _Turn) -> None:
    t.state = t.state._replace(streak=0)


def wait_to_reschedule(t: _Turn) -> None:
    policy = t.event.policy
    streak = 0 if 0 < policy.max_delay < t.event.lived else t.state.streak
    t.state = t.state._replace(streak=min(streak + 1, _MAX_STREAK))
    t.emit(Reschedule(delay=reschedule_delay(policy, streak)))


def wait_by_new_policy(t: _Turn) -> None:
    """Set the timer again, for the delay that the new policy gives the same failure."""
    t.emit(Reschedule(delay=reschedule_delay(t.event.policy, t.state.streak - 1)))


def change_for(*, replaces: bool, differs: bool, ended: bool) -> Change | None:
    """What a new version of a job means for a slot that the old one has too.

    One that differs only in a count or in another group is no reason to do work again.
    """
    if replaces:
        return Change.WANTED
    return Change.UPDATED if differs or not ended else None


EMPTY, FILLED, REPLACING, EMPTYING, RESCHEDULING, SPENT = Occupancy
ENDED = (Change.COMPLETED, Change.FAILED)

# fmt: off
SLOT: Table[Slot, SlotEvent] = Table("slot", Occupancy, [EMPTY, SPENT], section(
    "placement",
    move((EMPTY, RESCHEDULING, SPENT), Change.WANTED, FILLED, do=[forget_failures, place],
         why="A new version of the job starts with a clean record."),
    move(FILLED, (Change.WANTED, Change.EVICTED), REPLACING, do=[ask_stop],
         why="The old allocation stops before the new one starts, so there are never two."),
    move(FILLED, Change.UPDATED, STAY, do=[update_in_place],
         why="Nothing that runs has changed, so nothing is restarted."),
    move((EMPTY, SPENT), Change.UPDATED, FILLED, do=[forget_failures, place],
         why="As in Nomad, work that has ended is done again for a new version of its job."),
    move(RESCHEDULING, Change.UPDATED, STAY, when=[may_reschedule], do=[wait_by_new_policy],
         why="A wait that has begun goes by the new policy, still counted from the failure."),
    move(RESCHEDULING, Change.UPDATED, SPENT, unless=[may_reschedule],
         why="The new policy has no attempt left for that failure."),
    move(EMPTYING, (Change.WANTED, Change.UPDATED), REPLACING,
         why="It is wanted again before the old allocation has gone."),
    move(REPLACING, ENDED, FILLED, do=[forget_failures, place],
         why="The old allocation has finished."),
    move(FILLED, Change.UNWANTED, EMPTYING, do=[ask_stop], why="The job no longer has this slot."),
    move(REPLACING, Change.UNWANTED, EMPTYING, why="The stop is already asked for."),
    move((RESCHEDULING, SPENT), Change.UNWANTED, EMPTY, why="Nothing runs, and nothing will."),
    move(EMPTYING, ENDED, EMPTY, why="The allocation has finished."),
    move(FILLED, Change.COMPLETED, SPENT, why="Its work is done."),
    move(FILLED, Change.FAILED, RESCHEDULING, when=[may_reschedule], do=[wait_to_reschedule],
         why="A failed allocation never runs again. A new one, with a new ID, takes its place."),
    move(FILLED, Change.FAILED, SPENT, unless=[may_reschedule],
         why="The reschedule policy has no attempts left."),
    move(RESCHEDULING, Change.RESCHEDULE_DUE, FILLED, do=[place], why="The delay has passed."),
    ignore(OTHERWISE, Change,
           why="It is news of an earlier allocation or timer, or is for the next allocation."),
))
# fmt: on
