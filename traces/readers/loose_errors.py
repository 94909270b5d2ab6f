"""The message of a failed event, where the rest of the event is not shown."""

from .context import ReadContext
from .log_messages import MAX_TEXT
from .observations import ClockKind, Problem, ProblemKind
from .patterns import lazy

_TYPES = "Driver Failure|Setup Failure|Task hook failed|Failed Artifact Download|Failed Validation"
_OPENINGS = (
    r"failed to setup alloc: |failed to download artifact \"|Failed to pull `|Template failed: "
    r"|failed to launch command with executor: |[Ff]ailed to (?:create|start) container\b[^:]*: "
    r"|envoy_bootstrap: |[Vv]ault: (?:failed to|server error) |Template: Missing: "
)
_ERROR = lazy(rf"[_*\"]?(?:(?:{_TYPES}): +|(?:Killing: +)?(?={_OPENINGS}))(\S.*)")


def take_loose_error(line: str, context: ReadContext) -> None:
    """A line of prose. Only one that begins as Nomad's messages do is taken for one."""
    if found := _ERROR.match(line):
        text = found[1].removesuffix(line[0]) if line[0] in '_*"' else found[1]
        source = context.source("", ClockKind.NONE)
        problem = Problem(ProblemKind.LOOSE_ERROR, source, context.line, text[:MAX_TEXT])
        context.problems.add(problem, context.text)
        context.forms["quoted error"] = None
