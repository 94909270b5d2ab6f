"""The control-plane port, served by Nomad's servers. It carries facts in and reports out."""

import asyncio
import functools
import logging
from collections.abc import Collection

from ...formats.assignment import Assignment
from ...formats.errors import InputError
from ...model.cluster import Unusable, fate_of_unusable, needs_evaluation
from ...model.events import ClientStatus, Event, Notice, On
from ..health import HealthWatch
from ..plane import Site
from ..ports import Held
from . import shapes
from .deployments import health_rules
from .description import joined
from .link import Link
from .membership import Membership
from .options import Cluster
from .outbox import Outbox
from .requests import Requests
from .secret import node_secret
from .servers import Servers, together
from .services import Services
from .template_data import ServersData
from .watch import Watch, until_cleared
from .wire import Message
from .yamux import Stream

log = logging.getLogger("allocward")


class ClusterPlane:
    def __init__(self, site: Site, cluster: Cluster) -> None:
        self._agent, self._host, self._data_dir = site.agent, site.host, site.data_dir
        self._node = site.host.node = joined(site.node, site.data_dir)
        self._secret = node_secret(site.data_dir, site.node.id)
        self.servers = Servers(cluster, self._secret, self._serve)
        self._requests = Requests(site, self.servers, cluster.remote_exec)
        self._membership = Membership(self.servers, self._node, self._secret, site.data_dir)
        if site.engine:
            site.engine.on_change = self._membership.ask_for_evaluation
        self._outbox = Outbox(self.servers, self._delivered)
        self._services = Services(self.servers, self._outbox, self._node, site.data_dir)
        self._template_data = site.host.template_data = ServersData(self.servers)
        self._placements: dict[str, shapes.ServerPlacement] = {}
        self._health: dict[str, HealthWatch] = {}
        self._waits: dict[str, asyncio.Task[None]] = {}
        self._changed: dict[str, Held] = {}
        self._stirred: set[str] = set()  # A task that is adopted has nothing to report, yet is up.

    async def start(self) -> None:
        self._host.check_listeners.append(self._observe_health)
        link = Link(
            self.servers, self._membership, self._exchange, self._reached, self._services.doubt
        )
        self._linking = asyncio.create_task(link.run())

    async def close(self) -> None:
        for alloc_id in {*self._health, *self._waits}:
            self.buried(alloc_id)
        await self._template_data.close()
        self._linking.cancel()
        await asyncio.wait([self._linking])

    def is_wanted(self, alloc_id: str) -> bool:
        return alloc_id not in self._placements or self._placements[alloc_id].wanted

    async def stop_allocation(self, alloc_id: str) -> None:
        raise InputError(
            f"Nomad's servers decide what runs here: use `nomad alloc stop {alloc_id}`"
        )

    def report(self, held: Held) -> None:
        self._changed[held.id] = held

    def register(self, held: Held, task: str | None) -> None:
        self._stirred.add(held.id)
        if held.assignment:
            self._services.register(held.assignment, task, self._is_canary(held.id))

    def deregister(self, held: Held, task: str | None) -> None:
        if held.assignment:
            self._services.deregister(held.assignment, task)

    def await_previous(self, held: Held) -> None:
        async def wait(previous_id: str) -> None:
            await until_cleared(self.servers, previous_id)
            del self._waits[held.id]
            self._agent.post(held.id, Event(On.CLEARED))

        if held.assignment and held.assignment.previous_id and held.id not in self._waits:
            self._waits[held.id] = asyncio.create_task(wait(held.assignment.previous_id))

    def buried(self, alloc_id: str) -> None:
        for pending in (self._health.pop(alloc_id, None), self._waits.pop(alloc_id, None)):
            if pending:
                pending.cancel()

    def flush(self) -> None:
        for held in self._changed.values():
            self._outbox.report(shapes.report_of(held, self._node.id, self._data_dir))
        for alloc_id in self._stirred.union(self._changed):
            self._observe_health(alloc_id)
        self._changed, self._stirred = {}, set()
        for alloc_id, watch in self._health.items():
            if held_now := self._agent.held.get(alloc_id):
                watch.catch_up(held_now, self._host)

    async def _serve(self, stream: Stream) -> None:
        await self._requests.serve(stream)

    async def _exchange(self) -> None:
        watch = Watch(self.servers, self._node.id, self._secret, self._offer, self._listed)
        await watch.poll()  # Before any report, which would overwrite a status of `unknown`.
        await asyncio.sleep(0)  # The agent's turn comes first.
        strays = self._services.remove_strays(
            [each.with_services for each in self._placements.values() if each.with_services],
            as_placed={key for key, each in self._placements.items() if not each.updated},
        )
        await together(watch.keep_polling(), self._outbox.run(), strays)

    def _reached(self, reached: bool) -> None:
        self._agent.broadcast(Event(On.SERVERS_BACK if reached else On.SERVERS_LOST))

    def _offer(self, copies: list[Message]) -> None:
        jobs: shapes.Jobs = {}
        for sent in copies:
            self._template_data.take_identities(sent)
            if assignment := self._read(sent, jobs):
                placement = shapes.placement_of(sent, assignment)
                follow = functools.partial(self._follow, assignment.id, placement)
                self._agent.offer(
                    assignment.id, shapes.copy_of(sent, assignment), assignment, follow
                )

    def _read(self, sent: Message, jobs: shapes.Jobs) -> Assignment | None:
        """One job that cannot be used must not keep the node from the others."""
        try:
            return shapes.assignment_of(sent, jobs)
        except shapes.UNUSABLE as error:
            cause = shapes.why_unusable(error)
        held, head = self._agent.held, shapes.head_of(sent)
        match fate_of_unusable(shapes.shown_status(head), is_held=head.id in held):
            case Unusable.KEEP_OLD_JOB:
                log.warning("allocation %s keeps its old job: %s", head.id, cause)
                return held[head.id].assignment
            case Unusable.FAIL:
                self._outbox.report(shapes.unusable_report(sent, self._node.id, cause))
        return None

    def _listed(self, index: int, alloc_ids: Collection[str]) -> None:
        self._agent.listed(index, alloc_ids)
        self._services.listed(index, alloc_ids)
        self._outbox.listed(index, alloc_ids)
        self._template_data.listed(alloc_ids)
        for alloc_id in self._placements.keys() - alloc_ids:
            del self._placements[alloc_id]

    def _follow(
        self, alloc_id: str, placement: shapes.ServerPlacement, _refusal: str | None
    ) -> None:
        """Take up the deployment and the services of a copy that the machine has judged."""
        self._placements[alloc_id] = placement
        held = self._agent.held.get(alloc_id)
        if not held or not held.assignment or held.assignment.deployment_id != placement.deployment:
            return
        self._services.refresh(held.assignment, placement.canary)
        watch = self._health.get(alloc_id)
        if watch and watch.deployment_id == placement.deployment:
            if not placement.judged:
                self._report_health(alloc_id, None)
            return
        if outdated := self._health.pop(alloc_id, None):
            outdated.cancel()
            self._outbox.withdraw_verdict(alloc_id)
        if not placement.judged and (rules := health_rules(held.assignment)):
            report_health = functools.partial(self._report_health, alloc_id)
            loop = asyncio.get_running_loop()
            self._health[alloc_id] = HealthWatch(
                rules, placement.deployment, report_health, loop, is_behind=self._agent.is_behind
            )
            self._observe_health(alloc_id)

    def _observe_health(self, alloc_id: str) -> None:
        held, watch = self._agent.held.get(alloc_id), self._health.get(alloc_id)
        if watch and held:
            watch.observe(held, self._host)

    def _report_health(self, alloc_id: str, notice: Notice | None) -> None:
        held, healthy = self._agent.held[alloc_id], self._health[alloc_id].verdict
        if healthy is not None:
            report = shapes.report_of(held, self._node.id, self._data_dir)
            self._outbox.report(report | shapes.verdict(healthy))
        if notice:
            self._agent.post(alloc_id, Event(On.NOTICE, notice=notice))

    def _delivered(self, report: Message) -> None:
        placement = self._placements.get(report["ID"])
        reported = ClientStatus(report["ClientStatus"])
        if placement and needs_evaluation(reported, counted_on=placement.counted_on):
            self._membership.ask_for_evaluation()

    def _is_canary(self, alloc_id: str) -> bool:
        return alloc_id in self._placements and self._placements[alloc_id].canary
