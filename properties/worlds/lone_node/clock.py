"""Simulated time, and the calls that the control plane has scheduled in it."""

from collections.abc import Callable
from dataclasses import dataclass

from ....formats.job_parts import SECOND
from ..simulated.agent_ports import EPOCH


@dataclass(eq=False)
class DelayedCall:
    due: float
    callback: Callable[[], None] | None  # None once it is made or cancelled

    def when(self) -> float:
        return self.due

    def cancel(self) -> None:
        self.callback = None

    def make(self) -> None:
        callback, self.callback = self.callback, None
        if callback:
            callback()


class SimulatedClock:
    def __init__(self) -> None:
        self.now = 0.0
        self.calls: list[DelayedCall] = []

    def monotonic(self) -> float:
        return self.now

    time = monotonic

    def time_ns(self) -> int:
        return EPOCH + round(self.now * SECOND)

    def call_later(self, delay: float, callback: Callable[[], None]) -> DelayedCall:
        self.calls.append(DelayedCall(self.now + delay, callback))
        return self.calls[-1]

    def waiting(self) -> list[DelayedCall]:
        """Earliest first."""
        self.calls = sorted((call for call in self.calls if call.callback), key=DelayedCall.when)
        return self.calls
