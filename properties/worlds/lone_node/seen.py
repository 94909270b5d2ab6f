"""What is known of one allocation, slot or deployment after a history."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from ....formats.job import Job
from .jobs import SmallJob, SmallPolicy, SmallUpdate
from .steps import SlotName


@dataclass
class Trial:
    """An allocation's time to prove healthy. It begins anew with each deployment and agent."""

    rules: SmallUpdate
    begun: float
    up_since: float | None = None
    proved: float | None = None  # when it had first been up for min_healthy_time
    # The agent may learn of things late, but knows them once the node has settled.
    known_since: float | None = None
    known_up_since: float | None = None

    def proved_by(self, now: float) -> float | None:
        if self.proved is None and self.up_since is not None:
            enough = self.up_since + self.rules.min_healthy_time
            return enough if enough <= now else None
        return self.proved

    def note(self, now: float, *, runs: bool, passes: bool) -> None:
        self.proved = self.proved_by(now)
        if not (runs and (passes or not self.rules.by_checks)):
            self.up_since = self.known_up_since = None
        elif self.up_since is None:
            self.up_since = now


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
    # Its health.
    seems_alive: bool = False  # It lives, or word of its exit has yet to reach the agent.
    passes: bool = True  # its check, whenever it lives
    task_running: bool = False  # this and the next: as `status` shows it
    task_failed: bool = False
    trial: Trial | None = None
    healthy: bool | None = None
    # Its data.
    sticky: bool = False
    previous: "SeenAlloc | None" = None  # unless the line has ended in between
    is_last: bool = False  # At some time, no replacement was to come.

    def __str__(self) -> str:
        return f"allocation {self.id} in {self.slot}"

    def forebears(self) -> Iterator["SeenAlloc"]:
        """Those whose data it is to get, newest first."""
        alloc = self
        while alloc.sticky and alloc.previous:
            yield (alloc := alloc.previous)


@dataclass
class SeenSlot:
    job: SmallJob | None = None  # the version that it is to have, while the slot is wanted
    at_its_turn: SmallJob | None = None  # the version that a deployment has yet to give it
    newest: SeenAlloc | None = None
    has_line: bool = False  # It has been wanted ever since the newest was placed.
    is_owed: bool = False  # a new allocation, because of a request
    failed: float | None = None  # when the newest did, unless a request has made that moot
    reschedules: list[float] = field(default_factory=list)
    streak: int = 0  # reschedules since the delay last began anew
    kills: int = 0  # of the agent, since the last allocation that a request caused

    @property
    def is_taken(self) -> bool:
        return self.newest is not None and not self.newest.ended

    @property
    def staying(self) -> SeenAlloc | None:
        """Its allocation, if that has not ended and is not to."""
        alloc = self.newest
        return alloc if alloc and not (alloc.ended or alloc.must_stop) else None

    @property
    def is_finished(self) -> bool:
        return bool(self.job) and not (self.is_taken or self.is_owed) and self.due is None

    @property
    def is_unproven(self) -> bool:
        """It has had its turn, or needs none, and has no healthy allocation."""
        alloc = self.staying
        return bool(self.job) and not self.at_its_turn and not (alloc and alloc.healthy)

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

    def begin_anew(self) -> None:
        self.is_owed, self.failed = self.job is not None, None
        if self.newest and self.is_taken:
            self.newest.must_stop = True


@dataclass
class SeenDeployment:
    """That of a job's current version."""

    version: int
    rules: SmallUpdate
    slots: list[SeenSlot]
    progress: float  # the earliest time from which progress_deadline may count
    known_progress: float | None = None  # and the latest
    status: str = "running"  # as `job history` shows it
    fault: str = ""  # what has become of its first unhealthy allocation

    @property
    def waiting(self) -> list[SeenSlot]:
        return [slot for slot in self.slots if slot.at_its_turn]

    @property
    def unproven(self) -> list[SeenSlot]:
        return [slot for slot in self.slots if slot.is_unproven]

    @property
    def on_trial(self) -> list[tuple[SeenAlloc, Trial]]:
        allocs = (slot.staying for slot in self.unproven)
        return [(a, a.trial) for a in allocs if a and a.trial and a.healthy is None]


def _delay(policy: SmallPolicy, streak: int) -> float:
    factors = [1, 1]
    while len(factors) <= streak:
        factors.append(factors[-1] + factors[-2])
    factor = {"constant": 1, "exponential": 1 << streak, "fibonacci": factors[streak]}
    delay = policy.delay * factor[policy.function]
    return min(delay, policy.max_delay or delay)
