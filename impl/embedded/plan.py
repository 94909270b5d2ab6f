"""Changes to jobs and slots, which count for nothing until they are stored.

What becomes of a slot is decided by the slot machine. This feeds it, and does as it says.
"""

import uuid

from ...formats.assignment import Assignment, NodeInfo
from ...formats.errors import InputError
from ...formats.job import Job
from ...formats.job_parts import SECOND, Reschedule
from ...model import slots
from ...model.events import ClientStatus
from ...model.slots import SLOT, Change, ReschedulePolicy, Slot, SlotEvent
from .ledger import Ledger, static_ports
from .placement import choose_ports
from .records import Occupant, Registration, SlotKey, is_template, key_of


class Plan:
    def __init__(self, ledger: Ledger, node: NodeInfo, now: int) -> None:
        self.jobs: dict[str, Registration | None] = {}
        self.slots: dict[SlotKey, Occupant | None] = {}
        self.now = now
        self._ledger, self._node = ledger, node
        self._serial = ledger.last_serial
        self._ports: set[int] = set()  # that this plan has given out or claimed

    def register(self, job: Job, counts: dict[str, int], *, afresh: bool) -> None:
        """Unless `afresh`, a group that would run just as it does is left alone."""
        old = self._ledger.jobs.get(job.id)
        launched = max(self.now, old.launched if old else 0)
        new = Registration(job, {} if is_template(job) else counts, self.now, launched=launched)
        kept = {
            name: min(count, old.counts.get(name, 0))
            for name, count in new.counts.items()
            if old and not afresh and _essence(old.job, name) == _essence(job, name)
        }
        self._claim_ports(new, kept)
        self.jobs[job.id] = new
        for key in self._ledger.slots_of(job.id):
            if key.number >= new.counts.get(key.group, 0):
                self.tell(key, SlotEvent(Change.UNWANTED))
        for name, count in new.counts.items():
            for number in range(kept.get(name, 0), count):
                self.tell(SlotKey(job.id, name, number), SlotEvent(Change.WANTED))

    def stop(self, job_id: str) -> None:
        self.jobs[job_id] = self._ledger.jobs[job_id]._replace(stopped=True)
        for key in self._ledger.slots_of(job_id):
            self.tell(key, SlotEvent(Change.UNWANTED))

    def forget(self, job_id: str) -> None:
        self.jobs[job_id] = None
        self.slots.update(dict.fromkeys(self._ledger.slots_of(job_id)))

    def ended(self, occupant: Occupant, status: ClientStatus) -> None:
        assignment = occupant.assignment
        rules = assignment.group.reschedule
        recent = tuple(at for at in occupant.rescheduled if at > self.now - rules.interval)
        kind = Change.COMPLETED if status is ClientStatus.COMPLETE else Change.FAILED
        lived = (self.now - assignment.create_time) / SECOND
        recent = () if rules.unlimited else recent
        event = SlotEvent(kind, _policy(rules), len(recent), lived)
        self._apply(key_of(assignment), occupant._replace(ended=status, rescheduled=recent), event)

    def tell(self, key: SlotKey, event: SlotEvent) -> None:
        self._apply(key, self.slots.get(key, self._ledger.slots_of(key.job).get(key)), event)

    def _apply(self, key: SlotKey, occupant: Occupant | None, event: SlotEvent) -> None:
        slot, effects, _ = SLOT.apply(occupant.slot if occupant else Slot(), event)
        for effect in effects:
            match effect, occupant:
                case slots.Place(), _:
                    occupant = self._place(key, occupant, event)
                case slots.AskStop(), Occupant():
                    occupant = occupant._replace(wanted=False)
                case slots.Reschedule(delay=delay), Occupant():
                    occupant = occupant._replace(due=self.now + round(delay * SECOND), delay=delay)
        # A slot that is as it began needs no record.
        blank = slot.phase == SLOT.states[0]
        self.slots[key] = None if blank or not occupant else occupant._replace(slot=slot)

    def _place(self, key: SlotKey, last: Occupant | None, cause: SlotEvent) -> Occupant:
        job = (self.jobs.get(key.job) or self._ledger.jobs[key.job]).job
        ip = self._node.attributes.get("unique.network.ip-address", "127.0.0.1")
        ports = choose_ports(job.group(key.group), ip, self._is_taken)
        self._ports.update(port.port for port in ports)
        self._serial += 1
        assignment = Assignment(
            str(uuid.uuid4()),
            f"{job.id}.{key.group}[{key.number}]",
            key.number,
            job,
            key.group,
            ports,
            previous_id=last.assignment.id if last else None,
            create_time=self.now + self._serial - self._ledger.last_serial,  # keeps them in order
        )
        retry = last is not None and cause.kind is Change.RESCHEDULE_DUE
        rescheduled = (*last.rescheduled, self.now) if last and retry else ()
        return Occupant(Slot(), assignment, self._serial, rescheduled=rescheduled)

    def _is_taken(self, port: int) -> bool:
        ledger = self._ledger
        return port in self._ports or port in ledger.queues or bool(ledger.claimants(port))

    def _claim_ports(self, new: Registration, kept: dict[str, int]) -> None:
        """A static port can be waited for only if whoever has it is on the way out."""
        ledger, job_id = self._ledger, new.job.id
        claimed = static_ports(new)
        for port, group in claimed:
            if kept.get(group):
                continue
            rivals = [f'job "{other}"' for other in ledger.claimants(port) if other != job_id]
            for alloc_id in ledger.queues.get(port, ()):
                holder = ledger.current[alloc_id]
                key = key_of(holder.assignment)
                if holder.wanted and (key.job != job_id or key.number < kept.get(key.group, 0)):
                    rivals.insert(0, f'allocation {alloc_id[:8]} of job "{key.job}"')
            if rivals or port in self._ports:
                holder_name = rivals[0] if rivals else "another job"
                raise InputError(
                    f'job "{job_id}" needs static port {port}, which {holder_name} has'
                )
        self._ports.update(port for port, _ in claimed)


def _essence(job: Job, group_name: str) -> Job:
    """All that bears on how one allocation of the group runs."""
    groups = tuple(g.model_copy(update={"count": 0}) for g in job.groups if g.name == group_name)
    return job.model_copy(update={"groups": groups, "version": 0})


def _policy(rules: Reschedule) -> ReschedulePolicy:
    return ReschedulePolicy(
        rules.attempts,
        rules.interval / SECOND,
        rules.delay / SECOND,
        rules.delay_function,
        rules.max_delay / SECOND,
        rules.unlimited,
    )
