"""What the keeper does for the agent's requests, and for tasks that end."""

import contextlib
import os
import signal
import time
from collections.abc import Callable

from .address import is_lost
from .gates import Gates, Order, Reply
from .journal import NAME, SLACK_LINES, Journal, RunRecord
from .logs import LogCollector, LogSpec
from .messages import Message
from .oom import OomWatch, died_of_oom
from .poller import Poller
from .processes import boot_id, code_and_signal, has_exited, open_process, same_process, wait_status

RETRY_DISK_SECONDS = 1


class Tasks:
    def __init__(self, poller: Poller, warn: Callable[[str], None]) -> None:
        self._poller, self._warn, self._boot = poller, warn, boot_id()
        self._journal = Journal()
        self._logs = LogCollector(poller, warn)
        self._gates = Gates(poller, self._journal, self._logs, self._boot)
        self._children: dict[int, RunRecord] = {}  # by PID, until they are reaped
        self._doomed: dict[str, list[Reply]] = {}  # who waits for a child to be reaped
        self._pids: dict[str, int] = {}
        self._orphans: dict[str, int] = {}  # pidfds of an earlier keeper's children
        self._oom_watches: dict[str, OomWatch] = {}
        self._unsynced_exits = False
        self._rewrite_failed = False
        for record in list(self._journal.records.values()):
            self._inherit(record)

    def are_over(self) -> bool:
        unsaved = self._journal.behind and os.stat(".").st_nlink  # unless the directory is gone
        return not (self._children or self._orphans or self._logs.open or unsaved)

    def handle(self, orders: list[Order]) -> None:
        """Releases share one sync and spawns one wait for the forker, so both go first.

        That reorders nothing that matters: the agent asks for neither until all that it asked
        earlier about the same task has been answered.
        """
        asked = (request["key"] for request, _ in orders if request["op"] in ("record", "drop"))
        if any(key in self._pids for key in asked):
            self.reap()  # The rest can wait for SIGCHLD: the kernel walks every child to answer.
        self._gates.release([request["key"] for request, _ in orders if request["op"] == "release"])
        self._spawn([order for order in orders if order[0]["op"] == "spawn"])
        for request, reply in orders:
            self._handle_one(request, reply)

    def agent_left(self) -> None:
        for gate in list(self._gates.by_key.values()):
            if not gate.released:
                self._gates.shut(gate)

    def reap(self) -> None:
        """Collect tasks, and the descendants that they have orphaned."""
        with contextlib.suppress(ChildProcessError):
            while found := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                child = self._children.pop(found.si_pid, None)
                if child and not child.contained:
                    # Only while the zombie holds the number is this group sure to be the task's.
                    with contextlib.suppress(OSError):
                        os.killpg(found.si_pid, signal.SIGKILL)
                if child:  # before the reaping, so that the status is always somewhere
                    exited = found.si_code == os.CLD_EXITED
                    self._child_ended(child, found.si_status << 8 if exited else found.si_status)
                os.waitpid(found.si_pid, 0)

    def save(self, attended: bool) -> None:
        """End a turn. An agent stores exits durably itself; without one, the journal must."""
        if self._unsynced_exits and not attended:
            self._unsynced_exits = False
            with contextlib.suppress(OSError):
                self._journal.sync()
        # A child at a gate would go on writing to the old file, so wait a while for none.
        slack = SLACK_LINES * (10 if self._gates.by_key else 1)
        if not self._rewrite_failed and (self._journal.behind or self._journal.excess() > slack):
            self._rewrite()

    def has_lost_journal(self) -> bool:
        return is_lost(self._journal.descriptor, NAME)

    def check_journal(self) -> None:
        if self.has_lost_journal():
            self._rewrite()

    def _rewrite(self) -> None:
        self._rewrite_failed = False
        try:
            self._journal.rewrite()
        except FileNotFoundError:  # the data directory was deleted, so nobody will ask
            self._rewrite_failed = True
        except OSError as error:
            self._warn(f"the keeper holds exit statuses in memory only: {error.strerror}")
            self._rewrite_failed = True
            self._poller.later(RETRY_DISK_SECONDS, self._rewrite)

    def _handle_one(self, request: Message, reply: Reply) -> None:
        key = request["key"]
        match request["op"]:
            case "release" | "record":
                self._tell_record(key, reply)
            case "adopt":
                with contextlib.suppress(OSError):  # its FIFOs may have been deleted
                    self._logs.take(key, LogSpec(*request["logs"]))
                reply({})
            case "drop":
                self._drop(key, reply)
            case "forget":
                self._forget(key)
                reply({})

    def _spawn(self, orders: list[Order]) -> None:
        for request, _ in orders:
            if gate := self._gates.by_key.get(request["key"]):
                self._gates.shut(gate)
            self._forget(request["key"])
        limited = {request["key"] for request, _ in orders if request["limited"]}
        for record in self._gates.spawn(orders):
            self._children[record.process[1]] = record
            self._pids[record.key] = record.process[1]
            if record.key in limited:
                self._watch_memory(record)

    def _tell_record(self, key: str, reply: Reply) -> None:
        def tell() -> None:
            record = self._journal.records.get(key)
            reply({"record": record._asdict() if record else None})

        self._check_orphan(key)
        gate = self._gates.by_key.get(key)
        if gate and gate.released:
            gate.waiters.append(tell)
        else:
            tell()

    def _drop(self, key: str, reply: Reply) -> None:
        if gate := self._gates.by_key.get(key):
            self._gates.shut(gate)
        record = self._journal.records.get(key)
        launched = record and record.ran and not record.error
        if key in self._pids and not launched:
            self._doomed.setdefault(key, []).append(reply)
        else:
            reply({})

    def _forget(self, key: str) -> None:
        self._logs.drain(key)
        self._stop_watching(key)
        self._journal.remove(key)

    def _child_ended(self, child: RunRecord, status: int) -> None:
        key = child.key
        if self._pids.get(key) != child.process[1]:
            return
        del self._pids[key]
        gate = self._gates.by_key.get(key)
        # The exit goes in first, since whoever waits at the gate is sent the record.
        self._record_exit(key, status, time.time_ns())
        if gate:
            self._gates.read_remaining(gate)
        for reply in self._doomed.pop(key, ()):
            reply({})

    def _record_exit(self, key: str, status: int | None, at: int | None) -> None:
        self._stop_watching(key)
        if record := self._journal.records.get(key):
            code, number = code_and_signal(status)
            oom = died_of_oom(record, code)
            self._journal.change(key, ended=True, code=code, signal=number, oom=oom, at=at)
            self._unsynced_exits = True

    def _inherit(self, record: RunRecord) -> None:
        """Take over a task of an earlier keeper."""
        key, (boot, pid, _, _) = record.key, record.process
        if boot != self._boot:
            if record.logs and not os.path.isdir(record.logs.directory):
                self._journal.remove(key)  # its removal had not reached the disk
            return
        with contextlib.suppress(OSError):
            self._logs.take(key, record.logs)
        if record.ended:
            return
        opened = open_process(boot, pid)
        if opened and same_process(opened[1], record.process):
            self._orphans[key] = opened[0]
            self._poller.watch(opened[0], lambda: self._check_orphan(key))
            self._check_orphan(key, unseen=True)
            if key in self._orphans and (watch := self._watch_memory(record)):
                watch.note_survival()
        else:
            if opened:
                os.close(opened[0])
            self._record_exit(key, None, None)

    def _check_orphan(self, key: str, unseen: bool = False) -> None:
        pidfd = self._orphans.get(key)
        if pidfd is not None and has_exited(pidfd):
            status = wait_status(pidfd, self._journal.records[key].process)
            self._record_exit(key, status, None if unseen else time.time_ns())

    def _watch_memory(self, record: RunRecord) -> OomWatch | None:
        if record.oom_counter:
            with contextlib.suppress(OSError):
                watch = OomWatch(self._poller, self._journal, record, record.oom_counter)
                self._oom_watches[record.key] = watch
        return self._oom_watches.get(record.key)

    def _stop_watching(self, key: str) -> None:
        if key in self._orphans:
            self._poller.close(self._orphans.pop(key))
        if key in self._oom_watches:
            self._oom_watches.pop(key).close()
