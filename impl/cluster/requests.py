"""What the servers ask of this node on behalf of a user, whose rights they have already checked."""

import asyncio
import contextlib
import time
from collections.abc import Iterable

from ...formats.assignment import Assignment
from ...formats.errors import InputError
from ...formats.signals import signal_name
from ...model.events import Event, On
from .. import fingerprint
from ..plane import Site
from ..ports import Usage
from .checks import check_results
from .host_stats import host_stats
from .log_stream import stream_log
from .wire import CALL, STREAMING, Channel, Message
from .yamux import Stream

_NO_EXEC = "allocward nodes do not support `alloc exec` or `action`: log in to the node"
_NO_FILES = "allocward nodes do not support `alloc fs`: use `alloc logs`, or read the node's disk"
_REFUSALS = {
    "Allocations.Exec": _NO_EXEC,
    "FileSystem.List": _NO_FILES,
    "FileSystem.Stat": _NO_FILES,
    "FileSystem.Stream": _NO_FILES,
}


class Requests:
    """An `InputError` goes back to Nomad's command, which prints it."""

    def __init__(self, site: Site) -> None:
        self._agent, self._host, self._data_dir = site.agent, site.host, site.data_dir
        resources = fingerprint.resources(site.data_dir)
        self._core_mhz = resources.cpu_mhz / resources.cores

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
            answer = await self._answer(header.get("ServiceMethod", ""), request)
        except (InputError, OSError) as refusal:
            error = str(refusal)
        await channel.send(header | {"Error": error}, answer)

    async def _answer(self, method: str, request: Message) -> Message:
        match method:
            case "ClientStats.Stats":
                return {"HostStats": await host_stats(self._data_dir, self._core_mhz)}
            case "Allocations.Stats":
                return {"Stats": self._stats(request)}
            case "Allocations.Checks":
                return {"Results": check_results(self._host, self._assignment(request))}
            case "Allocations.Signal":
                name = signal_name(request.get("Signal") or "SIGKILL")
                await self._post(request, Event(On.SIGNAL, request.get("Task") or None, text=name))
            case "Allocations.Restart":
                await self._post(request, _restart(request))
            case "Allocations.GarbageCollect":
                await self._post(request, Event(On.COLLECT))
            case "Allocations.GarbageCollectAll":
                self._agent.broadcast(Event(On.COLLECT))
            case _:
                raise InputError(_refusal(method))
        return {}

    async def _serve_stream(self, channel: Channel) -> None:
        method = (await channel.receive()).get("Method", "")
        await channel.send({"Error": ""})
        request = await channel.receive()
        try:
            if method != "FileSystem.Logs":
                raise InputError(_refusal(method))
            alloc_id = self._log_owner(request)
            await stream_log(channel, self._data_dir, request, lambda: alloc_id in self._agent.held)
        except (InputError, OSError) as refusal:
            await channel.send({"Error": {"Message": str(refusal), "Code": 400}})

    def _log_owner(self, request: Message) -> str:
        name = request.get("Task") or ""
        assignment = self._assignment(request, name)
        if request.get("LogType") not in ("stdout", "stderr"):
            raise InputError("the log's type must be stdout or stderr")
        if assignment.group.task(name).logs.disabled:
            raise InputError(f"the job disables the logs of task {name!r}")
        return assignment.id

    def _assignment(self, request: Message, task: str | None = None) -> Assignment:
        held = self._agent.held.get(request.get("AllocID", ""))
        if held is None or held.assignment is None:
            # Nomad knows this error by its first words.
            raise InputError(f'Unknown allocation "{request.get("AllocID")}"')
        names = [each.name for each in held.assignment.group.tasks]
        if task is not None and task not in names:
            raise InputError(f"the allocation has no task {task!r}, only {', '.join(names)}")
        return held.assignment

    async def _post(self, request: Message, event: Event) -> None:
        replies: asyncio.Queue[str | None] = asyncio.Queue()
        self._agent.post(self._assignment(request, event.task).id, event, replies.put_nowait)
        if refusal := await replies.get():
            raise InputError(refusal)

    def _stats(self, request: Message) -> Message:
        """An allocation that was collected here uses nothing, which is no error."""
        only = request.get("Task") or None
        usages = self._host.usage(request.get("AllocID", ""))
        usages = {task: usage for task, usage in usages.items() if only in (None, task)}
        tasks = {task: self._measured([usage]) for task, usage in usages.items()}
        return self._measured(usages.values()) | {"Tasks": tasks}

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


def _restart(request: Message) -> Event:
    if request.get("AllTasks"):
        return Event(On.RESTART_ALL)
    return Event(On.RESTART, request.get("TaskName") or None)


def _refusal(method: str) -> str:
    return _REFUSALS.get(method, f"allocward nodes do not support {method}")
