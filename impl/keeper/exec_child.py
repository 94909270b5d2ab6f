"""The life of a command of `alloc exec` between fork and exec.

Nothing here may import a module late: once in the task's root, it would come from the task's files.
"""

import array
import contextlib
import errno
import fcntl
import os
import resource
import signal
import socket
import termios
from collections.abc import Sequence
from typing import NamedTuple, NoReturn

from .confinement import limit_capabilities, pass_on_capabilities
from .kernel import call, close_all_but, prctl
from .messages import Message, encode

CANNOT_RUN, NOT_FOUND = 126, 127  # as in a shell

_SIGNAL_AT_PARENTS_DEATH = 1
_USUAL_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class ExecOrder(NamedTuple):
    socket: int  # to the agent
    pidfd: int  # of the task
    pid: int
    namespaces: list[str]  # as /proc names them
    cgroups: list[str]
    cores: list[int]
    capabilities: list[int] | None  # None: the task is not isolated
    user: list[int] | None  # UID, GID, further groups
    descriptors: int
    umask: int
    cwd: str
    env: dict[str, str]
    argv: list[str]
    tty: bool
    size: tuple[int, int] | None
    hangup_seconds: float


def tell(agent: socket.socket, message: Message, descriptors: Sequence[int] = ()) -> None:
    passed = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", descriptors))]
    with contextlib.suppress(ConnectionError):
        agent.sendmsg([encode(message).encode()], passed if descriptors else [])


def become_command(order: ExecOrder, agent: socket.socket, namespaces: list[int]) -> NoReturn:
    code = CANNOT_RUN
    try:
        if _enter(order, agent, namespaces):
            code = _exec(order)
    finally:
        os._exit(code)


def _enter(order: ExecOrder, agent: socket.socket, namespaces: list[int]) -> bool:
    step = "join the task's cgroup"
    try:
        os.setsid()
        for directory in order.cgroups:
            os.write(os.open(f"{directory}/cgroup.procs", os.O_WRONLY), b"0")
        with contextlib.suppress(OSError):  # The kernel may keep us from lowering it.
            os.write(os.open("/proc/self/oom_score_adj", os.O_WRONLY), b"0")
        step = "use the task's cores"
        if order.cores:
            os.sched_setaffinity(0, order.cores)
        step = "enter the task's namespaces"
        for namespace in namespaces:
            call("setns", namespace, 0)
        close_all_but(agent.fileno())
        step = "become the task's user"
        _become_user(order)
        prctl(_SIGNAL_AT_PARENTS_DEATH, signal.SIGKILL)  # A change of user would undo it.
        step = "enter the task's working directory"
        os.chdir(_encoded(order.cwd))
        # Made last, so that they are the user's and a terminal is one of the task's /dev/pts.
        step = "open a terminal" if order.tty else "make pipes"
        ours, agents = _terminal(order.size) if order.tty else _pipes()
        for number, descriptor in enumerate(ours):
            os.dup2(descriptor, number)
        tell(agent, {}, agents)
    except OSError as error:
        tell(agent, {"error": f"cannot {step}: {error.strerror}"})
        return False
    return True


def _become_user(order: ExecOrder) -> None:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(order.descriptors, hard), hard))
    os.umask(order.umask)
    if order.capabilities is not None:
        limit_capabilities(order.capabilities)
    if user := order.user:
        os.setgroups(user[2:])
        os.setgid(user[1])
        os.setuid(user[0])
    if order.capabilities is not None:
        pass_on_capabilities()


def _terminal(size: tuple[int, int] | None) -> tuple[list[int], list[int]]:
    master, terminal = os.openpty()
    fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
    if size:
        termios.tcsetwinsize(terminal, size)
    return [terminal] * 3, [master]


def _pipes() -> tuple[list[int], list[int]]:
    stdin, stdout, stderr = os.pipe(), os.pipe(), os.pipe()
    return [stdin[0], stdout[1], stderr[1]], [stdin[1], stdout[0], stderr[0]]


def _exec(order: ExecOrder) -> int:
    """Returns only on failure, with the exit code."""
    name, argv = order.argv[0], [_encoded(word) for word in order.argv]
    env = {_encoded(key): _encoded(value) for key, value in order.env.items()}
    folders = order.env.get("PATH", _USUAL_PATH).split(":")
    failure = OSError(errno.ENOENT, "command not found")
    for path in [name] if "/" in name else [f"{folder or '.'}/{name}" for folder in folders]:
        try:
            os.execve(_encoded(path), argv, env)
        except OSError as error:
            if "/" in name or os.path.isfile(_encoded(path)):
                failure = error
    os.write(2, _encoded(f"allocward: cannot run {name!r}: {failure.strerror}\n"))
    return NOT_FOUND if failure.errno == errno.ENOENT else CANNOT_RUN


def _encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")
