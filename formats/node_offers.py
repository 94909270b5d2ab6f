"""What an agent lets jobs use of its machine. The defaults are Nomad's."""

from collections.abc import Mapping
from dataclasses import dataclass, field

DEFAULT_CAPABILITIES = frozenset(
    (
        "audit_write", "chown", "dac_override", "fowner", "fsetid", "kill", "mknod",
        "net_bind_service", "setfcap", "setgid", "setpcap", "setuid", "sys_chroot",
    )
)  # fmt: skip
CNI_PLUGINS = ("bridge", "firewall", "host-local", "loopback", "portmap")
"""Later servers ask a node for each of these before they place a group in bridge mode on it."""


def capability(name: str) -> str:
    """As the lists here spell it: "CAP_NET_RAW" is "net_raw"."""
    return name.strip().lower().removeprefix("cap_")


@dataclass(frozen=True, slots=True)
class HostVolume:
    path: str
    read_only: bool = False


@dataclass(frozen=True, slots=True)
class DockerOptions:
    offered: bool = False  # to a cluster. A lone node dials the engine when a job needs it.
    endpoint: str = ""  # empty: DOCKER_HOST, or else Docker's usual socket
    allow_privileged: bool = False
    allow_devices: bool = False
    allow_host_paths: bool = False  # Nomad's `volumes { enabled = true }`
    allow_caps: frozenset[str] = DEFAULT_CAPABILITIES  # may hold "all"
    allow_runtimes: frozenset[str] = frozenset(("runc", "nvidia"))
    infra_image: str = ""  # of pause containers. Empty: Nomad's.


@dataclass(frozen=True, slots=True)
class ExecOptions:
    allow_caps: frozenset[str] = DEFAULT_CAPABILITIES  # may hold "all"
    chroot_env: Mapping[str, str] = field(default_factory=dict)  # empty: Nomad's system paths


@dataclass(frozen=True, slots=True)
class BridgeOptions:
    cni_path: tuple[str, ...] = ("/opt/cni/bin", "/usr/lib/cni")
    name: str = "allocward"  # not Nomad's bridge or subnet, so that both can run on one machine
    subnet: str = "172.26.80.0/20"


@dataclass(frozen=True, slots=True)
class NodeOffers:
    host_volumes: Mapping[str, HostVolume] = field(default_factory=dict)
    host_networks: Mapping[str, str] = field(default_factory=dict)  # the address of each
    docker: DockerOptions = DockerOptions()
    exec: ExecOptions = field(default_factory=ExecOptions)
    bridge: BridgeOptions = BridgeOptions()
    reserved_cores: frozenset[int] = frozenset()  # for the system, so no task can reserve them
