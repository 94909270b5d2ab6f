"""Starts the agent, and finds it, its keeper and the forker among the processes."""

import asyncio
import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from ....impl.control import lock
from ....impl.keeper.address import keeper_pid
from ..sandbox.jobs import shown_paths
from ..sandbox.processes import Process, pids, process_at, read_proc
from .ledger import Ledger
from .workload import PROGRAM

INSTALLED = (sys.executable, "-P", "-m", "allocward.cli")
AGENT, KEEPER, FORKER = TARGETS = "agent", "keeper", "forker"
AGENT_LOG, DATA = "agent.log", "data"

_MAX_FINISHED = 8  # so that the agent collects by itself too
_FORKED_WITHOUT_EXEC = 0x40


class Targets:
    def __init__(self, command: Sequence[str], folder: Path, driver: str, ledger: Ledger) -> None:
        self.data_dir = folder / DATA
        self._folder, self._ledger = folder, ledger
        self._command = [*command, "agent", f"--data-dir={self.data_dir}"]
        self._command.append(f"--max-finished={_MAX_FINISHED}")
        if driver == "exec":
            self._command.append(f"--config={_write_chroot_env(folder)}")
        self._known: dict[str, Process | None] = dict.fromkeys(TARGETS)

    async def run_agent(self) -> int:
        """Start one, and return its status once it has ended."""
        with (self._folder / AGENT_LOG).open("ab") as log:
            child = subprocess.Popen(
                self._command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0
            )
        self._known[AGENT] = Process(child.pid)
        self._ledger.tell(f"an agent is started (PID {child.pid})")
        try:
            while child.poll() is None:
                await asyncio.sleep(0.01)
            return child.returncode
        finally:
            child.kill()

    def is_serving(self) -> bool:
        return bool(lock.announced(str(self.data_dir)))

    def find(self, target: str) -> Process | None:
        """An agent counts once it has its lock. Before that, no fault can matter."""
        known = self._known[target]
        if known and known.has_exited():
            known = self._known[target] = None
        if target == AGENT:
            return None if lock.announced(str(self.data_dir)) is None else known
        if known is None:
            known = self._known[target] = self._keeper() if target == KEEPER else self._forker()
        return known

    def _keeper(self) -> Process | None:
        directory = self.data_dir / "keeper"
        found = process_at(keeper_pid(directory))
        return found if found and found.pid == keeper_pid(directory) else None

    def _forker(self) -> Process | None:
        if keeper := self.find(KEEPER):
            for pid in pids():
                found = process_at(pid) if _is_forker(pid, keeper.pid) else None
                if found and _is_forker(pid, keeper.pid) and not found.has_exited():
                    return found
        return None


def _is_forker(pid: int, keeper: int) -> bool:
    """A child at its gate has the forker's name too, but leaves the session before its exec."""
    fields = read_proc(pid, "stat").rpartition(b") ")[2].split()
    if not fields:
        return False
    parent, session, flags = (int(fields[at]) for at in (1, 3, 6))
    return parent == session == keeper and not flags & _FORKED_WITHOUT_EXEC


def _write_chroot_env(folder: Path) -> Path:
    """An `exec` task needs Python and its program in its root."""
    paths = [path for path, inside in shown_paths().items() if path == inside]
    if not any(Path(PROGRAM[-1]).is_relative_to(path) for path in paths):
        paths.append(PROGRAM[-1])
    file = folder / "agent.json"
    file.write_text(json.dumps({"client": {"chroot_env": {path: path for path in paths}}}))
    return file


def other_processes() -> list[str]:
    """The names of all in the namespace but PID 1, the rig and the dead."""
    stats = (read_proc(pid, "stat") for pid in pids() if pid not in (1, os.getpid()))
    parts = (stat.decode(errors="replace").rpartition(") ") for stat in stats if stat)
    return [f"{head})" for head, _, rest in parts if rest[0] not in "ZX"]
