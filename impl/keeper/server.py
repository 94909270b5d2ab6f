"""The keeper's process: how it starts, whom it serves, and when it ends."""

import contextlib
import fcntl
import functools
import gc
import os
import select
import signal
import socket
import sys
import time

from . import kernel
from .address import ERRORS, KeeperLock, KeeperSocket, peer_of
from .gates import Order
from .journal import NewerJournal
from .messages import Message
from .poller import Poller
from .tasks import RETRY_DISK_SECONDS, Tasks
from .wire import CONFINEMENT, VERSION, Wire

MAX_ERRORS_BYTES = 1 << 16
MAX_CALLERS = 16
WARN_AGAIN_SECONDS = 600


class Server:
    def __init__(self, agent: Wire, lock: KeeperLock) -> None:
        self._poller, self._lock = Poller(), lock
        self._agent: Wire | None = agent
        self._callers: list[Wire] = []  # connected, but yet to say hello
        self._warned: dict[str, float] = {}
        self._listener: KeeperSocket | None = None
        self._tasks = Tasks(self._poller, self._warn)
        self._catch_signals()
        self._stay_reachable()

    def run(self) -> None:
        while self._agent or not self._tasks.are_over():
            if self._agent:
                events = select.EPOLLIN | (0 if self._agent.flush() else select.EPOLLOUT)
                self._poller.watch(self._agent.socket.fileno(), self._serve, events)
            self._poller.turn()
            self._tasks.save(attended=self._agent is not None)
        if self._listener:
            self._listener.close()

    def _catch_signals(self) -> None:
        self._signals, write_end = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(write_end, warn_on_full_buffer=False)
        kernel.outlive(signal.SIGCHLD, signal.SIGIO, signal.SIGPIPE, signal.SIGXFSZ)
        self._poller.watch(self._signals, self._signalled)
        with contextlib.suppress(OSError):  # SIGIO tells when a file here is made or deleted
            changes = fcntl.DN_CREATE | fcntl.DN_DELETE | fcntl.DN_RENAME | fcntl.DN_MULTISHOT
            fcntl.fcntl(os.open(".", os.O_RDONLY), fcntl.F_NOTIFY, changes)

    def _signalled(self) -> None:
        with contextlib.suppress(BlockingIOError):
            if signal.SIGIO in os.read(self._signals, 1 << 16) and self._has_lost_a_file():
                # Not at once, which could keep `rm -r` from ever emptying the directory.
                self._poller.later(0.2, self._stay_reachable)
        self._tasks.reap()

    def _has_lost_a_file(self) -> bool:
        return self._tasks.has_lost_journal() or self._lock.is_lost() or not self._is_reachable()

    def _is_reachable(self) -> bool:
        return self._listener is not None and self._listener.is_reachable()

    def _stay_reachable(self) -> None:
        """Put back whatever has been deleted, moved or replaced."""
        self._tasks.check_journal()
        try:
            self._lock.renew()
            if not self._is_reachable():
                self._listen()
        except FileNotFoundError:
            pass  # the whole directory was deleted
        except OSError as error:
            self._warn(f"the keeper cannot make its socket: {error.strerror}")
            self._poller.later(RETRY_DISK_SECONDS, self._stay_reachable)

    def _listen(self) -> None:
        if self._listener:
            self._poller.ignore(self._listener.socket.fileno())
            self._listener.close()
            self._listener = None
        self._listener = KeeperSocket()
        self._poller.watch(self._listener.socket.fileno(), self._accept)

    def _accept(self) -> None:
        assert self._listener
        try:
            connection, _ = self._listener.socket.accept()
        except (BlockingIOError, ConnectionError):
            return
        except OSError:  # out of descriptors: copy the tasks' logs, and try again
            time.sleep(0.05)
            return
        if peer_of(connection)[1] != os.geteuid():
            connection.close()
            return
        caller = Wire(connection)
        self._callers.append(caller)
        self._poller.watch(connection.fileno(), lambda: self._greet(caller))
        if len(self._callers) > MAX_CALLERS:
            self._disconnect(self._callers.pop(0))

    def _greet(self, caller: Wire) -> None:
        requests = caller.receive()
        if not requests and not caller.ended:
            return
        self._callers.remove(caller)
        if caller.ended or not _is_hello(requests):
            self._disconnect(caller)
            return
        while self._agent and self._agent.has_more():
            self._serve()  # the last agent's last requests
        self._disconnect_agent()
        self._agent = caller
        self._warned.clear()
        self._handle(caller, requests)

    def _serve(self) -> None:
        if agent := self._agent:
            self._handle(agent, agent.receive())
            if agent.ended:
                self._disconnect_agent()

    def _handle(self, agent: Wire, requests: list[Message]) -> None:
        def reply(request: Message, answer: Message) -> None:
            agent.send({"id": request["id"]} | answer)

        orders: list[Order] = []
        for request in requests:
            if request["op"] == "hello":
                reply(request, {"version": VERSION, "features": [CONFINEMENT]})
            else:
                orders.append((request, functools.partial(reply, request)))
        self._tasks.handle(orders)

    def _disconnect_agent(self) -> None:
        if self._agent:
            self._disconnect(self._agent)
            self._agent = None
            self._tasks.agent_left()

    def _disconnect(self, wire: Wire) -> None:
        self._poller.ignore(wire.socket.fileno())
        wire.socket.close()

    def _warn(self, text: str) -> None:
        now = time.monotonic()
        if self._agent and now >= self._warned.get(text, 0):
            self._warned[text] = now + WARN_AGAIN_SECONDS
            self._agent.send({"warning": text})


def _is_hello(requests: list[Message]) -> bool:
    """An agent says nothing more until it is answered."""
    return len(requests) == 1 and requests[0].get("op") == "hello" and "id" in requests[0]


def main(directory: str) -> None:
    if os.fork():  # The agent reaps this half at once, and is then no longer the keeper's parent.
        os._exit(0)
    os.setsid()
    agent = Wire(socket.socket(fileno=os.dup(0)))
    try:
        server = _start(directory, agent)
    except (OSError, NewerJournal) as error:
        agent.send({"fatal": getattr(error, "strerror", None) or str(error)})
        server = None
    if server is None:
        agent.flush()
        sys.exit(1)
    gc.freeze()
    server.run()


def _start(directory: str, agent: Wire) -> Server | None:
    os.chdir(directory)
    os.umask(kernel.UMASK)
    try:
        lock = KeeperLock()
    except BlockingIOError:
        agent.send({"busy": True})
        return None
    _redirect(0, os.devnull, os.O_RDONLY)
    with contextlib.suppress(OSError):
        _redirect(2, ERRORS, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        if os.fstat(2).st_size > MAX_ERRORS_BYTES:
            os.ftruncate(2, 0)
    kernel.reset_signals()
    kernel.raise_descriptor_limit()
    kernel.become_subreaper()
    kernel.set_name(b"allocward-keep")
    return Server(agent, lock)


def _redirect(descriptor: int, path: str, flags: int) -> None:
    opened = os.open(path, flags, 0o600)
    os.dup2(opened, descriptor)
    os.close(opened)
