"""What the API monitors beside the built-in invariants: the user's own, and well-formed rows."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import lru_cache

from ..formats.errors import InputError
from ..model.effects import Effect
from ..model.events import Event
from ..model.invariants import Invariant
from ..model.invariants.monitors import Violation
from ..model.invariants.state import MonitorState
from ..model.machine import SOUND, Machine, Unsettled
from ..model.specs import GroupSpec
from ..model.states import Entry
from ..model.table import Row, Undecided
from ..properties.worlds.simulated.state import Case, WorldState
from ._views import Allocation, view

OwnInvariant = Callable[[Allocation], bool]
_Explained = tuple[Entry, tuple[Effect, ...], tuple[Row, ...]]

WELL_FORMED = "well-formed"
_WELL_FORMED_SENTENCE = "Some row decides every event, and the rows come to rest."
_REMEMBERED_VIEWS = 1 << 16


@dataclass(frozen=True)
class WatchedMachine(Machine):
    """Where changed rows leave a gap or a loop, it notes that and lets the event pass."""

    errors: list[str] = field(default_factory=list)
    untried: dict[str, set[int]] = field(default_factory=dict)
    """Changes that have made no difference to any step yet, with the identities of their rows."""

    def explain(self, entry: Entry, event: Event) -> _Explained:
        try:
            explained = super().explain(entry, event)
        except Exception as error:  # An action that is put in the wrong row may raise anything.
            self.errors.append(str(error))
            return entry, (), ()
        if self.untried:
            self._compare(entry, event, explained)
        return explained

    def _compare(self, entry: Entry, event: Event, explained: _Explained) -> None:
        try:
            sound = SOUND.explain(entry, event)
        except (Undecided, Unsettled):  # in a state that only the changed rows reach
            sound = Entry(), (), ()
        if sound[:2] != explained[:2]:
            fired = set(map(id, sound[2] + explained[2]))
            for name in [name for name, rows in self.untried.items() if rows & fired]:
                del self.untried[name]


def changed_rows(machine: Machine) -> dict[str, set[int]]:
    """Each run of rows that differs from the sound machine's in more than its reasons."""
    changes = {}
    for sound, mine in zip(SOUND.tables, machine.tables, strict=True):
        old, new = ([row.but(why="") for row in table.rows] for table in (sound, mine))
        matcher = SequenceMatcher(None, old, new, autojunk=False)
        for tag, old_from, old_to, new_from, new_to in matcher.get_opcodes():
            if tag != "equal":
                rows = sound.rows[old_from:old_to] + mine.rows[new_from:new_to]
                changes[f"{mine.name} row {new_from + 1}"] = set(map(id, rows))
    return changes


class ExtraMonitors:
    """For one check or one run."""

    def __init__(self, machine: Machine, own: dict[str, OwnInvariant]) -> None:
        self.machine = WatchedMachine(machine.node, machine.allocation, machine.task)
        self._own = own
        self._broken = lru_cache(_REMEMBERED_VIEWS)(self._ask)

    def attach(self, world: WorldState) -> None:
        world.own_monitor = self.check

    def check(self, cases: Sequence[Case]) -> list[Violation]:
        errors = self.machine.errors
        found = [Violation(WELL_FORMED, "", error) for error in errors]
        errors.clear()
        for case in cases if self._own else ():
            found += self._broken(*case)
        return found

    def _ask(
        self, alloc: str, group: GroupSpec, entry: Entry, monitored: MonitorState
    ) -> list[Violation]:
        allocation = view(alloc, group, entry, monitored)
        found = []
        for name, invariant in self._own.items():
            holds = invariant(allocation)
            if not isinstance(holds, bool):
                raise InputError(f"the invariant {name} returned {holds!r}, not True or False")
            if not holds:
                found.append(Violation(name, alloc, f"it is false of allocation {alloc}"))
        return found


def named(invariants: Iterable[OwnInvariant]) -> dict[str, OwnInvariant]:
    own: dict[str, OwnInvariant] = {}
    if not isinstance(invariants, Iterable):
        raise InputError("`invariants` takes a list of functions")
    for invariant in invariants:
        name = getattr(invariant, "__name__", "")
        if not callable(invariant) or not name.isidentifier():
            raise InputError("an invariant is a function made with `def`, which gives it its name")
        name = name.replace("_", "-")
        if name in (*Invariant, WELL_FORMED, *own):
            raise InputError(f"there is already an invariant named {name}")
        own[name] = invariant
    return own


def sentence(name: str, own: dict[str, OwnInvariant]) -> str:
    if name in own:
        return " ".join((inspect.getdoc(own[name]) or "").split())
    return _WELL_FORMED_SENTENCE if name == WELL_FORMED else Invariant(name).sentence
