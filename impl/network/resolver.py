"""The /etc/resolv.conf of a task whose network has a `dns` block."""

import contextlib
from collections.abc import Callable
from pathlib import Path

from ...formats.job import Group
from ...formats.job_parts import Dns

RESOLVER = "/etc/resolv.conf"


def dns_of(group: Group, fill: Callable[[str], str]) -> Dns | None:
    dns = next((network.dns for network in group.networks if network.dns), None)
    return dns and Dns(**{name: tuple(map(fill, words)) for name, words in dns})


def resolver_lines(dns: Dns) -> list[str]:
    """As in Nomad, what the block leaves out is the host's."""
    stated = {"nameserver": [f"nameserver {server}" for server in dns.servers]}
    for keyword, words in (("search", dns.searches), ("options", dns.options)):
        stated[keyword] = [" ".join((keyword, *words))] if words else []
    of_host: list[str] = []
    with contextlib.suppress(FileNotFoundError):
        of_host = Path(RESOLVER).read_text(errors="replace").splitlines()
    lines = []
    for keyword, own in stated.items():
        lines += own or [line for line in of_host if line.split()[:1] == [keyword]]
    return lines
