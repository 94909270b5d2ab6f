"""Trying a mutant against the checker, in many small configurations."""

from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

from ...model import effects as fx
from ...model.events import Event
from ...model.machine import Machine, Unsettled
from ...model.states import Entry
from ...model.table import Row
from ..steps import Do
from . import scopes
from .check import search
from .explore import Enough, Limits
from .mutants import Mutant
from .space import Configuration

Explained = tuple[Entry, tuple[fx.Effect, ...], tuple[Row, ...]]

_CRASHES = (Do.CRASH_AGENT, Do.CRASH_KEEPER, Do.REBOOT, Do.REUSE_PID, Do.FAIL_LAUNCH)
_SLOW_STOPS = (Do.CRASH_AGENT, Do.IGNORE_SIGNALS)
_RESTARTS = (Do.RESTART, Do.RESTART_ALL)

BATTERY = (
    replace(scopes.SERVICE_TASK, faults=0, requests=1),
    replace(scopes.BATCH_TASK, faults=0, requests=2),
    scopes.REUSE,
    replace(scopes.SUCCESSOR, faults=0),
    *scopes.roles(faults=0),
    replace(scopes.SERVICE_TASK, faults=1),
    replace(scopes.BATCH_TASK, faults=1),
    scopes.GROUP_CHECK,
    replace(scopes.SERVICE_TASK, faults=0, requests=2),
    *(replace(role, request_kinds=_RESTARTS) for role in scopes.roles(faults=0, requests=1)[:2]),
    replace(scopes.SERVICE_TASK, faults=2, fault_kinds=_SLOW_STOPS),
    replace(scopes.SERVICE_TASK, faults=2, fault_kinds=_CRASHES),
    replace(scopes.BATCH_TASK, faults=1, requests=1),
    scopes.STOP_ORDER,
)


class Verdict(NamedTuple):
    caught_by: tuple[str, ...] = ()
    same_steps: bool = False  # as the sound machine, on all that the battery reaches
    raised: bool = False


@dataclass(frozen=True)
class _Watched(Machine):
    """Remembers, by row, the steps in which it fired."""

    steps: dict[int, dict[tuple[Entry, Event], Explained]] = field(default_factory=dict)

    def explain(self, entry: Entry, event: Event) -> Explained:
        explained = super().explain(entry, event)
        for row in explained[2]:
            self.steps.setdefault(id(row), {})[entry, event] = explained
        return explained


@dataclass(frozen=True)
class _Guarded(Machine):
    def explain(self, entry: Entry, event: Event) -> Explained:
        try:
            return super().explain(entry, event)
        except Unsettled as error:
            raise Enough(_RAISED) from error


_RAISED = "the machine raised an exception"


@cache
def _sound_run(configuration: Configuration) -> tuple[int, _Watched]:
    watched = _Watched()
    return search(configuration, watched).states, watched


def try_mutant(mutant: Mutant) -> Verdict:
    """A configuration is skipped if the mutant answers each of its steps as the sound machine."""
    machine = _Guarded(*mutant.machine().tables)
    same, raised = True, False
    for configuration in BATTERY:
        states, watched = _sound_run(configuration)
        if not _differs(mutant, machine, watched):
            continue
        same = False
        result = search(configuration, machine, Limits(states=3 * states), first_only=True)
        if result.counterexamples:
            return Verdict(tuple(sorted(result.counterexamples)))
        raised = raised or result.cut_short == _RAISED
    return Verdict((), same, raised)


def _differs(mutant: Mutant, machine: Machine, watched: _Watched) -> bool:
    # A row with a guard less can fire where any row for its events did.
    rivals = [row for row in mutant.table.rows if set(row.events) & set(mutant.row.events)]
    for row in rivals if mutant.kind == "drop-guard" else [mutant.row]:
        for (entry, event), sound in watched.steps.get(id(row), {}).items():
            try:
                if _meaning(machine.explain(entry, event)) != _meaning(sound):
                    return True
            except Enough:
                return True
    return False


def _meaning(explained: Explained) -> tuple[Entry, list[fx.Effect]]:
    """Records share one commit, so their order matters only among notes and among timers."""
    entry, effects, _ = explained
    kinds = (fx.Note, fx.Record, fx.Effect)
    return entry, sorted(effects, key=lambda e: [isinstance(e, kind) for kind in kinds])
