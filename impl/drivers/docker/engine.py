"""The client of a Docker engine. aiodocker is imported, and the engine dialled, at the first call.

No call that changes anything is repeated. One that fails raises an `EngineError`.
"""

import asyncio
import contextlib
import os
import re
from collections.abc import AsyncIterator, Mapping
from typing import TYPE_CHECKING, Any, BinaryIO

from .errors import EngineRefusal, NoEngineAnswer, NotInEngine

if TYPE_CHECKING:
    from aiodocker import Docker
    from aiohttp import StreamReader

USUAL_ENDPOINT = "unix:///var/run/docker.sock"
VERSION_PATIENCE, PATIENCE = 5.0, 20.0
LONG_PATIENCE = 120.0  # for what makes or removes file systems and networks

_NO_CONNECTION = 900  # aiodocker's status
_GATEWAY_ERRORS = (502, 503, 504)  # from a proxy, which cannot know what the engine did


class Engine:
    def __init__(self, endpoint: str = "") -> None:
        self.endpoint = endpoint or os.environ.get("DOCKER_HOST") or USUAL_ENDPOINT
        self._docker: Docker | None = None

    async def close(self) -> None:
        if docker := self._docker:
            self._docker = None
            await docker.close()

    async def version(self) -> str:
        async with self._call(VERSION_PATIENCE) as docker:
            return str((await docker.version())["Version"])

    async def info(self) -> dict[str, Any]:
        async with self._call(VERSION_PATIENCE) as docker:
            return dict(await docker.system.info())

    async def bridge_gateway(self) -> str | None:
        """The host's address on the engine's own bridge, if it has one."""
        async with self._call(VERSION_PATIENCE) as docker:
            for network in await docker.networks.list():
                if network["Name"] == "bridge" and (ranges := network["IPAM"].get("Config")):
                    return str(ranges[0].get("Gateway") or "")
        return None

    async def image_id(self, image: str) -> str | None:
        with contextlib.suppress(NotInEngine):
            async with self._call() as docker:
                return str((await docker.images.inspect(image))["Id"])
        return None

    async def pull(self, image: str, auth: Mapping[str, str] | None = None) -> None:
        """It has no timeout: the caller has a deadline, and cancels."""
        async with self._call(None) as docker:
            name = _with_registry(image) if auth else image  # aiodocker takes the server from it.
            async for _ in docker.images.pull(name, auth=auth, stream=True):
                pass

    async def load(self, archive: BinaryIO) -> None:
        """As `pull`, from what `docker save` wrote."""
        async with self._call(None) as docker:
            await docker.images.import_image(archive)

    async def create(self, name: str, body: dict[str, Any]) -> str:
        """Returns the ID."""
        async with self._call(LONG_PATIENCE) as docker:
            return (await docker.containers.create(body, name=name)).id

    async def start(self, container: str) -> None:
        async with self._call(LONG_PATIENCE) as docker:
            await docker.containers.container(container).start()

    async def inspect(self, container: str) -> dict[str, Any] | None:
        """None if there is no such container."""
        with contextlib.suppress(NotInEngine):
            async with self._call() as docker:
                return await docker.containers.container(container).show()
        return None

    async def labelled(self, labels: Mapping[str, str]) -> list[str]:
        """The IDs of the containers, in any state, that have all of these labels."""
        wanted = {"label": [f"{name}={value}" for name, value in labels.items()]}
        async with self._call() as docker:
            return [each.id for each in await docker.containers.list(all=True, filters=wanted)]

    async def wait(self, container: str) -> None:
        """Until it does not run, however long that takes."""
        with contextlib.suppress(NotInEngine):
            async with self._call(None) as docker:
                await docker.containers.container(container).wait()

    async def kill(self, container: str, signal: str) -> None:
        async with self._call() as docker:
            await docker.containers.container(container).kill(signal=signal)

    async def remove(self, container: str) -> None:
        """Even if it runs, and with its anonymous volumes. One that is gone is no error."""
        with contextlib.suppress(NotInEngine):
            async with self._call(LONG_PATIENCE) as docker:
                await docker.containers.container(container).delete(force=True, v=True)

    async def stats(self, container: str) -> dict[str, Any]:
        async with self._call() as docker:
            samples = await docker.containers.container(container).stats(stream=False)
            return dict(samples[0])

    @contextlib.asynccontextmanager
    async def logs(self, container: str, since: int, follow: bool) -> AsyncIterator["StreamReader"]:
        """The raw stream. aiodocker's own reader hides which stream a line is of, and a break."""
        path, seconds = f"containers/{container}/logs", None if follow else LONG_PATIENCE
        query = {"stdout": 1, "stderr": 1, "timestamps": 1, "since": since, "follow": int(follow)}
        async with self._call(seconds) as docker, docker._query(path, params=query) as response:
            with contextlib.closing(response):
                yield response.content

    @contextlib.asynccontextmanager
    async def _call(self, seconds: float | None = PATIENCE) -> AsyncIterator["Docker"]:
        import aiodocker
        import aiohttp

        silent = f"the Docker engine at {self.endpoint} does not answer"
        try:
            if self._docker is None:
                self._docker = aiodocker.Docker(self.endpoint)
                self._docker.connector._limit = 0  # Each container keeps two connections open.
        except (ValueError, OSError, ImportError) as error:
            message = f"cannot use {self.endpoint} as a Docker engine's address: {error}"
            raise NoEngineAnswer(message, was_sent=False) from None
        try:
            async with asyncio.timeout(seconds):
                yield self._docker
        except aiodocker.DockerError as error:
            if isinstance(cause := error.__context__, aiohttp.ClientConnectorError):
                why = os.strerror(cause.errno) if cause.errno and cause.errno > 0 else cause
                raise NoEngineAnswer(f"{silent}: {why}", was_sent=False) from None
            if error.status in (_NO_CONNECTION, *_GATEWAY_ERRORS):
                raise NoEngineAnswer(f"{silent}: the connection was lost") from None
            kind = NotInEngine if error.status == 404 else EngineRefusal
            raise kind(error.message.strip(), error.status) from None
        except TimeoutError:
            raise NoEngineAnswer(f"{silent} in time") from None
        except (aiohttp.ClientError, ConnectionError, EOFError):
            raise NoEngineAnswer(f"{silent}: the connection was lost") from None
        except (ValueError, LookupError, TypeError):
            raise NoEngineAnswer(f"{silent} as Docker's API says") from None


def _with_registry(image: str) -> str:
    return image if re.match(r"([^/]*[.:][^/]*|localhost)/", image) else f"docker.io/{image}"
