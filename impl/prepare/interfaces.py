"""The addresses of this node, for a template's `sockaddr`."""

import socket
from ipaddress import ip_address, ip_interface

from ...formats.templates.sockaddr import FLAGS, InterfaceAddress
from ..fingerprint import default_devices


def interface_addresses() -> list[InterfaceAddress]:
    """In the kernel's order of devices, each with its IPv4 addresses first."""
    import psutil

    devices, default = psutil.net_if_stats(), default_devices()[:1]
    found = []
    for label, entries in psutil.net_if_addrs().items():
        name = label.partition(":")[0]  # An address may have a label such as eth0:1.
        for entry in entries:
            if entry.family in (socket.AF_INET, socket.AF_INET6) and name in devices:
                bits = int(ip_address(entry.netmask or 0)).bit_count()
                address = ip_interface(f"{entry.address.partition('%')[0]}/{bits}")
                flags = tuple(flag for flag in FLAGS if flag in devices[name].flags.split(","))
                found.append(InterfaceAddress(name, address, flags, name in default))
    order = {name: index for index, name in socket.if_nameindex()}
    return sorted(found, key=lambda own: (order.get(own.name, 0), own.address.version))
