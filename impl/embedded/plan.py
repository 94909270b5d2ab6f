"""Changes to jobs and slots, which count for nothing until they are stored.

What becomes of a slot is decided by the slot machine. This feeds it, and does as it says.
"""

import dataclasses
from collections import Counter
from collections.abc import Callable, Mapping

from ...formats.assignment import Assignment, NodeInfo
from ...formats.errors import InputError
from ...formats.job import Group, Job
from ...formats.job_parts import SECOND, RescheduleBlock
from ...formats.phrases import counted
from ...model import slots
from ...model.events import ClientStatus
from ...model.launches import Launches, starting_from
from ...model.slots import Change, ReschedulePolicy, Slot, SlotEvent
from ..ports import Held
from .cores import choose_cores, cores_needed
from .edits import REPLACEMENT, Edit, edits_of
from .placement import choose_ports
from .records import (
    JobKey,
    JobVersion,
    Occupant,
    Registration,
    SlotKey,
    VersionKey,
    is_template,
    job_key,
    key_of,
)
from .registry import Registry, static_ports

MAX_VERSIONS = 6
"""A job's history has this many, with the current one, as in Nomad. The last stable one stays."""
MAX_FORGOTTEN_SCHEDULES = 1000
"""The launches of this many forgotten jobs are kept, in case they are run again."""


class Plan:
    def __init__(
        self,
        registry: Registry,
        node: NodeInfo,
        now: int,
        new_id: Callable[[], str],
        held: Mapping[str, Held],
    ) -> None:
        self.jobs: dict[JobKey, Registration | None] = {}
        self.slots: dict[SlotKey, Occupant | None] = {}
        self.launches: dict[JobKey, Launches | None] = {}
        self.versions: dict[VersionKey, JobVersion | None] = {}
        self.edits: dict[SlotKey, list[Edit]] = {}  # of the job that is registered anew
        self.updated: list[Assignment] = []  # in place
        self.failed: list[JobVersion] = []  # whose deployments this plan leaves as failed
        self.node, self.now = node, now
        self.held = held  # the agent's allocations
        self._registry, self._table, self._new_id = registry, registry.slot_table, new_id
        self._serial = registry.last_serial
        self._ports: set[int] = set()  # that this plan has given out or claimed
        self._leaving: set[SlotKey] = set()  # whose allocations this plan stops, if not yet

    def in_order(self) -> list[tuple[SlotKey, Occupant | None]]:
        """The changed slots, in the order of their placement."""
        return sorted(self.slots.items(), key=lambda item: item[1].serial if item[1] else 0)

    def slots_of(self, job: JobKey) -> dict[SlotKey, Occupant]:
        """As this plan leaves them so far."""
        changed = {key: each for key, each in self.slots.items() if key.job == job}
        return {key: each for key, each in (self._registry.slots_of(job) | changed).items() if each}

    def register(self, job: Job, counts: dict[str, int], *, afresh: bool) -> None:
        """Unless `afresh`, an allocation that would run just as it does is updated in place."""
        key = job_key(job)
        old, held = self._registry.jobs.get(key), self._registry.slots_of(key)
        new = Registration(job, {} if is_template(job) else counts, self.now)
        changes: dict[SlotKey, Change | None] = dict.fromkeys(held, Change.UNWANTED)
        for name, count in new.counts.items():
            kept = old.counts.get(name, 0) if old and not afresh else 0
            changes |= self._changes(job, name, count, kept)
        staying = {slot for slot in held if self._stays(held[slot], changes[slot])}
        self._claim_ports(new, staying)
        self._claim_cores(new, {slot for slot in staying if not self._registry.is_open(held[slot])})
        self._leaving |= held.keys() - staying
        self.jobs[key] = new
        self._add_version(job, keep_earlier=not (old and old.purged))
        if job.periodic:
            self.launches[key] = starting_from(
                self._registry.launches.get(key, Launches()), self.now
            )
        for slot, change in changes.items():
            if change is Change.UPDATED and held[slot].due:
                self._tell_waiting(held[slot], job.group(slot.group).reschedule)
            elif change:
                self.tell(slot, SlotEvent(change))

    def _changes(self, job: Job, name: str, count: int, kept: int) -> dict[SlotKey, Change | None]:
        """What a new version means for a group's slots, of which the old one had `kept`."""
        key, changes = job_key(job), dict[SlotKey, Change | None]()
        held, edits_since = self._registry.slots_of(key), dict[int, list[Edit]]()
        for number in range(count):
            slot = SlotKey(key, name, number)
            if number >= kept or slot not in held:
                changes[slot] = Change.WANTED
                continue
            outdated = held[slot].slot.outdated
            old = held[slot].assignment.job if outdated else self._registry.jobs[key].job
            if old.version not in edits_since:
                edits_since[old.version] = edits_of(old, job, name)
            edits = self.edits[slot] = edits_since[old.version]
            replaces, ended = (
                any(each.takes is REPLACEMENT for each in edits),
                bool(held[slot].ended),
            )
            if name in job.rolling_updates():
                changes[slot] = slots.rolling_change_for(
                    replaces=replaces, ended=ended, has_static_port=_has_static_port(name, old, job)
                )
            else:
                differs = bool(edits) or outdated
                changes[slot] = slots.change_for(replaces=replaces, differs=differs, ended=ended)
        return changes

    def stop(self, job: JobKey, *, purge: bool = False) -> None:
        old = self._registry.jobs[job]
        self.jobs[job] = old._replace(stopped=True, purged=purge or old.purged)
        for key in self._registry.slots_of(job):
            self.tell(key, SlotEvent(Change.UNWANTED))

    def forget(self, job: JobKey) -> None:
        registry = self._registry
        self.jobs[job] = None
        self.slots.update(dict.fromkeys(registry.slots_of(job)))
        self.versions.update({(job, number): None for number in registry.versions_of(job)})
        if job in registry.launches:
            gone = [
                key for key in registry.launches if not self.jobs.get(key, registry.jobs.get(key))
            ]
            gone.sort(key=lambda key: registry.launches[key].seen)
            self.launches.update(dict.fromkeys(gone[:-MAX_FORGOTTEN_SCHEDULES]))

    def ended(self, occupant: Occupant, status: ClientStatus, at: int) -> None:
        """The policy goes by when it ended, however much later that comes to be stored."""
        rules, at = occupant.assignment.group.reschedule, min(max(at, occupant.placed), self.now)
        recent = _recent(occupant, rules, at)
        kind = Change.COMPLETED if status is ClientStatus.COMPLETE else Change.FAILED
        event = SlotEvent(kind, _policy(rules), len(recent), (at - occupant.placed) / SECOND)
        key = key_of(occupant.assignment)
        self._apply(key, occupant._replace(ended=status, rescheduled=recent), event, at)

    def tell(self, key: SlotKey, event: SlotEvent) -> None:
        self._apply(
            key, self.slots.get(key, self._registry.slots_of(key.job).get(key)), event, self.now
        )

    def _add_version(self, job: Job, *, keep_earlier: bool) -> None:
        key = job_key(job)
        earlier = self._registry.versions_of(key)
        last_stable = max((number for number in earlier if earlier[number].stable), default=None)
        for number in earlier:
            if not keep_earlier or (number <= job.version - MAX_VERSIONS and number != last_stable):
                self.versions[key, number] = None
            elif len(earlier) == 1:  # After an upgrade of the store, it has no record yet.
                self.versions.setdefault((key, number), earlier[number])
        self.versions[key, job.version] = JobVersion(job, self.now)

    def _tell_waiting(self, occupant: Occupant, rules: RescheduleBlock) -> None:
        """Of an update in place. Its failure is still the time from which everything counts."""
        recent = _recent(occupant, rules, occupant.failed)
        event = SlotEvent(Change.UPDATED, _policy(rules), len(recent))
        self._apply(key_of(occupant.assignment), occupant._replace(due=0), event, occupant.failed)

    def _apply(self, key: SlotKey, occupant: Occupant | None, event: SlotEvent, at: int) -> None:
        """A delay counts from `at`."""
        slot, effects, _ = self._table.apply(occupant.slot if occupant else Slot(), event)
        for effect in effects:
            match effect, occupant:
                case slots.Place(same_version=True), Occupant():
                    occupant = self._place(key, occupant.assignment.job, occupant, event)
                case slots.Place(), _:
                    occupant = self._place(key, self._job(key), occupant, event)
                case slots.UpdateInPlace(), Occupant():
                    self.updated.append(
                        dataclasses.replace(occupant.assignment, job=self._job(key))
                    )
                    occupant = occupant._replace(assignment=self.updated[-1])
                case slots.AskStop(), Occupant():
                    occupant = occupant._replace(wanted=False)
                case slots.Reschedule(delay=delay), Occupant():
                    occupant = occupant._replace(due=at + round(delay * SECOND), delay=delay)
        # A slot that is as it began needs no record.
        blank = slot.phase == self._table.states[0]
        self.slots[key] = None if blank or not occupant else occupant._replace(slot=slot)

    def _job(self, key: SlotKey) -> Job:
        return (self.jobs.get(key.job) or self._registry.jobs[key.job]).job

    def _place(self, key: SlotKey, job: Job, last: Occupant | None, cause: SlotEvent) -> Occupant:
        group = job.group(key.group)
        ports = choose_ports(group, self.node, self._is_taken)
        cores = self._choose_cores(key, group) if cores_needed(group) else {}
        self._ports.update(port.port for port in ports)
        self._leaving.discard(key)
        self._serial += 1
        assignment = Assignment(
            self._new_id(),
            f"{job.id}.{key.group}[{key.number}]",
            key.number,
            job,
            key.group,
            ports,
            previous_id=last.assignment.id if last else None,
            create_time=self.now + self._serial - self._registry.last_serial,  # keeps them in order
            cores=cores,
        )
        retry = last is not None and cause.kind is Change.RESCHEDULE_DUE
        rescheduled = (*last.rescheduled, self.now) if last and retry else ()
        return Occupant(Slot(), assignment, self._serial, self.now, rescheduled=rescheduled)

    def _is_taken(self, port: int) -> bool:
        registry = self._registry
        return port in self._ports or port in registry.queues or bool(registry.claimants(port))

    def _claim_ports(self, new: Registration, staying: set[SlotKey]) -> None:
        """A static port can be waited for only if whoever has it is on the way out."""
        registry, job = self._registry, job_key(new.job)
        claimed = static_ports(new)
        for port, group in claimed:
            if SlotKey(job, group, 0) in staying:  # A group with a static port has one slot.
                continue
            rivals = [f"job {other}" for other in registry.claimants(port) if other != job]
            for alloc_id in registry.queues.get(port, ()):
                holder = registry.current[alloc_id]
                key = key_of(holder.assignment)
                if holder.wanted and (key.job != job or key in staying):
                    rivals.insert(0, f"allocation {alloc_id[:8]} of job {key.job}")
            if rivals or port in self._ports:
                holder_name = rivals[0] if rivals else "another job"
                raise InputError(f"job {job} needs static port {port}, which {holder_name} has")
        self._ports.update(port for port, _ in claimed)

    def _occupants(self) -> dict[SlotKey, Occupant]:
        """All of the node's, as this plan leaves them so far."""
        stored = {key_of(each.assignment): each for each in self._registry.current.values()}
        return {key: each for key, each in (stored | self.slots).items() if each}

    def _claim_cores(self, new: Registration, done: set[SlotKey]) -> None:
        """`done` are its slots that have run, and will not run again."""
        job = job_key(new.job)
        needed = sum(n * cores_needed(new.job.group(name)) for name, n in new.counts.items())
        needed -= sum(cores_needed(new.job.group(slot.group)) for slot in done)
        if not needed:
            return
        claims: Counter[JobKey] = Counter()
        for key, occupant in self._occupants().items():
            other = self.jobs.get(key.job) or self._registry.jobs[key.job]
            is_wanted = not other.stopped and key.number < other.counts.get(key.group, 0)
            if key.job != job and is_wanted and self._registry.is_open(occupant):
                claims[key.job] += cores_needed(other.job.group(key.group))
        if needed + claims.total() > len(self.node.cores):
            rivals = ", ".join(
                f"job {other} has {count}" for other, count in claims.items() if count
            )
            raise InputError(
                f"job {job} needs {counted(needed, 'core')} of its own, but of this node's "
                f"{len(self.node.cores)}, {rivals}"
            )

    def _choose_cores(self, slot: SlotKey, group: Group) -> dict[str, list[int]]:
        held = {
            key: each for key, each in self._occupants().items() if key != slot and not each.ended
        }
        kept = (each for key, each in held.items() if each.wanted and key not in self._leaving)
        return choose_cores(
            group,
            self.node.cores,
            kept=(each.assignment for each in kept),
            held=(each.assignment for each in held.values()),
        )

    def _stays(self, occupant: Occupant, change: Change | None) -> bool:
        """Whether the slot goes on as it is, and so needs no port that it has not yet claimed."""
        if change is Change.OUTDATED:
            return occupant.wanted
        return change is None or (change is Change.UPDATED and self._registry.is_open(occupant))


def _has_static_port(group: str, *jobs: Job) -> bool:
    return any(request.static for job in jobs for _, request in job.group(group).port_requests())


def _recent(occupant: Occupant, rules: RescheduleBlock, failed: int) -> tuple[int, ...]:
    return slots.recent_reschedules(
        occupant.rescheduled, failed=failed, interval=rules.interval, unlimited=rules.unlimited
    )


def _policy(rules: RescheduleBlock) -> ReschedulePolicy:
    return ReschedulePolicy(
        rules.attempts,
        rules.interval / SECOND,
        rules.delay / SECOND,
        rules.delay_function,
        rules.max_delay / SECOND,
        rules.unlimited,
    )
