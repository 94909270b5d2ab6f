"""The small configurations in which changed rows are searched. Together they fire every row."""

from dataclasses import replace
from typing import Any

from ..steps import Do
from . import scopes
from .configuration import Configuration

_CRASHES = (Do.CRASH_AGENT, Do.CRASH_KEEPER, Do.REBOOT, Do.REUSE_PID, Do.FAIL_LAUNCH)
_SLOW_STOPS = (Do.CRASH_AGENT, Do.IGNORE_SIGNALS)
_CHANGED_CONTAINERS = (Do.CRASH_AGENT, Do.LOSE_ANSWER, Do.START_CONTAINER, Do.REMOVE_CONTAINER)
_TEMPLATE_FAULTS = (Do.CHANGE_DATA, Do.REMOVE_DATA, Do.LOSE_ANSWER)
_VIEWS = (Do.UPDATE, Do.MARK_UNKNOWN, Do.MARK_LOST, Do.PURGE)
_RESTARTS = (Do.RESTART, Do.RESTART_ALL)


def _service(faults: int, requests: int = 0, **kinds: Any) -> Configuration:
    return replace(scopes.SERVICE_TASK, faults=faults, requests=requests, **kinds)


def _batch(faults: int, requests: int = 0, **kinds: Any) -> Configuration:
    return replace(scopes.BATCH_TASK, faults=faults, requests=requests, **kinds)


# The smallest come first, since most faults in a row show there.
CONFIGURATIONS = (
    _service(0),
    *scopes.roles(faults=0),
    replace(scopes.SUCCESSOR, faults=0),
    scopes.REUSE,
    _service(0, 1),
    _batch(0, 1),
    _service(1),
    _batch(1),
    scopes.GROUP_CHECK,
    _service(0, 2),
    *(replace(role, request_kinds=_RESTARTS) for role in scopes.roles(faults=0, requests=1)[:2]),
    _service(2, fault_kinds=_SLOW_STOPS),
    replace(scopes.REUSE, faults=2, fault_kinds=(Do.CRASH_AGENT, Do.LEAVE_CHILD)),
    replace(scopes.REUSE, faults=1, requests=2, fault_kinds=(Do.STALE_READ,), request_kinds=_VIEWS),
    _batch(1, 1, fault_kinds=(Do.CRASH_AGENT,), request_kinds=(*_RESTARTS, Do.PURGE)),
    replace(scopes.SUCCESSOR, fault_kinds=(Do.CRASH_AGENT,)),
    replace(scopes.SUCCESSOR, faults=0, requests=1, request_kinds=(Do.PURGE,)),
    replace(scopes.roles(faults=1)[4], fault_kinds=(Do.FAIL_LAUNCH,)),
    replace(scopes.roles(faults=1)[0], fault_kinds=(Do.CRASH_AGENT,)),
    _service(2, fault_kinds=(Do.FAIL_SWEEP, Do.LEAVE_CHILD)),
    replace(scopes.FAILED_REMOVAL, faults=1),
    replace(scopes.OLD_KERNEL, faults=2, fault_kinds=(Do.CRASH_AGENT, Do.REUSE_PID)),
    scopes.QUEUE,
    scopes.LAST_WORDS,
    scopes.STOP_ORDER,
    scopes.LONG_DELAY,
    _service(2, fault_kinds=_CRASHES),
    scopes.ENGINE,
    replace(scopes.ENGINE, faults=0, requests=1, request_kinds=_RESTARTS),
    replace(scopes.ENGINE_FAULTS, faults=2),
    replace(scopes.CONTAINER_TASK, faults=1),
    replace(scopes.ENGINE, faults=3, fault_kinds=_CHANGED_CONTAINERS),
    replace(scopes.NETWORK, faults=1),
    replace(scopes.PAUSE, faults=1),
    scopes.NETWORK_FAULTS,
    scopes.TEMPLATE,
    replace(scopes.TEMPLATES, faults=2),
    replace(scopes.TEMPLATES, faults=1, requests=1, request_kinds=_RESTARTS),
    replace(scopes.CONTAINER_TEMPLATES, fault_kinds=_TEMPLATE_FAULTS),
    scopes.ENDING_TEMPLATES,
    replace(scopes.POSTSTOP_TEMPLATE, faults=1),
    replace(scopes.STICKY, faults=1),
    scopes.STICKY_NETWORK,
)
