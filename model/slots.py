"""The slot machine: how the embedded control plane keeps one place of a group's `count` filled."""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import NamedTuple

from .effects import Act
from .health import Verdict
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
    OUTDATED = auto()  # as WANTED, but a deployment will say when
    UNWANTED = auto()  # the job was stopped, or no longer has this slot
    EVICTED = auto()  # by `alloc stop`
    COMPLETED = auto()
    FAILED = auto()
    RESCHEDULE_DUE = auto()
    DEPLOYMENT_BEGUN = auto()
    PROVED_HEALTHY = auto()
    PROVED_UNHEALTHY = auto()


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
    outdated: bool = False  # It keeps an earlier version, until a deployment gives it its turn.
    health: Verdict = Verdict.UNPROVEN  # of its allocation


class SlotEvent(NamedTuple):
    kind: Change
    policy: ReschedulePolicy = ReschedulePolicy()  # this and the next: for FAILED and UPDATED
    recent: int = 0  # reschedules of this slot within the policy's interval
    lived: float = 0  # for FAILED: seconds since the allocation was placed
    differs: bool = False  # for DEPLOYMENT_BEGUN: in a setting of the slot's group


@dataclass(frozen=True, slots=True)
class Place(Act):
    """Make a new allocation from the job's current version, or from that of the slot's last."""

    same_version: bool = False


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
    t.state = t.state._replace(health=Verdict.UNPROVEN)
    t.emit(Place(same_version=t.state.outdated))


def mark_outdated(t: _Turn) -> None:
    """Keep to the version that it has, also for a replacement."""
    t.state = t.state._replace(outdated=True)


def follow_job(t: _Turn) -> None:
    """From now on, take the job's current version."""
    t.state = t.state._replace(outdated=False)


def must_prove_itself(t: _Turn) -> bool:
    """It has the new version, and has not been found healthy with just these settings."""
    return not t.state.outdated and (t.event.differs or t.state.health is not Verdict.HEALTHY)


def forget_health(t: _Turn) -> None:
    """Its allocation is to be judged anew."""
    t.state = t.state._replace(health=Verdict.UNPROVEN)


def keep_healthy(t: _Turn) -> None:
    """Remember that its allocation was found healthy."""
    t.state = t.state._replace(health=Verdict.HEALTHY)


def keep_unhealthy(t: _Turn) -> None:
    """Remember that its allocation was found unhealthy, or has ended unasked."""
    t.state = t.state._replace(health=Verdict.UNHEALTHY)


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


def rolling_change_for(*, replaces: bool, ended: bool, has_static_port: bool) -> Change:
    """The same, in a group with rolling updates. A deployment needs every slot to run.

    A static port serves one slot, so that slot is the first batch in any case.
    """
    if ended or (replaces and has_static_port):
        return Change.WANTED
    return Change.OUTDATED if replaces else Change.UPDATED


def expects_replacement(slot: Slot, *, is_service: bool) -> bool:
    """Whether another allocation may follow. A service that has failed for good gets mended."""
    return slot.phase in (FILLED, REPLACING, RESCHEDULING) or (is_service and slot.phase is SPENT)


EMPTY, FILLED, REPLACING, EMPTYING, RESCHEDULING, SPENT = Occupancy
ENDED = (Change.COMPLETED, Change.FAILED)
CHANGED = (Change.WANTED, Change.OUTDATED, Change.UPDATED)
AFRESH = (follow_job, forget_failures, place)

# fmt: off
PLACEMENT = section(
    "placement",
    move((EMPTY, RESCHEDULING, SPENT), Change.WANTED, FILLED, do=AFRESH,
         why="A new version of the job starts with a clean record."),
    move(FILLED, Change.WANTED, REPLACING, do=[follow_job, ask_stop],
         why="The old allocation stops before the new one starts, so there are never two."),
    move(FILLED, Change.EVICTED, REPLACING, do=[ask_stop], why="An operator has it replaced."),
    move(FILLED, Change.UPDATED, STAY, do=[follow_job, update_in_place],
         why="Nothing that runs has changed, so nothing is restarted."),
    move((EMPTY, SPENT), Change.UPDATED, FILLED, do=AFRESH,
         why="As in Nomad, work that has ended is done again for a new version of its job."),
    move(RESCHEDULING, Change.UPDATED, STAY, when=[may_reschedule],
         do=[follow_job, wait_by_new_policy],
         why="A wait that has begun goes by the new policy, still counted from the failure."),
    move(RESCHEDULING, Change.UPDATED, SPENT, unless=[may_reschedule], do=[follow_job],
         why="The new policy has no attempt left for that failure."),
    move((REPLACING, EMPTYING), CHANGED, REPLACING, do=[follow_job],
         why="The old allocation is on its way out, and the next will be of this version."),
    move(REPLACING, ENDED, FILLED, do=[forget_failures, place],
         why="The old allocation has finished."),
    move(FILLED, Change.UNWANTED, EMPTYING, do=[ask_stop], why="The job no longer has this slot."),
    move(REPLACING, Change.UNWANTED, EMPTYING, why="The stop is already asked for."),
    move((RESCHEDULING, SPENT), Change.UNWANTED, EMPTY, why="Nothing runs, and nothing will."),
    move(EMPTYING, ENDED, EMPTY, why="The allocation has finished."),
    move(FILLED, Change.COMPLETED, SPENT, do=[keep_unhealthy], why="Its work is done."),
    move(FILLED, Change.FAILED, RESCHEDULING, when=[may_reschedule],
         do=[keep_unhealthy, wait_to_reschedule],
         why="A failed allocation never runs again. A new one, with a new ID, takes its place."),
    move(FILLED, Change.FAILED, SPENT, unless=[may_reschedule], do=[keep_unhealthy],
         why="The reschedule policy has no attempts left."),
    move(RESCHEDULING, Change.RESCHEDULE_DUE, FILLED, do=[place], why="The delay has passed."),
    ignore(OTHERWISE, Change,
           why="It is news of an earlier allocation or timer, or is for the next allocation."),
)

UPDATES = section(
    "rolling updates",
    move(FILLED, Change.OUTDATED, STAY, do=[mark_outdated],
         why="It serves on until its turn. If that never comes, it keeps the version that works."),
    move(FILLED, Change.DEPLOYMENT_BEGUN, STAY, when=[must_prove_itself], do=[forget_health],
         why="An update in place can break it too, as by a wrong check."),
    move(FILLED, Change.PROVED_HEALTHY, STAY, do=[keep_healthy],
         why="The verdict is stored, so that no crash makes a deployment begin again."),
    move(FILLED, Change.PROVED_UNHEALTHY, STAY, do=[keep_unhealthy],
         why="It runs on. What follows is for the deployment to say."),
)
# fmt: on

SLOT: Table[Slot, SlotEvent] = Table("slot", Occupancy, [EMPTY, SPENT], PLACEMENT + UPDATES)
