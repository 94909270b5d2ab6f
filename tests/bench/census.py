"""What /proc shows inside a private PID namespace, read cheaply enough not to slow the subject."""

import contextlib
import os
import time
from pathlib import Path

from allocward.impl.keeper.processes import read_stat

TASK = "sleep"
PATIENCE = 300


def until(condition, what, pause=0.002):
    """The first true value of `condition`. Looking takes at most a tenth of one core."""
    deadline = time.monotonic() + PATIENCE
    while True:
        began = time.process_time()
        if found := condition():
            return found
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {PATIENCE} s for {what}")
        time.sleep(max(pause, 9 * (time.process_time() - began)))


def pids():
    return {int(name) for name in os.listdir("/proc") if name.isdigit()}


def name_of(pid):
    try:
        with open(f"/proc/{pid}/comm", "rb", buffering=0) as file:
            return file.read(32).decode(errors="replace").strip()
    except (FileNotFoundError, ProcessLookupError):
        return None


def tasks():
    return {pid for pid in pids() if name_of(pid) == TASK}


def have_started(count):
    """A condition: that this many tasks are running."""
    before, found = newest_pid(), set()

    def all_running():
        if newest_pid() - before >= count:
            found.update(pid for pid in pids() - found if name_of(pid) == TASK)
        return len(found) >= count

    return all_running


def newest_pid():
    with open("/proc/loadavg", "rb", buffering=0) as file:
        return int(file.read(128).split()[-1])


def await_task_after(pid):
    """A new namespace hands out rising PIDs, so only the few newer than `pid` need a look."""

    def appeared():
        return any(name_of(newer) == TASK for newer in range(pid + 1, newest_pid() + 1))

    until(appeared, "a replacement", pause=0.0002)


def have_ended(watched):
    """A condition: that all of these processes are zombies or gone."""
    left = sorted(watched)

    def all_ended():
        while left and ((stat := read_stat(left[-1])) is None or stat.zombie):
            left.pop()
        return not left

    return all_ended


def pss_mib(watched):
    kib = 0
    for pid in watched:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
            kib += sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
    return kib / 1024


def cpu_seconds(watched):
    """By PID. Each process's CPU clock counts nanoseconds, where its `stat` counts ticks."""
    used = {}
    for pid in watched:
        with contextlib.suppress(OSError):
            used[pid] = time.clock_gettime(~pid << 3 | 2)
    return used


def watched_descriptors(pid):
    """How many descriptors the process waits on with epoll."""
    count = 0
    for name in sorted(os.listdir(f"/proc/{pid}/fd"), key=int)[:16]:
        with contextlib.suppress(OSError):
            count += Path(f"/proc/{pid}/fdinfo/{name}").read_text().count("\ntfd:")
    return count
