"""The secret with which a node proves that it is the one that registered under its ID."""

import json
import uuid
from pathlib import Path

from ...formats.errors import InputError
from ..private_files import read_private, write_private

FILE_NAME = "node-secret.json"
VERSION = 1


def node_secret(data_dir: Path, node_id: str) -> str:
    """Made on first use, and on disk before any server hears of it."""
    path = data_dir / FILE_NAME
    try:
        if not path.exists():
            _create(path, node_id)
        saved = read_private(path, VERSION)
        if saved["node"] != node_id:  # The state was removed, so this is a new node.
            return _create(path, node_id)
        # Servers accept a secret that is no UUID, and then fail on it.
        return str(uuid.UUID(saved["secret"]))
    except OSError as error:
        raise InputError(f"cannot keep the node's secret in {path}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, AttributeError):
        raise InputError(
            f"{path} is damaged. Restore it, or remove it and purge this node from the servers"
        ) from None


def _create(path: Path, node_id: str) -> str:
    secret = str(uuid.uuid4())
    write_private(
        path, json.dumps({"version": VERSION, "node": node_id, "secret": secret}).encode()
    )
    return secret
