"""What a job may ask for that allocward cannot do."""

import re
from collections.abc import Iterator

from . import exec_config
from .job import Group, TaskBlock
from .job_parts import Network, Service

Where = tuple[str | int, ...]  # a path of Nomad's field names and list indexes
Found = Iterator[tuple[Where, str]]
# A fault's place and message, then any other settings that its rule needs, as `Unread` takes them.
Faults = Iterator[tuple[Where, str, *tuple[str, ...]]]

DRIVERS = ("docker", "exec", "raw_exec")
NETWORK_MODES = ("host", "bridge")
CHECK_TYPES = ("http", "tcp")
RAW_EXEC_KEYS = ("command", "args", "work_dir")
CHANGE_SCRIPT = 'change_mode = "script" in a template that reads services or variables'

# Nomad evaluates `config` again on the node, where an escaped call would come to life.
_LATE_CALL = re.compile(r"(?<!\$)\$\{\s*(\w+)\(")


def unsupported(group: Group, task: TaskBlock) -> list[str]:
    """Name each feature that keeps this task from running as its job means it to."""
    return list(dict.fromkeys(name for _, name in (*in_group(group), *in_task(task))))


def in_group(group: Group) -> Found:
    for name, volume in group.volumes.items():
        if volume.type == "csi":
            yield ("Volumes", name, "Type"), 'volume type "csi"'
    yield from _in_networks(("Networks",), group.networks)
    yield from _in_services(group.services)


def in_task(task: TaskBlock) -> Found:
    if task.driver not in DRIVERS:
        what = f'driver "{task.driver}"' if task.driver else "a task without a driver"
        yield ("Driver",), f"{what} (the drivers here are {', '.join(DRIVERS)})"
    else:
        yield from _unknown_options(task)
        for key, value in task.config.items():
            if call := _LATE_CALL.search(str(value)):
                function = "a function" if key == "auth" else f'"{call[1]}"'  # part of a password
                yield ("Config", key), f"calling {function} on the node, in config"
    if task.vault is not None:
        yield ("Vault",), "vault"
    if task.identity:
        yield ("Identity",), "identity"
    for index, identity in enumerate(task.identities):
        if identity.reaches_task:
            yield ("Identities", index), "identity"
    if task.volume_mounts and task.driver == "raw_exec":
        yield ("VolumeMounts",), "volume_mount under raw_exec, which has no root to mount it in"
    for index, template in enumerate(task.templates):
        if template.change_mode == "script" and template.may_read_data and not template.once:
            from .templates.render import reads_data  # It takes a while to import.

            if reads_data(template):
                yield ("Templates", index, "ChangeMode"), CHANGE_SCRIPT
    if task.csi_plugin is not None:
        yield ("CSIPluginConfig",), "csi_plugin"
    if task.resources.devices:
        yield ("Resources", "Devices"), "device"
    yield from _in_networks(("Resources", "Networks"), task.resources.networks)
    yield from _in_services(task.services)


def without_address(group: Group) -> Iterator[tuple[Where, Service]]:
    """The services whose `address_mode` asks for an address that they do not have."""
    owners: list[tuple[Where, tuple[Service, ...], str]]
    owners = [((), group.services, "alloc" if group.has_network else "host")]
    for index, task in enumerate(group.tasks):
        inner_mode = "driver" if task.driver == "docker" else "host"
        owners.append((("Tasks", index), task.services, inner_mode))
    for where, services, inner_mode in owners:
        for index, service in enumerate(services):
            if service.address_mode not in ("auto", "host", inner_mode):
                yield (*where, "Services", index, "AddressMode"), service


def _unknown_options(task: TaskBlock) -> Found:
    if task.driver == "docker":
        from .docker_config import refused  # It takes a while to import.

        yield from ((("Config", key), name) for key, name in refused(task.config))
    elif task.driver == "exec":
        yield from exec_config.refused(task)
    else:
        unknown = (key for key in task.config if key not in RAW_EXEC_KEYS)
        yield from ((("Config", key), f'raw_exec option "{key}"') for key in unknown)


def _in_networks(where: Where, networks: tuple[Network, ...]) -> Found:
    for index, network in enumerate(networks):
        if network.mode not in NETWORK_MODES:
            yield (*where, index, "Mode"), f'network mode "{network.mode}"'


def _in_services(services: tuple[Service, ...]) -> Found:
    for index, service in enumerate(services):
        if service.connect is not None:
            yield ("Services", index, "Connect"), "connect"
        for number, check in enumerate(service.checks):
            if check.type not in CHECK_TYPES:
                yield ("Services", index, "Checks", number, "Type"), f'check type "{check.type}"'
