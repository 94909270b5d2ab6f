"""Nomad's task event types, in all releases."""

from ...model.events import EventType

RESTORE_FAILED = "Failed Restoring Task"
SKIPPING_DELAY = "Skipping shutdown delay"

_OTHERS = (
    RESTORE_FAILED,
    SKIPPING_DELAY,
    "Disk Resources Exceeded",
    "Driver",
    "Plugin became healthy",
    "Plugin became unhealthy",
    "Task hook message",
    "Template",
    "Vault token renewal failed",
)

TYPES: dict[str, str] = {name.lower(): str(name) for name in (*EventType, *_OTHERS)}


def event_type(name: str) -> str:
    """The usual spelling of a type. One from a later release is kept as it is."""
    return TYPES.get(name.lower(), name[:80])
