"""The addresses that the plugin `host-local` has given out: a file for each, naming its holder.

All data directories share them, so none gives out another's address. They outlast a reboot.
"""

import contextlib
from pathlib import Path

NETWORK = "allocward"  # as the plugins know it. Nomad's is "nomad".
DIRECTORY = Path("/var/lib/cni/networks") / NETWORK
NOBODY = ""  # holds the lease of a plugin that was killed as it wrote it


def held_by(alloc_id: str) -> list[str]:
    found = []
    for lease in DIRECTORY.glob("[0-9]*"):
        with contextlib.suppress(FileNotFoundError):
            if lease.read_text().partition("\n")[0] == alloc_id:
                found.append(lease.name)
    return found


def release(addresses: list[str]) -> None:
    for address in addresses:
        (DIRECTORY / address).unlink(missing_ok=True)
