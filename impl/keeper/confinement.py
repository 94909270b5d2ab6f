"""What a child gives up before exec: cores, the host's network and, under `exec`, much more."""

import contextlib
import errno
import os
import stat
import struct
from typing import NamedTuple

from .kernel import call, close_all_but, prctl
from .messages import Message
from .root import Root, enter_root

_NEW_MOUNTS, _NEW_IPC, _NEW_NETWORK = 0x20000, 0x8000000, 0x40000000
_KEEP_CAPABILITIES, _IN_BOUNDS, _DROP_FROM_BOUNDS, _AMBIENT, _RAISE = 8, 23, 24, 47, 2
_CAPABILITIES_VERSION = 0x20080522
_SEARCHED = (b"/usr/local/bin/", b"/usr/bin/", b"/bin/")


class Isolation(NamedTuple):
    root: Root
    own_pids: bool
    own_ipc: bool
    capabilities: list[int]


class Confinement(NamedTuple):
    cores: list[int]
    cpuset: str | None  # a v1 cgroup that holds it to those cores
    network: str | None  # the path of a namespace
    isolation: Isolation | None


def confinement_from(fields: Message | None) -> Confinement | None:
    """From the wire, where each tuple is a list."""
    if fields is None:
        return None
    isolation = fields["isolation"]
    isolation = isolation and Isolation(Root(*isolation[0]), *isolation[1:])
    return Confinement(**fields)._replace(isolation=isolation)


def confine(confinement: Confinement, *kept: int) -> None:
    """While still root. Raises OSError with a whole message. Only `kept` descriptors stay open."""
    step = f"use the cores {confinement.cores}"
    try:
        if confinement.cpuset:
            os.write(os.open(f"{confinement.cpuset}/tasks", os.O_WRONLY), b"0")
        if confinement.cores:
            os.sched_setaffinity(0, confinement.cores)
        step = "join the allocation's network"
        if confinement.network:
            call("setns", os.open(confinement.network, os.O_RDONLY), _NEW_NETWORK)
        step = "make the task's namespaces"
        if isolation := confinement.isolation:
            call("unshare", _NEW_MOUNTS | (_NEW_IPC if isolation.own_ipc else 0))
    except OSError as error:
        raise OSError(error.errno, f"cannot {step}: {error.strerror}") from None
    if isolation:
        enter_root(isolation.root)
        for stream in (0, 1, 2):  # The host's /dev/null could be given another mode.
            if stat.S_ISCHR(os.fstat(stream).st_mode):
                os.dup2(os.open(os.devnull, os.O_RDWR), stream)
        close_all_but(*kept)  # Each would be a way out, even as a `work_dir` in /proc.
        limit_capabilities(isolation.capabilities)


def limit_capabilities(numbers: list[int]) -> None:
    """Before the change of user."""
    for number in _in_bounds().difference(numbers):
        prctl(_DROP_FROM_BOUNDS, number)
    prctl(_KEEP_CAPABILITIES, 1)


def pass_on_capabilities() -> None:
    """After the change of user. As in Nomad they are ambient, so any user has them after exec."""
    numbers = _in_bounds()
    high, low = divmod(sum(1 << number for number in numbers), 1 << 32)
    header = struct.pack("Ii", _CAPABILITIES_VERSION, 0)
    call("capset", header, struct.pack("6I", *[low] * 3, *[high] * 3))
    for number in numbers:
        prctl(_AMBIENT, _RAISE, number)


def _in_bounds() -> set[int]:
    numbers = set()
    with contextlib.suppress(OSError):  # past the last that this kernel knows
        for number in range(64):
            if prctl(_IN_BOUNDS, number):
                numbers.add(number)
    return numbers


def find_in_root(command: bytes) -> bytes:
    """Where Nomad looks. This runs inside, and as the task's user, so any link may be followed."""
    for folder in (b"/local/", b"/", *(() if b"/" in command else _SEARCHED)):
        if os.path.isfile(path := os.path.normpath(folder + command.lstrip(b"/"))):
            mode = stat.S_IMODE(os.stat(path).st_mode)
            if not mode & 0o111:  # A download has no mode bits.
                with contextlib.suppress(OSError):
                    os.chmod(path, mode | (mode & 0o444) >> 2)
            return path
    raise OSError(errno.ENOENT, "not found in the task's root")
