"""The node, as it describes itself to the servers."""

import dataclasses
from collections import ChainMap
from importlib.metadata import version
from pathlib import Path

from ...formats.assignment import NodeInfo
from ...formats.job_needs import why_no_driver
from ...formats.job_support import DRIVERS
from .. import fingerprint
from ..network.plugins import plugin_versions, why_no_bridge
from .host_stats import disk_stats
from .options import Reserved
from .wire import Message

PROTOCOL_VERSION = "1.6.3"
_BRIDGE = "nomad.bridge.hairpin_mode"  # Nomad's client has this attribute if it offers the mode.


def joined(node: NodeInfo, data_dir: Path) -> NodeInfo:
    """The node as both the servers and its tasks know it."""
    disk = disk_stats(data_dir)
    attributes = {
        # Schedulers and servers go by `nomad.version` for what a node can be asked.
        "nomad.version": PROTOCOL_VERSION,
        "allocward.version": version("allocward"),
        "unique.storage.volume": disk["Device"],
        "unique.storage.bytestotal": str(disk["Size"]),
        "unique.storage.bytesfree": str(disk["Available"]),
    }
    if not why_no_bridge(cni_path := node.offers.bridge.cni_path):
        attributes[_BRIDGE] = "false"
        attributes |= {f"plugins.cni.version.{k}": v for k, v in plugin_versions(cni_path).items()}
    # A view, since those of the Docker engine go on changing.
    return dataclasses.replace(
        node, attributes=ChainMap(node.attributes, attributes), is_joined=True
    )


def registration(node: NodeInfo, data_dir: Path, reserved: Reserved) -> Message:
    """With no `HTTPAddr`, Nomad's command reaches the node through the servers."""
    has, network = fingerprint.resources(data_dir), fingerprint.network(node.network_interface)
    host, offers = {"Mode": "host", "Device": network.device}, node.offers
    speed = fingerprint.link_mbits(network.device)
    addresses = [
        {"Family": "ipv6" if ":" in ip else "ipv4", "Alias": name, "Address": ip}
        for name, ip in {"default": network.ip, **offers.host_networks}.items()
    ]
    bridge = [{"Mode": "bridge"}] if _BRIDGE in node.attributes else []
    return {
        "ID": node.id,
        "Name": node.name,
        "Datacenter": node.datacenter,
        "NodeClass": node.node_class,
        "NodePool": node.pool,
        "Meta": dict(node.meta),
        "Attributes": dict(node.attributes),
        "Drivers": _drivers(node),
        "HostVolumes": {
            name: {"Name": name, "Path": volume.path, "ReadOnly": volume.read_only}
            for name, volume in offers.host_volumes.items()
        },
        "HostNetworks": {
            name: {"Name": name, "CIDR": f"{ip}/{128 if ':' in ip else 32}"}
            for name, ip in offers.host_networks.items()
        },
        "NodeResources": {
            "Cpu": {
                "CpuShares": has.cpu_mhz,
                "TotalCpuCores": has.cores,
                "ReservableCpuCores": list(node.cores),
            },
            "Processors": {"Topology": _topology(node, has)},
            "Memory": {"MemoryMB": has.memory_mb},
            "Disk": {"DiskMB": has.disk_mb},
            "Networks": [host | {"CIDR": network.cidr, "IP": network.ip, "MBits": speed}, *bridge],
            "NodeNetworks": [host | {"Addresses": addresses}, *bridge],
        },
        # `nomad node status` crashes without this from 1.7 on, and before without the older forms.
        "ReservedResources": {
            "Cpu": {"CpuShares": reserved.cpu_mhz},
            "Memory": {"MemoryMB": reserved.memory_mb},
            "Disk": {"DiskMB": reserved.disk_mb},
            "Networks": {"ReservedHostPorts": reserved.ports},
        },
        "Resources": {"CPU": has.cpu_mhz, "MemoryMB": has.memory_mb, "DiskMB": has.disk_mb},
        "Reserved": {
            "CPU": reserved.cpu_mhz,
            "MemoryMB": reserved.memory_mb,
            "DiskMB": reserved.disk_mb,
        },
    }


def _topology(node: NodeInfo, has: fingerprint.NodeResources) -> Message:
    """For servers from 1.7 on. The one that they derive from `Cpu` is wrong if a core is reserved.

    Up to 1.9 they look a core up by its position, so the list has no gaps.
    """
    each = {"NodeID": 0, "SocketID": 0, "Grade": True, "GuessSpeed": has.cpu_mhz // has.cores}
    cores = range(max([has.cores, *(core + 1 for core in node.cores)]))
    return {
        "Cores": [each | {"ID": core, "Disable": core not in node.cores} for core in cores],
        "Nodes": [0],
        "NodeIDs": {},  # as the client of 1.7 sends it
        "Distances": [[10]],
        "OverrideTotalCompute": has.cpu_mhz,
    }


def _drivers(node: NodeInfo) -> Message:
    """A driver that is offered and cannot be used is shown, with the reason."""
    drivers = {}
    for name in (name for name in DRIVERS if name != "docker" or node.offers.docker.offered):
        own = {k: v for k, v in node.attributes.items() if f"{k}.".startswith(f"driver.{name}.")}
        why_not = why_no_driver(name) or "its engine does not answer"
        drivers[name] = {
            "Detected": bool(own),
            "Healthy": bool(own),
            "HealthDescription": "Healthy" if own else why_not,
            "Attributes": own,
        }
    return drivers
