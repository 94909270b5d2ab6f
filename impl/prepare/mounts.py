"""Which mount a directory is on. Its device does not tell: a bind mount can have the same one."""

import os

from ..keeper.processes import read_small

PLACE_ONLY = os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW | os.O_CLOEXEC
"""Opens a directory without any right to read it."""


def mount_of(descriptor: int) -> int:
    return int(read_small(f"/proc/self/fdinfo/{descriptor}").partition(b"mnt_id:")[2].split()[0])


def mount_at(directory: str | os.PathLike[str]) -> int:
    descriptor = os.open(directory, os.O_PATH | os.O_CLOEXEC)
    try:
        return mount_of(descriptor)
    finally:
        os.close(descriptor)


def is_mount_point(directory: int) -> bool:
    return mount_of(directory) != mount_at(f"/proc/self/fd/{directory}/..")
