"""A run's files go with its namespaces, so the subject's logs are copied out before it ends."""

import contextlib
import os
import sys
from collections.abc import Collection
from pathlib import Path

from ..sandbox import sandbox

MAX_FILES, MAX_BYTES = 100, 1 << 20  # of each file, its end is kept
OUTPUT = sandbox.ROOT / "output.log"


def capture_output() -> None:
    """What the subject and its processes print would otherwise mix with the result."""
    file = os.open(OUTPUT, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(file, 1)
    os.dup2(file, 2)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    sys.stdout = sys.stderr = open(file, "w", buffering=1)  # noqa: SIM115


def copy_logs(patterns: Collection[str], target: Path) -> None:
    found = {path for pattern in patterns for path in sandbox.DISK.glob(pattern) if path.is_file()}
    names = {path: path.relative_to(sandbox.DISK) for path in sorted(found)[:MAX_FILES]}
    for path, name in (names | {OUTPUT: Path("stdout-and-stderr")}).items():
        with contextlib.suppress(OSError), path.open("rb") as file:  # The agent may still run.
            file.seek(max(path.stat().st_size - MAX_BYTES, 0))
            if text := file.read(MAX_BYTES):
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                (target / name).write_bytes(text)
