"""The rig's side of the real agent: it starts it, gives it turns, and kills it."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from multiprocessing import Pipe
from typing import NamedTuple

from ....formats.assignment import Assignment
from ....formats.job import Job
from ....impl.ports import Held
from ....model.events import Event, On
from ....model.machine import Machine
from ....model.states import Entry
from ...steps import Do, Placement, View
from ..sandbox.jobs import GROUP, job_json
from ..sandbox.processes import PATIENCE, Process, Stuck
from ..simulated.agent_ports import EPOCH, stored_facts
from ..simulated.state import Crash, Input, WorldState
from . import agent_process
from .agent_process import (
    ActNote,
    AgentMessage,
    Assignments,
    Instruction,
    Note,
    Pause,
    PostNote,
    StoredNote,
)
from .check_server import CHECK
from .steered_docker import CallNote, EngineView
from .steered_templates import Variables


class CrashMode(NamedTuple):
    """What a step's `crash_after` does. The default is what it does in the simulated world."""

    victim: Do = Do.CRASH_AGENT  # or CRASH_KEEPER, or ENGINE_AWAY
    patient: bool = True  # the acts before it have had their effect, and are not still on their way


class ObservedState(WorldState, ABC):
    """What `AgentControl` needs of a world of real processes."""

    crashed = False  # this step's `crash_after` was reached

    @abstractmethod
    def look_around(self) -> None: ...

    @abstractmethod
    def hold_back(self, alloc: str | None, event: Event) -> None: ...

    @abstractmethod
    def kill_agent(self) -> None: ...

    @abstractmethod
    def kill_keeper(self) -> bool: ...

    @abstractmethod
    def variables(self) -> Variables: ...

    def engine_view(self) -> EngineView:
        return EngineView()

    def kill_engine(self) -> None:
        raise Stuck("there is no engine to kill")

    def note_call(self, note: CallNote) -> None:
        raise Stuck("there is no engine to call")


class AgentControl:
    def __init__(
        self, world: ObservedState, machine: Machine, crash_mode: CrashMode, driver: str
    ) -> None:
        self.stored: dict[str, Held] = {}
        """Tombstones too."""
        self.on_turn: Callable[[Sequence[Input]], None] = lambda inputs: None
        self._world, self._machine, self._crash_mode = world, machine, crash_mode
        self._assignments = _assignments(world.placements, driver)
        self._driver = driver
        self._seconds = 0

    def start(self) -> None:
        self._link, theirs = Pipe()
        if (pid := os.fork()) == 0:
            try:
                agent_process.serve(
                    theirs, self._machine, self._assignments, self._instruction(), self._driver
                )
            finally:
                os._exit(1)
        theirs.close()
        self.process = Process(pid)
        expected = {key for key, held in self.stored.items() if held.assignment}
        notes = self.finish().notes
        if lost := expected - {note.held.id for note in notes if isinstance(note, StoredNote)}:
            raise Stuck(f"the store has lost the allocation {', '.join(sorted(lost))}")

    def kill(self) -> None:
        self.process.kill()
        self.process.await_end()
        self._link.close()

    def turn(self, inputs: Sequence[Input]) -> bool:
        world = self._world
        self.on_turn(inputs)
        left = None if world.crash_after is None else world.crash_after - world.acts_done
        named = [(world.placements[at].id, event) for at, event in inputs]
        victim, patient = self._crash_mode
        self._link.send(
            self._instruction()._replace(
                inputs=named, pause_after=left, patient=patient, fatal=victim is Do.CRASH_AGENT
            )
        )
        message = self.finish()
        world.look_around()
        return message.refused

    def begin_catching_up(self, until: On | None = None) -> None:
        self._link.send(self._instruction()._replace(until=until))

    def has_message(self) -> bool:
        return self._link.poll()

    def finish(self) -> AgentMessage:
        """Read its messages until the agent is idle."""
        while (message := self._receive()).pause is not Pause.IDLE:
            if message.pause is Pause.BETWEEN_ACTS:
                self._crash()
            self._link.send(self._world.engine_view())
        return message

    @property
    def is_idle(self) -> bool:
        return self._last.pause is Pause.IDLE

    def entry(self, at: int) -> Entry:
        held = self.stored.get(self._world.placements[at].id)
        return held.entry if held else Entry()

    def has_work(self) -> bool:
        due = self._last.next_turn
        return due is not None and (due <= self._seconds or self._last.store_failed)

    def has_timers(self) -> bool:
        now = EPOCH + self._seconds * 10**9
        return any(d.at > now for held in self.stored.values() for d in held.deadlines.values())

    def pass_second(self) -> None:
        self._seconds += 1

    def _instruction(self) -> Instruction:
        world = self._world
        disk_full = world.node.disk_full
        return Instruction(self._seconds, disk_full, world.engine_view(), world.variables())

    def _crash(self) -> None:
        world = self._world
        world.crash_after, world.crashed = None, True
        world.look_around()
        if self._crash_mode.victim is Do.CRASH_KEEPER:
            world.kill_keeper()
        elif self._crash_mode.victim is Do.ENGINE_AWAY:
            world.kill_engine()
        else:
            world.kill_agent()
            raise Crash

    def _receive(self) -> AgentMessage:
        if not self._link.poll(PATIENCE):
            raise Stuck(f"the agent or its host is still busy after {PATIENCE:g} s")
        try:
            message: AgentMessage | str = self._link.recv()
        except (EOFError, ConnectionError):
            raise Stuck("the agent died, and the rig had not killed it") from None
        if isinstance(message, str):
            raise Stuck(f"the agent failed:\n{message}")
        self._last = message
        for note in message.notes:
            self._take(note)
        return message

    def _take(self, note: Note) -> None:
        world = self._world
        match note:
            case StoredNote(held, same, index, buried, order):
                before = self.stored.get(held.id)
                kept = {task: before.histories[task] for task in same} if before else {}
                assignment = self._assignments.get((held.id, index or 0))
                held = held._replace(assignment=assignment, histories=kept | held.histories)
                self.stored[held.id] = held
                world.facts[world.position[held.id]] += stored_facts(before, held, buried, order)
            case ActNote(alloc, act):
                world.acts_done += 1
                world.perform(world.position[alloc], act)
            case PostNote(alloc, event):
                world.hold_back(alloc, event)
            case CallNote():
                world.note_call(note)


def _assignments(placements: Sequence[Placement], driver: str) -> Assignments:
    """The time of creation carries the index, to tell later which copy was stored."""
    jobs = [Job.model_validate(job_json(each, check=CHECK, driver=driver)) for each in placements]
    return {
        (each.id, index): Assignment(
            each.id, each.id, 0, job, GROUP, previous_id=each.previous, create_time=index
        )
        for each, job in zip(placements, jobs, strict=True)
        for index in range(View.PLACED, View.PURGED)
    }
