"""What a node says of its Docker engine, under Nomad's names."""

from ....formats.node_offers import DockerOptions
from .engine import Engine


async def engine_attributes(options: DockerOptions) -> dict[str, str]:
    """Raises EngineError, whose message says why there are none."""
    engine = Engine(options.endpoint)
    try:
        version, info = await engine.version(), await engine.info()
        gateway = await engine.bridge_gateway()
    finally:
        await engine.close()
    found = {
        "version": version,
        "os_type": info.get("OSType"),
        "runtimes": ",".join(sorted(info.get("Runtimes") or ())),
        "bridge_ip": gateway,
        "privileged.enabled": options.allow_privileged and "true",
        "volumes.enabled": options.allow_host_paths and "true",
    }
    stated = {f"driver.docker.{name}": str(value) for name, value in found.items() if value}
    return {"driver.docker": "1"} | stated
