"""Kills and stops agent, keeper and forker at random, and puts strangers on old PIDs."""

import asyncio
import contextlib
import os
import random
import signal
import time
from weakref import WeakSet

from ..sandbox.processes import Process, start_session
from ..sandbox.sandbox import next_pid
from .ledger import Ledger, Lifetime
from .targets import AGENT, FORKER, KEEPER, TARGETS, Targets
from .workload import PROGRAM

# How often each is tried in a second. Kills are rarer, since a successor takes long to start.
_RATES = {
    ("kill", AGENT): 1,
    ("kill", KEEPER): 9,
    ("kill", FORKER): 14,
    ("stop", AGENT): 22,
    ("stop", KEEPER): 22,
    ("stop", FORKER): 14,
}
FAULT_KINDS = [f"{action}-{target}" for action, target in _RATES]

_LONG_STOP = 2.5  # longer than the agent waits for a silent keeper, and a keeper for its journal
_MAX_STRANGERS = 8


class Injector:
    def __init__(self, targets: Targets, ledger: Ledger, draw: random.Random) -> None:
        self.killed: WeakSet[Process] = WeakSet()
        self.agent_kills = 0
        self._targets, self._ledger, self._draw = targets, ledger, draw
        self._loop = asyncio.get_running_loop()
        self._stopped: dict[Process, str] = {}
        self._rates: dict[tuple[str, str], float] = {}  # empty between two phases of faults
        self._strangers: list[int] = []

    async def inject(self, seconds: float) -> None:
        """Each phase leaves some kinds out, since a new agent can hide what a dead keeper did."""
        draw = self._draw
        kinds = [kind for kind in _RATES if draw.random() < 0.75] or list(_RATES)
        self._rates = {kind: _RATES[kind] for kind in kinds}
        self._ledger.tell(f"faults begin: {', '.join(map('-'.join, kinds))}")
        end = time.monotonic() + seconds
        watching = asyncio.create_task(self._strike_start_ups())
        try:
            while time.monotonic() < end:
                await asyncio.sleep(draw.expovariate(sum(self._rates.values())))
                self._strike()
        finally:
            watching.cancel()
            self._rates = {}
            for process in list(self._stopped):
                self._resume(process)
            self._ledger.tell("faults end")

    def strike_soon(self) -> None:
        """For when a command has left or a task has ended, and the host is about to be busy."""
        if self._draw.random() < 0.5:
            self._loop.call_later(self._draw.uniform(0, 0.015), self._strike)

    def task_ended(self, run: Lifetime) -> None:
        self.strike_soon()
        if not self._targets.is_serving():
            self._loop.call_later(0.02, self._place_stranger, run.pid)

    def dismiss_strangers(self) -> None:
        """They are the rig's children, so each PID is theirs until it is waited for."""
        for pid in self._strangers:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
        self._strangers.clear()

    async def _strike_start_ups(self) -> None:
        """Start-up and recovery are too brief to be hit often by chance."""
        seen = self._targets.find(AGENT)
        while True:
            await asyncio.sleep(0.01)
            if (agent := self._targets.find(AGENT)) and agent is not seen:
                seen = agent
                if ("kill", AGENT) in self._rates and self._draw.random() < 0.3:
                    await asyncio.sleep(self._draw.uniform(0, 0.15))
                    self._kill(AGENT)

    def _strike(self) -> None:
        if not self._rates:
            return
        draw = self._draw
        [(action, target)] = draw.choices(list(self._rates), list(self._rates.values()))
        if action == "stop":
            self._stop(target)
        elif target == AGENT and draw.random() < 0.4:  # a burst
            for each in draw.sample(TARGETS, len(TARGETS)):
                if ("kill", each) in self._rates:
                    self._kill(each)
        else:
            self._kill(target)

    def _kill(self, target: str) -> None:
        if (process := self._targets.find(target)) is None or process in self.killed:
            return
        if target == AGENT:
            self.agent_kills += 1
            self._ledger.counts["kills_in_start_up"] += not self._targets.is_serving()
        elif target == KEEPER:
            self._ledger.keeper_kills.append(time.monotonic())
        self.killed.add(process)
        self._stopped.pop(process, None)
        self._send(process, signal.SIGKILL, "kill", target)

    def _stop(self, target: str) -> None:
        process = self._targets.find(target)
        if process is None or process in self.killed or process in self._stopped:
            return
        self._stopped[process] = target
        self._send(process, signal.SIGSTOP, "stop", target)
        is_long = self._draw.random() < 0.002
        seconds = _LONG_STOP if is_long else 0.002 * 40 ** self._draw.random()
        self._loop.call_later(seconds, self._resume, process)

    def _send(self, process: Process, number: signal.Signals, action: str, target: str) -> None:
        process.kill(number)
        self._ledger.counts[f"{action}-{target}"] += 1
        self._ledger.tell(f"{number.name} to the {target} (PID {process.pid})")

    def _resume(self, process: Process) -> None:
        if target := self._stopped.pop(process, None):
            process.kill(signal.SIGCONT)
            self._ledger.tell(f"SIGCONT to the {target} (PID {process.pid})")

    def _place_stranger(self, pid: int) -> None:
        """On the PID that the next agent will find saved."""
        if not self._rates or len(self._strangers) >= _MAX_STRANGERS:
            return
        with contextlib.suppress(OSError), next_pid(pid):  # The kernel may not let us choose.
            self._strangers.append(start_session(PROGRAM))
            if self._strangers[-1] == pid:
                self._ledger.counts["strangers"] += 1
                self._ledger.tell(f"a stranger starts on PID {pid}")
