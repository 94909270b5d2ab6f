"""The simulated world's state, filled in by looking at real processes instead of by rule."""

import os
from collections.abc import Sequence
from pathlib import Path

from ....impl.keeper.address import keeper_pid
from ....impl.linux.cgroup_layout import Cgroup
from ....impl.prepare.layout import alloc_dir
from ....model import effects as fx
from ....model.events import Event, Identity, On
from ....model.invariants import facts as f
from ....model.machine import Machine
from ...steps import Placement
from ..sandbox import cgroups, jobs, sandbox
from ..sandbox.processes import Process, Stuck, pids, process_at
from ..sandbox.test_processes import FakeTask, TestProcesses
from ..simulated import kernel
from ..simulated.kernel import Life
from ..simulated.state import reported
from .agent_control import AgentControl, CrashMode, ObservedState
from .agent_process import DATA_DIR
from .steered_templates import Variables
from .task_data import StickyTruth, TemplateTruth

KEEPER_DIR = DATA_DIR / "keeper"


class LinuxState(ObservedState):
    supervisor: AgentControl

    def __init__(
        self, placements: Sequence[Placement], machine: Machine, crash_mode: CrashMode, driver: str
    ) -> None:
        super().__init__(placements)
        self.driver = driver
        self.test_processes = TestProcesses()
        self.templates, self.sticky = TemplateTruth(self), StickyTruth(self)
        self.cgroup_of: dict[int, Cgroup] = {}  # by slot
        self.refused_ports: list[int] = []  # the slots of tasks that found theirs taken
        self.waiting_sweeps: list[int] = []  # those whose sweep found the engine away
        self.doubtful_ooms: set[int] = set()  # those of whose OOM kills the engine cannot be sure
        self.silenced_checks: set[int] = set()  # have fired, and wait to be registered anew
        self._gated: dict[int, Process] = {}
        self._obstructed: dict[int, Path] = {}
        self._last_target = 0  # the slot of the latest act that may kill
        for at, name in self.keys:
            if name:
                jobs.install_program(placements[at].id, name)
        self.supervisor = AgentControl(self, machine, crash_mode, driver)

    def copies(self, slot: int, *, children: bool = False) -> list[FakeTask]:
        at, name = self.keys[slot]
        return self.test_processes.of(self.placements[at].id, name, children=children)

    def occupants(self) -> dict[int, Identity]:
        return {pid: Identity("", pid, 0) for pid in pids()}

    def variables(self) -> Variables:
        return self.templates.variables()

    def perform(self, at: int, act: fx.Act) -> None:
        """The real host has been asked to do this."""
        slot = self.slot[at, act.task]
        place, facts = self.places[slot], self.facts[at]
        self.note_preparation(at, act)
        match act:
            case fx.Report():
                held = self.supervisor.stored.get(self.placements[at].id)
                tasks, has_timers = len(self.slots_of[at]), bool(held and held.deadlines)
                self.report(at, reported(self.supervisor.entry(at), tasks, has_timers))
            case fx.Register():
                facts.append(f.Registered(act.task))
                self.places[slot] = place._replace(checking=slot not in self.silenced_checks)
            case fx.Deregister():
                facts.append(f.Deregistered(act.task))
                self.silenced_checks.discard(slot)
                self.places[slot] = place._replace(checking=False)
            case fx.Probe(process=Identity(pid=pid)):
                others = [
                    each for each in self.test_processes.living() if each not in self.copies(slot)
                ]
                if any(each.pid == pid for each in others):
                    facts.append(f.StrangerMet(place.task))
            case fx.Release() if place.unlaunchable:
                facts.append(f.StartFailed(place.task, recoverable=False))
            case fx.Signal():
                self._last_target = slot
                self.note_signals(self.test_processes.living(), aimed_at=slot)
            case fx.Countdown():
                facts.append(f.Counting(act.task, act.timer))
            case fx.Adopt():
                facts.append(f.Adopted(place.task))
            case fx.Sweep():
                self.places[slot] = kernel.stalled(place, False, facts)
                facts += [f.ChildrenKilled(place.task)] * place.descendants
                self._last_target = slot
                self.templates.end_run(slot)
            case fx.Remove():
                facts.append(f.Removed())
                self.sticky.note_removal(at)
                for other in self.sticky_replacements[at]:
                    self.facts[other].append(f.PreviousRemoved())

    def hold_back(self, alloc: str | None, event: Event) -> None:
        """Keep an event of the host's for a later step. Its time is not of the rig's clock."""
        event = event._replace(exit=event.exit._replace(at=None))
        for at in range(len(self.placements)) if alloc is None else [self.position[alloc]]:
            slot = self.slot[at, event.task]
            self.templates.note_event(slot, event)
            if event.kind is On.MIGRATED:
                self.sticky.note_move(at, self._previous_is_running(at))
            place = self.places[slot]
            if alloc is None and place.inbox[-1:] == (event,):
                continue
            if event.kind is On.SPAWNED and isinstance(event.process, Identity):
                place = place._replace(child=event.process)
                self._watch_gate(slot, event.process.pid)
            if event.kind is On.START_FAILED and slot in self._gated:
                self._gated[slot].await_end()  # A child says why it failed just before it exits.
            if event.kind is On.REMOVED and alloc_dir(DATA_DIR, alloc or "").exists():
                raise Stuck(f"the directory of {alloc} is said to be removed, and is still there")
            self.places[slot] = kernel.told(place, event)
            if event.kind in (On.SWEEP_FAILED, On.REMOVAL_FAILED):
                self.clear_obstacle(slot)

    def obstruct(self, slot: int) -> None:
        """Make the task's next sweep fail, or the allocation's next removal."""
        at, task = self.keys[slot]
        directory = alloc_dir(DATA_DIR, self.placements[at].id)
        self._obstructed[slot] = Path(self.cgroup_of[slot].directories[0]) if task else directory
        sandbox.obstruct(self._obstructed[slot])
        self.places[slot] = self.places[slot]._replace(cleanup_fails=True)

    def clear_obstacle(self, slot: int) -> None:
        if directory := self._obstructed.pop(slot, None):
            sandbox.clear_obstacle(directory)
            self.places[slot] = self.places[slot]._replace(cleanup_fails=False)

    def catch_up(self) -> None:
        """Let the host notice what the rig has done."""
        if self.node.agent_up:
            self.supervisor.begin_catching_up()
            self.supervisor.finish()
        self.look_around()

    def look_around(self) -> None:
        """Tell the monitors what has really happened since the last look."""
        self.note_signals(self.test_processes.living(), aimed_at=None)
        arrivals = sorted(self.test_processes.arrivals(), key=self.slot_of)
        for process in arrivals:
            self._note_start(process)
        for slots in self.slots_of:
            for slot in slots:
                self.refresh(slot)
        if self.node.disk_full:
            sandbox.fill_disk()  # Space that has been freed meanwhile is filled too.
        if any(process.end for process in arrivals):
            self.catch_up()

    def note_end(self, process: FakeTask) -> None:
        if process.end and process.task and not process.is_child:
            slot = self.slot_of(process)
            left_children = any(not each.has_exited() for each in self.copies(slot, children=True))
            self.facts[self.keys[slot][0]].append(
                f.Exited(process.task, process.end, left_children)
            )

    def kill_agent(self) -> None:
        self.supervisor.kill()
        self.node = self.node._replace(agent_up=False)
        self.lose_sight()
        self._await_shut_gates()

    def lose_sight(self) -> None:
        """Forget what only the agent that has died was to be told."""
        self.silenced_checks.clear()

    def kill_keeper(self) -> bool:
        """False if there is none: a keeper leaves once it has neither agent nor task."""
        keeper = process_at(keeper_pid(KEEPER_DIR))
        if keeper:
            keeper.kill()
            keeper.await_end()
            self._await_shut_gates()
        self.tell_all(f.KeeperDied())
        return keeper is not None

    def _await_shut_gates(self) -> None:
        for child in self._gated.values():
            child.await_end()
        self._refresh_gates()

    def _refresh_gates(self) -> None:
        for slot in list(self._gated):
            self.refresh(slot)

    def _watch_gate(self, slot: int, pid: int) -> None:
        if child := process_at(pid):
            self._gated[slot] = child
            self.cgroup_of[slot] = cgroups.made_for(pid)

    def note_signals(self, processes: Sequence[FakeTask], aimed_at: int | None) -> None:
        """A sweep may reach any process of its task. A signal may reach only the task itself."""
        for process in list(processes):
            for name in process.signals():
                is_stranger = not process.task or (process.is_by_hand and aimed_at is not None)
                own = None if is_stranger else self.slot_of(process)
                meant_for = aimed_at or own or self._last_target  # No task has the slot 0.
                at, task = self.keys[meant_for]
                if own != meant_for or not process.is_child:
                    self.facts[at].append(f.Signalled(task or "", name, foreign=own != meant_for))
                if own == meant_for and not process.is_child:
                    self._note_dying(own, name)
                    if any(rule.signal == name for rule in self.templates_of.get(own, ())):
                        self.templates.have_read(own, process)
            self.note_end(process)

    def _note_dying(self, slot: int, name: str) -> None:
        place = self.places[slot]
        if not (place.stubborn or place.dying_of):
            self.places[slot] = place._replace(dying_of=kernel.SIGNAL_NUMBERS.get(name, 0))

    def _note_start(self, process: FakeTask) -> None:
        slot = self.slot_of(process)
        at, place = self.keys[slot][0], self.places[slot]
        self._gated.pop(slot, None)
        self.cgroup_of[slot] = cgroups.made_for(process.pid)
        self.places[slot] = place._replace(dying_of=0, stubborn=False)
        leftovers = bool(self.copies(slot, children=True))
        self.facts[at].append(f.Started(place.task, leftovers, self._previous_is_running(at)))
        self.templates.have_read(slot, process)
        self.sticky.note_start(at, process)
        if slot in self.port_of and not process.listen(self.port_of[slot]):
            self.refused_ports.append(slot)
            process.exit(1)
            self.note_end(process)

    def _previous_is_running(self, at: int) -> bool:
        previous = self.placements[at].previous
        return any(each.alloc == previous for each in self.test_processes.living() if previous)

    def refresh(self, slot: int) -> None:
        if slot in self._gated and self._gated[slot].has_exited():
            del self._gated[slot]
        self.note_life(slot, is_gated=slot in self._gated)
        cgroup = any(map(os.path.isdir, self.cgroup_of.get(slot, Cgroup()).directories))
        self.places[slot] = self.places[slot]._replace(cgroup=cgroup)

    def note_life(self, slot: int, is_gated: bool) -> None:
        place, life = self.places[slot], Life.GATED if is_gated else Life.GONE
        if place.unlaunchable and life is not Life.GATED:
            jobs.install_program(self.placements[self.keys[slot][0]].id, place.task)
            place = place._replace(unlaunchable=False)
        if self.copies(slot):
            life = Life.RUNNING if life is Life.GONE else life
        else:
            place = place._replace(dying_of=0, stubborn=False)
        descendants = bool(self.copies(slot, children=True))
        self.places[slot] = place._replace(life=life, descendants=descendants)

    def slot_of(self, process: FakeTask) -> int:
        return self.slot[self.position[process.alloc or ""], process.task]
