"""What the API judges by: the user's own invariants, the waived ones, and well-formed rows."""

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ..formats.errors import InputError
from ..model.invariants import Invariant
from ..model.invariants.monitors import Violation
from ..model.machine import Machine
from ..properties.reports import story
from ..properties.search.watched import WELL_FORMED, WELL_FORMED_SENTENCE, WatchedMachine
from ..properties.spec.describe import one_of
from ..properties.worlds.simulated.counts import EVERYTHING_COUNTED
from ..properties.worlds.simulated.own_monitor import Case
from ..properties.worlds.simulated.state import WorldState
from ._arguments import listed
from ._views import Allocation, view

OwnInvariant = Callable[[Allocation], bool]

_REMEMBERED_VIEWS = 1 << 16
_IS_LIVENESS = "allocward_eventually"


def eventually(invariant: OwnInvariant) -> OwnInvariant:
    """Make it a liveness invariant: it may be false for a while, but never stays false."""
    function_name(invariant, "an invariant")

    @functools.wraps(invariant)
    def marked(allocation: Allocation) -> bool:
        return invariant(allocation)

    setattr(marked, _IS_LIVENESS, True)
    return marked


def function_name(function: object, what: str) -> str:
    name = getattr(function, "__name__", "")
    if not callable(function) or not name.isidentifier():
        raise InputError(f"{what} is a function made with `def`, which gives it its name")
    return name


class Criteria(NamedTuple):
    """How the user's judgement differs from the built-in one."""

    own: dict[str, OwnInvariant]
    waived: tuple[str, ...] = ()

    @classmethod
    def given(cls, invariants: Iterable[OwnInvariant], waive: Iterable[str]) -> "Criteria":
        if not isinstance(invariants, Iterable):
            raise InputError("`invariants` takes a list of functions")
        own: dict[str, OwnInvariant] = {}
        for invariant in invariants:
            name = function_name(invariant, "an invariant").replace("_", "-")
            if name in (*Invariant, WELL_FORMED, *own):
                raise InputError(f"there is already an invariant named {name}")
            own[name] = invariant
        names = listed(waive, "waive")
        waived = {str(one_of(Invariant, name, "built-in invariant")) for name in names}
        return cls(own, tuple(sorted(waived)))

    def beside(self, other: "Criteria") -> "Criteria":
        return Criteria(self.own | other.own, tuple(sorted({*self.waived, *other.waived})))

    def sentence(self, name: str) -> str:
        if name in self.own:
            return " ".join((inspect.getdoc(self.own[name]) or "").split())
        return WELL_FORMED_SENTENCE if name == WELL_FORMED else Invariant(name).sentence

    @property
    def exception(self) -> str:
        return story.describe_exception(self.waived)


class ExtraMonitors:
    """For one search or one run. An own invariant that raises an `excused` error is passed over."""

    def __init__(
        self, machine: Machine, criteria: Criteria, excused: tuple[type[Exception], ...] = ()
    ) -> None:
        self.machine = WatchedMachine.of(machine)
        self.errors = self.machine.take_errors
        self.unasked: dict[str, Exception] = {}
        self.capped: set[str] = set()
        self._criteria, self._excused = criteria, excused
        self._false_of = functools.lru_cache(_REMEMBERED_VIEWS)(self._ask)
        marked = (name for name, own in criteria.own.items() if hasattr(own, _IS_LIVENESS))
        self._liveness = frozenset(marked)

    def attach(self, world: WorldState) -> None:
        self.attach_without_counts(world)
        world.counts = [EVERYTHING_COUNTED] * len(world.placements)

    def attach_without_counts(self, world: WorldState) -> None:
        world.own_monitor, world.waived = self, frozenset(self._criteria.waived)

    def violations(self, cases: Sequence[Case]) -> tuple[Violation, ...]:
        return tuple(
            Violation(name, case.alloc, f"it is false of allocation {case.alloc}")
            for case in (cases if self._criteria.own else ())
            for name in self._false_of(case)
            if name not in self._liveness
        )

    def obligations(self, cases: Sequence[Case]) -> frozenset[Violation]:
        """Servers need never place an allocation, so nothing is owed until the node has it."""
        return frozenset(
            Violation(name, case.alloc, f"it stays false of allocation {case.alloc}")
            for case in (cases if self._liveness else ())
            for name in self._false_of(case)
            if name in self._liveness and case.monitored.received
        )

    def _ask(self, case: Case) -> list[str]:
        allocation, false = view(case), []
        self.capped.update(case.counts.capped)
        for name, invariant in self._criteria.own.items():
            try:
                holds = invariant(allocation)
            except InputError:
                raise
            except self._excused as error:
                self.unasked.setdefault(name, error)
                continue
            if not isinstance(holds, bool):
                raise InputError(f"the invariant {name} returned {holds!r}, not True or False")
            if not holds:
                false.append(name)
        return false
