"""The flags of `allocward agent` that say which cluster to join. Quick to import."""

import argparse
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, NoReturn, Self

from ...formats.errors import InputError

if TYPE_CHECKING:
    import ssl

RPC_PORT = 4647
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


@dataclass(frozen=True)
class Cluster:
    servers: tuple[Address, ...]
    region: str = "global"
    tls: "ssl.SSLContext | None" = None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("joining a Nomad cluster")
    group.add_argument(
        "--servers",
        metavar="HOST:PORT,...",
        help=f"take work from these Nomad servers (RPC port, {RPC_PORT} if left out)",
    )
    group.add_argument("--region", default="global", help="the servers' region (default: global)")
    for flag, what in (
        ("--tls-ca", "the cluster's CA certificate"),
        ("--tls-cert", "this node's certificate, from `nomad tls cert create -client`"),
        ("--tls-key", "that certificate's private key"),
    ):
        group.add_argument(flag, type=Path, metavar="FILE", help=what)


def cluster_of(args: argparse.Namespace) -> Cluster | None:
    """The cluster that the flags name, or None for the embedded control plane."""
    files = {"--tls-ca": args.tls_ca, "--tls-cert": args.tls_cert, "--tls-key": args.tls_key}
    if args.servers is None:
        if any(files.values()):
            raise InputError("the --tls flags are for a cluster, so they need --servers")
        return None
    words = args.servers.replace(",", " ").split()
    if not words:
        raise InputError("--servers names no server")
    if not re.fullmatch(r"[\w-]{1,63}(\.[\w-]{1,63})*", args.region, re.ASCII):
        raise InputError(f"--region {args.region!r} is not a region's name")
    servers = tuple(dict.fromkeys(map(Address.parse, words)))
    return Cluster(servers, args.region, _tls(files) if any(files.values()) else None)


def _tls(files: dict[str, Path | None]) -> "ssl.SSLContext":
    import ssl

    ca, certificate, key = (_readable(flag, path) for flag, path in files.items())

    def refuse_passphrase() -> NoReturn:
        raise InputError(f"--tls-key {key} is encrypted, and the agent cannot ask for a passphrase")

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        context.load_verify_locations(ca)
    except ssl.SSLError:
        raise InputError(f"--tls-ca {ca} holds no PEM certificate") from None
    try:
        context.load_cert_chain(certificate, key, refuse_passphrase)
    except ssl.SSLError:
        raise InputError(
            f"--tls-cert {certificate} and --tls-key {key} are not a PEM certificate and its key"
        ) from None
    return context


def _readable(flag: str, path: Path | None) -> Path:
    if path is None:
        raise InputError(f"{flag} is missing: mutual TLS needs --tls-ca, --tls-cert and --tls-key")
    try:
        path.open("rb").close()
    except OSError as error:
        raise InputError(f"{flag} {path}: {error.strerror}") from None
    return path
