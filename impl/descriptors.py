"""Shares out the limit on open files, so that tasks cannot take what commands and stops need."""

import errno
import resource

PER_TASK = 3
"""A pidfd and two FIFOs. The keeper has the same limit, and needs at most one more."""

_ALWAYS_OPEN = 32  # the store, the event log, sockets and the like


class Descriptors:
    """Tasks get three quarters. Checks get an eighth, and preparations a sixteenth."""

    def __init__(self) -> None:
        self._limit = limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self.for_checks = max(limit // 8, 1)
        self.preparations = min(max(limit // 64, 1), 32)
        """How many tasks may download artifacts or render templates at once."""
        self.spawns = min(max(limit // 32, 1), 64)
        """How many may be on their way: enough to keep the keeper busy, at four more each."""
        self._for_tasks = self._left = max(limit * 3 // 4 - _ALWAYS_OPEN, PER_TASK)

    def take(self, count: int) -> None:
        """Raises OSError if the tasks' share is used up."""
        if count > self._left:
            raise OSError(
                errno.EMFILE,
                f"too many open files: the agent's limit of {self._limit} allows "
                f"{self._for_tasks // PER_TASK} tasks at once. Raise its hard limit, with "
                "ulimit -Hn or LimitNOFILE",
            )
        self._left -= count

    def give_back(self, count: int) -> None:
        self._left += count
