"""What the node offers to jobs: its flags, over Nomad's configuration files, over the defaults."""

import argparse
import ipaddress
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..formats.errors import InputError
from ..formats.exec_config import CAPABILITIES
from ..formats.node_offers import (
    BridgeOptions,
    DockerOptions,
    ExecOptions,
    HostVolume,
    NodeOffers,
    capability,
)
from ..impl import fingerprint

if TYPE_CHECKING:
    from ..formats.hcl1 import Hcl1Item
    from ..impl.cluster.agent_config import AgentConfig


def with_flags(offers: NodeOffers, args: argparse.Namespace, data_dir: Path) -> NodeOffers:
    volumes, networks = dict(offers.host_volumes), dict(offers.host_networks)
    for name, text in args.host_volume:
        path = re.sub(r":r[ow]$", "", text)
        if fault := _volume_fault(path, data_dir):
            raise InputError(f"--host-volume {name}: {fault}")
        volumes[name] = HostVolume(os.path.abspath(path), text.endswith(":ro"))
    for name, text in args.host_network:
        is_range = re.search(r"[/:]|^[\d.]*$", text)
        try:
            networks[name] = fingerprint.address_in(
                _ranges(text) if is_range else (), None if is_range else text
            )
        except (InputError, ValueError) as error:
            raise InputError(f"--host-network {name}: {error}") from None
    try:
        added = _capabilities(name for text in args.allow_caps for name in text.split(","))
    except ValueError as error:
        raise InputError(f"--allow-caps: {error}") from None
    docker = replace(
        offers.docker,
        offered=getattr(args, "docker", False),
        allow_privileged=offers.docker.allow_privileged or args.allow_privileged,
        allow_devices=offers.docker.allow_devices or args.allow_devices,
        allow_host_paths=offers.docker.allow_host_paths or args.allow_host_paths,
        allow_caps=offers.docker.allow_caps | added,
    )
    isolated = replace(offers.exec, allow_caps=offers.exec.allow_caps | added)
    return replace(
        offers, host_volumes=volumes, host_networks=networks, docker=docker, exec=isolated
    )


def configured(config: "AgentConfig", data_dir: Path) -> tuple[NodeOffers, list[str]]:
    """With a remark on each volume or network that the files name and this machine lacks."""

    def stated(prefix: str, **fields: tuple[str, Callable[["Hcl1Item"], object]]) -> dict[str, Any]:
        """By field, the last value of each setting that is given."""
        found = {}
        for field, (name, read) in fields.items():
            for item in config.items(prefix + name):
                if item.value != "":
                    found[field] = _read(item, read)
        return found

    docker = stated(
        "plugin.docker.config.",
        endpoint=("endpoint", _endpoint),
        allow_privileged=("allow_privileged", lambda item: item.truth()),
        allow_devices=("allow_devices", lambda item: item.truth()),
        allow_host_paths=("volumes.enabled", lambda item: item.truth()),
        allow_caps=("allow_caps", lambda item: _capabilities(_texts(item))),
        allow_runtimes=("allow_runtimes", _texts),
        infra_image=("infra_image", lambda item: item.text()),
    )
    isolated = stated(
        "plugin.exec.config.", allow_caps=("allow_caps", lambda item: _capabilities(_texts(item)))
    )
    chroot = {
        item.key: _read(item, _chroot_target)
        for block in config.items("client.chroot_env")
        for item in block.inside()
    }
    bridge = stated(
        "client.",
        cni_path=("cni_path", _folders),
        name=("bridge_network_name", _bridge_name),
        subnet=("bridge_network_subnet", _subnet),
    )
    remarks: list[str] = []
    offers = NodeOffers(
        _host_volumes(config, data_dir, remarks),
        _host_networks(config, remarks),
        DockerOptions(**docker),
        ExecOptions(chroot_env=chroot, **isolated),
        BridgeOptions(**bridge),
        **stated("client.reserved.", reserved_cores=("cores", _cores)),
    )
    return offers, remarks


def _host_volumes(
    config: "AgentConfig", data_dir: Path, remarks: list[str]
) -> dict[str, HostVolume]:
    volumes = {}
    for name, block in config.labelled("client.host_volume").items():
        given = {item.name: item for item in block.inside()}
        if "path" not in given:
            raise block.error("needs a path")
        path = given["path"].text()
        read_only = "read_only" in given and given["read_only"].truth()
        if fault := _volume_fault(path, data_dir):
            remarks.append(f'{block.at}: the host volume "{name}" is not offered: {fault}')
        else:
            volumes[name] = HostVolume(os.path.abspath(path), read_only)
    return volumes


def _host_networks(config: "AgentConfig", remarks: list[str]) -> dict[str, str]:
    networks = {}
    for name, block in config.labelled("client.host_network").items():
        given = {item.name: item for item in block.inside() if item.value != ""}
        ranges = _read(given["cidr"], lambda item: _ranges(item.text())) if "cidr" in given else ()
        interface = given["interface"].text() if "interface" in given else None
        try:
            if interface and "{{" in interface:
                raise InputError("its interface is a template, which allocward does not evaluate")
            networks[name] = fingerprint.address_in(ranges, interface)
        except InputError as error:
            remarks.append(f'{block.at}: the host network "{name}" is not offered: {error}')
    return networks


def _volume_fault(path: str, data_dir: Path) -> str | None:
    try:
        os.stat(path)
    except OSError as error:
        return f"cannot use {path!r}: {error.strerror}"
    if Path(os.path.realpath(path)).is_relative_to(os.path.realpath(data_dir / "alloc")):
        return f"{path} is among the allocations' directories, which collection removes"
    return None


def _read(item: "Hcl1Item", read: Callable[["Hcl1Item"], Any]) -> Any:
    try:
        return read(item)
    except ValueError as error:
        raise item.error(f"is invalid: {error}") from None


def _texts(item: "Hcl1Item") -> frozenset[str]:
    return frozenset(each.text() for each in item.elements())


def _folders(item: "Hcl1Item") -> tuple[str, ...]:
    return tuple(os.path.abspath(folder) for folder in item.text().split(":") if folder)


def _capabilities(given: Iterable[str]) -> frozenset[str]:
    names = frozenset(map(capability, given))
    if unknown := sorted(names - {"all", *CAPABILITIES}):
        raise ValueError(f"Linux has no capability {unknown[0]!r}")
    return names


def _ranges(text: str) -> list[fingerprint.AddressRange]:
    return [ipaddress.ip_network(part.strip(), strict=False) for part in text.split(",")]


def _endpoint(item: "Hcl1Item") -> str:
    if not re.match(r"(unix|tcp|https?)://.", item.text()):
        raise ValueError('write one such as "unix:///run/docker.sock"')
    return item.text()


def _chroot_target(item: "Hcl1Item") -> str:
    if not item.key.startswith("/") or ".." in item.text().split("/") or not item.text():
        raise ValueError('chroot_env takes paths, as in "/usr" = "/usr", without ".."')
    return item.text()


def _bridge_name(item: "Hcl1Item") -> str:
    if not re.fullmatch(r"\w[\w.-]{0,14}", item.text(), re.ASCII):
        raise ValueError("an interface's name takes up to 15 letters, digits, dots and dashes")
    return item.text()


def _subnet(item: "Hcl1Item") -> str:
    subnet = ipaddress.ip_network(item.text(), strict=False)
    if subnet.version != 4 or subnet.prefixlen > 30:
        raise ValueError('write an IPv4 range of /30 or wider, such as "172.26.80.0/20"')
    return str(subnet)


def _cores(item: "Hcl1Item") -> frozenset[int]:
    cores: set[int] = set()
    for part in item.text().split(","):
        match = re.fullmatch(r"\s*([0-9]{1,4})(?:-([0-9]{1,4}))?\s*", part)
        if not match or int(match[1]) > int(match[2] or match[1]):
            raise ValueError('write a list such as "0,2-3"')
        cores.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return frozenset(cores)
