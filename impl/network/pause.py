"""Pause containers: an engine lets a container join only the namespace of another container."""

import asyncio
import os
from collections.abc import Callable
from pathlib import Path

from ...formats.node_offers import DockerOptions
from ..drivers.docker.creates import RUN_LABEL, LateContainers, create_named, remove_run
from ..drivers.docker.engine import Engine
from .programs import NetworkError

# Not Nomad's label, since its client removes the containers with that one that it does not know.
_LABEL = "allocward.pause_of"
_GO_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "armv7l": "arm"}


class PauseContainers:
    def __init__(self, data_dir: Path, options: DockerOptions) -> None:
        machine = os.uname().machine
        nomads = f"gcr.io/google_containers/pause-{_GO_ARCHITECTURES.get(machine, machine)}:3.1"
        self._image, self._engine = options.infra_image or nomads, Engine(options.endpoint)
        self._late = LateContainers(data_dir, self._engine)

    async def close(self) -> None:
        await self._late.close()
        await self._engine.close()

    async def fetch_image(self, waiting_for: Callable[[str], None]) -> None:
        waiting_for("the Docker engine")
        if await self._engine.image_id(self._image) is None:
            waiting_for(f"the pull of the pause image {self._image}")
            try:
                await self._engine.pull(self._image)
            except OSError as error:
                raise NetworkError(f"cannot pull the pause image {self._image}: {error}") from None

    async def start(self, alloc_id: str, run: str, hostname: str) -> tuple[str, int]:
        """Returns its ID and PID. The engine never restarts it: it would have a bare namespace."""
        body = {
            "Image": self._image,
            "Hostname": hostname,
            "Labels": {_LABEL: alloc_id, RUN_LABEL: run},
            "HostConfig": {"NetworkMode": "none"},
        }
        creation = asyncio.create_task(create_named(self._engine, f"nomad_init_{alloc_id}", body))
        try:
            container = await asyncio.shield(creation)
        finally:  # The engine goes on when the call is cut short, and a removal would be too early.
            await asyncio.gather(creation, return_exceptions=True)
        await self._engine.start(container)
        state = (await self._engine.inspect(container) or {}).get("State") or {}
        if not state.get("Running"):
            raise NetworkError(f"the pause container, of the image {self._image}, ended at once")
        return container, state["Pid"]

    async def remove(self, run: str, *, may_come_late: bool) -> None:
        if may_come_late:
            await self._late.remove(self._engine, run)
        else:
            await remove_run(self._engine, run)
