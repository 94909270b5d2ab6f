"""What templates read on a joined node: blocking queries, under the tasks' own identities."""

import asyncio
import random
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from ...formats.job_parts import SECOND
from ...formats.templates.queries import DataQuery, DataRow
from ..templates.data import DataAnswer, TaskReader
from ..threads import Background
from .servers import CALL_SECONDS, CallFailed, CallRefused, Servers
from .wire import Message

POLL_SECONDS = 60
FIRST_PAUSE, LONGEST_PAUSE = 0.05, 2.0

# Go leaves out a field that is empty.
_SERVICE = dict.fromkeys(("ID", "ServiceName", "Namespace", "NodeID", "Datacenter", "JobID"), "")
_SERVICE_ZEROS: Message = _SERVICE | {"AllocID": "", "Address": "", "Port": 0, "Tags": ()}
_STAMPS = dict.fromkeys(("CreateIndex", "ModifyIndex", "CreateTime", "ModifyTime"), 0)
_VARIABLE_ZEROS: Message = {"Namespace": "", "Path": ""} | _STAMPS


class _PollKey(NamedTuple):
    query: DataQuery  # with its namespace and region
    rights: tuple[str, ...]  # Only tasks whose identities have the same rights share an answer.


@dataclass(slots=True)
class _Poll:
    readers: dict[tuple[str, str], TaskReader] = field(default_factory=dict)
    answer: DataAnswer = field(default_factory=DataAnswer)
    job: asyncio.Task[None] | None = None


class ServersData:
    """An answer stands for as long as the servers give no other."""

    def __init__(self, servers: Servers) -> None:
        self._servers, self._jobs = servers, Background()
        self._identities: dict[str, dict[str, str]] = {}  # by allocation, then by task
        self._polls: dict[_PollKey, _Poll] = {}
        self._followed: dict[tuple[str, str], set[_PollKey]] = {}

    async def close(self) -> None:
        await self._jobs.close()

    def take_identities(self, sent: Message) -> None:
        """From each copy of an allocation. They are never stored."""
        self._identities[sent.get("ID", "")] = sent.get("SignedIdentities") or {}

    def listed(self, alloc_ids: Collection[str]) -> None:
        for alloc_id in self._identities.keys() - alloc_ids:
            del self._identities[alloc_id]

    def follow(self, reader: TaskReader, queries: Collection[DataQuery]) -> None:
        keys = {self._key(reader, query) for query in queries}
        for key in self._followed.pop(reader.key, set()) - keys:
            poll = self._polls[key]
            del poll.readers[reader.key]
            if not poll.readers and poll.job:
                poll.job.cancel()
                del self._polls[key]
        for key in keys:
            poll = self._polls.setdefault(key, _Poll())
            poll.readers[reader.key] = reader
            poll.job = poll.job or self._jobs.start(self._keep_polling(key.query, poll))
        if keys:
            self._followed[reader.key] = keys

    def answer(self, reader: TaskReader, query: DataQuery) -> DataAnswer:
        return self._polls[self._key(reader, query)].answer

    def _key(self, reader: TaskReader, query: DataQuery) -> _PollKey:
        """A policy can be given to a job, a group or a task. Any task may read services."""
        job, region = reader.assignment.job, query.region or self._servers.cluster.region
        query = query._replace(namespace=query.namespace or job.namespace, region=region)
        if query.kind in ("service", "services"):
            return _PollKey(query, ())
        return _PollKey(query, (job.namespace, job.id, reader.assignment.group_name, reader.task))

    async def _keep_polling(self, query: DataQuery, poll: _Poll) -> None:
        index, pause = 0, FIRST_PAUSE
        while True:
            try:
                sent = await self._ask_as_any(query, index, poll)
                index, answer = max(sent.get("Index") or 0, 1), DataAnswer(_rows(query, sent))
            except CallRefused as refusal:
                answer = poll.answer._replace(fault=f"the servers refuse: {refusal}")
            except CallFailed:  # The link says so in the log, and it passes by itself.
                index, answer = 0, poll.answer
            except (LookupError, TypeError, AttributeError):
                answer = poll.answer._replace(fault="the servers' answer cannot be read")
            index = 0 if answer.fault else index
            if answer != poll.answer:
                poll.answer = answer
                for reader in poll.readers.values():
                    reader.wake()
            pause = FIRST_PAUSE if index else min(pause * 2, LONGEST_PAUSE)
            await asyncio.sleep(random.uniform(pause / 2, pause))

    async def _ask_as_any(self, query: DataQuery, index: int, poll: _Poll) -> Message:
        """The identity of an allocation that the servers have stopped is refused, so try each."""
        failure = CallFailed("the servers have yet to send the task's identity")
        for alloc_id, task in reversed(list(poll.readers)):
            if token := self._identities.get(alloc_id, {}).get(task):
                try:
                    return await self._ask(query, index, token)
                except CallRefused as refusal:
                    failure = refusal
        raise failure

    async def _ask(self, query: DataQuery, index: int, token: str) -> Message:
        """Without `AllowStale`, so that no server which lags can take a change back."""
        method, subject = {
            "service": ("ServiceRegistration.GetService", "ServiceName"),
            "services": ("ServiceRegistration.List", "Prefix"),
            "variable": ("Variables.Read", "Path"),
            "variables": ("Variables.List", "Prefix"),
        }[query.kind]
        return await self._servers.call(
            method,
            POLL_SECONDS + CALL_SECONDS,
            AuthToken=token,
            Region=query.region,
            Namespace=query.namespace,
            MinQueryIndex=index,
            MaxQueryTime=POLL_SECONDS * SECOND,
            **{subject: query.name},
        )


def _rows(query: DataQuery, sent: Message) -> list[DataRow]:
    """In a fixed order, so that the same data compares as equal."""
    if query.kind == "service":
        rows = [_filled(_SERVICE_ZEROS, row) for row in sent.get("Services") or ()]
        return sorted(rows, key=lambda row: row["ID"])
    if query.kind == "services":
        stubs = (row for group in sent.get("Services") or () for row in group.get("Services") or ())
        named = sorted((row["ServiceName"], sorted(row.get("Tags") or ())) for row in stubs)
        return [{"ServiceName": name, "Tags": tags} for name, tags in named]
    if query.kind == "variables":
        return [_filled(_VARIABLE_ZEROS, row) for row in sent.get("Data") or ()]
    return [_filled(_VARIABLE_ZEROS | {"Items": {}}, sent["Data"])] if sent.get("Data") else []


def _filled(zeros: Message, row: Message) -> DataRow:
    return {key: row.get(key) or zero for key, zero in zeros.items()}
