"""Runs the health machine for one allocation of a service, for either control plane."""

from collections.abc import Callable, Iterator

from ..formats.assignment import Assignment
from ..formats.job_parts import Migrate
from ..model.durations import go_duration
from ..model.events import EventType, Notice
from ..model.health import HEALTH, Health, HealthEvent, Pronounce, Sign, StartProof, sign_of
from ..model.table import Table
from .plane import HostView
from .ports import CheckResult, Held, ScheduledCall, TimerLoop


class HealthWatch:
    """Calls `report_health` once `verdict` is set, with something to record if time ran out.

    While the agent `is_behind`, the task may have exited, so a proof ends only with `catch_up`.
    """

    def __init__(
        self,
        rules: Migrate,
        deployment_id: str | None,
        report_health: Callable[[Notice | None], None],
        loop: TimerLoop,
        *,
        is_behind: Callable[[], bool],
        table: Table[Health, HealthEvent] = HEALTH,
    ) -> None:
        self.deployment_id = deployment_id
        self.verdict: bool | None = None
        self._rules, self._report_health, self._loop = rules, report_health, loop
        self._table, self._state = table, Health()
        self._is_behind, self._is_proof_over = is_behind, False
        self._timers: dict[Sign, ScheduledCall] = {}
        self._send_after(rules.healthy_deadline, Sign.HEALTHY_DEADLINE)

    def observe(self, held: Held, host: HostView) -> None:
        if held.assignment and held.entry.allocation:
            passing = self._rules.health_check == "task_states" or all(
                result.status == "success" or ignored
                for result, ignored in results_of(host, held.assignment)
            )
            self.send(sign_of(held.entry.allocation, passing))

    def catch_up(self, held: Held, host: HostView) -> None:
        """Call it after each turn of the agent."""
        if self._is_proof_over:
            self.observe(held, host)
        if self._is_proof_over:
            self._is_proof_over = False
            self.send(Sign.MIN_HEALTHY_TIME)

    def send(self, sign: Sign) -> None:
        self._state, effects, _ = self._table.apply(self._state, HealthEvent(sign))
        for effect in effects:
            if isinstance(effect, StartProof):
                self._is_proof_over = False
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
        self._timers[sign] = self._loop.call_later(nanoseconds / 1e9, lambda: self._ring(sign))

    def _ring(self, sign: Sign) -> None:
        if sign is Sign.MIN_HEALTHY_TIME and self._is_behind():
            self._is_proof_over = True
        else:
            self.send(sign)

    def _overdue(self) -> Notice:
        needed = go_duration(self._rules.min_healthy_time / 1e9)
        deadline = go_duration(self._rules.healthy_deadline / 1e9)
        return Notice(
            EventType.ALLOC_UNHEALTHY,
            f"Task not healthy for min_healthy_time of {needed} by healthy_deadline of {deadline}",
        )


def results_of(host: HostView, assignment: Assignment) -> Iterator[tuple[CheckResult, bool]]:
    """Each result, and whether `on_update = "ignore"` keeps it out of deployments."""
    results, group = host.check_results(assignment.id), assignment.group
    for task in dict.fromkeys(result.task for result in results):
        services = group.task(task).services if task else group.services
        ignored = (check.on_update == "ignore" for each in services for check in each.checks)
        for result in (result for result in results if result.task == task):
            yield result, next(ignored, False)
