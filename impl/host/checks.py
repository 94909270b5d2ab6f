"""Runs the checks of registered services. `model.checks` decides when one restarts its task."""

import asyncio
import functools
import random
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from ...formats.job_parts import SECOND, CheckRestart
from ...model.checks import CHECK, CheckEvent, CheckWatch, Seen
from ..ports import CheckResult
from ..prepare.services import ResolvedCheck, ResolvedService
from ..retries import log_failure
from .check_probes import CheckOutcome, probe

SUCCESS, FAILURE = "success", "failure"
DEFAULT_INTERVAL, MIN_INTERVAL = 10.0, 0.01
MAX_FIRST_WAIT = 1.0
_TOO_MANY_REQUESTS = 429  # which Consul calls a warning


class _Subject(NamedTuple):
    service: str
    provider: str
    target: ResolvedCheck


class _Checker:
    def __init__(
        self,
        task: str | None,
        subject: _Subject,
        unhealthy: Callable[[str], None],
        changed: Callable[[], None],
        sockets: asyncio.Semaphore,
    ) -> None:
        self._sockets = sockets
        self.subject, self._check = subject, subject.target.check
        self.result = CheckResult(task, subject.service, self._check.name)
        self._unhealthy, self._changed = unhealthy, changed
        self._policy = self._check.check_restart or CheckRestart()
        self._watch = CheckWatch(self._policy.limit)
        self._dissent = 0  # results in a row that differ from the status
        loop = asyncio.get_running_loop()
        self._grace = loop.call_later(self._policy.grace / SECOND, self._see, Seen.GRACE_OVER)
        self._job = loop.create_task(self._repeat())

    def stop(self) -> None:
        self._grace.cancel()
        self._job.cancel()

    async def _repeat(self) -> None:
        interval = max(self._check.interval / SECOND or DEFAULT_INTERVAL, MIN_INTERVAL)
        # Checks that are registered together should not all run together.
        await asyncio.sleep(random.uniform(0.5, 1) * min(interval / 2, MAX_FIRST_WAIT))
        while True:
            began = time.monotonic()
            try:
                async with self._sockets:
                    outcome = await probe(self.subject.target)
                if outcome:
                    self._take(outcome)
            except Exception as error:  # A failure in the agent says nothing of the task.
                log_failure(f"cannot run the check {self._check.name!r}", error)
            await asyncio.sleep(max(began + interval - time.monotonic(), MIN_INTERVAL))

    def _take(self, outcome: CheckOutcome) -> None:
        before, status = self.result.status, SUCCESS if outcome.passed else FAILURE
        check = self._check
        needed = check.success_before_passing if outcome.passed else check.failures_before_critical
        self._dissent = 0 if status == before else self._dissent + 1
        if self._dissent < needed:
            status = before
        self.result = self.result._replace(
            status=status, status_code=outcome.code, output=outcome.output, at=time.time_ns()
        )
        if status != before:
            self._dissent = 0
            self._changed()
        warning = outcome.code == _TOO_MANY_REQUESTS and self.subject.provider == "consul"
        excused = warning and self._policy.ignore_warnings
        self._see(Seen.PASSED if status == SUCCESS or excused else Seen.FAILED)

    def _see(self, seen: Seen) -> None:
        self._watch, effects, _ = CHECK.apply(self._watch, CheckEvent(seen))
        if effects:
            self._unhealthy(self._check.name)


class Checks:
    def __init__(
        self,
        unhealthy: Callable[[str, str | None, str], None],
        changed: Callable[[str], None],
        at_once: int,
    ) -> None:
        self._sockets = asyncio.Semaphore(at_once)
        self._unhealthy, self._changed = unhealthy, changed
        self._checkers: dict[str, dict[str | None, list[_Checker]]] = {}

    def register(
        self, alloc_id: str, task: str | None, services: Iterable[ResolvedService]
    ) -> None:
        """Checks that are unchanged keep their results, their count and their grace period."""
        by_task = self._checkers.setdefault(alloc_id, {})
        before = by_task.get(task, [])
        spare, after = list(before), []
        unhealthy = functools.partial(self._unhealthy, alloc_id, task)
        changed = functools.partial(self._changed, alloc_id)
        for service in services:
            for target in service.checks:
                subject = _Subject(service.name, service.provider, target)
                kept = next((checker for checker in spare if checker.subject == subject), None)
                if kept:
                    spare.remove(kept)
                after.append(kept or _Checker(task, subject, unhealthy, changed, self._sockets))
        for checker in spare:
            checker.stop()
        by_task[task] = after
        if after != before:
            changed()

    def deregister(self, alloc_id: str, task: str | None) -> None:
        by_task = self._checkers.get(alloc_id, {})
        stopped = by_task.pop(task, [])
        if not by_task:
            self._checkers.pop(alloc_id, None)
        for checker in stopped:
            checker.stop()
        if stopped:
            self._changed(alloc_id)

    def registered(self, alloc_id: str) -> list[str | None]:
        return list(self._checkers.get(alloc_id, ()))

    def results(self, alloc_id: str) -> list[CheckResult]:
        by_task = self._checkers.get(alloc_id, {})
        return [checker.result for checkers in by_task.values() for checker in checkers]

    def close(self) -> None:
        for by_task in self._checkers.values():
            for checkers in by_task.values():
                for checker in checkers:
                    checker.stop()
        self._checkers.clear()
