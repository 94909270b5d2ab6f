"""The real agent as a process of the rig: real store, host and keeper; the rig's clock and servers.

It takes a turn when it is told to. What the host posts goes to the rig, which hands it back when a
step says so. That is how a scenario chooses the order of events.
"""

import asyncio
import contextlib
import logging
import resource
import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from ....formats.assignment import Assignment
from ....formats.history import TaskHistory
from ....formats.node_offers import DockerOptions, ExecOptions, NodeOffers
from ....impl.agent import Agent, Reply
from ....impl.descriptors import Descriptors
from ....impl.drivers.protocol import Driver
from ....impl.drivers.raw_exec.driver import RawExec
from ....impl.host.host import NodeHost
from ....impl.plane import Site
from ....impl.ports import Held, Store, StoreChange
from ....impl.supervisor import Settings, assemble
from ....model import effects as fx
from ....model.events import Event, On
from ....model.machine import Machine
from ....model.turn import PlannedAct
from ...lab.engine import LabEngine
from ..sandbox.jobs import shown_paths
from ..sandbox.sandbox import DISK
from ..simulated.agent_ports import EPOCH, turn_order
from .steered_docker import CallNote, EngineView, SteeredDocker
from .steered_templates import SteeredTemplates, Variables

DATA_DIR = DISK / "data"
_QUIET_ROUNDS = 6  # of the event loop: enough for it to notice a closed socket, and act on that

Assignments = Mapping[tuple[str, int], Assignment]  # by allocation and AllocModifyIndex


class Instruction(NamedTuple):
    """With no `inputs` there is no turn: the host only catches up with what has happened."""

    seconds: int
    disk_full: bool
    engine: EngineView
    variables: Variables
    inputs: Sequence[tuple[str, Event]] | None = None
    pause_after: int | None = None  # this many acts
    patient: bool = True  # those acts have their effect before the pause
    fatal: bool = True  # the agent will be killed in the pause, and not the keeper
    until: On | None = None  # the host is to post an event of this kind


class StoredNote(NamedTuple):
    held: Held  # without its assignment, or the histories that are as the rig has them
    same_histories: list[str]
    modify_index: int | None  # of that assignment
    buried: bool
    order: list[str]


class ActNote(NamedTuple):
    alloc: str
    act: fx.Act


class PostNote(NamedTuple):
    alloc: str | None  # None: for all
    event: Event


Note = StoredNote | ActNote | PostNote | CallNote


class Pause(Enum):
    SIGNALLED = auto()  # so that the rig can see whom the signal reached
    BETWEEN_ACTS = auto()
    IDLE = auto()


class AgentMessage(NamedTuple):
    """What the agent has done since its last message. It then waits for the rig."""

    pause: Pause
    notes: list[Note]
    refused: bool
    next_turn: float | None
    store_failed: bool


class _Unwind(BaseException):
    pass


def serve(
    link: Connection, machine: Machine, assignments: Assignments, first: Instruction, driver: str
) -> None:
    """Until it is killed. An error is sent as text."""
    logging.getLogger("allocward").setLevel(logging.CRITICAL)
    try:
        asyncio.run(_Harness(link, assignments, first).run(machine, driver))
    except Exception:
        link.send(traceback.format_exc())


class _SteeredAgent(Agent):
    harness: "_Harness"

    def post(self, alloc_id: str, event: Event, reply: Reply | None = None) -> None:
        self.harness.notes.append(PostNote(alloc_id, event))

    def broadcast(self, event: Event) -> None:
        self.harness.notes.append(PostNote(None, event))

    def accept(self, alloc_id: str, event: Event, reply: Reply) -> None:
        super().post(alloc_id, event, reply)

    def _perform(self, held: Held, act: PlannedAct[str]) -> None:
        self.harness.consider(held, act)

    def perform(self, held: Held, act: PlannedAct[str]) -> None:
        super()._perform(held, act)


class _Harness:
    """It is the agent's clock and control plane, and stands before its store."""

    def __init__(self, link: Connection, assignments: Assignments, first: Instruction) -> None:
        self.notes: list[Note] = []
        self._link, self._assignments = link, assignments
        self._instruction = first
        self._docker: SteeredDocker | None = None
        self._acts = 0
        self._sent: dict[str, dict[str, TaskHistory]] = {}
        self._postponed: list[tuple[Held, PlannedAct[str]]] = []
        self._refusals: list[str | None] = []

    async def run(self, machine: Machine, driver: str) -> None:
        asyncio.get_running_loop().set_exception_handler(self._unhandled)
        offers = NodeOffers(
            docker=DockerOptions(endpoint=LabEngine.endpoint, allow_host_paths=True),
            exec=ExecOptions(chroot_env=shown_paths() if driver == "exec" else {}),
        )
        async with assemble(
            Settings(DATA_DIR, offers=offers),
            drivers=self._steered_drivers(offers.docker) if driver == "docker" else None,
            make_plane=self._as_plane,
            machine=machine,
            clock=self,
            jitter=lambda: 0,
            wrap_store=self._as_store,
            wrap_host=self._steered_host,
            agent_class=_SteeredAgent,
        ):
            while True:
                await self._templates.set_variables(self._instruction.variables)
                await self._catch_up()
                self._instruction = self._pause(Pause.IDLE)
                self._learn(self._instruction.engine)
                if self._instruction.inputs is not None:
                    await self._turn(self._instruction.inputs)

    def _steered_drivers(self, options: DockerOptions) -> dict[str, Driver]:
        descriptors = Descriptors()
        self._docker = SteeredDocker(DATA_DIR, descriptors, options, self._after_call)
        self._learn(self._instruction.engine)
        raw_exec = RawExec(lambda event: self._agent.broadcast(event), DATA_DIR, descriptors, True)
        return {"raw_exec": raw_exec, "docker": self._docker}

    def _steered_host(self, host: NodeHost) -> NodeHost:
        self._templates = SteeredTemplates(host)
        return host

    def _learn(self, view: EngineView) -> None:
        if self._docker:
            self._docker.view = view

    def _after_call(self, note: CallNote) -> None:
        self.notes.append(note)
        self._pause(Pause.SIGNALLED)

    async def _turn(self, inputs: Sequence[tuple[str, Event]]) -> None:
        self._acts, self._refusals = 0, []
        for alloc_id, event in inputs:
            if event.copy:
                assignment = self._assignments[alloc_id, event.copy.modify_index]
                self._agent.offer(alloc_id, event.copy, assignment, self._refusals.append)
            else:
                self._agent.accept(alloc_id, event, self._refusals.append)
        with contextlib.suppress(_Unwind):
            self._agent.turn()
        if postponed := self._postponed:
            if self._instruction.patient:
                self._host.flush()
                await self._catch_up()
            self._learn(self._pause(Pause.BETWEEN_ACTS))
            self._postponed = []
            for held, act in postponed:
                self._perform(held, act)
            self._host.flush()

    def consider(self, held: Held, act: PlannedAct[str]) -> None:
        if self._acts != self._instruction.pause_after:
            self._acts += 1
            self._perform(held, act)
            return
        self._postponed.append((held, act))
        if self._instruction.fatal:
            raise _Unwind

    def _perform(self, held: Held, planned: PlannedAct[str]) -> None:
        self._agent.perform(held, planned)
        self.notes.append(ActNote(held.id, planned.act))
        if isinstance(planned.act, fx.Signal):
            self._pause(Pause.SIGNALLED)

    async def _catch_up(self) -> None:
        quiet = 0
        while quiet < _QUIET_ROUNDS:
            is_idle = self._host.is_idle() and self._templates.is_idle()
            quiet = quiet + 1 if is_idle and self._has_posted() else 0
            await asyncio.sleep(0 if quiet else 0.001)

    def _has_posted(self) -> bool:
        kinds = [note.event.kind for note in self.notes if isinstance(note, PostNote)]
        return self._instruction.until in (None, *kinds)

    def _pause(self, pause: Pause) -> Any:
        refused = bool(self._refusals and self._refusals[-1])
        failed = self._agent.store_error is not None
        self._link.send(AgentMessage(pause, self.notes, refused, self._agent.next_turn(), failed))
        self.notes = []
        return self._link.recv()

    def _unhandled(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        error = context.get("exception")
        self._link.send("".join(traceback.format_exception(error)) if error else context["message"])

    # The clock.

    def monotonic(self) -> float:
        return self._instruction.seconds

    def time_ns(self) -> int:
        return EPOCH + self._instruction.seconds * 10**9

    # The store.

    def _as_store(self, store: Store) -> Store:
        self._store = store
        return self

    def load(self) -> Iterable[Held]:
        """In the scenario's order, so that a number of acts means the same in either world."""
        order = [alloc_id for alloc_id, _ in self._assignments]
        found = sorted(self._store.load(), key=lambda held: order.index(held.id))
        self.notes += (self._stored(StoreChange(held)) for held in found)
        return found

    def tombstone(self, alloc_id: str) -> Held | None:
        return self._store.tombstone(alloc_id)

    def commit(self, changes: Sequence[StoreChange], *, durable: bool = True) -> None:
        with _no_file_writes() if self._instruction.disk_full else contextlib.nullcontext():
            self._store.commit(changes, durable=durable)
        self.notes += map(self._stored, changes)

    def _stored(self, change: StoreChange) -> StoredNote:
        held, sent = change.held, self._sent.get(change.held.id, {})
        self._sent[held.id] = held.histories
        same = [task for task, history in held.histories.items() if history is sent.get(task)]
        changed = {task: history for task, history in held.histories.items() if task not in same}
        index = held.assignment.create_time if held.assignment else None
        lean = held._replace(assignment=None, histories=changed)
        return StoredNote(lean, same, index, change.buried, turn_order(change))

    # The control plane. The rig learns of reports and registrations from the acts.

    def _as_plane(self, site: Site) -> "_Harness":
        assert isinstance(site.agent, _SteeredAgent)
        self._agent, self._host = site.agent, site.host
        self._agent.harness = self
        return self

    def await_previous(self, held: Held) -> None:
        self._agent.post(held.id, Event(On.CLEARED))

    def is_wanted(self, alloc_id: str) -> bool:
        return True

    def _nothing_to_do(self, *_: object) -> None:
        """The rig needs no notice of these."""

    async def _nothing_to_await(self, *_: object) -> None:
        """Likewise."""

    report = flush = register = deregister = buried = _nothing_to_do
    start = close = stop_allocation = _nothing_to_await


@contextlib.contextmanager
def _no_file_writes() -> Iterator[None]:
    """The store's reserve would carry a short run through a full disk, and no write would fail."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
