"""Pause containers: an engine lets a container join only the namespace of another container."""

import asyncio
import os
import uuid
from collections.abc import Callable
from typing import Any

from ...formats.node_offers import DockerOptions
from ..drivers.docker.engine import Engine
from ..drivers.docker.errors import EngineRefusal
from .programs import NetworkError

# Not Nomad's label, since its client removes the containers with that one that it does not know.
_LABEL = "allocward.pause_of"
_LATE_CREATE_SECONDS = 3.0
_GO_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "armv7l": "arm"}


class PauseContainers:
    def __init__(self, options: DockerOptions) -> None:
        machine = os.uname().machine
        nomads = f"gcr.io/google_containers/pause-{_GO_ARCHITECTURES.get(machine, machine)}:3.1"
        self._image, self._engine = options.infra_image or nomads, Engine(options.endpoint)

    async def close(self) -> None:
        await self._engine.close()

    async def fetch_image(self, waiting_for: Callable[[str], None]) -> None:
        waiting_for("the Docker engine")
        if await self._engine.image_id(self._image) is None:
            waiting_for(f"the pull of the pause image {self._image}")
            try:
                await self._engine.pull(self._image)
            except OSError as error:
                raise NetworkError(f"cannot pull the pause image {self._image}: {error}") from None

    async def start(self, alloc_id: str, hostname: str) -> tuple[str, int]:
        """Returns its ID and PID. The engine never restarts it: it would have a bare namespace."""
        body = {
            "Image": self._image,
            "Hostname": hostname,
            "Labels": {_LABEL: alloc_id},
            "HostConfig": {"NetworkMode": "none"},
        }
        creation = asyncio.create_task(self._create(f"nomad_init_{alloc_id}", body))
        try:
            container = await asyncio.shield(creation)
        finally:  # The engine goes on when the call is cut short, and a removal would be too early.
            await asyncio.gather(creation, return_exceptions=True)
        await self._engine.start(container)
        state = (await self._engine.inspect(container) or {}).get("State") or {}
        if not state.get("Running"):
            raise NetworkError(f"the pause container, of the image {self._image}, ended at once")
        return container, state["Pid"]

    async def remove(self, alloc_id: str, *, may_come_late: bool) -> None:
        """One that an agent asked for as it died is listed only once the engine has made it."""
        if may_come_late and not await self._engine.labelled({_LABEL: alloc_id}):
            await asyncio.sleep(_LATE_CREATE_SECONDS)
        for container in await self._engine.labelled({_LABEL: alloc_id}):
            await self._engine.remove(container)

    async def _create(self, name: str, body: dict[str, Any]) -> str:
        try:
            return await self._engine.create(name, body)
        except EngineRefusal as refusal:
            if "already in use" not in str(refusal):
                raise
        return await self._engine.create(f"{name}-{uuid.uuid4().hex[:8]}", body)
