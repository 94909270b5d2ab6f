"""The keeper's side of the children that have not reached exec."""

import contextlib
import json
import os
import signal
import socket
from collections.abc import Callable

from .child import GO, READY
from .forker_link import NOT_FORKED, ForkerLink
from .journal import Journal, RunRecord, record_from
from .kernel import has_unique_inode, pidfd_open
from .launch import Launch
from .logs import LogCollector
from .messages import Message
from .poller import Poller
from .processes import TICKS_PER_SECOND, open_process

Reply = Callable[[Message], None]
Order = tuple[Message, Reply]


class Gate:
    def __init__(self, record: RunRecord, connection: socket.socket, announce: Reply) -> None:
        self.record = record
        self.socket = connection
        self.announce: Reply | None = announce  # until the child has arrived
        self.released = False
        self.waiters: list[Callable[[], None]] = []


class Gates:
    def __init__(self, poller: Poller, journal: Journal, logs: LogCollector, boot: str) -> None:
        self._poller, self._journal, self._logs, self._boot = poller, journal, logs, boot
        self.by_key: dict[str, Gate] = {}
        self._forker = ForkerLink()
        own = pidfd_open(os.getpid())
        # PID and start time are unique only if the PID stays taken past its first tick.
        self._least_life = 0 if has_unique_inode(own) else 1 / TICKS_PER_SECOND
        os.close(own)

    def spawn(self, orders: list[Order]) -> list[RunRecord]:
        """Replies to each once its child waits at the gate, or with an error."""
        with contextlib.ExitStack() as stack:
            launches = {
                launch: (request, reply)
                for request, reply in orders
                if (launch := self._prepare(request, reply, stack))
            }
            pids = self._forker.fork(list(launches))
            records = [
                self._await_child(*launches[launch], launch, pid)
                for launch, pid in zip(launches, pids, strict=True)
            ]
        return [record for record in records if record]

    def release(self, keys: list[str]) -> None:
        """No gate opens before the journal says so on disk."""
        found = (self.by_key.get(key) for key in dict.fromkeys(keys))
        gates = [gate for gate in found if gate and not gate.released and not gate.announce]
        if not gates:
            return
        try:
            self._journal.add_durably(gate.record for gate in gates)
        except OSError as error:
            message = f"failed to record the start: {error.strerror}"
            for gate in gates:
                self._journal.change(gate.record.key, error=message, recoverable=True)
                self.shut(gate)
            return
        for gate in gates:
            try:
                gate.socket.send(GO, socket.MSG_NOSIGNAL)
                gate.released = True
            except OSError:
                self._journal.change(gate.record.key, ran=False)
                self.shut(gate)

    def shut(self, gate: Gate) -> None:
        """Kill the child. It is unreaped for as long as it has a gate, so the PID is its own."""
        with contextlib.suppress(OSError):
            os.kill(gate.record.process[1], signal.SIGKILL)
        self._close(gate, "the start was abandoned")

    def listen(self, gate: Gate) -> bool:
        """Take one word from the child, if it has sent one."""
        try:
            word = gate.socket.recv(1 << 14)
        except BlockingIOError:
            return False
        except ConnectionResetError:  # it died with GO unread
            word = b'{"ran": false}'
        if word == READY and gate.announce:
            gate.announce({"process": gate.record.process})
            gate.announce = None
            return True
        if word and gate.released:
            self._journal.change(gate.record.key, **json.loads(word))
        if not word and gate.announce:
            self._forker.suspect()
        self._close(gate, word.decode(errors="replace"))
        return False

    def read_remaining(self, gate: Gate) -> None:
        """The child is dead, but what it said may be unread."""
        while self.listen(gate):
            pass
        if self.by_key.get(gate.record.key) is gate:
            self._close(gate, "")

    def _prepare(
        self, request: Message, reply: Reply, stack: contextlib.ExitStack
    ) -> Launch | None:
        try:
            launch = Launch(request, self._journal.descriptor, self._least_life, stack)
            self._logs.take(request["key"], launch.logs)
        except (OSError, ValueError) as error:
            reply(_failure(error))
            return None
        return launch

    def _await_child(
        self, request: Message, reply: Reply, launch: Launch, pid: int | None
    ) -> RunRecord | None:
        if pid is None:  # There may be a child, so no second one may share its gate.
            launch.socket.close()
            reply({"process": None})
            return None
        try:
            opened = open_process(self._boot, launch.fork() if pid == NOT_FORKED else pid)
        except OSError as error:
            launch.socket.close()
            reply(_failure(error))
            return None
        assert opened, "a child keeps its PID until it is reaped"
        os.close(opened[0])
        contained = bool(request["unified"] or request["memory"])
        record = record_from(request | {"process": opened[1], "contained": contained})
        gate = self.by_key[record.key] = Gate(record, launch.socket, reply)
        self._poller.watch(launch.socket.fileno(), lambda: self.listen(gate))
        return record

    def _close(self, gate: Gate, failure: str) -> None:
        del self.by_key[gate.record.key]
        self._poller.ignore(gate.socket.fileno())
        gate.socket.close()
        if gate.announce:
            gate.announce({"error": failure} if failure else {"process": None})
        for waiter in gate.waiters:
            waiter()


def _failure(error: Exception) -> Message:
    return {"error": f"failed to make the process: {getattr(error, 'strerror', None) or error}"}
