"""What this machine is and has, under the names that Nomad's constraints use."""

import fcntl
import os
import platform
import re
import shutil
import signal
import socket
import struct
from pathlib import Path
from typing import NamedTuple

from ..formats.errors import InputError

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "i686": "386", "armv7l": "arm"}
_ASSUMED_MHZ = 1000  # for processors that do not tell, as many ARM ones do not
_ASSUMED_MBITS = 1000  # as in Nomad, for interfaces that do not tell
_SIOCGIFADDR = 0x8915


class NodeResources(NamedTuple):
    cpu_mhz: int  # of all cores together
    cores: int
    memory_mb: int
    disk_mb: int  # free, where the data directory is


class HostNetwork(NamedTuple):
    device: str
    ip: str
    cidr: str


def attributes(interface: str = "") -> dict[str, str]:
    system, release = os.uname(), _os_release()
    found = {
        "cpu.arch": _ARCHITECTURES.get(system.machine, system.machine),
        "cpu.frequency": _core_mhz(),
        "cpu.modelname": _cpu_field("model name"),
        "cpu.numcores": _cores(),
        "cpu.totalcompute": _core_mhz() * _cores(),
        "driver.raw_exec": 1,
        "kernel.arch": system.machine,
        "kernel.name": system.sysname.lower(),
        "kernel.version": system.release,
        "memory.totalbytes": _memory_bytes(),
        "nomad.service_discovery": "true",
        "os.name": release.get("ID"),
        "os.signals": ",".join(sorted(signal.Signals.__members__)),
        "os.version": release.get("VERSION_ID"),
        "unique.hostname": system.nodename,
        "unique.network.ip-address": network(interface).ip,
    }
    return {name: str(value) for name, value in found.items() if value}


def resources(data_dir: Path) -> NodeResources:
    free = shutil.disk_usage(data_dir).free
    return NodeResources(_core_mhz() * _cores(), _cores(), _memory_bytes() >> 20, free >> 20)


def network(interface: str = "") -> HostNetwork:
    """The one named; else that of the default route, as Nomad picks it; else loopback."""
    if interface:
        return _named_network(interface)
    routes = [line.split() for line in _text("/proc/net/route").splitlines()[1:]]
    defaults = [route for route in routes if route[1] == route[7] == "00000000"]
    for device, *_ in sorted(defaults, key=lambda route: int(route[6])):
        try:
            ip = _address(device)
        except OSError:
            continue
        return HostNetwork(device, ip, f"{ip}/32")
    return HostNetwork("lo", "127.0.0.1", "127.0.0.1/32")


def link_mbits(device: str) -> int:
    speed = _text(f"/sys/class/net/{device}/speed").strip()
    return (int(speed) if speed.isdecimal() else 0) or _ASSUMED_MBITS


def _named_network(device: str) -> HostNetwork:
    try:
        ip = _address(device)
    except (OSError, ValueError):
        names = [name for _, name in socket.if_nameindex()]
        if device in names:
            raise InputError(f"the interface {device} has no IPv4 address") from None
        raise InputError(f"there is no interface {device!r}, only {', '.join(names)}") from None
    return HostNetwork(device, ip, f"{ip}/32")


def _address(device: str) -> str:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as unbound:
        answer = fcntl.ioctl(unbound, _SIOCGIFADDR, struct.pack("256s", device.encode()))
    return socket.inet_ntoa(answer[20:24])


def _cores() -> int:
    return len(os.sched_getaffinity(0))


def _core_mhz() -> int:
    highest_khz = _text("/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq").strip()
    if highest_khz.isdecimal():
        return int(highest_khz) // 1000
    current = _cpu_field("cpu MHz").partition(".")[0]
    return int(current) if current.isdecimal() else _ASSUMED_MHZ


def _cpu_field(name: str) -> str:
    match = re.search(rf"^{name}\s*: (.*)", _text("/proc/cpuinfo"), re.MULTILINE)
    return match[1] if match else ""


def _memory_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _os_release() -> dict[str, str]:
    try:
        return platform.freedesktop_os_release()
    except OSError:
        return {}


def _text(path: str) -> str:
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""
