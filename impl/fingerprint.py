"""What this machine is and has, under the names that Nomad's constraints use."""

import array
import fcntl
import ipaddress
import os
import platform
import re
import shutil
import signal
import socket
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ..formats.errors import InputError
from ..formats.job_needs import why_no_driver
from ..formats.job_support import DRIVERS

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "i686": "386", "armv7l": "arm"}
_ASSUMED_MHZ = 1000  # for processors that do not tell, as many ARM ones do not
_ASSUMED_MBITS = 1000  # as in Nomad, for interfaces that do not tell
_SIOCGIFCONF, _SIOCGIFADDR = 0x8912, 0x8915
_IFREQ_BYTES = 16 + struct.calcsize("LLHBBB0L")
_MAX_ADDRESSES = 4096

AddressRange = ipaddress.IPv4Network | ipaddress.IPv6Network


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
        # Whether there is a `docker` is for its engine to say.
        **{f"driver.{name}": 1 for name in DRIVERS if name != "docker" and not why_no_driver(name)},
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


def reservable_cores(reserved: frozenset[int]) -> tuple[int, ...]:
    return tuple(sorted(os.sched_getaffinity(0) - reserved))


def resources(data_dir: Path) -> NodeResources:
    free = shutil.disk_usage(data_dir).free
    return NodeResources(_core_mhz() * _cores(), _cores(), _memory_bytes() >> 20, free >> 20)


def network(interface: str = "") -> HostNetwork:
    """The one named; else that of the default route, as Nomad picks it; else loopback."""
    if interface:
        return _named_network(interface)
    for device in default_devices():
        try:
            ip = _address(device)
        except OSError:
            continue
        return HostNetwork(device, ip, f"{ip}/32")
    return HostNetwork("lo", "127.0.0.1", "127.0.0.1/32")


def address_in(ranges: Sequence[AddressRange], device: str | None) -> str:
    """The first address of this machine that is in one of the ranges, if any, and on the device."""
    if device is not None and device not in (names := [name for _, name in socket.if_nameindex()]):
        raise InputError(f"there is no interface {device!r}, only {', '.join(names)}")
    for name, text in _addresses():
        ip = ipaddress.ip_address(text)
        if device in (None, name) and (not ranges or any(ip in each for each in ranges)):
            return str(ip)
    within = f" in {', '.join(map(str, ranges))}" if ranges else ""
    owner = f"the interface {device}" if device else "this machine"
    raise InputError(f"{owner} has no address{within}")


def _addresses() -> Iterator[tuple[str, str]]:
    """Each with its interface. IPv4 comes first, and no link-local IPv6, which needs a scope."""
    buffer = array.array("B", bytes(_IFREQ_BYTES * _MAX_ADDRESSES))
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as unbound:
        asked = struct.pack("iP", len(buffer), buffer.buffer_info()[0])
        length = struct.unpack("iP", fcntl.ioctl(unbound, _SIOCGIFCONF, asked))[0]
    for start in range(0, length, _IFREQ_BYTES):
        label, packed = struct.unpack_from("16s4x4s", buffer, start)
        yield os.fsdecode(re.split(b"[:\0]", label)[0]), socket.inet_ntoa(packed)
    for digits, *_, name in map(str.split, _text("/proc/net/if_inet6").splitlines()):
        if not (ip := ipaddress.IPv6Address(int(digits, 16))).is_link_local:
            yield name, str(ip)


def default_devices() -> list[str]:
    """Those with a default route, the preferred one first."""
    routes = [line.split() for line in _text("/proc/net/route").splitlines()[1:]]
    defaults = [route for route in routes if route[1] == route[7] == "00000000"]
    return [route[0] for route in sorted(defaults, key=lambda route: int(route[6]))]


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
