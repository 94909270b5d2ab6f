"""The bounds of one search."""

from dataclasses import dataclass

from ..steps import FAULTS, Do, Placement

REQUESTS = (
    Do.RESTART,
    Do.RESTART_ALL,
    Do.SIGNAL,
    Do.PLACE_FINISHED,
    Do.UPDATE,
    Do.MARK_UNKNOWN,
    Do.STOP_ROLLED_BACK,
    Do.MARK_LOST,
    Do.PURGE,
)


@dataclass(frozen=True)
class Configuration:
    """Exits, a stop, collection and time are never bounded."""

    name: str
    summary: str
    placements: tuple[Placement, ...]
    faults: int | None  # None: any number
    requests: int = 0
    fault_kinds: tuple[Do, ...] = tuple(FAULTS)
    request_kinds: tuple[Do, ...] = REQUESTS
    old_kernels: bool = False  # also those whose pidfds have no inodes
    left_alone: tuple[str, ...] = ()  # allocations that nobody stops or collects
    share_pids: bool = False  # a child may get a PID that another task has saved

    @property
    def bounds(self) -> str:
        faults = _up_to(self.faults, "fault", self.fault_kinds, tuple(FAULTS))
        requests = _up_to(self.requests, "request", self.request_kinds, REQUESTS)
        alone = "".join(f"; {alloc} is never stopped or collected" for alloc in self.left_alone)
        kernels = "; kernels with and without pidfd inodes" * self.old_kernels
        return f"{self.summary}; {faults}; {requests}{alone}{kernels}"


def _up_to(count: int | None, noun: str, kinds: tuple[Do, ...], every: tuple[Do, ...]) -> str:
    if count is None:
        return f"any number of {noun}s, in any order, of {', '.join(kinds)}"
    if not count:
        return f"no {noun}s"
    nouns = f"{count} {noun}{'s' * (count > 1)}"
    return f"any {nouns}" if kinds == every else f"{nouns} of {', '.join(kinds)}"
