"""The agent's host: the simulated world's kernel, for allocations that come and go."""

import itertools
from collections.abc import Callable
from functools import partial

from ....impl.ports import CheckResult, Held
from ....model import effects as fx
from ....model.events import Answer, Event, Identity, On
from ....model.invariants import facts as f
from ..simulated import kernel
from ..simulated.kernel import HostTask, Life
from . import history as h
from .clock import SimulatedClock
from .jobs import TASK, Flaw, flaw_of
from .steps import SlotName
from .store_news import whereabouts


class SimulatedHost:
    def __init__(
        self, clock: SimulatedClock, history: list[h.NodeFact], before_act: Callable[[], None]
    ) -> None:
        self.places: dict[str, HostTask] = {}  # by allocation
        self.fails_next_start = False
        self.releases_crash = True  # those that have this flaw
        self.check_listeners: list[Callable[[str], None]] = []
        self._where: dict[str, tuple[SlotName, int]] = {}
        self._flaws: dict[str, Flaw] = {}
        self._data: dict[str, frozenset[str]] = {}  # in each directory, whose it is
        self._failing: set[str] = set()  # would fail their check
        self._checks: dict[str, str] = {}  # the status of each that is registered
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
                finds = self._data.get(alloc, frozenset())
                self._data[alloc] = finds | {alloc}
                self._history.append(h.ProcessStarted(now, alloc, *self._where[alloc], finds))
                if self._flaws[alloc] is Flaw.NEVER_PASSES and alloc not in self._failing:
                    self.flip_check(alloc)
            elif isinstance(fact, f.Signalled):
                self._history.append(h.ProcessSignalled(now, alloc))
            elif isinstance(fact, f.Exited):
                self._history.append(h.ProcessExited(now, alloc, fact.exit.code))

    def flip_check(self, alloc: str) -> None:
        self._failing ^= {alloc}
        self._history.append(h.CheckChanged(self._clock.now, alloc, alloc not in self._failing))
        self._run_check(alloc)

    def lose_agent(self) -> None:
        self._checks.clear()
        self.check_listeners.clear()
        for alloc in self.places:
            self.change(alloc, lambda place, _: kernel.lose_agent(place))

    def perform(self, held: Held, act: fx.Act) -> None:
        self._before_act()
        if held.assignment:
            self._where[held.id] = whereabouts(held.assignment)
            self._flaws[held.id] = flaw_of(held.assignment.job)
        match act:
            case fx.Register(task=str()):
                self._checks.setdefault(held.id, "pending")
                self._clock.call_later(0, partial(self._run_check, held.id))
            case fx.Deregister(task=str()):
                self._checks.pop(held.id, None)
            case fx.MoveData() if held.assignment:
                moved = self._data.pop(held.assignment.previous_id or "", frozenset())
                self._data[held.id] = self._data.get(held.id, frozenset()) | moved
            case fx.Remove() if deleted := self._data.pop(held.id, None):
                self._history.append(h.DataDeleted(self._clock.now, deleted))
        self.change(held.id, partial(self._after, held.id, act))

    def _run_check(self, alloc: str) -> None:
        status = "failure" if alloc in self._failing else "success"
        if self._checks.get(alloc, status) != status:
            self._checks[alloc] = status
            for listener in self.check_listeners:
                listener(alloc)

    def _after(self, alloc: str, act: fx.Act, place: HostTask, facts: list[f.Fact]) -> HostTask:
        child = None if place.life is Life.GONE else place.child
        match act:
            case fx.Prepare():
                return kernel.told(place, Event(On.PREPARED, act.task))
            case fx.MoveData():
                return kernel.told(place, Event(On.MIGRATED))
            case fx.Spawn():
                return kernel.spawn(place, Identity("boot", next(self._pids), 0))
            case fx.Release():
                fails, self.fails_next_start = self.fails_next_start, False
                place = place._replace(unlaunchable=fails)
                crashes = self.releases_crash and self._flaws[alloc] is Flaw.CRASHES
                return kernel.release(place, crashes, f.Started(place.task), facts)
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
        status = self._checks.get(alloc_id)
        return [CheckResult(TASK, "web", "alive", status)] if status else []

    def when_free(self, admission: Callable[[], None]) -> None:
        self._clock.call_later(0, admission)

    def updated(self, held: Held) -> None:
        """The history has that from the store."""

    def flush(self) -> None:
        """Each act was done at once."""
