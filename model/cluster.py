"""The rules of a cluster's node about what `step` never sees: other nodes, and the servers."""

from enum import StrEnum, auto

from .events import ClientStatus
from .specs import Role


class Unusable(StrEnum):
    """What becomes of a copy whose job cannot be read, and so cannot be put to `step`."""

    KEEP_OLD_JOB = auto()
    FAIL = auto()
    PASS_OVER = auto()


def fate_of_unusable(shown: ClientStatus, *, is_held: bool) -> Unusable:
    """A running allocation must still hear a stop. One that waits for us is failed, so that the
    servers place it again. Any other status was reached without us, and is not ours to change.
    """
    if is_held:
        return Unusable.KEEP_OLD_JOB
    return Unusable.FAIL if shown is ClientStatus.PENDING else Unusable.PASS_OVER


def clears_successor(shown: ClientStatus | None) -> bool:
    """Whether an allocation of another node lets its replacement start. None: it is collected.

    `unknown` does, though its tasks may still run: the servers replace it for the very reason
    that its node may never come back.
    """
    return shown is None or shown.is_terminal or shown is ClientStatus.UNKNOWN


def is_counted_on(shown: ClientStatus, *, is_service: bool, wanted: bool) -> bool:
    """Whether the servers take it for a live instance of a service."""
    return is_service and wanted and not shown.is_terminal


def needs_evaluation(reported: ClientStatus, *, counted_on: bool) -> bool:
    """Servers replace a service that failed by themselves, but not one that merely ended."""
    return counted_on and reported is ClientStatus.COMPLETE


def awaits_health(*, is_service: bool, in_deployment: bool) -> bool:
    """A drain waits only for a service. From Nomad 1.11 on, system jobs have deployments too."""
    return is_service or in_deployment


def waits_when_refused(role: Role) -> bool:
    """Whether a task waits for data that the servers deny it. They may grant it later, but never
    to an allocation that they have stopped.
    """
    return role is not Role.POSTSTOP
