"""The forker: one small process that forks for the keeper. What it forks are the keeper's children.

A fork copies a process's mappings, page tables and descriptors, and then makes it fault on each
page that it writes. The keeper grows with its tasks and writes all over its memory. The forker does
neither, and imports little, since each library makes every fork dearer. It holds no state, and ends
when the keeper does.

The keeper sends orders, each a marshalled `Program` with its descriptors, and then FORK. The answer
is the marshalled list of what each fork returned.
"""

import _socket
import contextlib
import marshal
import os
import signal
import struct
from collections.abc import Callable

from . import kernel
from .child import Program, become_task

DESCRIPTOR = 3
"""Its socket to the keeper."""

FORK = b"!"
MAX_MESSAGE_BYTES = 1 << 16

_OF_CHILD = 4  # descriptors; one more may follow, of the cgroup that it is to be born in
_ROOM_FOR_DESCRIPTORS = _socket.CMSG_SPACE((_OF_CHILD + 1) * struct.calcsize("i"))

_Order = tuple[Callable[[], int], Program, list[int]]


def main() -> None:
    kernel.set_name(b"allocward-fork")
    kernel.reset_signals()
    kernel.outlive(signal.SIGPIPE, signal.SIGXFSZ)
    keeper = _socket.socket(fileno=DESCRIPTOR)
    with contextlib.suppress(ConnectionError):
        while orders := _receive(keeper):
            keeper.send(marshal.dumps(_fork_all(orders)))


def _receive(keeper: _socket.socket) -> list[_Order]:
    """Empty once the keeper has gone, or if descriptors were lost on the way."""
    orders: list[_Order] = []
    while True:
        message, passed, flags, _ = keeper.recvmsg(
            MAX_MESSAGE_BYTES, _ROOM_FOR_DESCRIPTORS, _socket.MSG_CMSG_CLOEXEC
        )
        if message == FORK:
            return orders
        if not message or flags & _socket.MSG_CTRUNC:
            return []
        descriptors = memoryview(passed[0][2]).cast("i").tolist()
        program = Program(*marshal.loads(message))
        fork = kernel.sibling_fork(program.own_pids, *descriptors[_OF_CHILD:])
        orders.append((fork, program, descriptors))


def _fork_all(orders: list[_Order]) -> list[int]:
    pids = []
    # Nothing comes between the forks, since after each one every write costs a page fault.
    for fork, program, descriptors in orders:
        pids.append(fork() or become_task(program, *descriptors[:_OF_CHILD]))
    for _, _, descriptors in orders:
        for descriptor in descriptors:
            os.close(descriptor)
    return pids
