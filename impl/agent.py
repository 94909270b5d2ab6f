"""The agent: put the events that are ready to `take_turn`, commit, then perform the acts.

It decides nothing, and touches the world only through its ports. `runner` drives it in real time,
and the simulator drives it in simulated time.
"""

import logging
import random
from collections.abc import Callable, Container
from typing import NamedTuple

from ..formats import event_log
from ..formats.assignment import Assignment
from ..model import effects as fx
from ..model.events import Copy, Event, On
from ..model.machine import SOUND, StepFunction
from ..model.states import Entry
from ..model.turn import (
    AgentMemory,
    AgentTurn,
    Decision,
    Pending,
    PlannedAct,
    decide,
    take_turn,
    with_jitter,
)
from .defaults import MAX_FINISHED
from .draft import after, change_of
from .ports import Clock, ControlPlane, Held, Host, Store, StoreChange, StoreError
from .timers import Timers

RETRY_COMMIT_AFTER = 1.0

Reply = Callable[[str | None], None]
"""Called with None once a request is stored and acted on, or else with the reason why not."""


class _Input(NamedTuple):
    alloc_id: str
    event: Event
    assignment: Assignment | None = None
    reply: Reply | None = None


class Agent:
    host: Host
    plane: ControlPlane
    logger = logging.getLogger("allocward")

    def __init__(
        self,
        store: Store,
        clock: Clock,
        *,
        step: StepFunction = SOUND.step,
        max_finished: int = MAX_FINISHED,
        jitter: Callable[[], float] = random.random,
        write_log: Callable[[str], None] | None = None,
    ) -> None:
        self.held: dict[str, Held] = {}
        """Every allocation but the tombstones, as committed. Only the agent changes it."""
        self.store_error: str | None = None
        """Why the last commit failed, for as long as none has succeeded since."""
        self.wake: Callable[[], None] = lambda: None
        """Called whenever an event is posted."""
        self.expects_replacement: Callable[[str], bool] = lambda _: False
        """Whether a finished allocation's data is kept for one that is not placed yet."""
        self._store, self._clock, self._step = store, clock, step
        self.max_finished, self._jitter, self._write_log = max_finished, jitter, write_log
        self._timers = Timers(clock)
        self._restores: dict[str, None] = {}
        self._queue: list[_Input] = []
        self._memory = AgentMemory[str]()
        self._unsaved: set[str] = set()  # have a countdown that the store has yet to take
        self._retry_at = 0.0

    def start(self, host: Host, plane: ControlPlane) -> None:
        """Load what is stored. The first turn then restores it."""
        self.host, self.plane = host, plane
        for held in self._store.load():
            self._hold(held)
            self._restores[held.id] = None

    def post(self, alloc_id: str, event: Event, reply: Reply | None = None) -> None:
        self._enqueue(_Input(alloc_id, event, None, reply))

    def broadcast(self, event: Event) -> None:
        """Post to every allocation, those whose first copy is still in the queue too."""
        for alloc_id in self._known():
            self.post(alloc_id, event)

    def offer(
        self, alloc_id: str, copy: Copy, assignment: Assignment, reply: Reply | None = None
    ) -> None:
        """Post a control plane's copy of one allocation."""
        self._enqueue(_Input(alloc_id, Event(On.COPY, copy=copy), assignment, reply))

    def listed(self, index: int, alloc_ids: Container[str]) -> None:
        """Post what a control plane's whole list of this node's allocations leaves out."""
        for alloc_id in self._known():
            if alloc_id not in alloc_ids:
                self.post(alloc_id, Event(On.ABSENT, list_index=index))

    def is_behind(self) -> bool:
        """Whether it has restores or events that `held` does not show yet."""
        return bool(self._restores or self._queue)

    def next_turn(self) -> float | None:
        """When `turn` next has work, on the steady clock, if nothing is posted before."""
        if self._restores or self._queue or self._unsaved:
            return self._retry_at
        due = self._timers.next_due()
        return None if due is None else max(due, self._retry_at)

    def turn(self) -> None:
        """Handle all that is ready, in one commit. If that fails, nothing is done, or lost."""
        queue, self._queue = self._queue, []
        node = _TurnInput(self, queue)
        busy = [*self._restores, *(alloc_id for alloc_id, _ in self._timers.due())]
        inputs = [(item.alloc_id, with_jitter(item.event, self._jitter)) for item in queue]
        try:
            turn = take_turn(node, self._memory, busy, inputs, self.max_finished)
            changes = self._commit(node, turn, asked=any(item.reply for item in queue))
        except StoreError as error:
            self._put_back(queue, error)
            return
        self._restores, self._memory = {}, turn.memory
        self._adopt(changes)
        for planned in turn.acts:
            change = changes.get(planned.alloc)
            held = change.held if change else node.found.get(planned.alloc)
            self._perform(held or self.held[planned.alloc], planned)
        self.host.flush()
        self.plane.flush()
        self._save_countdowns()
        for alloc_id in turn.collect:
            self.post(alloc_id, Event(On.COLLECT))
        for item, refusal in zip(queue, turn.refusals, strict=True):
            if item.reply:
                item.reply(refusal)

    def _enqueue(self, item: _Input) -> None:
        self._queue.append(item)
        self.wake()

    def _known(self) -> list[str]:
        offered = (item.alloc_id for item in self._queue if item.assignment)
        return list(dict.fromkeys([*self.held, *offered]))

    def _commit(
        self, node: "_TurnInput", turn: AgentTurn[str], *, asked: bool
    ) -> dict[str, StoreChange]:
        now, changes = self._clock.time_ns(), {}
        for alloc_id, decision in turn.decisions.items():
            copy = node.offered[alloc_id][decision.accepted[-1]] if decision.accepted else None
            if change := change_of(node.found[alloc_id], decision, copy, now):
                changes[alloc_id] = change
        if changes:
            durable = asked or not all(each.leaves_no_trace for each in turn.decisions.values())
            self._store.commit(list(changes.values()), durable=durable)
            self._store_works()
        return changes

    def _put_back(self, queue: list[_Input], error: StoreError) -> None:
        """Facts wait for the store. Requests do not: whoever asked is told that they failed."""
        self._queue = [item for item in queue if item.assignment or not item.reply] + self._queue
        self._store_failed(error)
        for item in queue:
            if item.reply and not item.assignment:
                item.reply(str(error))

    def _store_failed(self, error: StoreError) -> None:
        if self.store_error is None:
            self.logger.error(
                "%s; tasks keep running, and changes wait until it can be written", error
            )
        self.store_error = str(error)
        self._retry_at = self._clock.monotonic() + RETRY_COMMIT_AFTER

    def _store_works(self) -> None:
        if self.store_error is not None:
            self.logger.warning("the store can be written again")
        self.store_error, self._retry_at = None, 0.0

    def _adopt(self, changes: dict[str, StoreChange]) -> None:
        """Take committed changes for the truth."""
        news = [(key, event) for key, change in changes.items() for event in change.events]
        if self._write_log and news:
            self._write_log("".join(event_log.task_event(key, event) for key, event in news))
        for alloc_id, (held, _, buried) in changes.items():
            before = self.held.get(alloc_id)
            self._hold(held)
            self._unsaved.discard(alloc_id)
            if buried:
                del self.held[alloc_id]
                self._log(event_log.collected, alloc_id)
                self.plane.buried(alloc_id)
            elif before and before.assignment is not held.assignment:
                self.host.updated(held)

    def _hold(self, held: Held) -> None:
        self.held[held.id] = held
        self._timers.follow(held.id, held.deadlines)

    def _perform(self, held: Held, planned: PlannedAct[str]) -> None:
        match act := planned.act:
            case fx.Report():
                self.plane.report(held)
            case fx.Countdown() if planned.starts_timer:
                held, deadline = self.held[held.id], after(self._clock.time_ns(), act.duration)
                deadlines = held.deadlines | {(act.task, act.timer): deadline}
                self._hold(held._replace(deadlines=deadlines))
                self._unsaved.add(held.id)
            case fx.AwaitPrevious() if planned.asks_servers:
                self.plane.await_previous(held)
            case fx.Countdown() | fx.AwaitPrevious():
                pass
            case fx.Retire():
                self._log(event_log.finished, held.id)
            case fx.Register():
                self.host.perform(held, act)
                self.plane.register(held, act.task)
            case fx.Deregister():
                self.host.perform(held, act)
                self.plane.deregister(held, act.task)
            case _:
                self.host.perform(held, act)
        for alloc_id in planned.clears:
            self.post(alloc_id, Event(On.CLEARED))

    def _save_countdowns(self) -> None:
        """They time waits on live processes, so they need not outlast the machine."""
        if not self._unsaved:
            return
        try:
            changes = [StoreChange(self.held[alloc_id]) for alloc_id in sorted(self._unsaved)]
            self._store.commit(changes, durable=False)
        except StoreError as error:
            self._store_failed(error)
        else:
            self._unsaved.clear()
            self._store_works()

    def _log(self, line: Callable[[int, str], str], alloc_id: str) -> None:
        if self._write_log:
            self._write_log(line(self._clock.time_ns(), alloc_id))


class _TurnInput:
    """The agent's allocations, as one turn reads them."""

    def __init__(self, agent: Agent, queue: list[_Input]) -> None:
        self.found: dict[str, Held] = {}
        self.offered: dict[str, list[Assignment | None]] = {}  # one for each event
        self._agent = agent
        for item in queue:
            self.offered.setdefault(item.alloc_id, []).append(item.assignment)

    def decide(self, alloc: str, events: tuple[Event, ...]) -> Decision:
        agent = self._agent
        held = agent.held.get(alloc) or agent._store.tombstone(alloc)
        held = self.found[alloc] = held or Held(alloc, Entry(), None, {}, {})
        pending = Pending(held.entry, agent._timers.left(alloc), alloc in agent._restores)
        return decide(agent._step, pending, events)

    def previous(self, alloc: str) -> str | None:
        copies = (self.found[alloc].assignment, *self.offered.get(alloc, ()))
        return next((copy.previous_id for copy in copies if copy), None)

    def holds(self, alloc: str) -> bool:
        return alloc in self._agent.held

    def expects_replacement(self, alloc: str) -> bool:
        return self._agent.expects_replacement(alloc)
