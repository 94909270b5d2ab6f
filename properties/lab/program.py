"""The `nomad` on PATH, and which release it is."""

import functools
import re
import shutil
import subprocess

from ...formats.errors import Inconclusive

INSTALL = "micromamba create -y -p DIR -c conda-forge nomad=1.6.3"


def find_nomad() -> str:
    path = shutil.which("nomad")
    if path is None:
        raise Inconclusive(
            f"there is no `nomad` on PATH. Install it with\n  {INSTALL}\nand add DIR/bin to PATH"
        )
    return path


def nomad_version() -> str:
    """Such as `1.11.3`."""
    return _version_of(find_nomad())


def nomad_release() -> tuple[int, ...]:
    """The version as numbers, to be compared as in `nomad_release() >= (1, 9)`."""
    return tuple(map(int, nomad_version().split(".")))


@functools.cache
def _version_of(program: str) -> str:
    try:
        done = subprocess.run(
            [program, "version"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=60,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Inconclusive(f"cannot ask {program} for its version: {error}") from None
    if found := re.match(r"Nomad v(\d+\.\d+\.\d+)", done.stdout):
        return found[1]
    said = (done.stdout + done.stderr).strip()[:200]
    raise Inconclusive(f"`{program} version` names no release of Nomad. It says {said!r}")
