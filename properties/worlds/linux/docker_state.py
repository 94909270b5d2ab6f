"""The Linux world's state, with a private Docker engine that is asked directly."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ....model import effects as fx
from ....model.containers import ContainerState, Inspection
from ....model.events import Event, On
from ....model.invariants import facts as f
from ....model.machine import Machine
from ...lab.engine import LabEngine
from ...steps import Do, Placement
from ..sandbox import sandbox
from ..sandbox.processes import wait_until
from ..sandbox.test_processes import FakeTask
from ..simulated import engine, kernel
from ..simulated.kernel import Life
from .agent_control import CrashMode
from .state import LinuxState
from .steered_docker import CallNote, EngineView

_STATES = {"created": ContainerState.CREATED, "running": ContainerState.RUNNING}


class Listed(NamedTuple):
    id: str
    state: ContainerState


class DockerState(LinuxState):
    def __init__(
        self, placements: Sequence[Placement], machine: Machine, crash_mode: CrashMode, driver: str
    ) -> None:
        super().__init__(placements, machine, crash_mode, driver)
        self.engine = LabEngine(sandbox.ROOT / "engine").__enter__()  # It ends with the namespaces.
        self.containers: dict[int, list[Listed]] = {}  # by slot, newest first, as last listed
        self._held_failures: dict[int, Event] = {}

    def engine_view(self) -> EngineView:
        listed = (each for of_slot in self.containers.values() for each in of_slot)
        ended = frozenset(each.id for each in listed if each.state is ContainerState.EXITED)
        armed = frozenset(
            ((self.placements[at].id, place.task), fault)
            for (at, _), place in zip(self.keys, self.places, strict=True)
            for fault in _armed(place)
        )
        return EngineView(self.node.engine_away, ended, armed)

    def perform(self, at: int, act: fx.Act) -> None:
        slot = self.slot[at, act.task]
        if self.places[slot].engine:
            match act:
                case fx.Register():
                    self.places[slot] = engine.changed(self.places[slot], start_is_stored=True)
                case fx.Probe() if self.copies(slot, children=True):
                    self.facts[at].append(f.StrangerMet(act.task or ""))
                case fx.Release() | fx.Signal() | fx.Adopt():
                    return  # What comes of these is seen once the engine has been called.
                case fx.Sweep():
                    self.note_preparation(at, act)
                    self.templates.end_run(slot)
                    return
        super().perform(at, act)

    def note_call(self, note: CallNote) -> None:
        slot = self.slot[self.position[note.owner[0]], note.owner[1]]
        place, facts = self.places[slot], self.facts[self.keys[slot][0]]
        if note.call == "create" and note.fault:
            facts.append(f.StartFailed(place.task, recoverable=True))
        if note.call == "start" and place.unlaunchable:
            facts.append(f.StartFailed(place.task, recoverable=False))
        if note.fault is Do.FAIL_SWEEP:
            self.places[slot] = place._replace(cleanup_fails=False)
        elif note.fault:
            flag = "refuses_kill" if note.fault is Do.REFUSE_KILL else "loses_answer"
            self.places[slot] = engine.changed(place, **{flag: False})
        if note.call in ("kill", "remove"):
            living = self.test_processes.living()
            in_containers = [p for p in living if p.task and self.places[self.slot_of(p)].engine]
            self.note_signals(in_containers, aimed_at=slot if note.call == "kill" else None)

    def hold_back(self, alloc: str | None, event: Event) -> None:
        at = self.position.get(alloc or "", 0)
        slot = self.slot[at, event.task]
        place, facts, is_away = self.places[slot], self.facts[at], self.node.engine_away
        if place.engine:
            waits = is_away and event.kind in (On.NOTICE, On.SWEEP_FAILED)
            if waits or event.kind is On.CANNOT_TELL:
                self.places[slot] = kernel.stalled(place, True, facts)
            elif event.kind in (On.PROBED, On.SWEPT, On.SWEEP_FAILED):
                self.places[slot] = kernel.stalled(place, False, facts)
            if is_away and event.kind is On.START_FAILED:
                facts.append(f.StartFailed(place.task, recoverable=True))
            if is_away and event.kind is On.SWEEP_FAILED:
                # Each new try would fail too, after a pause that is not of the rig's clock.
                self._held_failures[slot] = event
                self.waiting_sweeps.append(slot)
                return
        super().hold_back(alloc, event)

    def obstruct(self, slot: int) -> None:
        if self.places[slot].engine:
            self.places[slot] = self.places[slot]._replace(cleanup_fails=True)
        else:
            super().obstruct(slot)

    def note_end(self, process: FakeTask) -> None:
        if process.end and process.task and self.places[self.slot_of(process)].engine:
            process.end = process.end._replace(signal=0)  # An engine has no signal numbers.
        super().note_end(process)

    def look_around(self) -> None:
        before = self.engine_view().ended
        if not self.node.engine_away:
            wait_until(self._engine_agrees, "the engine to list what the process table shows")
        super().look_around()
        if self.node.agent_up and self.supervisor.is_idle and self.engine_view().ended - before:
            self.catch_up()

    def kill_engine(self) -> None:
        self.engine.kill()
        self.node = self.node._replace(engine_away=True)

    def start_engine(self, *, with_containers: bool) -> None:
        self.engine.live_restore = with_containers
        self.engine.start()
        self.node = self.node._replace(engine_away=False)
        for slot in sorted(self._held_failures):
            self.hold_back(self.placements[self.keys[slot][0]].id, self._held_failures.pop(slot))

    def lose_sight(self) -> None:
        self._held_failures.clear()
        super().lose_sight()

    def _engine_agrees(self) -> bool:
        """An engine answers a start before the program has begun, and learns of an exit late."""
        self.containers = {}
        for each in self.engine.containers():
            alloc, _, task = each["Command"].split()[-1].partition("/")
            listed = Listed(each["Id"], _STATES.get(each["State"], ContainerState.EXITED))
            self.containers.setdefault(self.slot[self.position[alloc], task], []).append(listed)
        running = Counter(
            slot
            for slot, of_slot in self.containers.items()
            for each in of_slot
            if each.state is ContainerState.RUNNING
        )
        self.test_processes.accept_all()
        living = (p for p in self.test_processes.living() if p.task and not p.has_exited())
        return running == Counter(s for s in map(self.slot_of, living) if self.places[s].engine)

    def refresh(self, slot: int) -> None:
        if not self.places[slot].engine:
            super().refresh(slot)
            return
        newest = next(iter(self.containers.get(slot, ())), None)
        self.note_life(slot, is_gated=bool(newest and newest.state is ContainerState.CREATED))
        place = self.places[slot]._replace(cgroup=bool(newest))
        before = engine.part(place)
        if newest is None:
            unused = kernel.EngineTask(loses_answer=before.loses_answer)
            self.places[slot] = place._replace(engine=unused)
            return
        # While the engine is away, its last word may be out of date.
        has_ended = place.life is Life.GONE and not place.descendants
        found = Inspection(ContainerState.EXITED if has_ended else newest.state)
        oom_killed = bool(before.found and before.found.oom_killed)
        self.places[slot] = engine.changed(place, found=found._replace(oom_killed=oom_killed))


def _armed(place: kernel.HostTask) -> Iterator[Do]:
    if place.engine:
        yield from [Do.LOSE_ANSWER] * place.engine.loses_answer
        yield from [Do.REFUSE_KILL] * place.engine.refuses_kill
        yield from [Do.FAIL_SWEEP] * place.cleanup_fails
