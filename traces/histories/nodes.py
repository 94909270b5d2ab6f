"""Which stretches of log come from one node."""

from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from ..readers.observations import AllocList, ClockKind, Evidence, LogSign, Observation, Problem


@dataclass(eq=False)
class NodeLog:
    """What one client logged about itself, by one clock, in order of time."""

    views: list[AllocList] = field(default_factory=list)
    starts: list[Observation] = field(default_factory=list)
    drops: list[Observation] = field(default_factory=list)
    is_mixed: bool = False  # lines of several nodes, which cannot be told apart

    def start_between(self, earlier: float, later: float) -> Observation | None:
        return first_between(self.starts, earlier, later)


def first_between(signs: list[Observation], earlier: float, later: float) -> Observation | None:
    at = bisect_left(signs, earlier, key=lambda sign: sign.time)
    return signs[at] if at < len(signs) and signs[at].time <= later else None


class LogEnds:
    """The last time that each stream of a log shows."""

    def __init__(self, evidence: Evidence) -> None:
        self._ends: dict[tuple[int, ClockKind], float] = {}
        for lines in (evidence.log, evidence.views):
            for seen in lines:
                key = seen.source.stream, seen.source.clock
                if seen.time > self._ends.get(key, 0):
                    self._ends[key] = seen.time

    def time_after(self, seen: Observation | Problem) -> float:
        """For how long the log goes on after one of its lines."""
        if seen.time is None or seen.source.clock is ClockKind.NONE:
            return 0
        return max(self._ends.get((seen.source.stream, seen.source.clock), 0) - seen.time, 0)


class NodeLogs:
    """Joins streams that share a node ID or an allocation, which never leaves its node."""

    def __init__(self, evidence: Evidence, logs: dict[str, list[Observation]]) -> None:
        self._parents: dict[int, int] = {}
        by_id: dict[str, int] = {}
        for stream, ids in evidence.nodes.items():
            for node_id in ids:
                self._join(stream, by_id.setdefault(node_id, stream))
        for log in logs.values():
            first, *others = {seen.source.stream for seen in log}
            for other in others:
                self._join(first, other)
        self._nodes: dict[tuple[int, ClockKind], NodeLog] = defaultdict(NodeLog)
        self._fill(evidence, by_id)

    def of(self, seen: Observation | AllocList) -> NodeLog:
        return self._nodes[self._root(seen.source.stream), seen.source.clock]

    def _fill(self, evidence: Evidence, by_id: dict[str, int]) -> None:
        for view in sorted(evidence.views, key=lambda view: (view.time, view.index)):
            self.of(view).views.append(view)
        for sign in sorted((s for s in evidence.log if not s.alloc), key=lambda sign: sign.time):
            if sign.what == LogSign.AGENT_STARTED:
                self.of(sign).starts.append(sign)
            elif sign.what == LogSign.DROPPED:
                self.of(sign).drops.append(sign)
        ids = Counter(map(self._root, by_id.values()))
        for (root, _), node in self._nodes.items():
            node.is_mixed = ids[root] > 1

    def _root(self, stream: int) -> int:
        root = stream
        while root in self._parents:
            root = self._parents[root]
        while stream != root:
            self._parents[stream], stream = root, self._parents[stream]
        return root

    def _join(self, one: int, other: int) -> None:
        one, other = self._root(one), self._root(other)
        if one != other:
            self._parents[other] = one
