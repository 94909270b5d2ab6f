"""Keeps the node's `driver.docker` attributes true, as the engine comes and goes."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable, MutableMapping

from ..formats.job import Job

SECONDS_BETWEEN_LOOKS = 5.0
_PREFIX = "driver.docker"

log = logging.getLogger("allocward")


class EngineWatch:
    """It dials nothing before `begin`. `describe` raises OSError if the engine does not answer."""

    def __init__(
        self,
        attributes: MutableMapping[str, str],
        describe: Callable[[], Awaitable[dict[str, str]]],
    ) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self._attributes, self._describe = attributes, describe
        self._found: dict[str, str] | None = None
        self._looking: asyncio.Task[None] | None = None

    async def begin(self) -> None:
        """Returns after a look, and goes on looking."""
        self._looking = self._looking or asyncio.create_task(self._keep_looking())
        await self._look()

    async def begin_for(self, jobs: Iterable[Job]) -> None:
        """Only if one of them names such an attribute, in a constraint or anywhere else."""
        if any(_PREFIX in job.to_json() for job in jobs):
            await self.begin()

    async def close(self) -> None:
        if self._looking:
            self._looking.cancel()
            await asyncio.wait([self._looking])

    async def _keep_looking(self) -> None:
        while True:
            await asyncio.sleep(SECONDS_BETWEEN_LOOKS)
            await self._look()

    async def _look(self) -> None:
        try:
            found = await self._describe()
        except OSError as error:
            found = {}
            if found != self._found:
                log.warning("%s; the node has no docker driver until it does", error)
        if found != self._found:
            if found:
                log.info(
                    "the node has the docker driver, on engine %s", found[f"{_PREFIX}.version"]
                )
            for name in (self._found or {}).keys() - found.keys():
                del self._attributes[name]
            self._attributes.update(found)
            self._found = found
            self.on_change()
