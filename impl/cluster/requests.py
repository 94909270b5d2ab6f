"""What the servers ask of this node on behalf of a user, and the right that each request takes."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Generic, NamedTuple, TypeVar

from ...formats.acl_policy import Right
from ...formats.assignment import Assignment
from ...formats.errors import InputError
from ...formats.signals import signal_name
from ...model.events import Event, On
from .. import fingerprint
from ..alloc_files import AllocFiles
from ..plane import Site
from ..ports import Usage
from ..prepare.isolation import is_isolated
from ..prepare.layout import alloc_dir
from .checks import check_results
from .exec_stream import stream_exec
from .file_stream import list_files, stat_file, stream_file
from .host_stats import host_stats
from .log_stream import stream_log
from .rights import DENIED, grants_of
from .servers import Servers
from .wire import CALL, STREAMING, Channel, Message
from .yamux import Stream

_READ_NODE = Right(("read", "write"), in_namespace=False)
_WRITE_NODE = Right(("write",), in_namespace=False)
_READ_JOB = Right(("read-job",))
_READ_LOGS = Right(("read-logs", "read-fs"))
_READ_FILES = Right(("read-fs",))
_EXEC = Right(("alloc-exec",))
_EXEC_ON_HOST = Right(("alloc-node-exec",))
_LIFECYCLE = Right(("alloc-lifecycle",))
_COLLECT = Right(("submit-job", "gc-allocation"))  # Only late releases have the second.

Handler = TypeVar("Handler")


class Served(NamedTuple, Generic[Handler]):
    """The only way to a handler is `Requests._admit`, which checks the right."""

    right: Right
    handler: Handler
    without_isolation: Right | None = None  # needed as well, for a task that sees the host


class Requests:
    """An `InputError` goes back to Nomad's command, which prints it."""

    def __init__(self, site: Site, servers: Servers, remote_exec: bool) -> None:
        self._servers, self._remote_exec = servers, remote_exec
        self._agent, self._host, self._data_dir = site.agent, site.host, site.data_dir
        resources = fingerprint.resources(site.data_dir)
        self._core_mhz = resources.cpu_mhz / resources.cores
        self.calls: dict[str, Served[Callable[[Message], Awaitable[Message]]]] = {
            "ClientStats.Stats": Served(_READ_NODE, self._host_stats),
            "Allocations.Stats": Served(_READ_JOB, self._stats),
            "Allocations.Checks": Served(_READ_JOB, self._checks),
            "Allocations.Signal": Served(_LIFECYCLE, self._signal),
            "Allocations.Restart": Served(_LIFECYCLE, self._restart),
            "Allocations.GarbageCollect": Served(_COLLECT, self._collect),
            "Allocations.GarbageCollectAll": Served(_WRITE_NODE, self._collect_all),
            "FileSystem.List": Served(_READ_FILES, self._list),
            "FileSystem.Stat": Served(_READ_FILES, self._stat),
        }
        self.streams: dict[str, Served[Callable[[Message, Channel], Awaitable[None]]]] = {
            "FileSystem.Logs": Served(_READ_LOGS, self._logs),
            "FileSystem.Stream": Served(_READ_FILES, self._file),
            "Allocations.Exec": Served(_EXEC, self._exec, _EXEC_ON_HOST),
        }

    async def serve(self, stream: Stream) -> None:
        """Answer one stream that a server opened. Requests hold users' tokens: none is logged."""
        with contextlib.suppress(ConnectionError):
            first = await stream.read()
            channel = Channel(stream, first[1:])
            if first.startswith(STREAMING):
                await self._serve_stream(channel)
            while first.startswith(CALL):
                await self._serve_call(channel)

    async def _serve_call(self, channel: Channel) -> None:
        header, request = await channel.receive(), await channel.receive()
        answer, error = {}, ""
        try:
            handler = await self._admit(self.calls, header.get("ServiceMethod", ""), request)
            answer = await handler(request)
        except (InputError, OSError) as refusal:
            error = str(refusal)
        await channel.send(header | {"Error": error}, answer)

    async def _serve_stream(self, channel: Channel) -> None:
        method = (await channel.receive()).get("Method", "")
        await channel.send({"Error": ""})
        request = await channel.receive()
        try:
            handler = await self._admit(self.streams, method, request)
            await handler(request, channel)
        except (InputError, OSError) as refusal:
            code = 403 if str(refusal).endswith(DENIED) else 400
            await channel.send({"Error": {"Message": str(refusal), "Code": code}})

    async def _admit(
        self, served: Mapping[str, Served[Handler]], method: str, request: Message
    ) -> Handler:
        if method not in served:
            raise InputError(f"allocward nodes do not support {method}")
        right, handler, without_isolation = served[method]
        grants = await grants_of(self._servers, request.get("AuthToken") or "")
        # Looked up after the wait, so that the handler finds the allocation that was judged.
        # The caller's word for the namespace counts only where there is nothing to see or touch.
        assignment = self._find(request)
        namespace = assignment.job.namespace if assignment else request.get("Namespace")
        tasks = assignment.group.tasks if assignment else ()
        on_host = any(task.name == request.get("Task") and not is_isolated(task) for task in tasks)
        for needed in (right, without_isolation if on_host else None):
            if needed and not grants.allow(needed, namespace or "default"):
                raise InputError(f"the token needs {needed}: {DENIED}")
        return handler

    async def _host_stats(self, _: Message) -> Message:
        return {"HostStats": await host_stats(self._data_dir, self._core_mhz)}

    async def _checks(self, request: Message) -> Message:
        return {"Results": check_results(self._host, self._assignment(request))}

    async def _signal(self, request: Message) -> Message:
        name = signal_name(request.get("Signal") or "SIGKILL")
        return await self._post(request, Event(On.SIGNAL, request.get("Task") or None, text=name))

    async def _restart(self, request: Message) -> Message:
        if request.get("AllTasks"):
            return await self._post(request, Event(On.RESTART_ALL))
        return await self._post(request, Event(On.RESTART, request.get("TaskName") or None))

    async def _collect(self, request: Message) -> Message:
        return await self._post(request, Event(On.COLLECT))

    async def _collect_all(self, _: Message) -> Message:
        self._agent.broadcast(Event(On.COLLECT))
        return {}

    async def _logs(self, request: Message, channel: Channel) -> None:
        name = request.get("Task") or ""
        assignment = self._assignment(request, name)
        if request.get("LogType") not in ("stdout", "stderr"):
            raise InputError("the log's type must be stdout or stderr")
        if assignment.group.task(name).logs.disabled:
            raise InputError(f"the job disables the logs of task {name!r}")
        await stream_log(
            channel, self._data_dir, request, lambda: assignment.id in self._agent.held
        )

    async def _list(self, request: Message) -> Message:
        return await list_files(self._files(request), request)

    async def _stat(self, request: Message) -> Message:
        return await stat_file(self._files(request), request)

    async def _file(self, request: Message, channel: Channel) -> None:
        await stream_file(channel, self._files(request), request)

    async def _exec(self, request: Message, channel: Channel) -> None:
        if not self._remote_exec:
            raise InputError(f"the node's configuration has disable_remote_exec: {DENIED}")
        assignment = self._assignment(request, request.get("Task") or "")
        if request.get("Action"):
            raise InputError("allocward nodes do not support `action`: use `alloc exec`")
        await stream_exec(channel, self._host, assignment, request)

    def _files(self, request: Message) -> AllocFiles:
        return AllocFiles(alloc_dir(self._data_dir, self._assignment(request).id))

    def _find(self, request: Message) -> Assignment | None:
        held = self._agent.held.get(request.get("AllocID", ""))
        return held.assignment if held else None

    def _assignment(self, request: Message, task: str | None = None) -> Assignment:
        assignment = self._find(request)
        if assignment is None:
            # Nomad knows this error by its first words.
            raise InputError(f'Unknown allocation "{request.get("AllocID")}"')
        names = [each.name for each in assignment.group.tasks]
        if task is not None and task not in names:
            raise InputError(f"the allocation has no task {task!r}, only {', '.join(names)}")
        return assignment

    async def _post(self, request: Message, event: Event) -> Message:
        replies: asyncio.Queue[str | None] = asyncio.Queue()
        self._agent.post(self._assignment(request, event.task).id, event, replies.put_nowait)
        if refusal := await replies.get():
            raise InputError(refusal)
        return {}

    async def _stats(self, request: Message) -> Message:
        """An allocation that was collected here uses nothing, which is no error."""
        only = request.get("Task") or None
        usages = self._host.usage(request["AllocID"]) if self._find(request) else {}
        usages = {task: usage for task, usage in usages.items() if only in (None, task)}
        tasks = {task: self._measured([usage]) for task, usage in usages.items()}
        return {"Stats": self._measured(usages.values()) | {"Tasks": tasks}}

    def _measured(self, usages: Iterable[Usage]) -> Message:
        percent, memory = 0.0, 0
        for usage in usages:
            percent, memory = percent + usage.cpu_percent, memory + usage.memory_bytes
        cpu = {"Percent": percent, "TotalTicks": percent / 100 * self._core_mhz}
        return {
            "Timestamp": time.time_ns(),
            "ResourceUsage": {
                "CpuStats": cpu | {"Measured": ["Percent"]},
                "MemoryStats": {"RSS": memory, "Measured": ["RSS"]},
            },
        }
