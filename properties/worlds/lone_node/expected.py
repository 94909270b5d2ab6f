"""What the operator may expect after a history, by `docs/running-jobs.md` and `docs/updates.md`.

It is worked out from the requests and from what really became of allocations, with none of the
tables' code. Where the control plane has a choice, as of a turn, this follows what it has stored,
once a monitor has judged that.
"""

from collections import defaultdict

from ....impl.embedded.records import JobKey
from . import history as h
from .jobs import MAX_COUNT, SmallJob
from .seen import SeenAlloc, SeenDeployment, SeenSlot, Trial
from .steps import SlotName


class Expectations:
    def __init__(self) -> None:
        self.slots: dict[SlotName, SeenSlot] = defaultdict(SeenSlot)
        self.allocs: dict[str, SeenAlloc] = {}
        self.versions: dict[JobKey, list[SmallJob]] = {}  # all that a job has had, by number
        self.stable: dict[JobKey, int] = {}  # the newest such version
        self.deployments: dict[JobKey, SeenDeployment] = {}
        self.unended: dict[tuple[JobKey, int], str] = {}  # the status of each such deployment
        self.stopped: set[JobKey] = set()
        self.purged: set[JobKey] = set()  # and not yet forgotten
        self.written: set[str] = set()  # the allocations whose data is somewhere on the node

    def slots_of(self, job: JobKey) -> list[SeenSlot]:
        return [self.slots[SlotName(job, number)] for number in range(MAX_COUNT)]

    def live(self) -> list[SeenAlloc]:
        return [alloc for alloc in self.allocs.values() if alloc.lives]

    def running_deployments(self) -> dict[JobKey, SeenDeployment]:
        return {key: each for key, each in self.deployments.items() if each.status == "running"}

    def revert_target(self, job: JobKey) -> SmallJob | None:
        """What `auto_revert` is to bring back if the job's deployment fails."""
        deployment = self.deployments.get(job)
        if not (deployment and deployment.rules.auto_revert and job in self.stable):
            return None
        stable = self.versions[job][self.stable[job]]
        return None if stable == self.versions[job][-1] else stable

    def learn(self, fact: h.NodeFact) -> None:
        self._learn_of_jobs(fact)
        self._learn_of_allocations(fact)
        self._learn_of_health(fact)

    def _learn_of_jobs(self, fact: h.NodeFact) -> None:
        match fact:
            case h.JobRun(job=job):
                deployment = self.deployments.get(job.key)
                is_new = self.versions.get(job.key, [])[-1:] != [job] or job.key in self.stopped
                if is_new or (deployment and deployment.status == "failed"):
                    self._add_version(job, fact.at)
            case h.JobReverted(key=key) if target := self.revert_target(key):
                self._add_version(target, fact.at)
            case h.JobStopped(key=key):
                self.stopped.add(key)
                self.deployments.pop(key, None)
                if fact.purged:
                    self.purged.add(key)
                    self._drop_history(key)
                for slot in self.slots_of(key):
                    _want(slot, None)
            case h.JobForgotten(key=key):
                self.purged.discard(key)
                self._drop_history(key)
                for slot in self.slots_of(key):
                    if slot.is_finished:  # Any other is still expected to go on.
                        _want(slot, None)
            case h.TurnsHad():
                for slot in (self.slots[name] for name in fact.slots):
                    if slot.at_its_turn:
                        slot.job, slot.at_its_turn = slot.at_its_turn, None
                        slot.begin_anew()
            case h.DeploymentShown(key=key):
                self.unended.pop((key, fact.version), None)
                if fact.status in ("running", "reverting"):
                    self.unended[key, fact.version] = fact.status
                if (current := self.deployments.get(key)) and current.version == fact.version:
                    current.status = fact.status
                    if fact.status == "successful":
                        self.stable[key] = fact.version

    def _learn_of_allocations(self, fact: h.NodeFact) -> None:
        match fact:
            case h.AllocStopped():
                slot = self.slots[self.allocs[fact.alloc].slot]
                if slot.is_taken:
                    slot.begin_anew()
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
                self.written.add(fact.alloc)
            case h.ProcessExited():
                self.allocs[fact.alloc].lives, self.allocs[fact.alloc].exit_code = False, fact.code
            case h.DataDeleted():
                self.written -= fact.writers
            case h.AgentKilled():
                for slot in self.slots.values():
                    slot.kills += 1

    def _learn_of_health(self, fact: h.NodeFact) -> None:
        match fact:
            case h.ProcessStarted() | h.ExitHeard() if alloc := self.allocs.get(fact.alloc):
                _seems(alloc, fact.at, alive=False)
                _seems(alloc, fact.at, alive=alloc.lives)
            case h.CheckChanged() if alloc := self.allocs.get(fact.alloc):
                alloc.passes = fact.passes
                _seems(alloc, fact.at, alive=alloc.seems_alive)
            case h.TaskShown() if alloc := self.allocs.get(fact.alloc):
                alloc.task_running, alloc.task_failed = fact.running, fact.failed
            case h.AllocJudged():
                self._judged(self.allocs[fact.alloc], fact)
            case h.AgentKilled():
                for deployment in self.deployments.values():
                    deployment.progress, deployment.known_progress = fact.at, None
                    for alloc, trial in deployment.on_trial:
                        alloc.trial = Trial(trial.rules, fact.at)
                        _seems(alloc, fact.at, alive=alloc.lives)
            case h.NodeSettled():
                for deployment in self.running_deployments().values():
                    _all_is_known(deployment, fact.at)

    def _drop_history(self, job: JobKey) -> None:
        self.versions.pop(job, None)
        self.stable.pop(job, None)
        self.deployments.pop(job, None)

    def _add_version(self, job: SmallJob, now: float) -> None:
        key, slots = job.key, self.slots_of(job.key)
        versions = self.versions.setdefault(key, [])
        if job.rolling and versions and not versions[-1].rolling and key not in self.stopped:
            allocs = [s.newest for s in slots if s.job and s.newest and not s.newest.must_stop]
            if allocs and all(alloc.task_running for alloc in allocs):
                self.stable[key] = len(versions) - 1
        versions.append(job)
        self.stopped.discard(key)
        self.purged.discard(key)
        self.deployments.pop(key, None)
        for number, slot in enumerate(slots):
            old = slot.job
            _want(slot, job if number < job.copies and not job.periodic else None)
            alloc = None if slot.at_its_turn else slot.staying
            if job.rolling and alloc and old and (job.edits(old) or not alloc.healthy):
                alloc.healthy, alloc.trial = None, Trial(job.rolling, now)
                _seems(alloc, now, alive=alloc.seems_alive)
        if job.rolling:
            self.deployments[key] = SeenDeployment(len(versions) - 1, job.rolling, slots, now)

    def _placed(self, alloc: SeenAlloc) -> None:
        slot = self.slots[alloc.slot]
        if slot.failed is None:
            slot.reschedules, slot.streak, slot.kills = [], 0, 0
        else:
            slot.reschedules.append(alloc.placed)
            slot.streak += 1
        if job := slot.job:
            alloc.sticky, alloc.previous = job.sticky, slot.newest if slot.has_line else None
            alloc.trial = Trial(job.rolling, alloc.placed) if job.rolling else None
        slot.newest = self.allocs[alloc.id] = alloc
        slot.is_owed, slot.failed, alloc.must_stop = False, None, slot.job is None
        slot.has_line = True

    def _ended(self, alloc: SeenAlloc, fact: h.AllocEnded) -> None:
        alloc.ended, slot = True, self.slots[alloc.slot]
        if not slot.job or slot.newest is not alloc or alloc.must_stop:
            return
        self._blame(alloc, "has ended unasked")
        if fact.failed:
            # As in Nomad, a later policy cannot count what this one has let go.
            slot.failed, slot.reschedules = fact.at, slot.counted(fact.at)
            if 0 < slot.job.reschedule.max_delay < fact.at - alloc.placed:
                slot.streak = 0
        _end_line_if_done(slot)

    def _judged(self, alloc: SeenAlloc, fact: h.AllocJudged) -> None:
        alloc.healthy = fact.healthy
        if not fact.healthy:
            self._blame(alloc, "is unhealthy")
        elif (deployment := self.deployments.get(alloc.slot.job)) and alloc.trial:
            deployment.progress = max(deployment.progress, alloc.trial.proved_by(fact.at) or 0)
            deployment.known_progress = None

    def _blame(self, alloc: SeenAlloc, what: str) -> None:
        deployment = self.deployments.get(alloc.slot.job)
        if deployment and not self.slots[alloc.slot].at_its_turn:
            deployment.fault = deployment.fault or f"{alloc} {what}"


def _want(slot: SeenSlot, job: SmallJob | None) -> None:
    old, was_finished, was_behind = slot.job, slot.is_finished, bool(slot.at_its_turn)
    slot.job, slot.at_its_turn = job, None
    if not job or not old or (job.rolling and not slot.is_taken):
        slot.begin_anew()
    elif not job.replaces(old):
        if was_finished and (job.edits(old) or was_behind):
            slot.begin_anew()
    elif job.rolling and slot.staying and not (job.port or old.port):
        slot.job, slot.at_its_turn = old, job
    else:
        slot.begin_anew()
    slot.has_line &= job is not None
    _end_line_if_done(slot)


def _end_line_if_done(slot: SeenSlot) -> None:
    if slot.newest and (not slot.job or (slot.job.batch and slot.is_finished)):
        slot.newest.is_last = True


def _seems(alloc: SeenAlloc, now: float, *, alive: bool) -> None:
    alloc.seems_alive = alive
    if alloc.trial:
        alloc.trial.note(now, runs=alive, passes=alloc.passes)


def _all_is_known(deployment: SeenDeployment, now: float) -> None:
    if deployment.known_progress is None:
        deployment.known_progress = now
    for alloc, trial in deployment.on_trial:
        _seems(alloc, now, alive=alloc.lives)
        if trial.known_since is None and alloc.job:
            trial.known_since = now
        if trial.known_up_since is None and trial.up_since is not None:
            trial.known_up_since = now
