"""Phrases that the terminal and the page share."""

from dataclasses import replace

from ...formats.phrases import counted
from ...model.invariants import Invariant
from ..causes.commands import NextCommand, Target
from ..causes.explanation import Condition, Explanation
from ..causes.summary import MAX_CAUSES
from ..conformance.findings import Cite, Finding, UnexplainedStep
from ..readers.logs import LEVEL
from ..readers.patterns import lazy
from ..readers.times import stamp
from ..signatures.known_bugs import MatchedFinding
from .result import ReplayResult

MAX_EXCERPT = 220

_UP_TO_MESSAGE = lazy(rf".*?{LEVEL} +(?:\S+: )+?(?=[A-Za-z]+ )")
_LONG_ID = lazy(r"\b([0-9a-f]{8})-[0-9a-f-]{27}\b")
_JSON_PREAMBLE = lazy(r'"@(?:level|module|timestamp|caller)": ?"[^"]*",? ?')


# Their own sentences speak of our supervisor's parts.
_RULES = {
    Invariant.SINGLE_INSTANCE: "A task never runs twice at the same time.",
    Invariant.NO_STALE_VIEW: (
        "A client never starts, changes or drops an allocation on an answer from the servers that "
        "is older than one it has had. A stop is always obeyed."
    ),
    Invariant.HISTORY_APPEND_ONLY: (
        "A task event is never lost or changed, except that Nomad keeps only the ten newest."
    ),
    Invariant.GC_ONLY_TERMINAL: "Only a finished allocation is garbage collected.",
    Invariant.TRUE_EXIT_STATUS: (
        "A reported exit status or OOM kill is the real one. If the executor or the host died "
        "before recording it, it is reported as unknown."
    ),
}

COLLECT = "For a surer verdict, run these and replay each command with its output"
TO_REPRODUCE = "To reproduce it"
REPRODUCE = NextCommand(
    "allocward reproduce PATH... --subject nomad",
    "Given the same files, it finds the steps, tries them, and writes a report.",
)
UNEXPLAINED = "Events that cannot come where they do"


def subject(finding: Finding | UnexplainedStep) -> str:
    task = finding.task if isinstance(finding, Finding) else ""  # The sentence begins with it.
    parts = (("allocation", finding.alloc[:8]), ("task", task))
    return ", ".join(f"{kind} {name}" for kind, name in parts if name)


def rule(invariant: Invariant) -> str:
    return _RULES.get(invariant, invariant.sentence)


def name_of(about: Target) -> str:
    """`task "web" in allocation 5d0c1e7a`, or as much of that as is known."""
    name = about.task or about.group
    own = f'{about.noun} "{name}"' if name else f"a {about.noun}"
    if about.node:
        return "node " + _LONG_ID.sub(r"\1", about.node)
    if about.job and about.noun in ("job", "deployment"):
        return "the deployment of " * (about.noun != "job") + f'job "{about.job}"'
    if about.noun == "allocation":
        return f"allocation {about.alloc[:8]}" if about.alloc else "an allocation"
    return f"{own} in allocation {about.alloc[:8]}" if about.alloc else own


def title(one: Explanation) -> tuple[str, str]:
    """Who is in trouble, and its state."""
    name = name_of(one.target)
    when = stamp(one.since.time, one.since.clock) if one.since else ""
    if one.state is Condition.NOT_SHOWN:
        state = "in trouble" + f" at {when}" * bool(when)
    else:
        state = one.state + f" since {when}" * bool(when)
    return name[0].upper() + name[1:], state


def same_cause(one: Explanation, limit: int) -> str:
    """The others that it stands for."""
    named = [name_of(x) for x in one.others if x.alloc or x.task or x.group or x.node or x.job]
    return _some(named[:limit], one.count - 1)


def also_in(group: list[MatchedFinding], limit: int) -> str:
    return _some([name for one in group[1:] if (name := subject(one))][:limit], len(group) - 1)


def _some(names: list[str], count: int) -> str:
    if not names:
        return f"{count:,} more that the evidence does not name" if count else ""
    return "; ".join(names) + f"; and {count - len(names):,} more" * (count > len(names))


def more_trouble(result: ReplayResult, shown: int) -> str:
    """What a report says where it stops listing causes."""
    if not (count := result.left_out(shown)):
        return ""
    rest = f" --json and --html list up to {MAX_CAUSES}." * (shown < len(result.explanations))
    verb = "is" if count == 1 else "are"
    return f"This lists {shown} causes. {count:,} more {verb} in trouble for other causes.{rest}"


def further(result: ReplayResult, shown: int) -> list[NextCommand]:
    """What to collect, besides what the first `shown` explanations already suggest."""
    suggested = {command for one in result.explanations[:shown] for command in one.commands}
    return [command for command in result.advice() if command not in suggested]


def lines_of(one: UnexplainedStep) -> list[Cite]:
    return [*filter(None, [one.before]), replace(one.step, guilty=True)]


def where(cite: Cite) -> str:
    return f"{cite.file}:{cite.line}  {stamp(cite.time, cite.clock)}".rstrip()


def excerpt(cite: Cite) -> str:
    """The part of a line that matters, with `…` for what is left out."""
    text = " ".join(cite.quote.split())
    if cite.label.startswith(text):  # There is no line, or a table has a line for each cell.
        text = cite.label
    if head := _UP_TO_MESSAGE.match(text):
        text = f"… {text[head.end() :]}"
    text = _LONG_ID.sub(r"\1…", _JSON_PREAMBLE.sub("", text))
    return text if len(text) <= MAX_EXCERPT else f"{text[:MAX_EXCERPT]}…"


def what_was_read(result: ReplayResult) -> str:
    versions = f", from Nomad {', '.join(result.versions)}" if result.versions else ""
    observations = counted(result.observations, "observation")
    return f"{observations} of {counted(result.allocations, 'allocation')}{versions}"
