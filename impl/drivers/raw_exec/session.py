"""`alloc exec` in a task that is a process. `keeper/exec_parent.py` is the other end."""

import asyncio
import contextlib
import json
import os
import socket
import subprocess
import sys
import termios
from collections.abc import Callable, Iterable
from pathlib import Path

from ....formats.errors import InputError
from ... import keeper
from ...exec_session import (
    END_OF_INPUT,
    HANGUP_SECONDS,
    ExecExit,
    ExecOutput,
    ExecRequest,
    NotRunning,
    WindowSize,
)
from ...keeper.confinement import Isolation
from ...keeper.exec_child import ExecOrder
from ...keeper.kernel import memfd_create
from ...keeper.log_names import STREAMS
from ...keeper.messages import Message, encode
from ...keeper.processes import code_and_signal
from ...linux.cgroup_layout import Cgroup
from ...linux.inherited import settle_process
from ...prepare.isolation import is_isolated
from ...prepare.layout import task_dir
from ...prepare.task import LaunchPlan, files_of, filled_command, task_environment
from ..protocol import TaskContext
from .handle import Handle, close_quietly

_SCRIPT = Path(keeper.__file__).absolute().with_name("__main__.py")
_CHUNK = 1 << 16
_LAST_OUTPUT = 2 << 20  # Two full pipes. Any more is from a process in the background.
_REAP_SECONDS = 0.1


async def open_session(
    context: TaskContext,
    planner: Callable[[TaskContext], tuple[LaunchPlan, Isolation | None]],
    task: Handle,
    cgroups: list[Cgroup],
    request: ExecRequest,
) -> "ProcessSession":
    plan, isolation = planner(context) if is_isolated(context.task) else (_on_host(context), None)
    namespaces = ["net"] * context.assignment.group.has_network
    with contextlib.ExitStack() as stack:
        if (pidfd := stack.enter_context(task.opened())) is None:
            raise NotRunning(context.task.name)
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        stack.enter_context(ours)
        order = ExecOrder(
            socket=stack.enter_context(theirs).fileno(),
            pidfd=pidfd,
            pid=task.process.pid,
            namespaces=namespaces + (["pid", "ipc", "mnt"] if isolation else []),
            cgroups=[directory for cgroup in cgroups for directory in cgroup.directories],
            cores=list(context.assignment.cores.get(context.task.name, ())),
            capabilities=isolation.capabilities if isolation else None,
            user=[plan.user.uid, plan.user.gid, *plan.user.groups] if plan.user else None,
            **settle_process()._asdict(),
            cwd=str(plan.cwd),
            env=plan.env,
            argv=list(request.argv),
            tty=request.tty,
            size=request.size,
            hangup_seconds=HANGUP_SECONDS,
        )
        session = ProcessSession(_start_parent(order), socket.socket(fileno=ours.detach()))
    try:
        await session.await_streams()
    except BaseException:
        await session.close()
        raise
    return session


def _on_host(context: TaskContext) -> LaunchPlan:
    """Unlike the task's own plan, it does not need the task's program to be there still."""
    task, environment = context.task, task_environment(*context)
    files, (argv, named) = files_of(task, context.alloc_dir), filled_command(task, environment)
    cwd = Path(named) if named else task_dir(files.alloc_dir, task.name)
    return LaunchPlan(argv, environment.variables, cwd, files.owner)


def _start_parent(order: ExecOrder) -> subprocess.Popen[bytes]:
    with open(memfd_create("order"), "w+") as file:
        file.write(encode(order._asdict()))
        file.seek(0)
        return subprocess.Popen(
            [sys.executable, "-I", "-S", str(_SCRIPT), "--exec"],
            stdin=file,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=(order.socket, order.pidfd),
            start_new_session=True,
        )


class ProcessSession:
    def __init__(self, parent: subprocess.Popen[bytes], connection: socket.socket) -> None:
        connection.setblocking(False)
        self._parent, self._connection = parent, connection
        self._input: int | None = None
        self._outputs: dict[int, str] = {}  # that have not ended
        self._held: list[int] = []
        self._is_terminal = False
        self._exit: ExecExit | None = None
        self._left = _LAST_OUTPUT

    async def await_streams(self) -> None:
        await _until_ready([self._connection.fileno()])
        message = self._receive()
        if len(self._held) not in (1, 3):
            raise InputError(message.get("error", "the command was killed before it could start"))
        for descriptor in self._held:
            os.set_blocking(descriptor, False)
        self._input, self._is_terminal = self._held[0], len(self._held) == 1
        self._outputs = dict(zip(self._held[-2:], STREAMS, strict=False))

    async def read(self) -> ExecOutput | ExecExit:
        while self._exit is None:
            with contextlib.suppress(BlockingIOError):
                self._exit = _exit_in(self._receive())
            if output := self._read_any():
                return output
            if self._exit is None:
                await _until_ready([self._connection.fileno(), *self._outputs])
        if self._left > 0 and (output := self._read_any()):
            self._left -= len(output.data)
            return output
        return self._exit

    async def write(self, data: bytes) -> None:
        while data and self._input is not None:
            try:
                data = data[os.write(self._input, data) :]
            except BlockingIOError:
                if self._is_terminal and not self._outputs:
                    return  # It has hung up, so it would seem ready for ever.
                await _until_ready([self._input], to_write=True)
            except OSError:
                return

    async def end_input(self) -> None:
        if self._is_terminal:
            await self.write(END_OF_INPUT)
        elif self._input is not None:
            self._held.remove(self._input)
            close_quietly(self._input)
            self._input = None

    async def resize(self, size: WindowSize) -> None:
        if self._is_terminal:
            with contextlib.suppress(termios.error):
                termios.tcsetwinsize(self._held[0], size)

    async def close(self) -> None:
        self._connection.close()
        while self._held:
            close_quietly(self._held.pop())
        self._reap()

    def _reap(self) -> None:
        if self._parent.poll() is None:
            asyncio.get_running_loop().call_later(_REAP_SECONDS, self._reap)

    def _receive(self) -> Message:
        data, descriptors, _, _ = socket.recv_fds(self._connection, _CHUNK, 3)
        self._held += descriptors
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        return dict(json.loads(data)) if data else {}

    def _read_any(self) -> ExecOutput | None:
        for descriptor in list(self._outputs):
            stream, data = self._outputs.pop(descriptor), None
            try:
                data = os.read(descriptor, _CHUNK)
            except BlockingIOError:
                pass
            except OSError:  # This is how a terminal ends.
                data = b""
            if data != b"":
                self._outputs[descriptor] = stream  # now last, so that the two take turns
            if data:
                return ExecOutput(stream, data)
        return None


def _exit_in(message: Message) -> ExecExit:
    code, number = code_and_signal(message.get("status"))
    if code is None:
        raise InputError("the command's parent was killed, and the command with it")
    return ExecExit(code, number)


async def _until_ready(descriptors: Iterable[int], *, to_write: bool = False) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    watch = loop.add_writer if to_write else loop.add_reader
    with contextlib.ExitStack() as stack:
        for descriptor in descriptors:
            watch(descriptor, ready.set)
            stack.callback(loop.remove_writer if to_write else loop.remove_reader, descriptor)
        await ready.wait()
