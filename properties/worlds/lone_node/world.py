"""The lone node: it takes steps, and keeps a history of what really happened."""

import contextlib
import itertools
import logging
from collections import Counter
from collections.abc import Callable, Coroutine, Iterator
from functools import partial
from pathlib import Path
from typing import Any, cast

from ....formats.assignment import NodeInfo
from ....formats.errors import InputError
from ....formats.job_parts import SECOND
from ....impl.agent import RETRY_COMMIT_AFTER, Agent
from ....impl.embedded.plane import EmbeddedPlane
from ....impl.embedded.records import JobKey
from ....impl.embedded.timers import PlaneTimers
from ....impl.plane import Site
from ....impl.ports import StoreError
from ....model.events import Event, Exit, On
from ....model.machine import SOUND
from ..simulated import kernel
from ..simulated.state import Crash
from . import history as h
from .clock import SimulatedClock
from .expected import Expectations
from .host import SimulatedHost
from .jobs import SmallJob, full_job
from .steps import NodeAction as Do
from .steps import NodeStep, SlotName
from .store import MemoryStore
from .store_news import whereabouts
from .tables import NodeTables

MAX_FINISHED = 2
"""So low that runs reach the collection limit."""
MAX_ROUNDS = 200
MAX_SETTLING_SECONDS = 120

_REQUESTS = (Do.RUN_JOB, Do.STOP_JOB, Do.PURGE_JOB, Do.REVERT_JOB, Do.FORCE_LAUNCH, Do.STOP_ALLOC)
_KEPT_VERSIONS = 6
_NODE = NodeInfo("node", "node")
_QUIET = logging.Logger("simulated", logging.CRITICAL)  # Its full disks are nobody's concern.
_step = SOUND.remembering(4096)


class LoneNode:
    def __init__(self, tables: NodeTables) -> None:
        self.history: list[h.NodeFact] = []
        self.faults: Counter[str] = Counter()
        self.is_up = False
        self.clock = SimulatedClock()
        self.store = MemoryStore(self.clock, self.history, self._may_be_killed)
        self.host = SimulatedHost(self.clock, self.history, self._may_be_killed)
        self._tables, self._ids = tables, itertools.count(1)
        self._kill_after: int | None = None
        self._start_agent()

    def take(self, step: NodeStep) -> None:
        """A step that cannot happen now is passed over."""
        running = self.host.running().get(step.on) if isinstance(step.on, SlotName) else None
        with self._until_killed():
            match step.do:
                case _ if step.do in _REQUESTS and self.is_up:
                    self._request(step)
                case Do.GC if self.is_up:
                    self._collect()
                case Do.EXIT if running:
                    self._exit(running, Exit(step.value))
                case Do.IGNORE_SIGNALS if running:
                    self.host.change(running, lambda place, _: place._replace(stubborn=True))
                case Do.FLIP_CHECK if running:
                    self.host.flip_check(running)
                case Do.FAIL_START:
                    self.host.fails_next_start = True
                case Do.DELIVER if ready := self._ready():
                    ready[step.value % len(ready)]()
                    self._turn()
                case Do.SETTLE | Do.WAIT:
                    self._wait(step.value)
                case Do.STALL:
                    self.clock.now += step.value
                case Do.FILL_DISK | Do.FREE_DISK:
                    self.store.room = step.value if step.do is Do.FILL_DISK else None
                case Do.KILL if self.is_up:
                    raise Crash
                case Do.KILL_LATER:
                    self._kill_after = step.value
                case Do.REBOOT:
                    self._reboot(step.value)
                case Do.START_AGENT if not self.is_up:
                    self._start_agent()

    def settle_for_good(self) -> None:
        """The settling phase: all is mended, and time passes until nothing waits for it."""
        self._kill_after = self.store.room = None
        self.host.releases_crash = False
        self.take(NodeStep(Do.START_AGENT))
        for _ in range(MAX_SETTLING_SECONDS):
            self._wait(1)
            if not self.clock.waiting() and self._has_no_stop_or_start_ahead():
                break
        self.history.append(h.NodeSettled(self.clock.now, for_good=True))

    def _has_no_stop_or_start_ahead(self) -> bool:
        """A restart window may stay open for long, and its end changes nothing here."""
        due = self._agent.next_turn()
        return due is None or due > self.clock.now + MAX_SETTLING_SECONDS

    def _start_agent(self) -> None:
        agent = self._agent = Agent(
            self.store, self.clock, step=_step, max_finished=MAX_FINISHED, jitter=lambda: 0
        )
        timers = PlaneTimers(lambda: self.clock)
        agent.logger = timers.logger = _QUIET
        # A site names the real host and store, of which the plane uses only what these have.
        site = Site(agent, cast(Any, self.host), _NODE, Path(), cast(Any, self.store), self.clock)
        self._plane = EmbeddedPlane(
            site,
            slot_table=self._tables.slot,
            deployment_table=self._tables.deployment,
            health_table=self._tables.health,
            timers=timers,
            new_id=lambda: f"a{next(self._ids)}",
        )
        agent.start(self.host, self._plane)
        self.is_up = True
        _finish(self._plane.start())

    def _request(self, step: NodeStep) -> None:
        now, plane, store, on = self.clock.now, self._plane, self.store, step.on
        try:
            if isinstance(on, SmallJob):
                store.request = h.JobRun(now, on)
                plane.submit(full_job(on))
            elif isinstance(on, JobKey) and on in plane.registry.jobs:
                self._request_of_job(step.do, on, step.value)
            elif isinstance(on, SlotName) and (alloc := self._newest_in(on)):
                store.request = h.AllocStopped(now, alloc)
                _finish(plane.stop_allocation(alloc))
            if store.request:  # It was granted without a synced write.
                self.history.append(store.request)
        except InputError:
            self.faults["refused request"] += 1
        except StoreError:
            self.faults["request on a full disk"] += 1
        finally:
            store.request = None

    def _request_of_job(self, do: Do, key: JobKey, back: int) -> None:
        now, plane, store = self.clock.now, self._plane, self.store
        if do in (Do.STOP_JOB, Do.PURGE_JOB):
            store.request = h.JobStopped(now, key, purged=do is Do.PURGE_JOB)
            plane.stop_job(key, purge=do is Do.PURGE_JOB)
            return
        kept, (versions, stable) = list(plane.history(key)), self._versions_asked_for(key)
        newest = list(range(len(versions)))[-_KEPT_VERSIONS:]
        if kept[-_KEPT_VERSIONS:] != newest or stable not in (None, *kept):
            raise RuntimeError(f"job {key} has had {len(versions)} versions, and keeps {kept}")
        if do is Do.FORCE_LAUNCH:
            store.request = h.JobRun(now, versions[-1].launched(self.clock.time_ns() // SECOND))
            plane.force_launch(key)
        else:
            number = kept[max(-1 - back, -len(kept))]
            store.request = h.JobRun(now, versions[number])
            plane.revert(key, number)

    def _versions_asked_for(self, key: JobKey) -> tuple[list[SmallJob], int | None]:
        """By the operator's own account, so that a wrong history brings the wrong job back."""
        expected = Expectations()
        for fact in self.history:
            expected.learn(fact)
        return expected.versions.get(key, []), expected.stable.get(key)

    def _collect(self) -> None:
        """As `allocward gc` does."""
        for alloc in self._agent.held:
            if not self._agent.expects_replacement(alloc):
                self._agent.post(alloc, Event(On.COLLECT))

    def _newest_in(self, slot: SlotName) -> str | None:
        """Of the allocations that `status` lists."""
        listed = (held.assignment for held in self._agent.held.values() if held.assignment)
        theirs = [(each.create_time, each.id) for each in listed if whereabouts(each)[0] == slot]
        return max(theirs)[1] if theirs else None

    def _wait(self, seconds: int) -> None:
        for passing in (0, *[1] * seconds):
            self.clock.now += passing
            with self._until_killed():
                self._settle()

    def _settle(self) -> None:
        for _ in range(MAX_ROUNDS):
            ready = self._ready()
            for handle in ready:
                handle()
            if not self._turn() and not ready:
                break
        else:
            raise RuntimeError("the agent and the control plane do not come to rest")
        if self.is_up and self.clock.now >= self.store.last_failure + RETRY_COMMIT_AFTER:
            self.history.append(h.NodeSettled(self.clock.now))

    def _ready(self) -> list[Callable[[], object]]:
        """Each event, obeyed signal, timer of the plane's and turn that could come next."""
        ready: list[Callable[[], object]] = []
        for alloc, place in self.host.places.items():
            if place.inbox and self.is_up:
                ready.append(partial(self._deliver, alloc))
            if place.dying_of:
                ready.append(partial(self._exit, alloc, kernel.killed_by(place.dying_of)))
        ready += (call.make for call in self.clock.waiting() if call.due <= self.clock.now)
        return [*ready, lambda: None] if self._turn_is_due() else ready

    def _turn_is_due(self) -> bool:
        due = self._agent.next_turn() if self.is_up else None
        return due is not None and due <= self.clock.now

    def _turn(self) -> bool:
        if is_due := self._turn_is_due():
            self._agent.turn()
        return is_due

    def _deliver(self, alloc: str) -> None:
        self._agent.post(alloc, event := self.host.places[alloc].inbox[0])
        if event.kind is On.EXITED:
            self.history.append(h.ExitHeard(self.clock.now, alloc))
        self.host.change(alloc, lambda place, _: place._replace(inbox=place.inbox[1:]))

    def _exit(self, alloc: str, status: Exit) -> None:
        self.host.change(alloc, lambda place, facts: kernel.end(place, status, facts))

    def _may_be_killed(self) -> None:
        if self._kill_after == 0:
            self._kill_after = None
            self.faults["kill between writes and acts"] += 1
            raise Crash
        self._kill_after = self._kill_after and self._kill_after - 1

    @contextlib.contextmanager
    def _until_killed(self) -> Iterator[None]:
        try:
            yield
        except Crash:
            self._lose_agent()

    def _lose_agent(self) -> None:
        self.is_up, self.clock.calls = False, []
        self.history.append(h.AgentKilled(self.clock.now))
        self.host.lose_agent()

    def _reboot(self, commits: int) -> None:
        if self.store.lose_power(commits):
            self.faults["lost commit"] += 1
        self._lose_agent()
        for alloc in self.host.places:
            self.host.change(alloc, kernel.reboot)


def _finish(call: Coroutine[None, None, None]) -> None:
    """The plane's methods are coroutines for the sake of the cluster's, and never wait."""
    with contextlib.suppress(StopIteration):
        call.send(None)
        raise RuntimeError("the control plane waits for an event loop, and there is none")
