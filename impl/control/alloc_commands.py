"""What the agent does for the requests of `alloc exec`, `alloc fs` and `alloc checks`."""

import asyncio
import base64
import json
from typing import Any

from ...formats.assignment import Assignment
from ...formats.errors import InputError
from ...model.status import client_status
from ..cluster.checks import check_results
from ..exec_session import ExecInput, ExecRequest, WindowSize, relay
from .commands import Commands
from .server import Conversation, line_of
from .targets import of_job, task_in


class AllocCommands(Commands):
    async def do_alloc_find(self, name: str, by_job: bool, namespace: str | None = None) -> object:
        held = of_job(name, namespace, self._agent.held) if by_job else self._find(name, namespace)
        return {
            "alloc": self._placed(held.id, None).id,
            "finished": client_status(held.entry).is_terminal,
        }

    async def do_alloc_checks(self, alloc: str, namespace: str | None = None) -> object:
        return check_results(self._site.host, self._placed(alloc, namespace))

    async def do_alloc_exec(
        self,
        alloc: str,
        task: str | None,
        argv: list[Any],  # Pydantic refuses text that is not UTF-8, as a file's name may be.
        tty: bool,
        size: tuple[int, int] | None,
        namespace: str | None = None,
    ) -> object:
        assignment = self._placed(alloc, namespace)
        name = task_in(assignment, task)
        request = ExecRequest(list(map(str, argv)), tty, WindowSize.of(*size) if size else None)

        async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            caller = _LocalCaller(reader, writer)
            async with self._site.host.exec_session(assignment, name, request) as session:
                await caller.send({"result": None})
                await relay(session, caller)

        return Conversation(converse)

    def _placed(self, alloc: str, namespace: str | None) -> Assignment:
        held = self._find(alloc, namespace)
        if held.assignment is None:
            raise InputError(f"allocation {held.id[:8]} has been collected, with its files")
        return held.assignment


class _LocalCaller:
    """A line of JSON for each frame."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    async def receive(self) -> ExecInput:
        if not (line := await self._reader.readline()).endswith(b"\n"):
            raise ConnectionError("the caller has gone")
        match json.loads(line):
            case {"stdin": {"data": str(data)}}:
                return ExecInput(base64.b64decode(data))
            case {"stdin": {"close": True}}:
                return ExecInput(is_last=True)
            case {"tty_size": {"height": int(height), "width": int(width)}}:
                return ExecInput(size=WindowSize.of(height, width))
        return ExecInput()

    async def send(self, frame: dict[str, Any]) -> None:
        self._writer.write(line_of(frame))
        await self._writer.drain()
