"""The agent's connection to the keeper. It finds one, or starts one, for as long as it is open."""

import asyncio
import contextlib
import itertools
import logging
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from ...formats.errors import InputError
from ...model.events import Answer
from .. import keeper
from ..keeper import address
from ..keeper.address import ERRORS
from ..keeper.messages import Message
from ..keeper.wire import CONFINEMENT, VERSION, Wire

START_PATIENCE = 2.0
"""How long `start` waits for a keeper that lives but is silent. Requests wait without limit."""

RETRY_SECONDS = 1.0
_HELLO = 0
_SCRIPT = Path(keeper.__file__).absolute().with_name("__main__.py")
_TOO_OLD = "the keeper is of an earlier release, which cannot give isolation, cores or a network"
_HAS_TASKS = (
    f"{_TOO_OLD}. It is replaced once none of its tasks runs: stop all raw_exec "
    "jobs on this node, or drain it, and then run them again"
)
_REINSTALLED = f"{_TOO_OLD}. That release is installed again, so restart the agent"

Callback = Callable[[Message], None]

log = logging.getLogger("allocward")


class KeeperError(InputError):
    """There is no keeper that this agent can use. The message names the cause."""


class KeeperLink:
    def __init__(self, directory: Path, on_lost: Callable[[], None]) -> None:
        self.directory = directory
        self.answer = Answer.NOBODY
        """Who was at the saved address when the link was started."""
        self._on_lost = on_lost
        self._numbers = itertools.count(_HELLO + 1)
        self._pending: dict[int, tuple[Message, Callback]] = {}
        self._wire: Wire | None = None  # once the keeper has said hello
        self._can_confine = self._started_here = False  # of that keeper
        self._spawned: set[str] = set()  # by an old keeper over this connection, and not forgotten
        self._left_old_keeper = False  # until the requests that waited have been put again
        self._flush_due = False
        self._job: asyncio.Task[None] | None = None

    async def start(self) -> None:
        self._loop = asyncio.get_running_loop()
        try:
            self.directory.mkdir(0o700, parents=True, exist_ok=True)
            self.answer, connection = self._call_saved_address()
        except OSError as error:
            raise KeeperError(f"cannot use {self.directory}: {error.strerror}") from None
        if connection:
            connection.close()
        if self.answer is Answer.STRANGER:
            log.warning("another program listens at the keeper's saved address; it is left alone")
        self._first: asyncio.Future[KeeperError | None] = self._loop.create_future()
        self._job = asyncio.create_task(self._stay_connected())
        patience = START_PATIENCE if address.keeper_pid(self.directory) else None
        await asyncio.wait([self._first], timeout=patience)
        if not self._first.done():
            log.warning("the keeper lives but does not answer; starts and exits wait for it")
            self._first.set_result(None)
        if failure := self._first.result():
            await self.close()
            raise failure

    async def close(self) -> None:
        if self._job:
            self._flush()
            self._job.cancel()
            await asyncio.wait([self._job])
        self._pending.clear()

    def is_idle(self) -> bool:
        return self._wire is not None and not self._pending

    def ask(self, op: str, key: str, callback: Callback, **fields: object) -> None:
        """If the keeper dies, the next is asked. If none can be had, the answer is an `error`."""
        number = next(self._numbers)
        request = {"id": number, "op": op, "key": key, **fields}
        self._pending[number] = request, callback
        if self._wire:
            self._send(self._wire, request)
            if not self._flush_due:
                self._flush_due = True
                self._loop.call_soon(self._flush)

    async def call(self, op: str, key: str) -> Message:
        answer: asyncio.Future[Message] = self._loop.create_future()
        self.ask(op, key, lambda message: None if answer.done() else answer.set_result(message))
        return await answer

    def _send(self, wire: Wire, request: Message) -> None:
        if self._can_confine:
            wire.send(request)
        else:
            self._send_to_old_keeper(wire, request)

    def _send_to_old_keeper(self, wire: Wire, request: Message) -> None:
        """It would run a confined task unconfined. To kill it could lose its tasks' exit codes."""
        op, key = request["op"], request["key"]
        if op == "spawn" and not (self._spawned or self._started_here or self._left_old_keeper):
            # Left alone, it ends if it has no task. The request waits for the next hello.
            self._wire, self._left_old_keeper = None, True
            with contextlib.suppress(OSError):
                wire.socket.shutdown(socket.SHUT_WR)
        elif CONFINEMENT in request:
            cause = _REINSTALLED if self._started_here else _HAS_TASKS
            self._loop.call_soon(self._deliver, request["id"], {"error": cause})
        else:
            wire.send(request)
            if op == "spawn":  # To leave now would shut its gate.
                self._spawned.add(key)
            elif op == "forget":
                self._spawned.discard(key)

    def _flush(self) -> None:
        self._flush_due = False
        if self._wire:
            self._write(self._wire)

    def _write(self, wire: Wire) -> None:
        if not wire.flush():
            self._loop.add_writer(wire.socket, self._writable, wire)

    def _writable(self, wire: Wire) -> None:
        if wire.flush():
            self._loop.remove_writer(wire.socket)

    async def _stay_connected(self) -> None:
        warning = ""
        while True:
            began = time.monotonic()
            try:
                await self._connect_to_keeper()
                warning = ""
            except KeeperError as error:
                if not self._first.done():
                    self._first.set_result(error)
                    return
                if str(error) != warning:
                    log.error("%s; tasks keep running, but none can start", error)
                warning = str(error)
                self._fail_pending(warning)
                await asyncio.sleep(RETRY_SECONDS)
            await asyncio.sleep(began + 0.05 - time.monotonic())

    async def _connect_to_keeper(self) -> None:
        try:
            if address.keeper_pid(self.directory) is None:
                await self._exchange(await self._start_keeper(), started_here=True)
            elif connection := self._call_saved_address()[1]:
                await self._exchange(connection, started_here=False)
        except OSError as error:
            raise KeeperError(f"cannot start the keeper: {error.strerror}") from None

    def _call_saved_address(self) -> tuple[Answer, socket.socket | None]:
        """The kernel says who listens, so a stranger is neither written to nor waited for."""
        holder = address.keeper_pid(self.directory)
        if holder == 0:
            raise KeeperError(f"the keeper of {self.directory} runs in another PID namespace")
        name = address.saved_address(self.directory)
        try:
            connection = address.connect(self.directory, name) if name else None
        except OSError:
            return Answer.KEEPER if holder else Answer.STRANGER, None
        if connection is None:
            return Answer.NOBODY, None
        pid, uid = address.peer_of(connection)
        if (pid, uid) == (holder, os.geteuid()):
            return Answer.KEEPER, connection
        connection.close()
        if pid == holder:
            raise KeeperError(f"the keeper of {self.directory} belongs to the user with ID {uid}")
        return Answer.STRANGER, None

    async def _start_keeper(self) -> socket.socket:
        self.directory.mkdir(0o700, exist_ok=True)
        ours, theirs = socket.socketpair()
        command = [sys.executable, "-I", "-S", str(_SCRIPT), str(self.directory)]
        quiet = subprocess.DEVNULL
        try:
            with theirs:
                starter = subprocess.Popen(
                    command,
                    stdin=theirs.fileno(),
                    stdout=quiet,
                    stderr=quiet,
                    start_new_session=True,
                )
            while starter.poll() is None:  # It forks the keeper, and exits.
                await asyncio.sleep(0.005)
        except BaseException:
            ours.close()
            raise
        if starter.returncode > 0:
            ours.close()
            raise KeeperError(f"`{' '.join(command)}` exited with status {starter.returncode}")
        return ours

    async def _exchange(self, connection: socket.socket, *, started_here: bool) -> None:
        """Until the connection ends."""
        wire = Wire(connection)
        self._started_here = started_here
        self._spawned.clear()
        was_keeper: asyncio.Future[bool] = self._loop.create_future()
        self._loop.add_reader(connection, self._read, wire, was_keeper)
        try:
            wire.send({"id": _HELLO, "op": "hello", "version": VERSION})
            self._write(wire)
            if not await was_keeper:
                return
            if started_here and not self._wire and self._crashed():
                raise KeeperError(f"the keeper crashed: see {self.directory / ERRORS}")
            if self._first.done() and not self._left_old_keeper:
                log.warning("the keeper has died; tasks keep running, and a new one takes over")
                self._on_lost()
        finally:
            self._wire = None
            self._loop.remove_reader(connection)
            self._loop.remove_writer(connection)
            with contextlib.suppress(OSError):  # which would hide that this job is cancelled
                connection.close()

    def _crashed(self) -> bool:
        """Whether it has just left a traceback. One that was killed is simply started again."""
        try:
            errors = (self.directory / ERRORS).stat()
        except FileNotFoundError:
            return False
        return errors.st_size > 0 and time.time() - errors.st_mtime < 10

    def _read(self, wire: Wire, was_keeper: asyncio.Future[bool]) -> None:
        """At the end, tell whether this was the keeper or one that found the lock taken."""
        if was_keeper.done():
            return
        try:
            for message in wire.receive():
                if "busy" in message:
                    was_keeper.set_result(False)
                    return
                self._take(wire, message)
            if wire.ended:
                was_keeper.set_result(True)
        except Exception as error:
            was_keeper.set_exception(error)

    def _take(self, wire: Wire, message: Message) -> None:
        if "fatal" in message:
            raise KeeperError(f"cannot start the keeper in {self.directory}: {message['fatal']}")
        if "warning" in message:
            log.warning("%s", message["warning"])
        elif message["id"] == _HELLO:
            self._can_confine = CONFINEMENT in message.get("features", ())
            self._take_hello(wire, message["version"])
        else:
            self._loop.call_soon(self._deliver, message["id"], message)

    def _deliver(self, number: int, answer: Message) -> None:
        if pending := self._pending.pop(number, None):
            pending[1](answer)

    def _take_hello(self, wire: Wire, version: int) -> None:
        if version != VERSION:
            raise KeeperError(
                f"the keeper (PID {address.keeper_pid(self.directory)}) is of another version of "
                "allocward: kill it, which harms no task, and start the agent again"
            )
        self._wire = wire
        had_left = self._left_old_keeper
        for request, _ in self._pending.values():
            if self._wire:
                self._send(wire, request)
        if had_left:
            self._left_old_keeper = False
            if self._started_here:
                log.info("the keeper of an earlier release has ended, and a new one takes over")
                self._on_lost()  # in case it was killed just then
        self._flush()
        if not self._first.done():
            self._first.set_result(None)

    def _fail_pending(self, reason: str) -> None:
        for number in self._pending:
            self._loop.call_soon(self._deliver, number, {"error": reason})
