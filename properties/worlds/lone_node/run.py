"""One run on the lone node: its steps, the settling phase, and the verdict."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from .monitors import check
from .steps import NodeStep
from .tables import SOUND_TABLES, NodeTables
from .world import LoneNode

NO_EXCEPTION = "no-exception"
"""Reported beside the rules if the agent or the plane raises an error, or never comes to rest."""


class NodeRun:
    def __init__(self, tables: NodeTables) -> None:
        self.node = LoneNode(tables)
        self.steps: list[NodeStep] = []
        self.broken: dict[str, str] = {}  # by rule, its first message
        self.hazards: Counter[str] = Counter()
        self._error: dict[str, str] = {}

    def take(self, step: NodeStep) -> None:
        self.steps.append(step)
        self._unless_failed(partial(self.node.take, step))

    def finish(self) -> None:
        self._unless_failed(self.node.settle_for_good)
        broken, self.hazards = check(self.node.history)
        self.broken = broken | self._error

    def _unless_failed(self, action: Callable[[], None]) -> None:
        try:
            if not self._error:
                action()
        except Exception as error:
            self._error[NO_EXCEPTION] = f"the run ends with {error!r}"


def play(steps: Iterable[NodeStep], tables: NodeTables = SOUND_TABLES) -> NodeRun:
    run = NodeRun(tables)
    for step in steps:
        run.take(step)
    run.finish()
    return run


def shrunk(steps: Sequence[NodeStep], rule: str, tables: NodeTables) -> NodeRun:
    """Drop stretches of steps, ever shorter, until the rule needs every step that is left."""
    best, size = play(steps, tables), len(steps) // 2
    while size:
        before = len(best.steps)
        for start in reversed(range(0, before, size)):
            tried = play(best.steps[:start] + best.steps[start + size :], tables)
            best = tried if rule in tried.broken else best
        if size > 1 or len(best.steps) == before:
            size //= 2
    return best
