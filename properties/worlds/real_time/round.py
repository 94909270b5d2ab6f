"""One round, inside its namespaces: phases of faults, each followed by a wait for what is owed."""

import asyncio
import random
import signal
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from ....impl.linux.cgroup_layout import Cgroup
from ....model.invariants import Invariant
from ....model.invariants.monitors import Violation
from ..sandbox.processes import PATIENCE
from . import remains
from .commands import Operator
from .faults import Injector
from .judge import Judge
from .ledger import CLEAN_REPLAY, NO_CRASH, Ledger
from .listener import TaskListener
from .story import story
from .targets import AGENT, INSTALLED, Targets, other_processes
from .workload import draw_job

_SENDERS = 2
_PHASE_SECONDS = 1, 6


class RoundPlan(NamedTuple):
    seed: int
    seconds: float
    driver: str = "raw_exec"
    command: Sequence[str] = INSTALLED  # what stands for `allocward`
    patience: float = 60  # for what should take a second once the faults have ended


class RoundResult(NamedTuple):
    counts: Counter[str]
    hazards: Counter[str]
    violations: list[Violation]
    story: str


class _Violated(Exception):
    """Ends the round at once, so that its story ends where it went wrong."""


class Round:
    def __init__(self, plan: RoundPlan, folder: Path, cgroup: Cgroup) -> None:
        self._plan, self._folder, self._cgroup = plan, folder, cgroup
        self._draw, jobs, faults, commands = (random.Random(f"{plan.seed} {n}") for n in range(4))
        self._ledger = ledger = Ledger()
        self._judge, self._listener = Judge(ledger), TaskListener(ledger)
        self._targets = Targets(plan.command, folder, plan.driver, ledger)
        self._injector = Injector(self._targets, ledger, faults)
        self._operator = Operator(
            str(self._targets.data_dir),
            plan.driver,
            ledger,
            self._listener,
            self._judge,
            commands,
            lambda name: draw_job(name, jobs, bool(cgroup.directories)),
        )
        self._listener.on_end = self._injector.task_ended
        self._operator.on_send = self._injector.strike_soon
        self._is_ending = False

    async def run(self, report: Callable[[Counter[str]], None]) -> RoundResult:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_SENDERS + 1))
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._keep_agent_running())
                await self._attack(report)
                await self._wind_up()
        except* _Violated:
            pass
        else:
            self._note(remains.event_log_faults(self._folder, self._judge.sightings))
        self._note(remains.tracebacks(self._folder))
        hazards, violations = self._judge.hazards(), list(self._judge.violations.values())
        hazards[NO_CRASH] = self._injector.agent_kills + len(self._ledger.keeper_kills)
        hazards[CLEAN_REPLAY] = int(self._is_ending and bool(self._judge.sightings))
        told = story(self._ledger, self._judge.sightings, violations) if violations else ""
        return RoundResult(self._ledger.counts, hazards, violations, told)

    async def _keep_agent_running(self) -> None:
        while not self._is_ending:
            kills = self._injector.agent_kills
            status = await self._targets.run_agent()
            was_killed = status == -signal.SIGKILL and self._injector.agent_kills > kills
            if not (was_killed or (self._is_ending and status == 0)):
                self._fail([Violation(NO_CRASH, "", f"the agent ended with status {status}")])

    async def _attack(self, report: Callable[[Counter[str]], None]) -> None:
        await self._settle()
        end = time.monotonic() + self._plan.seconds
        while (left := end - time.monotonic()) > 0:
            async with asyncio.TaskGroup() as group:
                seconds = min(self._draw.uniform(*_PHASE_SECONDS), left)
                faults = group.create_task(self._injector.inject(seconds))
                for _ in range(_SENDERS):
                    group.create_task(self._operator.send_until(faults.done))
                while not faults.done():
                    await self._look()
                    await asyncio.sleep(self._draw.uniform(0, 0.4))
            await self._settle()
            self._injector.dismiss_strangers()
            self._listener.catch_up()
            self._ledger.strangers.clear()
            report(self._ledger.counts)

    async def _settle(self) -> None:
        """With no fault and no command, each allocation must at some time owe nothing."""
        since, judge = self._listener.catch_up(), self._judge
        await self._await_status()
        waiting, deadline = judge.unfinished(), time.monotonic() + self._plan.patience
        is_last_look = False
        while owed := [Violation(i, a, text) for a in waiting for i, text in judge.owed(a, since)]:
            if is_last_look:
                late = f", {self._plan.patience:g} s after the last fault"
                self._fail(each._replace(message=each.message + late) for each in owed)
            waiting = list(dict.fromkeys(each.alloc for each in owed))
            await asyncio.sleep(0.04)
            is_last_look = time.monotonic() > deadline
            await self._await_status()
        judge.review(self._listener.catch_up(), ())
        self._fail(remains.tracebacks(self._folder))

    async def _wind_up(self) -> None:
        await self._operator.stop_all()
        await self._settle()
        deadline = time.monotonic() + self._plan.patience

        async def expect_none(left: Callable[[], list[str]]) -> None:
            while (found := left()) and time.monotonic() < deadline:
                await asyncio.sleep(0.02)
            self._fail(Violation(Invariant.NO_LEAK, "", f"{each} is left") for each in found)

        await self._operator.collect()
        await self._look()
        await expect_none(lambda: remains.leftovers(self._folder, self._cgroup))
        self._judge.review(self._listener.catch_up(), self._ledger.allocations)
        self._judge.review_placements()
        self._is_ending = True
        if agent := self._targets.find(AGENT):
            agent.kill(signal.SIGTERM)
        await expect_none(lambda: [f"the process {name}" for name in other_processes()])

    async def _await_status(self) -> None:
        deadline = time.monotonic() + PATIENCE
        while not await self._look():
            if time.monotonic() > deadline:
                self._fail([Violation(NO_CRASH, "", "the agent does not answer")])
            await asyncio.sleep(0.02)

    async def _look(self) -> bool:
        answered = await self._operator.look()
        self._fail(())
        return answered

    def _fail(self, violations: Iterable[Violation]) -> None:
        """End the round if there are any, or if the judge has found one."""
        self._note(violations)
        if self._judge.violations:
            raise _Violated

    def _note(self, violations: Iterable[Violation]) -> None:
        for invariant, alloc, message in violations:
            self._judge.note(alloc, [(invariant, message)])
