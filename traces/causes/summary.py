"""The explanations of all the evidence: one for each cause, the gravest first, and not too many."""

from collections import Counter
from collections.abc import Hashable, Iterable

from ..histories.history import History
from ..readers.observations import Evidence
from ..readers.patterns import lazy
from .advice import advise
from .allocations import explain
from .cluster import explain_cluster
from .explanation import MAX_MESSAGE, Condition, Explanation, Rank, Trouble
from .surroundings import Surroundings

MAX_CAUSES = 50
MAX_OTHERS = 20
"""Of those that share a cause, this many are named after the first."""

_MAX_KEPT = 10 * MAX_CAUSES
_OF_THE_PROGRAM = (Trouble.CRASH, Trouble.SIGNAL, Trouble.OOM, Trouble.CLEAN_EXIT)
_VARIES = lazy(
    r"\b[0-9a-f]{8}[0-9a-f-]*\b|\b\d+(?:\.\d+){3}(?::\d+)?|\b\d[\d.hm]*m?s\b"
    r"|(?<!Code: )(?<!\d)\d{4,}|(?i:\bpid\W{1,2}\d+)"
)

Tally = Counter[tuple[Rank, Condition, str]]
"""How many tasks, allocations, task groups and nodes are in each state, shown or not."""


class Summary:
    """Takes one history at a time, and keeps nothing of it but a few lines."""

    def __init__(self, evidence: Evidence) -> None:
        self.tally: Tally = Counter()
        self._around = Surroundings(evidence)
        self._causes: dict[Hashable, Explanation] = {}
        self._worst_kept = Rank.RECOVERED + 1
        self._alloc = ""
        self._tasks: set[str] = set()

    def add(self, history: History) -> list[Explanation]:
        """Returns those of its explanations whose cause is new."""
        found = explain(history, self._around)
        if history.alloc == self._alloc:
            # The same allocation by a worse clock, which may show only a part of it.
            found = [
                x for x in found if x.target.task not in self._tasks and x.rank <= Rank.FAILING
            ]
        else:
            self._alloc, self._tasks = history.alloc, set()
        self._tasks.update(one.target.task for one in found)
        return self._keep(found)

    def finish(self) -> list[Explanation]:
        self._keep(list(explain_cluster(self._around, list(self._causes.values()))))
        kept = sorted(self._causes.values(), key=_gravest_first)[:MAX_CAUSES]
        for one in kept:
            advise(one)
        return kept

    def _keep(self, found: Iterable[Explanation]) -> list[Explanation]:
        new = []
        for one in found:
            self.tally[one.rank, one.state, one.target.noun] += 1
            if first := self._causes.get(key := _key(one)):
                first.count += 1
                first.others += [one.target] * (len(first.others) < MAX_OTHERS)
            elif one.rank < self._worst_kept:
                self._causes[key] = one
                new.append(one)
        if len(self._causes) > 2 * _MAX_KEPT:
            # No cause of a dropped rank is taken in again, so the counts that stay are exact.
            best = sorted(self._causes.items(), key=lambda pair: _gravest_first(pair[1]))
            self._causes, self._worst_kept = dict(best[:_MAX_KEPT]), best[_MAX_KEPT][1].rank
        return new


def _key(one: Explanation) -> Hashable:
    """Two programs that exit alike fail for reasons of their own. An error of the host is one."""
    task = one.target.task
    # A placement's message is only its weightiest reason.
    words = one.cause if one.kind is Trouble.PLACEMENT else one.message
    message = _VARIES.sub("", words[:MAX_MESSAGE].replace(f'"{task}"', ""))
    return one.rank, one.state, one.kind, message, task if one.kind in _OF_THE_PROGRAM else ""


def _gravest_first(one: Explanation) -> tuple[Rank, int, float]:
    return one.rank, -one.count, one.evidence[0].time or 0 if one.evidence else 0
