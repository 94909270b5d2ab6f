"""How much CPU and memory a task uses: all of its cgroup, or without one its main process."""

import os
import time

from ..keeper.processes import TICKS_PER_SECOND, Process, read_small, read_stat
from ..ports import Usage
from .cgroup_layout import Cgroup


class Meter:
    def __init__(self, process: Process, cgroup: Cgroup) -> None:
        self._process, self._cgroup = process, cgroup
        self._last = process[2] / TICKS_PER_SECOND, 0.0  # when, and the CPU seconds by then

    def measure(self) -> Usage | None:
        """None if the process has gone."""
        stat = read_stat(self._process[1])
        if stat is None or stat.zombie or stat.start != self._process[2]:
            return None
        seconds = stat.cpu_ticks / TICKS_PER_SECOND
        resident = stat.resident_pages * os.sysconf("SC_PAGE_SIZE")
        if cpu := _counters(self._cgroup.unified, "cpu.stat"):
            seconds = cpu[b"usage_usec"] / 1e6
        if memory := _counters(self._cgroup.memory, "memory.stat"):
            v1 = self._cgroup.memory_v1
            names = (b"total_rss", b"total_mapped_file") if v1 else (b"anon", b"file_mapped")
            resident = sum(memory.get(name, 0) for name in names)
        (then, spent), now = self._last, time.clock_gettime(time.CLOCK_BOOTTIME)
        self._last = now, seconds
        percent = 100 * (seconds - spent) / max(now - then, 1 / TICKS_PER_SECOND)
        return Usage(max(percent, 0.0), resident)


def _counters(directory: str | None, name: str) -> dict[bytes, int]:
    try:
        words = read_small(f"{directory}/{name}").split() if directory else []
    except OSError:
        return {}
    return dict(zip(words[::2], map(int, words[1::2]), strict=False))
