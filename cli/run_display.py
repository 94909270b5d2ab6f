"""What `run` shows: task events, and the tasks' output line by line.

It writes from a thread of its own, so that a slow terminal or pipe never holds up the agent.
"""

import contextlib
import os
import queue
import select
import sys
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from ..formats.history import TaskEvent
from ..formats.phrases import printable
from ..impl.ports import Held
from ..impl.prepare.layout import alloc_dir
from ..impl.task_logs import LogReader
from .plain import tamed

_POLL = 0.1
_LINES_ON_RESUME = 10
_LONGEST_LINE = 64 << 10
_READS_WHEN_HURRIED = 4
_PATIENCE_WHEN_HURRIED = 2.0


class _Output:
    """One stream of one task."""

    def __init__(self, reader: LogReader, label: str) -> None:
        self.reader, self._prefix = reader, f"{label} | "
        self._unfinished = b""

    def lines(self, *, to_the_end: bool) -> str | None:
        """The next whole lines, or None if the task has written nothing more."""
        with self.reader:  # The tasks need the descriptors.
            data = self.reader.read()
        if not data and not (to_the_end and self._unfinished):
            return None
        pending = self._unfinished + data
        if not data or len(pending) - pending.rfind(b"\n") > _LONGEST_LINE:
            pending += b"\n"
        whole, newline, self._unfinished = pending.rpartition(b"\n")
        if not newline:
            return ""
        text = tamed((whole + newline).decode(errors="replace").replace("\r\n", "\n"))
        return self._prefix + text[:-1].replace("\n", f"\n{self._prefix}") + "\n"


class Display:
    def __init__(self, data_dir: Path) -> None:
        self.on_closed: Callable[[], object] = lambda: None
        """Called once, from the display's thread, if nobody reads the output any more."""
        self.hurried = False
        """If set, a long backlog of output is left in the logs instead of being shown."""
        self._data_dir = data_dir
        self._written = 0
        self._outputs: dict[str, list[_Output]] = {}
        self._work: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def say(self, text: str) -> None:
        self._work.put(partial(self._write, f"==> {printable(text)}\n"))

    def resume(self, held: Held) -> None:
        self._work.put(partial(self._resume, held))

    def show(self, held: Held, events: Sequence[TaskEvent], *, finished: bool) -> None:
        if events:
            self._work.put(partial(self._show, held, events, finished))

    def close(self) -> None:
        self._work.put(None)
        while self._thread.is_alive():
            written = self._written
            self._thread.join(_PATIENCE_WHEN_HURRIED)
            if self.hurried and self._written == written:
                return  # Nobody reads, and what is not shown stays in the logs.

    def _run(self) -> None:
        next_poll = 0.0
        while True:
            with contextlib.suppress(queue.Empty):
                work = self._work.get(timeout=max(0, next_poll - time.monotonic()))
                if work is None:
                    break
                work()
            if (began := time.monotonic()) >= next_poll:
                busy = [self._copy(output) for each in self._outputs.values() for output in each]
                # However many tasks there are, polling idle ones takes little of the agent's time.
                idle = max(_POLL, 20 * (time.monotonic() - began))
                next_poll = time.monotonic() + (0.001 if any(busy) else idle)
        for alloc_id in list(self._outputs):
            self._finish(alloc_id)

    def _open(self, held: Held) -> list[_Output]:
        if held.id not in self._outputs:
            folder = alloc_dir(self._data_dir, held.id)
            self._outputs[held.id] = [
                _Output(LogReader(folder, task, stream), _label(held, task))
                for task in held.histories
                for stream in ("stdout", "stderr")
            ]
        return self._outputs[held.id]

    def _resume(self, held: Held) -> None:
        for output in self._open(held):
            with contextlib.suppress(OSError), output.reader:
                output.reader.seek_last_lines(_LINES_ON_RESUME)

    def _show(self, held: Held, events: Sequence[TaskEvent], finished: bool) -> None:
        self._open(held)
        for at, note in events:
            if note.exit:  # What it wrote comes before the news of its end.
                for output in self._outputs[held.id]:
                    self._copy(output)
            clock = time.strftime("%H:%M:%S", time.localtime(at // 10**9))
            label = _label(held, note.task or "")
            self._write(f"{label} {clock} {note.type}: {printable(note.message)}\n")
        if finished:
            self._finish(held.id)

    def _finish(self, alloc_id: str) -> None:
        for output in self._outputs.pop(alloc_id):
            reads = 0
            while self._copy(output, to_the_end=True):
                reads += 1
                if self.hurried and reads > _READS_WHEN_HURRIED:
                    self._write(f"==> The rest is in the logs of allocation {alloc_id[:8]}.\n")
                    break

    def _copy(self, output: _Output, *, to_the_end: bool = False) -> bool:
        try:
            text = output.lines(to_the_end=to_the_end)
        except OSError:
            return False  # The log stays for `alloc logs`, and the events must go on.
        if text:
            self._write(text)
        return text is not None

    def _write(self, text: str) -> None:
        """Unbuffered: Python cannot exit while a thread is stuck in a buffered stream."""
        data = memoryview(text.encode(errors="replace"))
        try:
            while data:
                select.select([], [sys.stdout], [])  # It may have been made non-blocking.
                data = data[os.write(sys.stdout.fileno(), data[: select.PIPE_BUF]) :]
                self._written += 1
        except OSError:
            self.hurried = True
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            with contextlib.suppress(RuntimeError):  # The loop may have ended.
                self.on_closed()


def _label(held: Held, task: str) -> str:
    return f"{held.id[:8]} {printable(task)}"
