"""Which of the agent's warnings and errors can say why a task does not run."""

import re

from ..readers.observations import Problem
from ..readers.patterns import lazy
from ..readers.routine import is_routine
from .explanation import Cause, Trouble, quoting

_BLOCKS = lazy(
    r"vault|csi|envoy|template|sids|identity|consul|migrat|alloc_?watcher|previous alloc|^prerun"
    r"|\((?:runner|view)\)",
    re.IGNORECASE,
)


def telling(problems: list[Problem]) -> list[Problem]:
    """The most telling last: an error rather than a wait, and then the newest."""
    kept = [p for p in problems if not is_routine(p)]
    if len(kept) > 1 and _is_cut_repeat(kept[-1], kept[-2]):
        kept.pop()
    return sorted(kept, key=lambda problem: (not problem.is_waiting, blocks_start(problem)))


def _is_cut_repeat(last: Problem, before: Problem) -> bool:
    """A paste often ends in the middle of a line, before its error."""
    return last.task == before.task and before.text.startswith(last.text)


def blocks_start(problem: Problem) -> bool:
    """Whether it is from one of the hooks that a start waits for."""
    return bool(_BLOCKS.search(problem.subject) or _BLOCKS.search(problem.text))


def logged_cause(problem: Problem, lead: str = "") -> Cause:
    times = f" {problem.count:,} times" * (problem.count > 1)
    who = "a server" if problem.subject.partition(".")[0] in ("nomad", "worker") else "the client"
    said = "the last that the client logged of it is" if problem.is_waiting else ""
    words = f"{lead}, and " * bool(lead) + (said or f"{who} logged this{times}")
    sentence = quoting(words[0].upper() + words[1:], problem.text)
    return Cause(Trouble.LOGGED, sentence, problem.text, (problem,))
