"""Nomad's native services: the registrations that stand for a task's or a group's."""

import asyncio
import itertools
import logging
from collections.abc import Collection, Iterable
from pathlib import Path

from ...formats.assignment import Assignment, NodeInfo
from ...formats.phrases import counted
from ..prepare.layout import alloc_dir
from ..prepare.registrations import registration_id, registration_keys, registrations, scope_of
from ..retries import Retries
from .answers import ListedServices
from .outbox import Outbox
from .rights import DENIED
from .servers import CallRefused, Servers
from .wire import Message

STRAYS_AFTER = 3.0  # By then, a new agent has found its tasks and registered theirs again.

log = logging.getLogger("allocward")


class Services:
    def __init__(self, servers: Servers, outbox: Outbox, node: NodeInfo, data_dir: Path) -> None:
        self._servers, self._outbox, self._node, self._data_dir = servers, outbox, node, data_dir
        self._registered: dict[str, dict[str | None, list[Message]]] = {}
        self._retries = Retries("services")
        self._probed: set[str] = set()
        self._listed_index = 0

    def register(self, assignment: Assignment, task: str | None, canary: bool) -> None:
        what = f"register {scope_of(assignment, task)}"
        self._retries.run(what, lambda: self._register(assignment, task, canary))

    def _register(self, assignment: Assignment, task: str | None, canary: bool) -> None:
        scopes = self._registered.setdefault(assignment.id, {})
        before = scopes.get(task, [])
        directory = alloc_dir(self._data_dir, assignment.id)
        scopes[task] = now = registrations(assignment, task, self._node, directory, canary)
        for service in before[len(now) :]:
            self._outbox.deregister(service)
        for service in now:
            if service not in before:
                self._outbox.register(service)

    def refresh(self, assignment: Assignment, canary: bool) -> None:
        """Follow an update in place, or a canary's promotion."""
        for task in list(self._registered.get(assignment.id, ())):
            self.register(assignment, task, canary)

    def deregister(self, assignment: Assignment, task: str | None) -> None:
        """They may have been registered by the agent before this one."""
        self._retries.cancel(f"register {scope_of(assignment, task)}")
        scopes = self._registered.get(assignment.id, {})
        for service in scopes.pop(task, None) or registration_keys(assignment, task):
            self._outbox.deregister(service)
        if not scopes:
            self._registered.pop(assignment.id, None)

    def doubt(self) -> None:
        """The servers may have been rolled back, and so have strays again."""
        self._probed.clear()

    def listed(self, index: int, alloc_ids: Collection[str]) -> None:
        if index < self._listed_index:  # Across a reconnection, nothing else notices a fall.
            self.doubt()
        self._listed_index = index
        self._probed.intersection_update(alloc_ids)

    async def remove_strays(
        self, assignments: Iterable[Assignment], as_placed: Collection[str] = ()
    ) -> None:
        """Withdraw what a crash, or a rollback of the servers, has left for these allocations.

        Those in `as_placed` were never updated in place, so they never had other services.
        """
        await asyncio.sleep(STRAYS_AFTER)
        refused: dict[str, list[str]] = {}
        for assignment in assignments:
            try:
                await self._remove_strays_of(assignment, assignment.id in as_placed)
            except CallRefused as refusal:
                refused.setdefault(str(refusal), []).append(assignment.id)
        for cause, alloc_ids in refused.items():
            log.warning(
                "the servers refuse to remove stray services of %s, such as %s: %s; "
                "`nomad service delete` removes one",
                counted(len(alloc_ids), "allocation"),
                alloc_ids[0],
                cause,
            )

    async def _remove_strays_of(self, assignment: Assignment, as_placed: bool) -> None:
        try:
            answer = await self._servers.call(
                "Alloc.GetServiceRegistrations",
                AllocID=assignment.id,
                Namespace=assignment.job.namespace,
            )
        except CallRefused as refusal:
            if DENIED not in str(refusal):
                raise
            # Each probe is a write to the servers' log, and an error in their output if it misses.
            if assignment.id not in self._probed:
                for task in (None, *(task.name for task in assignment.group.tasks)):
                    await self._remove_unlisted(assignment, task, as_placed)
                self._probed.add(assignment.id)
            return
        for service in ListedServices.model_validate(answer).services:
            if not self._outbox.holds(service.id):
                await self._outbox.remove_stray(service.id, service.namespace)

    async def _remove_unlisted(
        self, assignment: Assignment, task: str | None, as_placed: bool
    ) -> None:
        """Under ACLs, later servers show a node no services, but we know what IDs ours get."""
        count = len(registration_keys(assignment, task))
        for position in range(count) if as_placed else itertools.count():
            service_id = registration_id(assignment, task, position)
            if not self._outbox.holds(service_id):
                found = await self._outbox.remove_stray(service_id, assignment.job.namespace)
                if not found and position >= count:  # An earlier version may have had more.
                    return
