"""The sentence that tells how much is in trouble."""

from collections import Counter

from ...formats.phrases import counted
from ..causes.explanation import Condition, Rank
from ..causes.summary import Tally

MAX_CLAUSES = 3

_FAILING = "is failing", "are failing"
_UNCLEAR = "may be in trouble", "may be in trouble"
_EARLIER = "was in trouble earlier", "were in trouble earlier"
_WAITING = "is waiting", "are waiting"
_NOW = {
    Condition.FAILED: ("has failed", "have failed"),
    Condition.STOPPED: ("was stopped as a result", "were stopped as a result"),
    Condition.STOPPING: ("has not stopped yet", "have not stopped yet"),
    Condition.DRAINING: ("is still draining", "are still draining"),
    Condition.UNPLACED: ("cannot be placed", "cannot be placed"),
    Condition.LOST: ("is lost", "are lost"),
    Condition.DISCONNECTED: ("is disconnected", "are disconnected"),
    Condition.EVICTED: ("was evicted", "were evicted"),
    Condition.DOWN: ("is down", "are down"),
}


def trouble(tally: Tally) -> str:
    """Past and doubtful trouble is told only where there is no other."""
    keys = sorted(tally)
    clauses: Counter[tuple[str, tuple[str, str]]] = Counter()
    for rank, state, noun in [key for key in keys if key[0].is_current] or keys:
        clauses[noun, _verbs(rank, state)] += tally[rank, state, noun]
    said = [f"{counted(n, noun)} {verbs[n > 1]}" for (noun, verbs), n in clauses.items()]
    if len(said) > MAX_CLAUSES:
        rest = sum(list(clauses.values())[MAX_CLAUSES - 1 :])
        said[MAX_CLAUSES - 1 :] = [f"{rest:,} others are in trouble"]
    if len(said) > 1:
        said[-2:] = [f"{said[-2]} and {said[-1]}"]
    return f"{', '.join(said)}." if said else ""


def _verbs(rank: Rank, state: Condition) -> tuple[str, str]:
    if not rank.is_current:
        return _UNCLEAR if rank is Rank.UNCLEAR else _EARLIER
    is_failing = rank <= Rank.FAILING or state is Condition.RUNNING
    return _NOW.get(state, _FAILING if is_failing else _WAITING)
