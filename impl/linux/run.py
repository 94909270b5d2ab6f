"""One run of one task, from its spawn or its probe until it is swept."""

import asyncio
import contextlib
import logging
import os
import signal
import time
from collections.abc import Callable
from typing import NamedTuple

from ...model.events import EventType, Exit, Identity, Notice, On
from ..keeper import journal, processes
from ..keeper.journal import Record
from ..keeper.kernel import pidfd_send_signal
from ..keeper.log_names import STREAMS
from ..keeper.logs import LogSpec
from ..keeper.messages import Message
from ..keeper.oom import died_of_oom
from .cgroup_layout import Cgroup
from .cgroups import Cgroups, oom_counter
from .keeper_link import RETRY_SECONDS, KeeperLink
from .sweep import destroy_cgroup, destroy_group
from .usage import Meter, Usage

log = logging.getLogger("allocward")


class Surroundings(NamedTuple):
    """What all runs share."""

    loop: asyncio.AbstractEventLoop
    keeper: KeeperLink
    cgroups: Cgroups
    boot: str


class Handle(NamedTuple):
    pidfd: int
    process: Identity


class Run:
    """The agent sees a process end through its pidfd, and then asks the keeper how it ended."""

    def __init__(self, around: Surroundings, key: str, post: Callable[..., None]) -> None:
        self._around, self._keeper, self._post = around, around.keeper, post
        self.key = key
        self.silent = False  # its last event has been posted, or it is being swept
        self._held: Handle | None = None
        self._probed: Handle | None = None
        self._launched = False
        self._seen_to_end = False
        self._meter: Meter | None = None
        self._fifos: list[int] = []

    def spawn(self, request: Message, answered: Callable[[], None]) -> None:
        def take(answer: Message) -> None:
            answered()
            if not self.silent:
                self._spawned(answer)
                self._hold_fifos(request["logs"])

        self._keeper.ask("spawn", self.key, take, **request)

    def release(self) -> None:
        if (held := self._held) and not self.silent:
            self._ask("release", held.process, self._released)

    def probe(self, saved: Identity) -> None:
        """The pidfd is opened before the keeper is asked, so no exit falls between the two."""
        if self.silent:
            return
        try:
            probed = self._open(saved.pid)
        except OSError as error:  # To answer "nobody" would start a second copy.
            log.warning("cannot look for process %d yet: %s", saved.pid, error.strerror)
            self._around.loop.call_later(RETRY_SECONDS, self.probe, saved)
            return
        if self._probed:
            os.close(self._probed.pidfd)
        hidden = probed and probed.process.start == processes.HIDDEN
        if probed and hidden and processes.same_process(probed.process, saved):
            probed = probed._replace(process=saved)
        self._probed = probed
        lives = self._probed_lives()
        self._ask("record", saved, lambda record: self._tell_probed(saved, lives, record))

    def adopt(self, logs: LogSpec | None) -> None:
        if self._probed:
            self._hold(self._probed)
            self._probed, self._launched = None, True
        if logs:
            self._hold_fifos(logs)
            self._keeper.ask("adopt", self.key, lambda _: None, logs=logs)

    def send_signal(self, name: str) -> None:
        if self._held is None:
            return
        try:
            with contextlib.suppress(ProcessLookupError):
                pidfd_send_signal(self._held.pidfd, signal.Signals[name.upper()])
        except (KeyError, OSError) as error:
            log.warning("cannot send %r to process %d: %s", name, self._held.process.pid, error)

    def fail(self, notice: Notice) -> None:
        self._end(On.START_FAILED, notice=notice)

    def usage(self) -> Usage | None:
        if self._held is None or not self._launched:
            return None
        self._meter = self._meter or Meter(self._held.process, self._cgroup())
        return self._meter.measure()

    async def sweep(self, process: Identity | None, marks: set[bytes]) -> None:
        """Idempotent. Cgroup and record are found by name, so it needs nothing in memory."""
        if not self._seen_to_end:
            await self._keeper.call("drop", self.key)
        cgroups = self._around.cgroups.find(self.key)
        for cgroup in cgroups:
            await destroy_cgroup(cgroup)
        if not cgroups and process and process.boot == self._around.boot:
            await destroy_group(process, self._pidfd_of(process), marks)
        await self._keeper.call("forget", self.key)

    def close(self) -> None:
        self.silent = True
        self._let_go()
        if self._probed:
            os.close(self._probed.pidfd)
            self._probed = None
        while self._fifos:
            os.close(self._fifos.pop())

    def _hold_fifos(self, logs: LogSpec | None) -> None:
        """Never read. They keep the last words of a task that ends between two keepers."""
        if logs and not self._fifos:
            with contextlib.suppress(OSError):
                for stream in STREAMS:
                    self._fifos.append(os.open(logs.fifo(stream), os.O_RDONLY | os.O_NONBLOCK))

    def _spawned(self, answer: Message) -> None:
        if "error" in answer:
            self.fail(Notice(EventType.DRIVER_FAILURE, answer["error"], recoverable=True))
            return
        child = Identity(*answer["process"]) if answer["process"] else None
        try:
            handle = self._open(child.pid) if child else None
        except OSError as error:
            message = f"failed to watch the process: {error.strerror}"
            self.fail(Notice(EventType.DRIVER_FAILURE, message, recoverable=True))
            return
        if child and handle and processes.same_process(handle.process, child):
            self._hold(handle._replace(process=child))
            self._post(On.SPAWNED, process=child)
            return
        if handle:
            os.close(handle.pidfd)
        self._died_at_gate()

    def _released(self, record: Record | None) -> None:
        if record and record.ran and not record.error:
            self._launched = True
            self._post(On.LAUNCHED)
        else:
            self._not_launched(record)

    def _not_launched(self, record: Record | None) -> None:
        if record and (notice := _launch_error(record)):
            self.fail(notice)
        else:
            self._died_at_gate()

    def _died_at_gate(self) -> None:
        """That uses no attempt, so a limit too low for any child would be retried for ever."""
        blank = Record(self.key, ("", 0, 0, None), oom_counter=oom_counter(self._cgroup()))
        if died_of_oom(blank, None):
            message = "failed to launch command: out of memory"
            self.fail(Notice(EventType.DRIVER_FAILURE, message, recoverable=True))
        else:
            self._end(On.EXITED, exit=Exit(ran=False))

    def _process_ended(self) -> None:
        assert self._held
        held, at = self._held, time.time_ns()
        self._around.loop.remove_reader(held.pidfd)
        if self.silent:
            return
        # Now, since a kernel before 6.15 forgets the status as soon as init reaps an orphan.
        status = processes.wait_status(held.pidfd, held.process)

        def tell(record: Record | None) -> None:
            self._seen_to_end = True
            if self._launched or (record and record.ran and not record.error):
                self._end(On.EXITED, exit=self._exit(held.process, record, status, at))
            else:
                self._not_launched(record)

        self._ask("record", held.process, tell)

    def _tell_probed(self, saved: Identity, lived: bool, record: Record | None) -> None:
        lives = self._probed_lives() if record and record.ended else lived
        seen = self._probed.process if self._probed and lives else None
        if seen and processes.same_process(seen, saved):
            ending = Exit()
        else:
            pidfd = self._pidfd_of(saved)
            status = None if pidfd is None else processes.wait_status(pidfd, saved)
            ending = self._exit(saved, record, status, None)
        self._post(
            On.PROBED,
            process=seen,
            exit=ending._replace(ran=bool(record and record.ran)),
            notice=_launch_error(record) if record else None,
            answer=self._keeper.answer,
        )

    def _exit(
        self, process: Identity, record: Record | None, status: int | None, at: int | None
    ) -> Exit:
        """What the keeper recorded, or failing that, what the kernel told the agent."""
        at = min(
            filter(None, (at, record.at if record else None)), default=None
        )  # whoever saw it first
        if record and record.code is not None:
            return Exit(record.code, record.signal, record.oom, at=at)
        code, number = processes.code_and_signal(status)
        record = record or Record(self.key, process, oom_counter=oom_counter(self._cgroup()))
        this_boot = process.boot == self._around.boot
        oom = died_of_oom(record, code) if this_boot else record.oom
        return Exit(code, number, oom, at=at)

    def _ask(self, op: str, process: Identity, then: Callable[[Record | None], None]) -> None:
        """For the record of this very process. Without a keeper, the journal is read directly."""

        def take(answer: Message) -> None:
            if self.silent:
                return
            record = None
            if "error" in answer:
                with contextlib.suppress(OSError, journal.NewerJournal):
                    path = self._keeper.directory / journal.NAME
                    record = journal.read_records(path).get(self.key)
            elif answer["record"]:
                record = journal.record_from(answer["record"])
            then(record if record and processes.same_process(record.process, process) else None)

        self._keeper.ask(op, self.key, take)

    def _end(self, kind: On, **fields: object) -> None:
        if not self.silent:
            self.silent = True
            self._post(kind, **fields)

    def _open(self, pid: int) -> Handle | None:
        opened = processes.open_process(self._around.boot, pid)
        return Handle(opened[0], Identity(*opened[1])) if opened else None

    def _hold(self, handle: Handle) -> None:
        self._let_go()
        self._held = handle
        self._around.loop.add_reader(handle.pidfd, self._process_ended)

    def _let_go(self) -> None:
        if self._held:
            self._around.loop.remove_reader(self._held.pidfd)
            os.close(self._held.pidfd)
            self._held = self._meter = None

    def _probed_lives(self) -> bool:
        return self._probed is not None and not processes.has_exited(self._probed.pidfd)

    def _pidfd_of(self, process: Identity) -> int | None:
        handles = (handle for handle in (self._held, self._probed) if handle)
        return next((h.pidfd for h in handles if processes.same_process(h.process, process)), None)

    def _cgroup(self) -> Cgroup:
        return next(iter(self._around.cgroups.find(self.key)), Cgroup())


def _launch_error(record: Record) -> Notice | None:
    if record.error is None:
        return None
    return Notice(EventType.DRIVER_FAILURE, record.error, record.recoverable)
