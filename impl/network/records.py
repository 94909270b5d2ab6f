"""What is known of an allocation's network, kept in its directory for drivers and later agents.

Each part is noted before it is made, so a teardown asks nothing of what was never reached.
"""

import contextlib
import errno
import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

from ..prepare.layout import TRAVERSE_ONLY, records_dir

VERSION = 1
FILE_NAME = "network"  # A task's records end in a suffix.


class AllocNetwork(NamedTuple):
    namespace: str  # a path that a process can open, to join it
    pause_container: str | None  # the ID of the container that holds it, if it has Docker tasks
    address: str


@dataclass(slots=True)
class NetworkRecord:
    namespace: str
    bridge: str  # This and the subnet stay, whatever a later agent is told.
    subnet: str
    engine_asked: bool = False
    plugins_run: bool = False
    pause_run: str = ""  # the label by which the pause container is found
    pause_container: str | None = None
    pause_pid: int = 0
    address: str = ""  # It is kept when the network is made again.
    veth: str = ""  # its interface on the bridge
    is_whole: bool = False


def network_of(alloc_dir: Path) -> AllocNetwork:
    """Raises OSError unless it has been made."""
    record = load_network(alloc_dir)
    if not record or not record.address:
        raise FileNotFoundError(errno.ENOENT, "the allocation's network has not been made")
    return AllocNetwork(record.namespace, record.pause_container, record.address)


def load_network(alloc_dir: Path) -> NetworkRecord | None:
    """None if there is no record that can be used. Raises OSError if it is unread."""
    unusable = FileNotFoundError, NotADirectoryError, ValueError, TypeError, KeyError
    with contextlib.suppress(*unusable, AttributeError):
        fields = json.loads((records_dir(alloc_dir) / FILE_NAME).read_bytes())
        if fields.pop("version") == VERSION:
            return NetworkRecord(**fields)
    return None


def save_network(alloc_dir: Path, record: NetworkRecord) -> None:
    directory = records_dir(alloc_dir)
    for each in (alloc_dir.parent, alloc_dir):
        each.mkdir(TRAVERSE_ONLY, exist_ok=True)
    directory.mkdir(0o700, exist_ok=True)
    partial = directory / f"{FILE_NAME}-partial"
    partial.write_text(json.dumps({"version": VERSION} | asdict(record)))
    if record.engine_asked:  # A container outlasts a power cut, and only this leads to it.
        _sync(partial)
    os.replace(partial, directory / FILE_NAME)
    if record.engine_asked:
        _sync(directory)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def container_address(alloc_dir: Path, task: str) -> str:
    """Empty unless the task's last container had an address of its own."""
    with contextlib.suppress(FileNotFoundError):
        return (records_dir(alloc_dir) / f"{task}.address").read_text()
    return ""


def save_container_address(alloc_dir: Path, task: str, address: str) -> None:
    records_dir(alloc_dir).mkdir(0o700, exist_ok=True)
    (records_dir(alloc_dir) / f"{task}.address").write_text(address)
