"""The agent: take the events that are ready, `step`, commit, then perform the effects.

It decides nothing, and touches the world only through its ports. `runner` drives it in real time,
and the simulator drives it in simulated time.
"""

import functools
import logging
import random
from collections.abc import Callable, Container
from typing import NamedTuple

from ..formats import event_log
from ..formats.assignment import Assignment
from ..model import effects as fx
from ..model.events import Copy, Event, On
from ..model.machine import SOUND, Machine
from ..model.node_rules import over_limit
from ..model.states import Entry
from .defaults import MAX_FINISHED
from .draft import Draft, after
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
        machine: Machine = SOUND,
        remembered_steps: int = 0,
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
        self._store, self._clock = store, clock
        self._machine_step = functools.lru_cache(remembered_steps)(machine.step)
        self._max_finished, self._jitter, self._write_log = max_finished, jitter, write_log
        self._timers = Timers(clock)
        self._restores: list[_Input] = []
        self._queue: list[_Input] = []
        self._finished: dict[str, bool] = {}  # oldest first; whether COLLECT was posted
        self._successors: dict[str, set[str]] = {}
        self._unsaved: set[str] = set()  # have a countdown that the store has yet to take
        self._retry_at = 0.0

    def start(self, host: Host, plane: ControlPlane) -> None:
        """Load what is stored. The first turn then restores it."""
        self.host, self.plane = host, plane
        for held in self._store.load():
            self._hold(held)
            self._restores.append(_Input(held.id, Event(On.RESTORE)))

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

    def next_turn(self) -> float | None:
        """When `turn` next has work, on the steady clock, if nothing is posted before."""
        if self._restores or self._queue or self._unsaved:
            return self._retry_at
        due = self._timers.next_due()
        return None if due is None else max(due, self._retry_at)

    def turn(self) -> None:
        """Handle all that is ready, in one commit. If that fails, nothing is done, or lost."""
        restores, queue = self._restores, self._queue
        self._restores, self._queue = [], []
        try:
            drafts, answers = self._step_all(restores, queue)
            changes = self._commit(drafts, asked=bool(answers))
        except StoreError as error:
            self._put_back(restores, queue, error)
            return
        self._adopt(changes)
        for alloc_id, draft in drafts.items():
            held = changes[alloc_id].held if alloc_id in changes else draft.before
            for act in draft.acts():
                self._perform(held, act)
        self.host.flush()
        self.plane.flush()
        self._save_countdowns()
        self._collect_over_limit()
        for reply, refusal in answers:
            reply(refusal)

    def _enqueue(self, item: _Input) -> None:
        self._queue.append(item)
        self.wake()

    def _known(self) -> list[str]:
        offered = (item.alloc_id for item in self._queue if item.assignment)
        return list(dict.fromkeys([*self.held, *offered]))

    def _step_all(
        self, restores: list[_Input], queue: list[_Input]
    ) -> tuple[dict[str, Draft], list[tuple[Reply, str | None]]]:
        """Restores come first and timers next, so every event meets an up-to-date state."""
        now = self._clock.time_ns()
        drafts: dict[str, Draft] = {}
        answers = []

        def draft_of(alloc_id: str) -> Draft:
            if alloc_id not in drafts:
                held = self.held.get(alloc_id) or self._store.tombstone(alloc_id)
                drafts[alloc_id] = Draft(held or Held(alloc_id, Entry(), None, {}, {}), now)
            return drafts[alloc_id]

        for item in restores:
            self._step(draft_of(item.alloc_id), item)
        for alloc_id, (task, timer) in self._timers.due():
            draft = draft_of(alloc_id)
            if draft.deadlines.get((task, timer)) is draft.before.deadlines[task, timer]:
                draft.cancel((task, timer))
                self._step(draft, _Input(alloc_id, Event(timer, task)))
        for item in queue:
            refusal = self._step(draft_of(item.alloc_id), item)
            if item.reply:
                answers.append((item.reply, refusal))
        return drafts, answers

    def _step(self, draft: Draft, item: _Input) -> str | None:
        event = item.event
        if event.kind is On.SWEPT:
            left = self._timers.left(item.alloc_id, event.task, On.WINDOW_OVER)
            event = event._replace(jitter=self._jitter(), window_left=left)
        entry, effects = self._machine_step(draft.entry, event)
        draft.take(entry, effects, item.assignment)
        return next((effect.why for effect in effects if type(effect) is fx.Refused), None)

    def _commit(self, drafts: dict[str, Draft], *, asked: bool) -> dict[str, StoreChange]:
        changes = {key: change for key, draft in drafts.items() if (change := draft.change())}
        if changes:
            durable = asked or not all(draft.leaves_no_trace() for draft in drafts.values())
            self._store.commit(list(changes.values()), durable=durable)
            self._store_works()
        return changes

    def _put_back(self, restores: list[_Input], queue: list[_Input], error: StoreError) -> None:
        """Facts wait for the store. Requests do not: whoever asked is told that they failed."""
        self._restores = restores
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
                self._finished.pop(alloc_id, None)
                self._log(event_log.collected, alloc_id)
                self.plane.buried(alloc_id)
            elif before and before.assignment is not held.assignment:
                self.host.updated(held)

    def _hold(self, held: Held) -> None:
        self.held[held.id] = held
        self._timers.follow(held.id, held.deadlines)

    def _perform(self, held: Held, act: fx.Act) -> None:
        match act:
            case fx.Report():
                self.plane.report(held)
            case fx.Countdown():
                self._count_down(held.id, act)
            case fx.AwaitPrevious():
                self._await_previous(held)
            case fx.Retire():
                self._retire(held.id)
            case fx.Register():
                self.host.perform(held, act)
                self.plane.register(held, act.task)
            case fx.Deregister():
                self.host.perform(held, act)
                self.plane.deregister(held, act.task)
            case _:
                self.host.perform(held, act)

    def _count_down(self, alloc_id: str, act: fx.Countdown) -> None:
        held, key = self.held.get(alloc_id), (act.task, act.timer)
        if held and key not in held.deadlines:
            deadline = after(self._clock.time_ns(), act.duration)
            self._hold(held._replace(deadlines=held.deadlines | {key: deadline}))
            self._unsaved.add(alloc_id)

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

    def _await_previous(self, held: Held) -> None:
        previous = held.assignment.previous_id if held.assignment else None
        if previous is None or previous in self._finished:
            self.post(held.id, Event(On.CLEARED))
        elif previous in self.held:
            self._successors.setdefault(previous, set()).add(held.id)
        else:
            self.plane.await_previous(held)

    def _retire(self, alloc_id: str) -> None:
        self._finished[alloc_id] = False
        self._log(event_log.finished, alloc_id)
        for successor in sorted(self._successors.pop(alloc_id, ())):
            self.post(successor, Event(On.CLEARED))

    def _collect_over_limit(self) -> None:
        for alloc_id in over_limit(self._finished, self._max_finished):
            if not self._finished[alloc_id]:
                self._finished[alloc_id] = True
                self.post(alloc_id, Event(On.COLLECT))

    def _log(self, line: Callable[[int, str], str], alloc_id: str) -> None:
        if self._write_log:
            self._write_log(line(self._clock.time_ns(), alloc_id))
