"""The keeper's side of the children that have not reached exec."""

import contextlib
import json
import os
import signal
import socket
from collections.abc import Callable

from .child import GO, READY, Launch
from .journal import Journal, Record, record_from
from .kernel import has_unique_inode, pidfd_open
from .logs import Logs
from .poller import Poller
from .processes import open_process
from .wire import Message

Reply = Callable[[Message], None]
Order = tuple[Message, Reply]


class Gate:
    def __init__(self, record: Record, connection: socket.socket, announce: Reply) -> None:
        self.record = record
        self.socket = connection
        self.announce: Reply | None = announce  # until the child has arrived
        self.released = False
        self.waiters: list[Callable[[], None]] = []


class Gates:
    def __init__(self, poller: Poller, journal: Journal, logs: Logs, boot: str) -> None:
        self._poller, self._journal, self._logs, self._boot = poller, journal, logs, boot
        self.by_key: dict[str, Gate] = {}
        self._use_clone3 = True
        own = pidfd_open(os.getpid())
        self._outlive_tick = not has_unique_inode(own)
        os.close(own)

    def spawn(self, orders: list[Order]) -> list[Record]:
        """Replies to each once its child waits at the gate, or with an error."""
        with contextlib.ExitStack() as stack:
            launches = [self._prepare(request, reply, stack) for request, reply in orders]
            # Nothing comes between the forks, since after each one every write costs a page fault.
            pids = [launch.fork(self._use_clone3) if launch else None for launch in launches]
        records = []
        for (request, reply), launch, pid in zip(orders, launches, pids, strict=True):
            if launch and pid and (record := self._await_child(request, reply, launch, pid)):
                records.append(record)
        return records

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
            # If clone3 is to blame, the start would be retried for ever. A fork is only slower.
            self._use_clone3 = False
        self._close(gate, word.decode(errors="replace"))
        return False

    def hear_last(self, gate: Gate) -> None:
        """The child is dead, but what it said may be unread."""
        while self.listen(gate):
            pass
        if self.by_key.get(gate.record.key) is gate:
            self._close(gate, "")

    def _prepare(
        self, request: Message, reply: Reply, stack: contextlib.ExitStack
    ) -> Launch | None:
        try:
            launch = Launch(request, self._journal.descriptor, self._outlive_tick, stack)
            self._logs.take(request["key"], launch.logs)
        except (OSError, ValueError) as error:
            reply(_failure(error))
            return None
        return launch

    def _await_child(
        self, request: Message, reply: Reply, launch: Launch, pid: int | OSError
    ) -> Record | None:
        try:
            if isinstance(pid, OSError):
                raise pid
            opened = open_process(self._boot, pid)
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
