"""Runs the health machine for one allocation of a service, on real timers."""

import asyncio
from collections.abc import Callable

from ...formats.assignment import Assignment
from ...formats.job_parts import Migrate
from ...model.cluster import awaits_health
from ...model.durations import go_duration
from ...model.events import EventType, Notice
from ...model.health import HEALTH, Health, HealthEvent, Pronounce, Sign, StartProof


def health_rules(assignment: Assignment) -> Migrate | None:
    """A deployment goes by `update`, and a drain by `migrate`. None if nobody awaits a verdict."""
    group = assignment.group
    rules = group.update if assignment.deployment_id else group.migrate
    is_awaited = awaits_health(
        is_service=assignment.job.type == "service", in_deployment=bool(assignment.deployment_id)
    )
    if not is_awaited or rules is None or rules.health_check == "manual":
        return None
    return rules


class HealthWatch:
    """Calls `report_health` once `verdict` is set, with something to record if time ran out."""

    def __init__(
        self,
        rules: Migrate,
        deployment_id: str | None,
        report_health: Callable[[Notice | None], None],
    ) -> None:
        self.deployment_id = deployment_id
        self.heeds_checks = rules.health_check == "checks"
        self.verdict: bool | None = None
        self._rules, self._report_health = rules, report_health
        self._state = Health()
        self._timers: dict[Sign, asyncio.TimerHandle] = {}
        self._send_after(rules.healthy_deadline, Sign.HEALTHY_DEADLINE)

    def send(self, sign: Sign) -> None:
        self._state, effects, _ = HEALTH.apply(self._state, HealthEvent(sign))
        for effect in effects:
            if isinstance(effect, StartProof):
                self._send_after(self._rules.min_healthy_time, Sign.MIN_HEALTHY_TIME)
            elif isinstance(effect, Pronounce):
                self.verdict = effect.healthy
                self.cancel()
                self._report_health(self._overdue() if sign is Sign.HEALTHY_DEADLINE else None)

    def cancel(self) -> None:
        for timer in self._timers.values():
            timer.cancel()

    def _send_after(self, nanoseconds: int, sign: Sign) -> None:
        if sign in self._timers:
            self._timers[sign].cancel()
        self._timers[sign] = asyncio.get_running_loop().call_later(
            nanoseconds / 1e9, self.send, sign
        )

    def _overdue(self) -> Notice:
        needed = go_duration(self._rules.min_healthy_time / 1e9)
        deadline = go_duration(self._rules.healthy_deadline / 1e9)
        return Notice(
            EventType.ALLOC_UNHEALTHY,
            f"Task not healthy for min_healthy_time of {needed} by healthy_deadline of {deadline}",
        )
