"""Trouble that names no allocation: work that was never placed, jobs, nodes, and stray errors."""

import re
from collections.abc import Iterator

from ..conformance.tolerances import GRACE
from ..histories.timeline import grouped
from ..readers.observations import Problem, ProblemKind
from ..readers.patterns import lazy
from .allocations import of_lines
from .commands import Target
from .explanation import Cause, Condition, Explanation, Rank, Trouble, explained, quoting
from .logged import telling
from .surroundings import SETTLED, Surroundings

MAX_REASONS = 6
MANY_REJECTIONS = 5
"""An evaluation of a service fails after this many attempts."""

# What ran out on the nodes that were left says more than which nodes were left out.
_WEIGHTS = ("^Dimension|^Quota", "^Constraint", "^No nodes are", "exhausted", "^No nodes", "")
_MAY_PASS = lazy("missed heartbeat|heartbeat missed|error heartbeating")


def explain_cluster(around: Surroundings, found: list[Explanation]) -> Iterator[Explanation]:
    """`found` is what has been said of allocations."""
    unused = {
        kind: [problem for problem in around.unnamed[kind] if problem not in around.used]
        for kind in ProblemKind
    }
    has_answer = any(one.rank.is_current for one in found)
    for group, reasons in _by_subject(unused[ProblemKind.PLACEMENT]):
        yield _placement(group, reasons)
    for node, lines in _by_subject(unused[ProblemKind.NODE_DOWN]):
        one = _node_down(node, lines, around)
        if has_answer and not any(other.kind is Trouble.NODE for other in found):
            one.rank = max(one.rank, Rank.CONSEQUENCE)  # No allocation in sight was on it.
        yield one
    if not any(one.kind is Trouble.DRAIN for one in found):
        yield from (
            _drain(node, lines[-1]) for node, lines in _by_subject(unused[ProblemKind.DRAIN])
        )
    for job, lines in _by_subject(unused[ProblemKind.EVALUATION]):
        yield _evaluation(job, lines[-1])
    for node, lines in _by_subject(unused[ProblemKind.PLAN_REJECTED]):
        yield _rejection(node, lines[-1], around)
    for job, lines in _by_subject(unused[ProblemKind.DEPLOYMENT]):
        yield _deployment(job, lines[-1])
    for plugin, lines in _by_subject(unused[ProblemKind.PLUGIN]):
        yield _plugin(plugin, lines)
    for _, lines in _by_subject(unused[ProblemKind.PANIC]):
        yield _panic(lines[-1], around)
    if not any(one.rank <= Rank.WAITING for one in found):
        yield from map(_loose_error, unused[ProblemKind.LOOSE_ERROR])
    for kind in (ProblemKind.KERNEL_OOM, ProblemKind.CHECK):
        yield from _strays([lines for _, lines in _by_subject(unused[kind])], has_answer, around)
    # Any busy client logs errors. One matters here if nothing else does, and no start follows.
    last = [p for p in telling(unused[ProblemKind.LOGGED]) if not around.is_outlived(p)]
    if last and not has_answer:
        yield from _strays([last], has_answer, around)


def _by_subject(problems: list[Problem]) -> Iterator[tuple[str, list[Problem]]]:
    return iter(grouped(problems, lambda problem: problem.subject).items())


def _placement(group: str, reasons: list[Problem]) -> Explanation:
    reasons = sorted(reasons, key=_weight)[:MAX_REASONS]
    text = "; ".join(dict.fromkeys(reason.text for reason in reasons))
    sentence = quoting("The scheduler found no node for it", text)
    cause = Cause(Trouble.PLACEMENT, sentence, reasons[0].text, tuple(reasons))
    one = explained(Condition.UNPLACED, None, Rank.WAITING, cause)
    one.target = Target(group=group, noun="task group")
    return one


def _weight(reason: Problem) -> int:
    return next(at for at, pattern in enumerate(_WEIGHTS) if re.search(pattern, reason.text))


def _node_down(node: str, lines: list[Problem], around: Surroundings) -> Explanation:
    """A status has no time and is of the present. A node can be back after a missed heartbeat."""
    lines = sorted(lines, key=lambda line: (line.time is not None, -(line.time or 0)))
    first = lines[0]
    is_shown = first.time is None
    is_lone = sum(line.count for line in lines) == 1 and _MAY_PASS.match(first.text)
    is_last_word = bool(first.level) and not is_lone and not around.time_after(first)
    lead = "It has stopped sending heartbeats" if is_shown else "Its heartbeats did not get through"
    cause = Cause(
        Trouble.NODE, quoting(lead, first.text), first.text * (not is_shown), tuple(lines)
    )
    since = next((line for line in lines if line.time), None)
    state = Condition.DOWN if is_shown else Condition.NOT_SHOWN
    one = explained(state, since, Rank.FAILED if is_shown or is_last_word else Rank.UNCLEAR, cause)
    one.target = Target(node=node, noun="node")
    return one


def _drain(node: str, line: Problem) -> Explanation:
    sentence = quoting("Its drain is not over, and the evidence does not show why", line.text)
    one = explained(
        Condition.DRAINING, None, Rank.CONSEQUENCE, Cause(Trouble.DRAIN, sentence, "", (line,))
    )
    one.target = Target(node=node, noun="node")
    return one


def _evaluation(job: str, line: Problem) -> Explanation:
    sentence = quoting("The scheduler gave up on its evaluation", line.text)
    cause = Cause(Trouble.EVALUATION, sentence, line.text, (line,))
    one = explained(Condition.NOT_SHOWN, None, Rank.FAILING, cause)
    one.target = Target(job=job, noun="job")
    return one


def _rejection(node: str, line: Problem, around: Surroundings) -> Explanation:
    """Two schedulers that want the same room cause a few. The one that loses then tries again."""
    times = f" {line.count:,} times" * (line.count > 1)
    sentence = quoting(f"The leader refused to place work on it{times}", line.text)
    is_lasting = line.count >= MANY_REJECTIONS and around.time_after(line) <= SETTLED
    cause = Cause(Trouble.EVALUATION, sentence, line.text, (line,))
    one = explained(Condition.NOT_SHOWN, line, Rank.FAILING if is_lasting else Rank.UNCLEAR, cause)
    one.target = Target(node=node, noun="node")
    return one


def _deployment(job: str, line: Problem) -> Explanation:
    sentence = quoting("Nomad stopped rolling out this version of the job", line.text)
    cause = Cause(Trouble.DEPLOYMENT, sentence, line.text, (line,))
    one = explained(Condition.FAILED, None, Rank.CONSEQUENCE, cause)
    one.target = Target(job=job, noun="deployment")
    return one


def _plugin(name: str, lines: list[Problem]) -> Explanation:
    text = "; ".join(line.text for line in lines)
    sentence = quoting(f'The volumes of the plugin "{name}" cannot be used', text)
    cause = Cause(Trouble.PLUGIN, sentence, name, tuple(lines))
    one = explained(Condition.NOT_SHOWN, None, Rank.FAILING, cause)
    one.target = Target(noun="CSI plugin")
    return one


def _panic(line: Problem, around: Surroundings) -> Explanation:
    times = f" {line.count:,} times" * (line.count > 1)
    sentence = quoting(f"Nomad itself crashed{times}, in {line.subject}", line.text)
    rank = Rank.RECOVERED if around.is_agent_back(line) else Rank.FAILED
    cause = Cause(Trouble.PANIC, sentence, f"{line.subject}: {line.text}", (line,))
    one = explained(Condition.NOT_SHOWN, None, rank, cause)
    one.target = Target(noun="node")
    return one


def _loose_error(line: Problem) -> Explanation:
    sentence = quoting("The evidence gives this error, but not its task or time", line.text)
    kind = Trouble.TEMPLATE if "Missing: " in line.text else Trouble.START
    return explained(
        Condition.NOT_SHOWN, None, Rank.UNCLEAR, Cause(kind, sentence, line.text, (line,))
    )


def _strays(
    groups: list[list[Problem]], has_answer: bool, around: Surroundings
) -> Iterator[Explanation]:
    for lines in groups:
        if one := of_lines(lines, Condition.NOT_SHOWN):
            # Where the log shows task events, a task in such trouble would have some of its own.
            is_aside = has_answer or around.shows_starts or lines[-1].is_waiting
            if is_aside or around.time_after(lines[-1]) > GRACE:
                one.rank = Rank.UNCLEAR  # It may be about something else altogether.
            one.target = Target(task=lines[-1].task)
            yield one
