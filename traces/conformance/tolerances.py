"""How long a check waits. Each limit errs on the side of no finding."""

RACE = 3
"""Events this close to a task's end can have crossed it."""

REBOOT = 20
"""No host goes down and brings its agent back in less."""

GRACE = 60
"""Added to every deadline, for a loaded host and for reports on their way."""

LONG_OVERDUE = 300
"""What is this late, and has still not come, is a finding."""

FIRST_START = 900
"""For a task's hooks, when none says that it waits. The machine sets no time for them."""

DOWNLOAD = 7200
"""For an artifact or an image. A download ends, times out or reports progress long before."""

USUAL_RESTART_DELAY = 20
"""Nomad's default, with its greatest jitter."""

UNKNOWN_DELAY = 300
"""Stands in for a shutdown_delay that the evidence does not give."""

UNKNOWN_TIMEOUT = 30
"""Stands in for a kill_timeout that it does not give: Nomad's default cap."""


def delay_or_guess(delay: float | None) -> float:
    return UNKNOWN_DELAY if delay is None else delay
