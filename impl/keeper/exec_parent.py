"""The parent of one command of `alloc exec`. The agent starts it, and the keeper has no part in it.

It stays outside the task's cgroup. It ends the command when the task ends or the agent's socket
closes, so that needs no living agent. The agent gets the command's streams, or else an error, and
then the wait status.
"""

import contextlib
import json
import os
import select
import signal
import socket
import sys
import time

from . import kernel
from .exec_child import ExecOrder, become_command, tell
from .processes import has_exited
from .sessions import signal_session

_NOT_DUMPABLE = 4, 0
_KILL_ROUNDS, _KILL_PAUSE = 100, 0.01


def main() -> None:
    kernel.set_name(b"allocward-exec")
    kernel.reset_signals()
    kernel.outlive(signal.SIGPIPE)
    kernel.prctl(*_NOT_DUMPABLE)  # Or the task could reach the host through the child's /proc.
    order = ExecOrder(**json.load(sys.stdin))
    agent = socket.socket(fileno=order.socket)
    agent.set_inheritable(False)
    try:
        namespaces = _namespaces(order)
        if "pid" in namespaces:  # This holds only for children.
            kernel.call("setns", namespaces.pop("pid"), 0)
        child = os.fork() or become_command(order, agent, list(namespaces.values()))
    except OSError as error:
        cause = "it has ended" if has_exited(order.pidfd) else error.strerror
        tell(agent, {"error": f"cannot enter the task: {cause}"})
        return
    for namespace in namespaces.values():
        os.close(namespace)
    tell(agent, {"status": _attend(order, child)})


def _namespaces(order: ExecOrder) -> dict[str, int]:
    """Those that the task does not share with this process, opened."""
    opened = {}
    for kind in order.namespaces:
        namespace = os.open(f"/proc/{order.pid}/ns/{kind}", os.O_RDONLY)
        if not os.path.samestat(os.fstat(namespace), os.stat(f"/proc/self/ns/{kind}")):
            opened[kind] = namespace
    if has_exited(order.pidfd):  # They may be those of the next owner of its PID.
        raise ProcessLookupError
    return opened


def _attend(order: ExecOrder, child: int) -> int:
    """The child is reaped last, so that its number stands for its session until then."""
    command = kernel.pidfd_open(child)
    ready = _ready(None, command, order.pidfd, order.socket)
    if order.socket in ready:
        signal_session(child, signal.SIGHUP)
        _ready(order.hangup_seconds, command, order.pidfd)
    # What a command leaves in the background may stay only where the task's sweep will find it.
    if ready != {command} or not order.cgroups:
        with contextlib.suppress(PermissionError):
            os.kill(child, signal.SIGKILL)  # It may have no session yet.
        for _ in range(_KILL_ROUNDS):
            if not signal_session(child, signal.SIGKILL):
                break
            time.sleep(_KILL_PAUSE)
    return os.waitpid(child, 0)[1]


def _ready(seconds: float | None, *descriptors: int) -> set[int]:
    poll = select.poll()
    for descriptor in descriptors:
        poll.register(descriptor, select.POLLIN)
    return {descriptor for descriptor, _ in poll.poll(seconds and seconds * 1000)}
