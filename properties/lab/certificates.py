"""The files for mutual TLS in the region `global`, as `nomad tls` makes them."""

import subprocess
from pathlib import Path
from typing import Literal, Self

from .program import find_nomad

Role = Literal["server", "client"]


class Certificates:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self.ca = self.folder / "nomad-agent-ca.pem"

    def create(self) -> Self:
        self.folder.mkdir(parents=True, exist_ok=True)
        for words in ("ca create", "cert create -server", "cert create -client"):
            command = [find_nomad(), "tls", *words.split()]
            subprocess.run(command, cwd=self.folder, stdout=subprocess.DEVNULL, check=True)
        return self

    def cert(self, role: Role) -> Path:
        return self.folder / f"global-{role}-nomad.pem"

    def key(self, role: Role) -> Path:
        return self.folder / f"global-{role}-nomad-key.pem"

    def settings(self, role: Role) -> dict[str, object]:
        """An agent's `tls` block. It guards RPC, and leaves HTTP plain."""
        files = {"ca_file": self.ca, "cert_file": self.cert(role), "key_file": self.key(role)}
        return {"rpc": True, "verify_server_hostname": True} | {k: str(v) for k, v in files.items()}

    def node_flags(self) -> list[str]:
        """What `allocward agent` needs to join."""
        cert, key = self.cert("client"), self.key("client")
        return ["--tls-ca", str(self.ca), "--tls-cert", str(cert), "--tls-key", str(key)]
