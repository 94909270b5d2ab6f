"""The CNI plugins, called in Nomad's order and with its settings."""

import contextlib
import json
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Sequence
from typing import Any

from ...formats.assignment import Port
from ...formats.node_offers import CNI_PLUGINS
from . import leases
from .firewall import admin_chain
from .namespace import INTERFACE, set_hardware_address
from .programs import NetworkError, ProgramFailed, is_installed, run
from .records import NetworkRecord

_PACKAGES = {"ip": "iproute2", "iptables": "iptables", "iptables-restore": "iptables"}


def why_no_bridge(cni_path: Sequence[str]) -> str | None:
    """What this machine lacks for bridge mode."""
    if os.geteuid() != 0:
        return "bridge mode needs an agent that runs as root"
    if missing := [name for name in CNI_PLUGINS if not _find(name, cni_path)]:
        return (
            f"bridge mode needs CNI plugins that are not in {' or '.join(cni_path)}: "
            f"{', '.join(missing)}. Debian has them in containernetworking-plugins"
        )
    for program, package in _PACKAGES.items():
        if not is_installed(program):
            return f"bridge mode needs the program `{program}`, from the package {package}"
    return None


def plugin_versions(cni_path: Sequence[str]) -> dict[str, str]:
    """As Nomad reads them: the first word that is a version, in what each says of itself."""
    versions = {}
    for name in CNI_PLUGINS:
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            said = subprocess.run(
                [_find(name, cni_path) or name], input=b"", capture_output=True, env={}, timeout=3
            )
            if match := re.search(rb"(?<!\S)v?\d+\.\d+[\w.+-]*(?!\S)", said.stderr + said.stdout):
                versions[name] = match[0].decode()
    return versions


async def connect(
    alloc_id: str,
    record: NetworkRecord,
    ports: Sequence[Port],
    cni_path: Sequence[str],
    waiting_for: Callable[[str], None],
) -> tuple[str, str]:
    """Returns the address, which is the record's if that has one, and the veth on the bridge."""

    async def add(plugin: str, **settings: object) -> Any:
        waiting_for(f"the CNI plugin {plugin}")
        config = {"cniVersion": "0.4.0", "name": leases.NETWORK, "type": plugin} | settings
        try:
            answer = await run(
                _find(plugin, cni_path) or plugin,
                given=json.dumps(config),
                CNI_COMMAND="ADD",
                CNI_CONTAINERID=alloc_id,
                CNI_NETNS=record.namespace,
                CNI_IFNAME=INTERFACE,
                CNI_PATH=os.pathsep.join(cni_path),
                CNI_ARGS=f"IgnoreUnknown=1;IP={record.address}" if record.address else "",
            )
            return json.loads(answer)
        except ProgramFailed as failure:
            raise NetworkError(f"the CNI plugin {plugin} failed: {_cause(failure)}") from None
        except ValueError:
            raise NetworkError(f"the CNI plugin {plugin} did not answer in JSON") from None

    await add("loopback")
    ipam = {
        "type": "host-local",
        "ranges": [[{"subnet": record.subnet}]],
        "routes": [{"dst": "0.0.0.0/0"}],
    }
    masquerade = {"ipMasq": True, "ipMasqBackend": "iptables"}
    result = await add("bridge", bridge=record.bridge, isGateway=True, ipam=ipam, **masquerade)
    try:
        address = str(result["ips"][0]["address"]).partition("/")[0]
        _bridge, veth, _inside = (each["name"] for each in result["interfaces"])
    except (LookupError, TypeError, ValueError):
        raise NetworkError("the CNI plugin bridge gave no address or interface") from None
    await set_hardware_address(record.namespace, address)
    chained = {"backend": "iptables", "prevResult": result}
    await add("firewall", iptablesAdminChainName=admin_chain(record.bridge), **chained)
    await add("portmap", snat=True, runtimeConfig={"portMappings": _mappings(ports)}, **chained)
    return address, veth


def _mappings(ports: Sequence[Port]) -> list[dict[str, object]]:
    return [
        {"hostIP": port.ip, "hostPort": port.port, "containerPort": port.inside, "protocol": kind}
        for port in ports
        for kind in ("tcp", "udp")
    ]


def _find(plugin: str, cni_path: Sequence[str]) -> str | None:
    return shutil.which(plugin, path=os.pathsep.join(cni_path))


def _cause(failure: ProgramFailed) -> str:
    try:
        return " ".join(json.loads(failure.output)["msg"].split())
    except (ValueError, LookupError, TypeError, AttributeError):
        return str(failure)
