"""Whose a process or a container is.

The keeper, which cannot import this, has a copy of the first rule that a test holds equal.
"""

from .events import Container, Identity

HIDDEN = -1
"""The start time of a process that the kernel does not show to whoever looks."""


def is_same_process(saved: Identity, seen: Identity) -> bool:
    """All that is known of both agrees, and that includes the start time or the pidfd's inode.

    Two owners of a PID can share a start time, but never an inode. Where the kernel has no such
    inodes, the keeper sees to it that the start time is unique.
    """
    agreements = []
    if HIDDEN not in (saved.start, seen.start):
        agreements.append(saved.start == seen.start)
    if None not in (saved.inode, seen.inode):
        agreements.append(saved.inode == seen.inode)
    return (saved.boot, saved.pid) == (seen.boot, seen.pid) and set(agreements) == {True}


def is_same_container(saved: Container, seen: Container) -> bool:
    """Until its start is stored, whatever run it has is taken for the one that was released."""
    return saved[:2] == seen[:2] and saved.started in (None, seen.started)


def is_own_group(saved: Identity, leader: Identity | None, *, is_marked: bool) -> bool:
    """Whether the process group with the saved PID for its number is the task's.

    `leader` has that PID now, if anyone does. `is_marked`: a member has the task's own variables.
    """
    return is_same_process(saved, leader) if leader else is_marked
