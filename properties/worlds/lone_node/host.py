"""The agent's host: the simulated world's kernel, for allocations that come and go."""

import itertools
from collections.abc import Callable

from ....impl.ports import CheckResult, Held
from ....model import effects as fx
from ....model.events import Answer, Event, Identity, On
from ....model.invariants import facts as f
from ..simulated import kernel
from ..simulated.kernel import HostTask, Life
from . import history as h
from .clock import SimulatedClock
from .jobs import TASK
from .steps import SlotName
from .store import whereabouts


class SimulatedHost:
    def __init__(
        self, clock: SimulatedClock, history: list[h.NodeFact], before_act: Callable[[], None]
    ) -> None:
        self.places: dict[str, HostTask] = {}  # by allocation
        self.fails_next_start = False
        self.check_listeners: list[Callable[[str], None]] = []
        self._where: dict[str, tuple[SlotName, int]] = {}
        self._clock, self._history, self._before_act = clock, history, before_act
        self._pids = itertools.count(1)

    def running(self) -> dict[SlotName, str]:
        alive = (alloc for alloc, place in self.places.items() if place.life is Life.RUNNING)
        return {self._where[alloc][0]: alloc for alloc in alive}

    def change(self, alloc: str, how: Callable[[HostTask, list[f.Fact]], HostTask]) -> None:
        """Apply one of the kernel's functions, and record what it does to the process."""
        facts: list[f.Fact] = []
        self.places[alloc] = how(self.places.get(alloc, HostTask(TASK)), facts)
        now = self._clock.now
        for fact in facts:
            if isinstance(fact, f.Started):
                self._history.append(h.ProcessStarted(now, alloc, *self._where[alloc]))
            elif isinstance(fact, f.Signalled):
                self._history.append(h.ProcessSignalled(now, alloc))
            elif isinstance(fact, f.Exited):
                self._history.append(h.ProcessExited(now, alloc, fact.exit.code))

    def perform(self, held: Held, act: fx.Act) -> None:
        self._before_act()
        if held.assignment:
            self._where[held.id] = whereabouts(held.assignment)
        self.change(held.id, lambda place, facts: self._after(act, place, facts))

    def _after(self, act: fx.Act, place: HostTask, facts: list[f.Fact]) -> HostTask:
        child = None if place.life is Life.GONE else place.child
        match act:
            case fx.Prepare():
                return kernel.told(place, Event(On.PREPARED, act.task))
            case fx.Spawn():
                return kernel.spawn(place, Identity("boot", next(self._pids), 0))
            case fx.Release():
                fails, self.fails_next_start = self.fails_next_start, False
                place = place._replace(unlaunchable=fails)
                return kernel.release(place, False, f.Started(place.task), facts)
            case fx.Probe(process=Identity() as saved):
                return kernel.probe(place, saved, child, Answer.KEEPER, facts)
            case fx.Adopt():
                return kernel.adopt(place)
            case fx.Signal():
                return kernel.signal(place, act.name, bool(child and child == place.held), facts)
            case fx.Sweep():
                return kernel.sweep(place, facts)
            case fx.Remove():
                return kernel.remove(place, facts)
        return place

    def check_results(self, alloc_id: str) -> list[CheckResult]:
        return []

    def when_free(self, admission: Callable[[], None]) -> None:
        self._clock.call_later(0, admission)

    def updated(self, held: Held) -> None:
        """The history has that from the store."""

    def flush(self) -> None:
        """Each act was done at once."""
