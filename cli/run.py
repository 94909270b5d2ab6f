"""`run`: the agent in the foreground, for as long as one job lasts."""

import argparse
import asyncio
import contextlib
import dataclasses
import logging
import signal
import time
from collections.abc import Iterable

from ..formats.assignment import Assignment
from ..formats.errors import InputError
from ..formats.job import Job
from ..formats.phrases import counted
from ..impl.control.lock import AlreadyRunning
from ..impl.embedded.plane import EmbeddedPlane
from ..impl.embedded.records import JobKey, Occupant, job_key
from ..impl.ports import Held, StoreChange, StoreError
from ..impl.supervisor import NodeSupervisor, Settings, assemble
from ..model.durations import go_duration
from ..model.events import ClientStatus
from ..model.status import client_status
from . import agent_offers, agent_options, exits, job_options
from .agent_log import start_logging
from .observed_store import ObservedStore
from .plain import timestamp
from .run_display import Display


def configure(parser: argparse.ArgumentParser) -> None:
    job_options.add_job_arguments(parser)
    agent_options.add_node_arguments(parser)
    agent_options.add_offer_arguments(parser)


def run(args: argparse.Namespace) -> int:
    loaded = job_options.load(args, with_needs=False)
    job = Job.from_json(loaded.job.to_json())  # as the store will give it back
    start_logging(logging.WARNING)
    settings = _settings(args)
    try:
        with contextlib.closing(Display(settings.data_dir)) as display:
            return asyncio.run(_supervise(job, settings, display))
    except StoreError as error:
        raise InputError(str(error)) from None
    except AlreadyRunning as error:
        raise InputError(
            f"{error}. Give it the job with `allocward job run`, or use another --data-dir"
        ) from None


def _settings(args: argparse.Namespace) -> Settings:
    """Of a configuration it takes only what the node offers."""
    settings = agent_options.settings(args)
    offers = settings.offers
    if args.config:
        from ..impl.cluster.agent_config import OFFERS, AgentConfig

        config = AgentConfig(args.config, OFFERS)
        offers, remarks = agent_offers.configured(config, settings.data_dir)
        for remark in (*config.unused(), *remarks):
            logging.getLogger("allocward").warning("%s", remark)
    offers = agent_offers.with_flags(offers, args, settings.data_dir)
    return dataclasses.replace(settings, offers=offers)


async def _supervise(job: Job, settings: Settings, display: Display) -> int:
    watch = _Watch(job, display)
    async with assemble(settings, wrap_store=lambda s: ObservedStore(s, watch.see)) as supervisor:
        await watch.begin(supervisor)
        await supervisor.run()
    ending = "has failed" if watch.failed else "is stopped" if watch.stopping else "has ended"
    display.say(f"Job {job_key(job)} {ending}.")
    return exits.VIOLATED if watch.failed else exits.HOLDS


class _Watch:
    """Follows one job, and the jobs launched from it, to their end."""

    _supervisor: NodeSupervisor
    _plane: EmbeddedPlane

    def __init__(self, job: Job, display: Display) -> None:
        self.failed = self.stopping = False
        self._job, self._key, self._display = job, job_key(job), display

    async def begin(self, supervisor: NodeSupervisor) -> None:
        assert isinstance(supervisor.plane, EmbeddedPlane)
        self._supervisor, self._plane = supervisor, supervisor.plane
        await self._plane.look_for(self._job)
        loop = asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            # Under nohup, a hang-up is to change nothing.
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                loop.add_signal_handler(number, self._stop)
        self._display.on_closed = lambda: loop.call_soon_threadsafe(self._stop)
        receipt = self._plane.submit(self._job, again=True)
        say = self._display.say
        for note in receipt.notes:
            say(f"note: {note}")
        say(f"Running job {self._key}. Ctrl-C stops it.")
        if receipt.updated:
            say(f"Updating {counted(len(receipt.updated), 'allocation')} in place.")
        if receipt.next_launch:
            say(f"Next launch: {timestamp(receipt.next_launch)}")
        self._take_up(supervisor.agent.held.values())
        self._plane.on_change = self._check
        self._check(self._plane.registry.current.values())

    def see(self, change: StoreChange) -> None:
        if self._is_ours(change.held.assignment):
            status = client_status(change.held.entry)
            self._display.show(change.held, change.events, finished=status.is_terminal)
            self.failed |= self.stopping and status is ClientStatus.FAILED

    def _take_up(self, allocations: Iterable[Held]) -> None:
        others = 0
        for held in allocations:
            if client_status(held.entry).is_terminal:
                continue
            if self._is_ours(held.assignment):
                self._display.say(f"Re-adopting allocation {held.id[:8]}.")
                self._display.resume(held)
            else:
                others += 1
        if others:
            self._display.say(
                f"Also supervising {counted(others, 'allocation')} of other jobs in this data "
                "directory, which will keep running."
            )

    def _is_ours(self, placed: Assignment | None) -> bool:
        if placed is None or placed.job.namespace != self._job.namespace:
            return False
        return placed.job.id == self._job.id or f"{placed.job.parent_id}/".startswith(
            f"{self._job.id}/"
        )

    def _family(self) -> list[JobKey]:
        registry, family = self._plane.registry, [self._key]
        for key in family:
            family += registry.children_of(key)
        return [key for key in family if key in registry.jobs]

    def _has_failure(self) -> bool:
        """Whether any slot's newest allocation failed. One that was made good does not count."""
        slots = (self._plane.registry.slots_of(key) for key in self._family())
        return any(o.ended is ClientStatus.FAILED for slot in slots for o in slot.values())

    def _check(self, changed: Iterable[Occupant]) -> None:
        for occupant in changed:
            if occupant.due and self._is_ours(occupant.assignment):
                wait = go_duration(max(0, round(occupant.due / 1e9 - time.time())))
                self._display.say(
                    f"Allocation {occupant.assignment.id[:8]} has failed. By the reschedule "
                    f"policy, a new one takes its place in {wait}."
                )
        if all(map(self._plane.registry.is_dead, self._family())):
            self.failed |= self._has_failure()
            self._supervisor.stop()

    def _stop(self) -> None:
        if self.stopping:
            self._display.say("Still stopping: a task has its shutdown_delay and kill_timeout.")
            return
        self._display.say(f"Stopping job {self._key}.")
        self._display.hurried = True
        self.failed |= self._has_failure()
        try:
            for key in self._family():
                if key in self._plane.registry.jobs:
                    self._plane.stop_job(key)
        except StoreError as error:
            self._display.say(f"The job is not stopped: {error}")
        else:
            self.stopping = True
