"""What is known of an allocation's network, kept in its directory for drivers and later agents."""

import json
from pathlib import Path
from typing import NamedTuple

from ..prepare.layout import records_dir

VERSION = 1
FILE_NAME = "network"  # A task's records end in a suffix.


class AllocNetwork(NamedTuple):
    namespace: str  # a path that a process can open, to join it
    pause_container: str | None  # the ID of the container that holds it, if it has Docker tasks
    address: str


def network_of(alloc_dir: Path) -> AllocNetwork:
    """Raises OSError unless it has been made."""
    record = json.loads((records_dir(alloc_dir) / FILE_NAME).read_bytes())
    return AllocNetwork(*(record[name] for name in AllocNetwork._fields))
