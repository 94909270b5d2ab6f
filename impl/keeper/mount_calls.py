"""The system calls that build a root. They go by descriptors, so that no path can be redirected."""

import ctypes
import os
import struct

from .kernel import call

NO_SUID, NO_DEVICES, NO_EXEC, READ_ONLY = 2, 4, 8, 1  # the same for mount and mount_setattr
PROPAGATION = {"private": 1 << 18, "host-to-task": 1 << 19, "bidirectional": 1 << 20}

_OPEN_TREE, _MOVE_MOUNT, _MOUNT_SETATTR = 428, 429, 442
_CLONE, _EMPTY_PATH, _RECURSIVE, _BOTH_PATHS_EMPTY = 1, 0x1000, 0x8000, 0x44
_HERE, _MS_REC, _DETACH = -100, 1 << 14, 2


def path_of(descriptor: int) -> str:
    return f"/proc/self/fd/{descriptor}"


def copy_tree(path: str, flags: int, propagation: str = "private") -> int:
    """A bind mount of the path and of all beneath it, which is not yet attached anywhere."""
    tree = _syscall(_OPEN_TREE, _HERE, os.fsencode(path), _CLONE | _RECURSIVE | os.O_CLOEXEC)
    change = struct.pack("4Q", flags, 0, PROPAGATION[propagation], 0)
    _syscall(_MOUNT_SETATTR, tree, b"", _EMPTY_PATH | _RECURSIVE, change, len(change))
    return tree


def attach(tree: int, place: int) -> None:
    _syscall(_MOVE_MOUNT, tree, b"", place, b"", _BOTH_PATHS_EMPTY)


def mount_new(kind: str, place: int, flags: int, options: str = "") -> None:
    name, target = kind.encode(), path_of(place).encode()
    call("mount", name, target, name, ctypes.c_ulong(flags), options.encode())


def stop_propagation() -> None:
    call("mount", None, b"/", None, ctypes.c_ulong(_MS_REC | PROPAGATION["private"]), None)


def make_root(tree: int) -> None:
    """The old root is gone afterwards, so there is nothing to break out to."""
    os.fchdir(tree)
    call("pivot_root", b".", b".")
    call("umount2", b".", _DETACH)
    os.chdir("/")


def _syscall(*arguments: int | bytes) -> int:
    words = (each if isinstance(each, bytes) else ctypes.c_long(each) for each in arguments)
    return call("syscall", *words)
