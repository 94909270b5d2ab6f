"""How often things have happened to an allocation, for a user's own invariants."""

from collections import Counter
from typing import NamedTuple

from ....model.events import EventType
from ....model.invariants import facts as f
from ...scenario import CHANGE_SIGNALS, KILL_SIGNALS
from ...steps import ASKED_SIGNAL

MOST_COUNTED = 3
"""A count stops here, so that a task which restarts for ever still has finitely many states."""

OF_A_TASK = ("start", "exit", *KILL_SIGNALS, *CHANGE_SIGNALS, ASKED_SIGNAL, *map(str, EventType))
OF_AN_ALLOCATION = ("agent-crash", "keeper-crash")


class Uncounted(BaseException):
    """The search must begin again, and count this too. No handler of a user's may catch it."""


class Counts(NamedTuple):
    """Each count multiplies the states of a search, so it keeps only those that are asked for."""

    names: frozenset[str] = frozenset()
    seen: frozenset[tuple[str | None, str, int]] = frozenset()  # the task, the name, which time

    @property
    def capped(self) -> set[str]:
        return {name for _, name, time in self.seen if time == MOST_COUNTED - 1}

    def of(self, task: str | None) -> dict[str, int]:
        times = Counter(name for whose, name, _ in self.seen if whose == task)
        return {name: times[name] for name in self.names}

    def after(self, fact: f.Fact) -> "Counts":
        task, name = getattr(fact, "task", None), _name_of(fact)
        if name not in self.names:
            return self
        unseen = ((task, name, time) for time in range(MOST_COUNTED))
        first = next((each for each in unseen if each not in self.seen), None)
        return self._replace(seen=self.seen | {first}) if first else self


EVERYTHING_COUNTED = Counts(frozenset((*OF_A_TASK, *OF_AN_ALLOCATION)))


def _name_of(fact: f.Fact) -> str:
    match fact:
        case f.Started():
            return "start"
        case f.Exited():
            return "exit"
        case f.Signalled(foreign=False):
            return fact.name
        case f.Recorded():
            return str(fact.type)
        case f.AgentDied():
            return "agent-crash"
        case f.KeeperDied():
            return "keeper-crash"
    return ""
