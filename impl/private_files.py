"""JSON files in the data directory that hold secrets, so that only the agent's user reads them."""

import json
import os
from pathlib import Path
from typing import Any

from ..formats.errors import InputError


def read_private(path: Path, version: int) -> Any:
    """Raises InputError for a newer format. The caller words every other fault."""
    path.chmod(0o600)  # A copy from a backup may have lost its mode.
    saved = json.loads(path.read_bytes())
    if saved["version"] > version:
        raise InputError(
            f"{path} has format version {saved['version']}, from a newer allocward; "
            f"this one reads version {version}"
        )
    return saved


def write_private(path: Path, content: bytes) -> None:
    """Replaces the file in one step, and returns once that is on disk."""
    draft = path.with_suffix(".new")
    draft.unlink(missing_ok=True)
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
