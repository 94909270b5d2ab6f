"""Has the engine get a task's image, when Nomad would."""

import base64
from collections.abc import Callable

from ....formats.docker_config import DockerConfig, RegistryAuth
from ...prepare.confined import Confined
from ...prepare.errors import DRIVER_FAILURE, PrepareError, StepFailed, reason
from .engine import Engine
from .errors import EngineError


async def fetch_image(
    engine: Engine, config: DockerConfig, files: Confined, tell: Callable[[str], None]
) -> None:
    """Raises PrepareError."""
    image, auth = config.image, config.auth
    try:
        is_there = await engine.image_id(image)
        if is_there and not config.force_pull and not _is_latest(image):
            return
        if config.load:
            await _load(engine, config, files)
        else:
            tell("Downloading image")
            await engine.pull(image, _credentials(auth))
    except EngineError as error:
        message = f"Failed to {'load' if config.load else 'pull'} `{image}`: "
        raise PrepareError(message + _without(auth, reason(error)), True, DRIVER_FAILURE) from None


def _is_latest(image: str) -> bool:
    return image.rpartition("/")[2].partition(":")[2] in ("", "latest")


async def _load(engine: Engine, config: DockerConfig, files: Confined) -> None:
    try:
        archive = files.open(files.checked(f"local/{config.load}", config.load))
    except (OSError, StepFailed) as error:
        message = f'cannot open the image archive "{config.load}" in local/: {reason(error)}'
        raise PrepareError(message, False, DRIVER_FAILURE) from None
    with archive:
        await engine.load(archive)
    if not await engine.image_id(config.image):
        message = f'the archive "{config.load}" does not hold the image `{config.image}`'
        raise PrepareError(message, False, DRIVER_FAILURE)


def _credentials(auth: RegistryAuth) -> dict[str, str] | None:
    given = {"username": auth.username, "password": auth.password, "email": auth.email}
    return given if any(given.values()) else None


def _without(auth: RegistryAuth, message: str) -> str:
    """A registry's error may quote what it was sent."""
    if auth.password:
        basic = base64.b64encode(f"{auth.username}:{auth.password}".encode(errors="replace"))
        return message.replace(basic.decode(), "<redacted>").replace(auth.password, "<redacted>")
    return message
