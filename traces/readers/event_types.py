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
    "Vault token renewal failed",
)

TYPES: dict[str, str] = {name.lower(): str(name) for name in (*EventType, *_OTHERS)}


def event_type(name: str) -> str:
    """The usual spelling of a type. One from a later release is kept as it is."""
    return TYPES.get(name.lower(), name[:80])


def is_garbled(what: str) -> bool:
    """Whether a type is a known one cut short or mistyped, and so not one of a later release."""
    name = what.lower()
    if name in TYPES:
        return False
    from difflib import get_close_matches  # Hardly any table gets this far.

    is_cut = any(known.startswith(name) or known.endswith(name) for known in TYPES)
    return is_cut or bool(get_close_matches(name, TYPES, cutoff=0.85))
