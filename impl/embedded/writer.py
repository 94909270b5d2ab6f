"""Takes a plan to the store and then to the ledger, and says what has changed."""

from collections.abc import Callable

from ..plane import Site
from ..store.sqlite import JobRecord
from . import upgrade
from .clock import WallClock
from .ledger import Ledger
from .plan import Plan
from .records import Occupant, from_records, key_of, to_records


class Writer:
    def __init__(self, site: Site, clock: WallClock) -> None:
        self.ledger = Ledger()
        self.on_commit: Callable[[Plan, list[str]], None] = lambda plan, freed: None
        """Called with the plan, and the allocations that now head a port's queue."""
        self._site, self._clock = site, clock
        # What the ledger has already, and the store gets with the next commit. If the agent dies
        # before that, the next one works it out again.
        self._unsaved: dict[str, JobRecord | None]
        with site.store.reading():
            stored = site.store.records()
            self._unsaved = upgrade.from_version_1(stored)
            records = {key: record for key, record in (stored | self._unsaved).items() if record}
            self.ledger.load(*from_records(records))
        now = clock.now()
        for occupant in list(self.ledger.current.values()):
            if occupant.last_event > now:  # The clock was set back while no agent ran.
                self._shift(occupant, now - occupant.last_event)

    @property
    def has_unsaved(self) -> bool:
        return bool(self._unsaved)

    def plan(self) -> Plan:
        return Plan(self.ledger, self._site.node, self._clock.now())

    def commit(self, plan: Plan, *, durable: bool = False, urgent: bool = True) -> None:
        """Only a request need be durable: the agent's own commit follows before anything runs."""
        records = self._unsaved | to_records(plan.jobs, plan.slots, plan.launches)
        if not records:
            return
        self._site.store.put_records(records, durable=durable, urgent=urgent)
        self._unsaved = {}
        for key, launches in plan.launches.items():
            self.ledger.put_launches(key, launches)
        for key, registration in plan.jobs.items():
            self.ledger.put_job(key, registration)
        freed = [head for key, new in plan.in_order() for head in self.ledger.put_slot(key, new)]
        self.on_commit(plan, freed)

    def clock_jumped(self, by: int) -> None:
        """A slot's times measure how long ago something was, so they move with the clock."""
        for occupant in list(self.ledger.current.values()):
            self._shift(occupant, by)

    def _shift(self, occupant: Occupant, by: int) -> None:
        key, shifted = key_of(occupant.assignment), occupant.shifted(by)
        self.ledger.put_slot(key, shifted)
        self._unsaved |= to_records({}, {key: shifted}, {})
