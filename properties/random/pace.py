"""In the simulator a step's effects come at once. On a real clock the next step waits for them."""

from collections import Counter
from collections.abc import Iterable

from ...model.invariants import facts as f
from ...model.machine import Machine
from ..play import play
from ..scenario import Scenario
from ..steps import PROGRESS, Do

_Progress = Counter[tuple[str, str | None, str]]
_NEED_AN_END = (Do.COLLECT, Do.STALE_READ)


class Pace:
    def __init__(self, scenario: Scenario, machine: Machine) -> None:
        self._awaited: dict[int, _Progress] = {}  # after the step of this number
        results = play(scenario._replace(loop_from=None), machine).step_results
        facts: list[tuple[str, f.Fact]] = []
        before = _Progress()
        for number, step in enumerate(scenario.steps[1:], 1):
            facts += results[number - 1].facts
            if step.do not in (*PROGRESS, Do.SETTLE):
                # Only what is new is waited for, so a subject that differs costs one wait.
                now = _progress(facts, with_ends=step.do in _NEED_AN_END)
                self._awaited[number] = _Progress({k: n for k, n in now.items() if n > before[k]})
                before |= now

    def is_behind(self, number: int, facts: Iterable[tuple[str, f.Fact]]) -> bool:
        """Whether the step after this one lacks something that it had in the simulator."""
        return bool(self._awaited.get(number, _Progress()) - _progress(facts, with_ends=True))


def _progress(facts: Iterable[tuple[str, f.Fact]], with_ends: bool) -> _Progress:
    progress = _Progress()
    for alloc, fact in facts:
        if isinstance(fact, f.Started | f.Exited | f.Signalled):
            progress[alloc, fact.task, fact.tag] += 1
        elif with_ends and isinstance(fact, f.Reported) and fact.status.is_terminal:
            progress[alloc, None, "finished"] = 1
    return progress
