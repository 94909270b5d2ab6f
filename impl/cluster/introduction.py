"""The token without which servers of 1.11 and later may turn a new node away. Never logged."""

import base64
import json
import time
from dataclasses import dataclass, field
from pathlib import Path

from ...formats.assignment import NodeInfo
from .options import INTRO_FILE, INTRO_FLAG, INTRO_VARIABLE

_MAX_BYTES = 64 * 1024


@dataclass(frozen=True)
class Introduction:
    node: NodeInfo
    file: Path
    token: str = field(default="", repr=False)
    trouble: str = ""  # with the file

    def why_refused(self) -> str:
        """The servers say only `Permission denied`, so this goes by what the token claims."""
        create = f"nomad node intro create -node-name={self.node.name} -node-pool={self.node.pool}"
        return (
            f"{self.flaw()}. Make a token with `{create}`, and put it in {self.file}, "
            f"or start the agent with it in {INTRO_VARIABLE} or {INTRO_FLAG}"
        )

    def flaw(self) -> str:
        if not self.token:
            lack = self.trouble or "this node has none"
            return f"they probably demand an introduction token, and {lack}"
        try:
            _, payload, _ = self.token.split(".")
            claims = json.loads(base64.urlsafe_b64decode(payload + "=="))
            name, pool = claims.get("nomad_node_name"), claims["nomad_node_pool"]
            expired = claims["exp"] < time.time()
        except (ValueError, LookupError, TypeError, AttributeError):
            return "what was given as the introduction token is not one"
        if name and name != self.node.name:
            return f"the introduction token is for a node named {name!r}, not {self.node.name!r}"
        if pool != self.node.pool:
            return f"the introduction token is for the node pool {pool!r}, not {self.node.pool!r}"
        if expired:
            return "the introduction token has expired"
        return "the introduction token is probably damaged, or from another cluster"


def introductions(node: NodeInfo, data_dir: Path, given: str) -> list[Introduction]:
    """The token that the agent was started with, then the file's, which may be a later one."""
    file = data_dir / INTRO_FILE
    found = [Introduction(node, file, given)] if given else []
    try:
        with file.open(encoding="utf-8-sig", errors="replace") as opened:
            return [*found, Introduction(node, file, opened.read(_MAX_BYTES).strip())]
    except FileNotFoundError:
        return found or [Introduction(node, file)]
    except OSError as error:
        return [*found, Introduction(node, file, trouble=f"{file} is unreadable: {error.strerror}")]
