"""How long a check waits. Each limit errs on the side of no finding."""

RACE = 3
"""Events this close to a task's end can have crossed it."""

GRACE = 60
"""Added to every deadline, for a loaded host and for reports on their way."""

UNKNOWN_DELAY = 300
"""Stands in for a shutdown_delay that the evidence does not give."""

UNKNOWN_TIMEOUT = 30
"""Stands in for a kill_timeout that it does not give: Nomad's default cap."""


def delay_or_guess(delay: float | None) -> float:
    return UNKNOWN_DELAY if delay is None else delay
