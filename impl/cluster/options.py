"""The flags of `allocward agent` that say which cluster to join. Quick to import."""

import argparse
import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Self

from ...formats.errors import InputError

if TYPE_CHECKING:
    import ssl

RPC_PORT = 4647
INTRO_FLAG, INTRO_VARIABLE = "--client-intro-token", "NOMAD_CLIENT_INTRO_TOKEN"
INTRO_FILE = "intro_token.jwt"
_ADDRESS = re.compile(
    r"(?:\[(?P<v6>[0-9A-Fa-f:.]+(?:%\w+)?)\]|(?P<host>(?:[\w-]{1,63}\.)*[\w-]{1,63}\.?))"
    r"(?::(?P<port>\d{1,5}))?",
    re.ASCII,
)


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        match = _ADDRESS.fullmatch(text)
        port = int(match["port"] or RPC_PORT) if match else 0
        if not match or not 0 < port < 65536:
            raise InputError(
                f"{text!r} is not a server's RPC address: write HOST, HOST:PORT or [IPV6]:PORT"
            )
        return cls(match["v6"] or match["host"], port)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Reserved(NamedTuple):
    """What the servers must not give to tasks."""

    cpu_mhz: int = 0
    memory_mb: int = 0
    disk_mb: int = 0
    ports: str = ""  # such as `22,8500-8600`


@dataclass(frozen=True)
class Cluster:
    servers: tuple[Address, ...]
    region: str = "global"
    tls: "ssl.SSLContext | None" = None
    reserved: Reserved = field(default_factory=Reserved)
    intro_token: str = field(default="", repr=False)
    remote_exec: bool = True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("joining a Nomad cluster")
    group.add_argument(
        "--servers",
        metavar="HOST:PORT,...",
        help=f"take work from these Nomad servers (RPC port, {RPC_PORT} if left out)",
    )
    group.add_argument(
        "--docker",
        action="store_true",
        help="offer the docker driver while its engine answers; a lone node needs no flag for it",
    )
    group.add_argument("--region", help="the servers' region (default: global)")
    for flag, what in (
        ("--tls-ca", "the cluster's CA certificate"),
        ("--tls-cert", "this node's certificate, from `nomad tls cert create -client`"),
        ("--tls-key", "that certificate's private key; SIGHUP reloads all three"),
    ):
        group.add_argument(flag, metavar="FILE", help=what)
    group.add_argument(
        INTRO_FLAG[1:],
        INTRO_FLAG,
        metavar="TOKEN",
        help=f"from `nomad node intro create`; ${INTRO_VARIABLE} wins over it, and {INTRO_FILE} "
        "in the data directory also serves",
    )


def addresses(text: str) -> list[Address]:
    words = text.replace(",", " ").split()
    if not words:
        raise InputError("--servers names no server")
    return [Address.parse(word) for word in words]
