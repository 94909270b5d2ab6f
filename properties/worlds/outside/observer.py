"""Watches the tasks' processes in a thread of its own, and turns what they do into facts.

Fake tasks obey a signal only once the rig has read it, and a subject may wait for just that.
"""

import contextlib
import threading
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ....model.invariants import facts as f
from ....model.invariants.facts import Fact
from ...steps import Placement
from ..sandbox.test_processes import FakeTask, TestProcesses
from ..simulated.kernel import SIGNAL_NUMBERS
from .timed.history import Between

Owner = tuple[str, str]  # an allocation and a task

LOOK_EVERY = 0.03
_FAILS_TO_BIND_AFTER = 0.5  # So that even a crash loop without a delay lets things come to rest.


class TimedFact(NamedTuple):
    when: Between
    alloc: str
    fact: Fact
    parent: int = 0  # of the process that has started


class Observer:
    def __init__(self, placements: Sequence[Placement]) -> None:
        self.test_processes = TestProcesses()
        self.latest: dict[Owner, FakeTask] = {}
        self.stubborn: set[FakeTask] = set()
        self.strangers: dict[FakeTask, Owner] = {}  # with the task whose PID or port each took
        self.ports = {(p.id, task): port for p in placements for task, port in p.ports}
        self._without_port: dict[FakeTask, float] = {}  # and when each is to exit
        self._gathered: list[TimedFact] = []
        self._since = time.time()  # Whatever has not been seen yet came after this.
        self._lock = threading.RLock()
        self._error: Exception | None = None
        threading.Thread(target=self._watch, daemon=True).start()

    @contextlib.contextmanager
    def up_to_date(self) -> Iterator[None]:
        """Look now, and keep the thread from looking meanwhile."""
        with self._lock:
            if self._error:
                raise self._error
            self._look()
            yield

    def note(self, alloc: str, fact: Fact, parent: int = 0) -> None:
        with self._lock:
            self._gathered.append(TimedFact(Between(self._since, time.time()), alloc, fact, parent))

    def note_end(self, process: FakeTask) -> None:
        if process.end and process.alloc and process.task and not process.is_child:
            children = self.test_processes.of(process.alloc, process.task, children=True)
            self.note(process.alloc, f.Exited(process.task, process.end, bool(children)))

    def new_facts(self) -> list[TimedFact]:
        with self.up_to_date():
            gathered, self._gathered = self._gathered, []
        return gathered

    def _watch(self) -> None:
        try:
            while True:
                time.sleep(LOOK_EVERY)
                with self._lock:
                    self._look()
        except Exception as error:
            self._error = error

    def _look(self) -> None:
        began = time.time()
        arrivals = self.test_processes.arrivals()
        for process in self.test_processes.living():
            process.is_reaped_at_once = False
        for process in [each for each in self.test_processes.living() if each not in arrivals]:
            self._obey(process)
        for process in arrivals:
            owner = process.alloc or "", process.task or ""
            self.latest[owner] = process
            leftovers = self.test_processes.of(*owner, children=True)
            self.note(owner[0], f.Started(owner[1], bool(leftovers)), process.first_parent)
            if owner in self.ports and not process.listen(self.ports[owner]):
                self._without_port[process] = time.time() + _FAILS_TO_BIND_AFTER
        for process in arrivals:
            self._obey(process)
        self._since = began

    def _obey(self, process: FakeTask) -> None:
        for name in process.signals():
            if process in self.strangers:
                alloc, task = self.strangers[process]
                self.note(alloc, f.Signalled(task, name, foreign=True))
            elif process.alloc and process.task and not process.is_child:
                self.note(process.alloc, f.Signalled(process.task, name))
                if name in SIGNAL_NUMBERS and not process.end and process not in self.stubborn:
                    process.die_of(SIGNAL_NUMBERS[name])
        if not process.end and time.time() > self._without_port.get(process, float("inf")):
            process.exit(1)
        self.note_end(process)
