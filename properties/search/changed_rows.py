"""Trying a mutant against the checker, in many small configurations."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

from ...model.machine import Machine
from ..steps import Do
from . import scopes
from .baseline import Baseline
from .check import search_in
from .configuration import Configuration
from .explore import Limits
from .mutants import Mutant

_CRASHES = (Do.CRASH_AGENT, Do.CRASH_KEEPER, Do.REBOOT, Do.REUSE_PID, Do.FAIL_LAUNCH)
_SLOW_STOPS = (Do.CRASH_AGENT, Do.IGNORE_SIGNALS)
_VIEWS = (Do.UPDATE, Do.MARK_UNKNOWN, Do.MARK_LOST, Do.PURGE)
_RESTARTS = (Do.RESTART, Do.RESTART_ALL)


def _service(faults: int, requests: int = 0, **kinds: Any) -> Configuration:
    return replace(scopes.SERVICE_TASK, faults=faults, requests=requests, **kinds)


def _batch(faults: int, requests: int = 0, **kinds: Any) -> Configuration:
    return replace(scopes.BATCH_TASK, faults=faults, requests=requests, **kinds)


# The smallest come first, since most mutants fall there.
BATTERY = (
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
)


class MutantVerdict(NamedTuple):
    caught_by: tuple[str, ...] = ()
    same_steps: bool = False  # as the sound machine, on all that the battery reaches


@dataclass(frozen=True)
class Restless(Machine):
    """Rows that never come to rest are left where they are, since an exception catches nothing."""

    def unsettled(self, table: str, phase: str) -> None:
        pass


_baseline = cache(Baseline)


def try_mutant(mutant: Mutant) -> MutantVerdict:
    """Only a counterexample catches it."""
    machine = Restless(*mutant.machine().tables)
    same = True
    for baseline in map(_baseline, BATTERY):
        if space := baseline.space_for(machine, mutant.row):
            same = False
            limits = Limits(states=3 * baseline.size + 100)
            if found := search_in(space, limits, first_only=True).counterexamples:
                return MutantVerdict(tuple(sorted(found)))
    return MutantVerdict((), same)
