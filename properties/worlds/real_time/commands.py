"""An operator who sends random commands, through the client that the command line uses."""

import asyncio
import random
import time
from collections.abc import Callable
from typing import Any

from ....formats.errors import Inconclusive, InputError
from ....formats.job import Job
from ....impl.control.client import NoAgent, ask
from .judge import Judge
from .ledger import COMMANDS_KEPT, NO_CRASH, Delivery, Ledger, SentCommand, Verb
from .listener import TaskListener
from .task_program import ASKED_SIGNAL
from .workload import DrawnJob, job_json

_JOBS = 4  # at a time
_PAUSE = 0.25  # between two commands of one sender, on average
_WEIGHTS = {
    Verb.JOB_STOP: 3,
    Verb.ALLOC_STOP: 2,
    Verb.ALLOC_RESTART: 7,
    Verb.ALLOC_SIGNAL: 4,
    Verb.GC: 1,
}


class Operator:
    def __init__(
        self,
        data_dir: str,
        driver: str,
        ledger: Ledger,
        listener: TaskListener,
        judge: Judge,
        draw: random.Random,
        new_job: Callable[[str], DrawnJob],
    ) -> None:
        self.on_send: Callable[[], None] = lambda: None
        self._data_dir, self._driver, self._draw, self._new_job = data_dir, driver, draw, new_job
        self._ledger, self._listener, self._judge = ledger, listener, judge
        self._wanted: list[str] = []  # jobs that may be registered, and not stopped

    async def send_until(self, is_over: Callable[[], bool]) -> None:
        while not is_over():
            await self._send_one()
            await asyncio.sleep(self._draw.uniform(0, _PAUSE))

    async def stop_all(self) -> None:
        for job in list(self._wanted):
            await self._stop(job)

    async def collect(self) -> None:
        await self._send(SentCommand(Verb.GC, time.monotonic()), "")

    async def look(self) -> bool:
        """Show the judge a status. Only one may be on its way, so that they come in order."""
        asked = self._listener.catch_up()
        try:
            shown = (await self._ask("status", name=None, whole=True))["allocations"]
            self._judge.see(shown, asked, self._listener.catch_up())
            for alloc in self._judge.missing(shown, asked):
                await self._look_for(alloc)
        except (NoAgent, Inconclusive):
            return False
        except InputError as refusal:
            self._judge.note("", [(NO_CRASH, f"the agent gives no status: {refusal}")])
        return True

    async def _look_for(self, alloc: str) -> None:
        asked = self._listener.catch_up()
        try:
            shown = (await self._ask("status", name=alloc, whole=True))["allocations"]
        except NoAgent:
            raise
        except InputError as refusal:
            self._judge.note(alloc, [(COMMANDS_KEPT, f"it was placed, and is gone: {refusal}")])
        else:
            self._judge.see(shown, asked, self._listener.catch_up())

    async def _send_one(self) -> None:
        draw, now = self._draw, time.monotonic()
        self._wanted = [job for job in self._wanted if not self._judge.has_ended(job)]
        [verb] = draw.choices(list(_WEIGHTS), list(_WEIGHTS.values()))
        unfinished = self._judge.unfinished()
        if len(self._wanted) < _JOBS:
            await self._run()
        elif verb is Verb.GC:
            await self.collect()
        elif verb is Verb.JOB_STOP or not unfinished:
            await self._stop(self._wanted[0])
        else:
            alloc = draw.choice(unfinished)
            job = self._ledger.allocations[alloc].job
            task = None if verb is Verb.ALLOC_STOP else draw.choice(list(job.tasks))
            more: dict[str, object] = {}
            if verb is Verb.ALLOC_SIGNAL:
                more = {"task": task, "name": ASKED_SIGNAL}
            elif verb is Verb.ALLOC_RESTART:
                task = task if draw.random() < 0.7 else None
                more = {"task": task, "all_tasks": task is None}
            await self._send(SentCommand(verb, now, alloc, task), job.name, alloc=alloc, **more)

    async def _run(self) -> None:
        job = self._new_job(f"job{len(self._ledger.jobs)}")
        self._ledger.jobs[job.name] = job
        text = Job.model_validate(job_json(job, self._driver)).to_json()
        command = SentCommand(Verb.JOB_RUN, time.monotonic())
        answer = await self._send(command, job.name, job=text)
        if command.delivery is not Delivery.REFUSED:
            self._wanted.append(job.name)
        for alloc in answer["placed"] if answer else ():
            self._ledger.allocation(job.name, alloc).promised = command.answered

    async def _stop(self, job: str) -> None:
        command = SentCommand(Verb.JOB_STOP, time.monotonic())
        await self._send(command, job, name=job)
        is_settled = command.delivery is not Delivery.LOST and command in self._ledger.commands[job]
        if is_settled and job in self._wanted:
            self._wanted.remove(job)

    async def _send(self, command: SentCommand, about: str, /, **arguments: object) -> Any:
        """The answer, if it was acknowledged. One that finds no agent leaves the ledger again."""
        ledger, answer, reason = self._ledger, None, ""
        ledger.commands.setdefault(about, []).append(command)
        self.on_send()
        try:
            answer = await self._ask(command.verb, **arguments)
            command.delivery = Delivery.ACKNOWLEDGED
        except NoAgent:
            command.delivery = Delivery.REFUSED
            ledger.commands[about].remove(command)
            return None
        except InputError as refusal:
            command.delivery, reason = Delivery.REFUSED, f" ({refusal})"
        except Inconclusive:
            command.delivery = Delivery.LOST
        command.answered = self._listener.catch_up()
        ledger.counts[command.verb] += 1
        ledger.counts[command.delivery] += 1
        words = command.verb.replace("_", " "), (command.alloc or about)[:8], command.task
        what = (
            f"`{' '.join(filter(None, words))}`, sent {command.answered - command.sent:.3f} s ago"
        )
        ledger.tell(f"{what}: {command.delivery}{reason}", about)
        return answer

    async def _ask(self, command: str, **arguments: object) -> Any:
        return await asyncio.to_thread(ask, self._data_dir, command, **arguments)
