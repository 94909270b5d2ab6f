"""What the operator may expect after a history, by `docs/running-jobs.md`.

It is worked out from the requests and from how allocations really ended, with none of the slot
table's code.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from ....formats.job import Job
from ....impl.embedded.records import JobKey
from . import history as h
from .jobs import MAX_COUNT, SmallJob, SmallPolicy
from .steps import SlotName


@dataclass
class SeenAlloc:
    id: str
    slot: SlotName
    placed: float
    port: int
    job: Job | None = None  # as the agent has it
    lives: bool = False  # its process
    exit_code: int | None = None
    must_stop: bool = False
    ended: bool = False
    collected: bool = False

    def __str__(self) -> str:
        return f"allocation {self.id} in {self.slot}"


@dataclass
class SeenSlot:
    job: SmallJob | None = None  # while the slot is wanted
    newest: SeenAlloc | None = None
    is_owed: bool = False  # a new allocation, because of a request
    failed: float | None = None  # when the newest did, unless a request has made that moot
    reschedules: list[float] = field(default_factory=list)
    streak: int = 0  # reschedules since the delay last began anew
    kills: int = 0  # of the agent, since the last allocation that a request caused

    @property
    def is_taken(self) -> bool:
        return self.newest is not None and not self.newest.ended

    @property
    def is_finished(self) -> bool:
        return bool(self.job) and not (self.is_taken or self.is_owed) and self.due is None

    @property
    def due(self) -> float | None:
        """When the failed allocation is to be rescheduled, if it is."""
        if self.job is None or self.failed is None:
            return None
        policy = self.job.reschedule
        if policy.attempts is not None and len(self.counted(self.failed)) >= policy.attempts:
            return None
        return self.failed + _delay(policy, self.streak)

    def counted(self, failed: float) -> list[float]:
        """The reschedules within the interval before a failure. An unlimited policy has none."""
        interval = self.job.reschedule.interval if self.job else 0
        return [at for at in self.reschedules if at > failed - interval]


def _delay(policy: SmallPolicy, streak: int) -> float:
    factors = [1, 1]
    while len(factors) <= streak:
        factors.append(factors[-1] + factors[-2])
    factor = {"constant": 1, "exponential": 1 << streak, "fibonacci": factors[streak]}
    delay = policy.delay * factor[policy.function]
    return min(delay, policy.max_delay or delay)


class Expectations:
    def __init__(self) -> None:
        self.slots: dict[SlotName, SeenSlot] = defaultdict(SeenSlot)
        self.allocs: dict[str, SeenAlloc] = {}
        self.versions: dict[JobKey, list[SmallJob]] = {}  # all that a job has had, by number
        self.stopped: set[JobKey] = set()
        self.purged: set[JobKey] = set()  # and not yet forgotten

    def slots_of(self, job: JobKey) -> list[SeenSlot]:
        return [self.slots[SlotName(job, number)] for number in range(MAX_COUNT)]

    def live(self) -> list[SeenAlloc]:
        return [alloc for alloc in self.allocs.values() if alloc.lives]

    def learn(self, fact: h.NodeFact) -> None:
        match fact:
            case h.JobRun(job=job):
                self._add_version(job)
                for number, slot in enumerate(self.slots_of(job.key)):
                    _want(slot, job if number < job.copies and not job.periodic else None)
            case h.JobStopped(key=key):
                self.stopped.add(key)
                if fact.purged:
                    self.purged.add(key)
                    self.versions.pop(key, None)
                for slot in self.slots_of(key):
                    _want(slot, None)
            case h.JobForgotten(key=key):
                self.purged.discard(key)
                self.versions.pop(key, None)
                for slot in self.slots_of(key):
                    if slot.is_finished:  # Any other is still expected to go on.
                        _want(slot, None)
            case h.AllocStopped():
                slot = self.slots[self.allocs[fact.alloc].slot]
                if slot.is_taken:
                    _begin_anew(slot)
            case h.AllocPlaced():
                self._placed(SeenAlloc(fact.alloc, fact.slot, fact.at, fact.port))
            case h.AllocEnded() if fact.alloc in self.allocs:
                self._ended(self.allocs[fact.alloc], fact)
            case h.JobReceived() if fact.alloc in self.allocs:
                self.allocs[fact.alloc].job = fact.job
            case h.AllocCollected() if fact.alloc in self.allocs:
                self.allocs[fact.alloc].collected = True
            case h.ProcessStarted():
                unplaced = SeenAlloc(fact.alloc, fact.slot, fact.at, fact.port)
                self.allocs.setdefault(fact.alloc, unplaced).lives = True
            case h.ProcessExited():
                self.allocs[fact.alloc].lives, self.allocs[fact.alloc].exit_code = False, fact.code
            case h.AgentKilled():
                for slot in self.slots.values():
                    slot.kills += 1

    def _add_version(self, job: SmallJob) -> None:
        versions = self.versions.setdefault(job.key, [])
        if versions[-1:] != [job] or job.key in self.stopped:
            versions.append(job)
        self.stopped.discard(job.key)
        self.purged.discard(job.key)

    def _placed(self, alloc: SeenAlloc) -> None:
        slot = self.slots[alloc.slot]
        if slot.failed is None:
            slot.reschedules, slot.streak, slot.kills = [], 0, 0
        else:
            slot.reschedules.append(alloc.placed)
            slot.streak += 1
        slot.newest = self.allocs[alloc.id] = alloc
        slot.is_owed, slot.failed, alloc.must_stop = False, None, slot.job is None

    def _ended(self, alloc: SeenAlloc, fact: h.AllocEnded) -> None:
        alloc.ended, slot = True, self.slots[alloc.slot]
        if fact.failed and slot.job and slot.newest is alloc and not alloc.must_stop:
            # As in Nomad, a later policy cannot count what this one has let go.
            slot.failed, slot.reschedules = fact.at, slot.counted(fact.at)
            if 0 < slot.job.reschedule.max_delay < fact.at - alloc.placed:
                slot.streak = 0


def _want(slot: SeenSlot, job: SmallJob | None) -> None:
    old, was_finished = slot.job, slot.is_finished
    slot.job = job
    if not job or not old or job.replaces(old) or (was_finished and job.edits(old)):
        _begin_anew(slot)


def _begin_anew(slot: SeenSlot) -> None:
    slot.is_owed, slot.failed = slot.job is not None, None
    if slot.newest and slot.is_taken:
        slot.newest.must_stop = True
