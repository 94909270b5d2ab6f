"""A container's network: the engine's, with published ports, or its allocation's own."""

import ipaddress
from collections.abc import Callable
from typing import Any

from ....formats.docker_config import DockerConfig
from ....formats.job_parts import Dns
from ...network.records import network_of
from ...network.resolver import RESOLVER, dns_of, resolver_lines
from ...prepare.errors import DRIVER_FAILURE, PrepareError
from ...prepare.layout import records_dir
from ..protocol import TaskContext
from .mounts import bind


def network_settings(
    context: TaskContext, config: DockerConfig, fill: Callable[[str], str]
) -> dict[str, Any]:
    """A part of Docker's HostConfig."""
    networks = context.assignment.group.networks
    dns = dns_of(context.assignment.group, fill) or Dns(
        servers=config.dns_servers, searches=config.dns_search_domains, options=config.dns_options
    )
    if context.assignment.group.has_network and not config.network_mode:
        return _joining(context, config, dns, fill(networks[0].hostname))
    is_shared = config.network_mode.startswith("container:")
    return {
        "NetworkMode": config.network_mode or "default",
        "PortBindings": {} if is_shared else _published(context, config),
        "Dns": dns.servers,
        "DnsSearch": dns.searches,
        "DnsOptions": dns.options,
        "ExtraHosts": config.extra_hosts,
    }


def _published(context: TaskContext, config: DockerConfig) -> dict[str, list[dict[str, str]]]:
    """Those that `ports` names, or else all that the task's own `resources` ask for."""
    ports = context.assignment.ports_of(context.task.name)
    labels = config.ports or [label for label, port in ports.items() if port.task]
    if config.port_map and not labels:
        message = "port_map maps only ports in the task's resources; for the group's, use ports"
        raise PrepareError(message, False, DRIVER_FAILURE)
    bindings: dict[str, list[dict[str, str]]] = {}
    for label in dict.fromkeys(labels):
        if (port := ports.get(label)) is None:
            message = f'Port "{label}" not found, check network block'
            raise PrepareError(message, False, DRIVER_FAILURE)
        inside = config.port_map.get(label, 0) if port.task else port.to
        for protocol in ("tcp", "udp"):
            key = f"{inside if inside > 0 else port.port}/{protocol}"
            bindings.setdefault(key, []).append({"HostIp": port.ip, "HostPort": str(port.port)})
    return bindings


def _joining(context: TaskContext, config: DockerConfig, dns: Dns, hostname: str) -> dict[str, Any]:
    """The engine takes no names or resolvers for such a container, so it is given files."""
    if config.hostname:
        message = 'in bridge mode "hostname" belongs in the group\'s network block, not in config'
        raise PrepareError(message, False, DRIVER_FAILURE)
    network = network_of(context.alloc_dir)
    if network.pause_container is None:
        message = "the allocation's network was made without a container for Docker tasks to join"
        raise PrepareError(message, False, DRIVER_FAILURE)
    name = hostname or network.pause_container[:12]
    hosts = ["127.0.0.1 localhost", "::1 localhost", f"{network.address} {name}"]
    hosts += map(_hosts_line, config.extra_hosts)
    mounts = [_file(context, "hosts", "/etc/hosts", hosts)]
    if dns != Dns():
        mounts.append(_file(context, "resolv", RESOLVER, resolver_lines(dns)))
    return {"NetworkMode": f"container:{network.pause_container}", "Mounts": mounts}


def _hosts_line(entry: str) -> str:
    """Only the engine knows a word such as `host-gateway`, and it does not write this file."""
    name, _, address = entry.partition(":")
    try:
        return f"{ipaddress.ip_address(address)} {name}"
    except ValueError:
        message = f'in bridge mode extra_hosts takes only IP addresses, and "{address}" is none'
        raise PrepareError(message, False, DRIVER_FAILURE) from None


def _file(context: TaskContext, suffix: str, target: str, lines: list[str]) -> dict[str, Any]:
    path = records_dir(context.alloc_dir) / f"{context.task.name}.{suffix}"
    path.write_text("".join(f"{line}\n" for line in lines))
    path.chmod(0o644)
    return bind(str(path), target)
