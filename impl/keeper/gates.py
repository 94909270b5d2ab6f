"""The keeper's side of the children that have not reached exec."""

import contextlib
import json
import os
import signal
import socket
from collections.abc import Callable

from .child import GO, READY, Launch
from .journal import Journal, Record, record_from
from .kernel import has_unique_inode
from .log_names import STREAMS
from .logs import Logs, LogSpec, open_for_task
from .poller import Poller
from .processes import open_process
from .wire import Message

Reply = Callable[[Message], None]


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
        own = os.pidfd_open(os.getpid())
        self._outlive_tick = not has_unique_inode(own)
        os.close(own)

    def spawn(self, request: Message, reply: Reply) -> Record:
        """Replies once the child waits at its gate. Raises OSError if there is no child."""
        key = request["key"]
        pid, connection = self._fork(request)
        try:
            opened = open_process(self._boot, pid)
        except OSError:
            connection.close()
            raise
        assert opened, "a child keeps its PID until it is reaped"
        os.close(opened[0])
        contained = bool(request["unified"] or request["memory"])
        record = record_from(request | {"process": opened[1], "contained": contained})
        gate = self.by_key[key] = Gate(record, connection, reply)
        self._poller.watch(connection.fileno(), lambda: self.listen(gate))
        return record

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
            # Some kernels kill a child that is cloned out of a cgroup that was once killed.
            self._use_clone3 = False
        self._close(gate, word.decode(errors="replace"))
        return False

    def hear_last(self, gate: Gate) -> None:
        """The child is dead, but what it said may be unread."""
        while self.listen(gate):
            pass
        if self.by_key.get(gate.record.key) is gate:
            self._close(gate, "")

    def _fork(self, request: Message) -> tuple[int, socket.socket]:
        spec = LogSpec(*request["logs"]) if request["logs"] else None
        uid = request["user"][0] if request["user"] else None
        outputs: list[int] = []
        try:
            for stream in STREAMS:
                outputs.append(open_for_task(spec, stream, uid))
            self._logs.take(request["key"], spec)
            launch = Launch(request, outputs, self._journal.descriptor, self._outlive_tick)
            return launch.fork(self._use_clone3)
        finally:
            for descriptor in outputs:
                os.close(descriptor)

    def _close(self, gate: Gate, failure: str) -> None:
        del self.by_key[gate.record.key]
        self._poller.ignore(gate.socket.fileno())
        gate.socket.close()
        if gate.announce:
            gate.announce({"error": failure} if failure else {"process": None})
        for waiter in gate.waiters:
            waiter()
