"""The sentence that tells how much is in trouble."""

from collections import Counter

from ...formats.phrases import counted
from ..causes.explanation import Rank, State
from ..causes.summary import Tally

MAX_CLAUSES = 3

_FAILING = "is failing", "are failing"
_UNCLEAR = "may be in trouble", "may be in trouble"
_EARLIER = "was in trouble earlier", "were in trouble earlier"
_WAITING = "is waiting", "are waiting"
_NOW = {
    State.FAILED: ("has failed", "have failed"),
    State.STOPPED: ("was stopped as a result", "were stopped as a result"),
    State.STOPPING: ("has not stopped yet", "have not stopped yet"),
    State.DRAINING: ("is still draining", "are still draining"),
    State.UNPLACED: ("cannot be placed", "cannot be placed"),
    State.LOST: ("is lost", "are lost"),
    State.DISCONNECTED: ("is disconnected", "are disconnected"),
    State.EVICTED: ("was evicted", "were evicted"),
    State.DOWN: ("is down", "are down"),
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


def _verbs(rank: Rank, state: State) -> tuple[str, str]:
    if not rank.is_current:
        return _UNCLEAR if rank is Rank.UNCLEAR else _EARLIER
    is_failing = rank <= Rank.FAILING or state is State.RUNNING
    return _NOW.get(state, _FAILING if is_failing else _WAITING)
