"""Creates a container, and finds one whose create was never answered.

An engine goes on with a create whose caller has gone, and lists the container only once it is
made. No call tells whether that is still to come, so only looking again can find it.
"""

import asyncio
import contextlib
import time
from http import HTTPStatus
from pathlib import Path
from typing import Any

from ...threads import Background
from .engine import Engine
from .errors import EngineError, EngineRefusal

RUN_LABEL = "allocward.run"  # No two containers are given the same value.
FOLDER = "late-containers"
FIRST_PAUSE, LONGEST_PAUSE = 3.0, 60.0
LOOK_FOR_SECONDS = 24 * 3600


async def create_named(engine: Engine, name: str, body: dict[str, Any]) -> str:
    """Returns the ID. Whoever has the name already is left alone."""
    try:
        return await engine.create(name, body)
    except EngineRefusal as refusal:
        if refusal.status != HTTPStatus.CONFLICT and "already in use" not in str(refusal):
            raise
    return await engine.create(f"{body['Labels'][RUN_LABEL][:8]}-{name}", body)


async def remove_run(engine: Engine, run: str) -> bool:
    """Whether there was a container with this label."""
    found = await engine.labelled({RUN_LABEL: run})
    for container in found:
        await engine.remove(container)
    return bool(found)


class LateContainers:
    """Each that is looked for has an empty file, named after its label, for the next agent."""

    def __init__(self, data_dir: Path, engine: Engine) -> None:
        self._folder, self._engine, self._searches = data_dir / FOLDER, engine, Background()

    def resume(self) -> None:
        for note in self._folder.glob("*"):
            self._searches.start(self._look_for(note, note.stat().st_mtime))

    async def close(self) -> None:
        await self._searches.close()

    async def remove(self, engine: Engine, run: str) -> None:
        """Now, or else whenever it appears. Raises EngineError."""
        if await remove_run(engine, run):
            return
        await asyncio.sleep(FIRST_PAUSE)
        if await remove_run(engine, run):
            return
        with contextlib.suppress(OSError):  # A full disk must not keep the task from ending.
            self._folder.mkdir(0o700, exist_ok=True)
            (self._folder / run).touch()
        self._searches.start(self._look_for(self._folder / run, time.time()))

    async def _look_for(self, note: Path, since: float) -> None:
        pause = FIRST_PAUSE
        while True:
            with contextlib.suppress(EngineError):
                found = await remove_run(self._engine, note.name)
                if found or time.time() > since + LOOK_FOR_SECONDS:
                    break
            await asyncio.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE)
        with contextlib.suppress(OSError):
            note.unlink()
