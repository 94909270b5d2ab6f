"""Tells an OOM kill of a task from one of its descendants that it survived.

The kernel only counts the kills in a cgroup. So the keeper notes the count whenever the task has
outlived a kill, and a later SIGKILL is put down to memory only if the count has risen since.
"""

import contextlib
import os
import select
import signal

from .journal import Journal, RunRecord
from .poller import Poller
from .processes import read_small, read_stat

V1_COUNTER, V2_COUNTER = "memory.oom_control", "memory.events"
SETTLE_SECONDS = 0.5


def count_kills(counter: str | None) -> int:
    if counter:
        with contextlib.suppress(OSError):
            words = read_small(counter).split()
            return int(dict(zip(words[::2], words[1::2], strict=False)).get(b"oom_kill", 0))
    return 0


def died_of_oom(record: RunRecord, code: int | None) -> bool:
    """A shell that passes on its child's code 137 counts too."""
    killed = code in (None, 128 + signal.SIGKILL)
    return killed and count_kills(record.oom_counter) > record.ooms_survived


class OomWatch:
    def __init__(self, poller: Poller, journal: Journal, record: RunRecord, counter: str) -> None:
        self._poller, self._journal = poller, journal
        self._key, self._process, self._counter = record.key, record.process, counter
        self._is_v1 = counter.endswith(V1_COUNTER)
        self._source = _v1_events(counter) if self._is_v1 else os.open(counter, os.O_RDONLY)
        poller.watch(
            self._source, self._on_notification, select.EPOLLIN if self._is_v1 else select.EPOLLPRI
        )

    def close(self) -> None:
        if self._source >= 0:
            self._poller.close(self._source)
            self._source = -1

    def note_survival(self) -> None:
        record = self._journal.records.get(self._key)
        if record is None or record.process != self._process or record.ended:
            return
        kills = count_kills(self._counter)
        if kills > record.ooms_survived:
            with contextlib.suppress(OSError):
                if (stat := read_stat(self._process[1])) and not stat.dying:
                    self._journal.change(self._key, ooms_survived=kills)

    def _on_notification(self) -> None:
        try:
            os.read(self._source, 8) if self._is_v1 else os.pread(self._source, 4096, 0)
        except BlockingIOError:
            return
        except OSError:  # the cgroup is gone
            self.close()
        self._poller.later(SETTLE_SECONDS, self.note_survival)


def _v1_events(counter: str) -> int:
    events = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, events)
        watched = os.open(counter, os.O_RDONLY)
        stack.callback(os.close, watched)
        control = os.open(f"{os.path.dirname(counter)}/cgroup.event_control", os.O_WRONLY)
        stack.callback(os.close, control)
        os.write(control, b"%d %d" % (events, watched))
        return os.dup(events)
