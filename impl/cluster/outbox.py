"""What the servers should know of this node's allocations and services, sent until they do.

A report holds an allocation's whole state and replaces the one before, so only the newest is kept,
and one batch is in flight at a time. Services go first: a task that is reported dead has none left.
"""

import asyncio
import itertools
import logging
import time
from collections.abc import Callable, Collection

from .answers import IndexedAnswer
from .servers import CallRefused, Servers, together
from .wire import Message

BATCH = 200
DOUBT_SECONDS = 3600
SERVICE_RETRY_SECONDS = 10
_VERDICT = "DeploymentStatus"

log = logging.getLogger("allocward")


class Outbox:
    def __init__(self, servers: Servers, delivered: Callable[[Message], None]) -> None:
        self._servers, self._delivered = servers, delivered
        self._reports: dict[str, Message] = {}
        self._unsent: dict[str, None] = {}  # In order of arrival.
        # A report whose call failed can still land, after newer ones: a frozen server may wake.
        self._in_doubt: dict[str, tuple[Message, float]] = {}
        self._acknowledged_index = 0
        self._listed_index = 0
        self._services: dict[str, Message] = {}
        self._changed_services: dict[str, Message] = {}
        self._wake = asyncio.Event()

    def report(self, report: Message) -> None:
        earlier = self._reports.get(report["ID"], {})
        if report["ID"] in self._unsent and _VERDICT in earlier:
            report = {_VERDICT: earlier[_VERDICT]} | report
        self._reports[report["ID"]] = report
        self._unsent[report["ID"]] = None
        self._wake.set()

    def withdraw_verdict(self, alloc_id: str) -> None:
        self._reports.get(alloc_id, {}).pop(_VERDICT, None)

    def register(self, service: Message) -> None:
        self._services[service["ID"]] = service
        self._service_changed(service)

    def deregister(self, service: Message) -> None:
        self._services.pop(service["ID"], None)
        self._service_changed(service)

    def holds(self, service_id: str) -> bool:
        return service_id in self._services

    async def remove_stray(self, service_id: str, namespace: str) -> bool:
        """Withdraw a service that we do not hold. Returns whether the servers had it."""
        try:
            return await self._delete(service_id, namespace)
        finally:
            if held := self._services.get(service_id):  # Its task has started meanwhile.
                self.register(dict(held))  # A copy, so that a call under way does not count for it.

    def listed(self, index: int, alloc_ids: Collection[str]) -> None:
        """Take note of the servers' list, and let go of sent reports that they have no use for."""
        self._listed_index = index
        for alloc_id in self._reports.keys() - alloc_ids - self._unsent.keys():
            del self._reports[alloc_id]
            self._in_doubt.pop(alloc_id, None)
        self._wake.set()

    async def run(self) -> None:
        """Send everything, since the servers may have forgotten or overwritten it, then changes."""
        self._unsent |= dict.fromkeys(self._reports)
        self._changed_services |= self._services
        while True:
            self._wake.clear()
            someone_else_wrote = self._listed_index > self._acknowledged_index
            batch = list(itertools.islice(self._unsent, BATCH))
            if batch or someone_else_wrote:
                batch += self._maybe_overwritten().difference(batch)
            # Taken before the services, so that no report overtakes a change that came before it.
            reports = [self._reports[alloc_id] for alloc_id in batch]
            await self._send_services()
            if reports:
                await self._send_reports(reports)
            else:
                await self._wake.wait()

    def _maybe_overwritten(self) -> set[str]:
        now = time.monotonic()
        self._in_doubt = {key: each for key, each in self._in_doubt.items() if each[1] > now}
        doubts = self._in_doubt.items()
        return {key for key, (report, _) in doubts if self._reports.get(key, report) != report}

    async def _send_reports(self, reports: list[Message]) -> None:
        try:
            answer = await self._servers.call("Node.UpdateAlloc", Alloc=reports)
        except BaseException:
            for report in reports:
                oldest, _ = self._in_doubt.get(report["ID"], (report, 0))
                self._in_doubt[report["ID"]] = oldest, time.monotonic() + DOUBT_SECONDS
            raise
        self._acknowledged_index = self._listed_index = IndexedAnswer.model_validate(answer).index
        for report in reports:
            if self._reports.get(report["ID"]) is report:
                self._unsent.pop(report["ID"], None)
                # Servers keep a verdict. Repeated, it would count for the next deployment too.
                report.pop(_VERDICT, None)
                self._delivered(report)

    def _service_changed(self, service: Message) -> None:
        self._changed_services[service["ID"]] = service
        self._wake.set()

    async def _send_services(self) -> None:
        changes = list(self._changed_services.values())
        for start in range(0, len(changes), BATCH):
            await together(*map(self._send_service, changes[start : start + BATCH]))

    async def _send_service(self, service: Message) -> None:
        key = service["ID"]
        wanted = self._services.get(key)
        try:
            if wanted:
                await self._servers.call("ServiceRegistration.Upsert", Services=[wanted])
            else:
                await self._delete(key, service["Namespace"])
        except CallRefused as refusal:
            log.warning("the servers refuse service %r: %s", service["ServiceName"], refusal)
            # Later, so that it holds up no report.
            loop = asyncio.get_running_loop()
            loop.call_later(SERVICE_RETRY_SECONDS, self._service_changed, service)
        if self._services.get(key) is wanted:
            del self._changed_services[key]

    async def _delete(self, service_id: str, namespace: str) -> bool:
        try:
            await self._servers.call(
                "ServiceRegistration.DeleteByID", ID=service_id, Namespace=namespace
            )
        except CallRefused as refusal:
            if "registration not found" not in str(refusal):
                raise
            return False
        return True
