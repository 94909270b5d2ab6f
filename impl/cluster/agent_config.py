"""What allocward takes from the configuration of a Nomad agent, and what it passes over."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ...formats.errors import InputError
from ...formats.hcl1 import Hcl1Item, read_hcl1
from ...formats.source import read_source
from .options import Address, Reserved

_RAW_EXEC = "plugin.raw_exec.config.enabled"
NO_REMOTE_EXEC = "client.disable_remote_exec"
_FOLDERS = ("data_dir", "client.state_dir", "client.alloc_dir")
_TLS_FILES = ("tls.ca_file", "tls.cert_file", "tls.key_file")
_RESERVED = [f"client.reserved.{name}" for name in ("cpu", "memory", "disk", "reserved_ports")]
_DOCKER = [
    f"plugin.docker.config.{name}"
    for name in (
        *("endpoint", "infra_image", "volumes.enabled"),
        *("allow_privileged", "allow_devices", "allow_caps", "allow_runtimes"),
    )
]
# Blocks with a label, and what is read in them.
_LABELLED = {
    "client.host_volume": ("path", "read_only"),
    "client.host_network": ("cidr", "interface"),
}
OFFERS = {
    *(*_DOCKER, *_LABELLED, "plugin.exec.config.allow_caps", "client.reserved.cores"),
    *(f"client.{name}" for name in ("chroot_env", "cni_path")),
    *(f"client.bridge_network_{name}" for name in ("name", "subnet")),
}
_READ = {
    *OFFERS,
    *("name", "region", "datacenter", "log_level", *_FOLDERS, _RAW_EXEC),
    *("tls.rpc", "tls.verify_server_hostname", *_TLS_FILES),
    *(f"client.{name}" for name in ("enabled", "servers", "server_join.retry_join", "meta")),
    *(f"client.{name}" for name in ("node_class", "node_pool", "network_interface")),
    *_RESERVED,
    NO_REMOTE_EXEC,
}
_PORTS = re.compile(r"\s*([0-9]{1,5})\s*(?:-\s*([0-9]{1,5})\s*)?")


class AgentConfig:
    """Later files win, but servers, meta and host volumes add up, as in Nomad."""

    def __init__(self, paths: Iterable[Path] = (), names: Iterable[str] = _READ) -> None:
        self._items: dict[str, list[Hcl1Item]] = {name: [] for name in names}
        self._passed_over: dict[str, None] = {}
        for path in paths:
            for file in _files(path):
                self._take(read_hcl1(read_source(file)), "")

    def items(self, name: str) -> list[Hcl1Item]:
        return self._items[name]

    def labelled(self, name: str) -> dict[str, Hcl1Item]:
        return {each.key: each for block in self._items[name] for each in block.inside()}

    def setting(self, name: str) -> Hcl1Item | None:
        """An empty one does not undo an earlier one."""
        return next((item for item in reversed(self._items[name]) if item.text()), None)

    def is_on(self, name: str) -> bool:
        """As in Nomad, a later file cannot turn off what an earlier one turned on."""
        return True in [item.truth() for item in self._items[name]]

    def meta(self) -> dict[str, str]:
        blocks = self._items["client.meta"]
        return {item.key: item.text() for block in blocks for item in block.inside()}

    def servers(self) -> list[Address]:
        addresses = []
        for item in self._server_items():
            if not _is_discovery(item):
                try:
                    addresses.append(Address.parse(item.text().strip()))
                except InputError as error:
                    way_round = "or give --servers, which replaces the configuration's addresses"
                    raise InputError(f"{item.at}: {error}, {way_round}") from None
        return addresses

    def reserved(self) -> Reserved:
        cpu, memory, disk = (
            next(filter(None, [item.whole_number() for item in reversed(self._items[name])]), 0)
            for name in ("client.reserved.cpu", "client.reserved.memory", "client.reserved.disk")
        )
        ports = self.setting("client.reserved.reserved_ports")
        return Reserved(cpu, memory, disk, _ports(ports) if ports else "")

    def refuse_nomads_folders(self, data_dir: Path) -> None:
        """Also before Nomad has put anything there by which its directory could be known."""
        ours = Path(os.path.realpath(data_dir))
        for item in filter(None, map(self.setting, _FOLDERS)):
            nomads = Path(os.path.realpath(item.text()))
            if ours.is_relative_to(nomads) or nomads.is_relative_to(ours):
                raise item.error(
                    f"gives {item.text()} to Nomad, and that overlaps with {data_dir}. "
                    "allocward never shares Nomad's directories: give it a --data-dir of its own"
                )

    def suits_a_lone_node(self) -> bool:
        """It says what the node offers, and nothing in it is for finding or reaching servers."""
        for_joining = self._server_items() or self.is_on("tls.rpc") or "consul" in self._passed_over
        return any(map(self.items, OFFERS)) and not for_joining

    def unused(self, *more: str) -> Iterator[str]:
        if names := sorted({*self._passed_over, *more}):
            yield f"these settings of Nomad's are passed over: {', '.join(names)}"

    def remarks_when_alone(self) -> Iterator[str]:
        yield from self.unused(*filter(self.items, (*_FOLDERS, *_TLS_FILES, *_RESERVED, _RAW_EXEC)))
        yield "the configuration names no server, so this agent runs alone"

    def remarks(self, offers_docker: bool) -> Iterator[str]:
        """Where this node will differ from the client that the files describe."""
        unused = list(filter(self.setting, _FOLDERS))
        if not self.is_on("tls.rpc"):
            unused += filter(self.setting, _TLS_FILES)
        if any(map(_is_discovery, self._server_items())):
            unused.append("cloud auto-join in client.server_join.retry_join")
        yield from self.unused(*unused)
        if not offers_docker and any(map(self.items, _DOCKER)):
            yield 'the configuration has a plugin "docker", but only --docker offers that driver'
        if not self.is_on("client.enabled"):
            yield "the configuration does not enable Nomad's client, but this node joins as one"
        if not any(item.truth() for item in self._items[_RAW_EXEC][-1:]):
            yield (
                "the configuration has no plugin block that enables raw_exec, but this node "
                "offers that driver, which runs tasks without isolation"
            )
        if not self.checks_server_name():
            yield (
                "tls.verify_server_hostname is not set, so any certificate of the cluster's CA "
                "passes for a server's, as it does for Nomad's client"
            )

    def checks_server_name(self) -> bool:
        return self.is_on("tls.verify_server_hostname") or not self.is_on("tls.rpc")

    def _take(self, block: Hcl1Item, prefix: str) -> None:
        for item in block.inside():
            name = prefix + item.name
            if name in self._items and "." not in item.name:
                self._items[name].append(item)
                for labelled in item.inside() if name in _LABELLED else ():
                    others = (
                        one.name for one in labelled.inside() if one.name not in _LABELLED[name]
                    )
                    self._passed_over.update(dict.fromkeys(f"{name}.{other}" for other in others))
            elif any(known.startswith(f"{name}.") for known in self._items):
                self._take(item, f"{name}.")
            else:
                self._passed_over[name] = None

    def _server_items(self) -> list[Hcl1Item]:
        joins = [item.elements() for item in self._items["client.server_join.retry_join"]]
        listed = [each for item in self._items["client.servers"] for each in item.elements()]
        return listed + next(filter(None, reversed(joins)), [])


def _files(path: Path) -> list[Path]:
    """Of a directory, those that Nomad reads, in its order."""
    if not os.path.isdir(path):
        return [path.absolute() if str(path) == "-" else path]  # It is read again on SIGHUP.
    try:
        found = sorted(file for file in path.iterdir() if file.name.endswith((".hcl", ".json")))
        # Emacs marks a file that it has open with a dangling link.
        return [file for file in found if not file.name.startswith(".#") and not file.is_dir()]
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def _is_discovery(item: Hcl1Item) -> bool:
    """Such an entry may hold a cloud's credentials, so no message quotes it."""
    return "provider=" in item.text() or item.text().startswith("exec=")


def _ports(item: Hcl1Item) -> str:
    """Servers take any text, and then place nothing on a node whose ports they cannot read."""
    ranges = []
    for part in item.text().split(","):
        match = _PORTS.fullmatch(part)
        if not match or not 0 < int(match[1]) <= int(match[2] or match[1]) < 65536:
            raise item.error(f'must look like "22,80,8500-8600", but has {part!r}')
        ranges.append("-".join(filter(None, match.groups())))
    return ",".join(ranges)
