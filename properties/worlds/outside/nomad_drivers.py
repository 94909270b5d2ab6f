"""How Nomad's client and the rig's jobs are set up for each driver."""

import json
from pathlib import Path

from ....formats.errors import Inconclusive
from ....formats.node_offers import CNI_PLUGINS, BridgeOptions
from ...lab.container_client import ContainerClient
from ...lab.nomad import NomadAgent
from ...lab.program import nomad_release
from ..sandbox.jobs import Json, shown_paths

# By default a template waits 5 s for its data to come to rest.
_CLIENT = """
log_json  = true
log_level = "DEBUG"
client {
  template {
    wait {
      min = "100ms"
      max = "400ms"
    }
  }
}
"""
# Nomad's own program runs under an `exec` task's limits while it starts the task.
_RESOURCES = {"CPU": 1000, "MemoryMB": 96}


def new_client(folder: Path, driver: str) -> NomadAgent:
    if driver == "raw_exec":
        return NomadAgent(folder, 1, client=True, config=_CLIENT)
    # Nomad copies all of `chroot_env` for each task, so Python is mounted instead.
    volumes = "".join(
        f'host_volume "{name}" {{ path = {json.dumps(path)} }}\n' for name, path, _ in _volumes()
    )
    chroot = 'chroot_env { "/etc/passwd" = "/etc/passwd" }\n'
    plugins = f'cni_path = "{plugins_with_versions(folder / "cni")}"\n'
    return ContainerClient(folder, 1, config=f"{_CLIENT}client {{\n{volumes}{chroot}{plugins}}}\n")


def for_this_release(job: Json, driver: str) -> Json:
    """Changes the job in place."""
    (group,) = job["TaskGroups"]
    if any(each.get("Mode") for each in group.get("Networks", ())) and not _real_plugins():
        raise Inconclusive(f"a bridge network needs these CNI plugins: {', '.join(CNI_PLUGINS)}")
    if nomad_release() >= (1, 8) and "StopAfterClientDisconnect" in group:
        group["Disconnect"] = {"StopOnClientAfter": group.pop("StopAfterClientDisconnect")}
    if driver != "raw_exec":
        volume = {"Type": "host", "ReadOnly": True}
        group["Volumes"] = {name: volume | {"Source": name} for name, _, _ in _volumes()}
        for task in group["Tasks"]:
            task["VolumeMounts"] = [{"Volume": n, "Destination": to} for n, _, to in _volumes()]
            task["Config"].pop("volumes", None)  # By default, Nomad refuses Docker's own.
            task["Resources"] = _RESOURCES
    return job


def _volumes() -> list[tuple[str, str, str]]:
    """Each with a name, its path, and its path for the task."""
    return [(f"shown-{at}", *paths) for at, paths in enumerate(sorted(shown_paths().items()))]


def _real_plugins() -> Path | None:
    folders = map(Path, BridgeOptions().cni_path)
    return next((p for p in folders if all((p / name).exists() for name in CNI_PLUGINS)), None)


def plugins_with_versions(folder: Path) -> Path:
    """Debian's plugins name no version, and from 1.9 on Nomad then places nothing on a bridge."""
    folder.mkdir(parents=True)
    if real := _real_plugins():
        for name in CNI_PLUGINS:
            script = f'[ "$CNI_COMMAND" ] && exec {real / name}; echo "CNI plugin v1.0.0"'
            (folder / name).write_text(f"#!/bin/sh\n{script}\n")
            (folder / name).chmod(0o755)
    return folder
