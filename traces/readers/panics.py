"""The trace that Go prints when one of Nomad's processes crashes."""

from .context import ReadContext
from .log_messages import MAX_TEXT
from .observations import ClockKind, Problem, ProblemKind
from .patterns import lazy

MAX_TRACE_LINES = 40

_PANIC = lazy(r"(?:^|\]: +)((?:panic|fatal error): \S.*|\[signal SIG[^]]{1,200}\])")
# Other programs use the api package, and a task's own panic is often pasted beside Nomad's log.
_FRAME = lazy(r"(?<!\S)github\.com/hashicorp/nomad/(?!api\b|vendor/)(\S{1,200})\(")


class PanicReader:
    def __init__(self, context: ReadContext) -> None:
        self.context = context
        self._open: tuple[Problem, str] | None = None  # with its line

    def take(self, line: str) -> None:
        context = self.context
        if self._open and context.line - self._open[0].line > MAX_TRACE_LINES:
            self._open = None
        # The signal's line follows the panic's, and stands in for it where that was cut off.
        may_begin = "panic: " in line or "fatal error: " in line
        if (may_begin or (not self._open and "[signal " in line)) and (said := _PANIC.search(line)):
            source, text = context.source("", ClockKind.NONE), said[1][:MAX_TEXT]
            self._open = Problem(ProblemKind.PANIC, source, context.line, text), context.text
        elif self._open and (frame := _FRAME.search(line)):
            (problem, quote), self._open = self._open, None
            problem.subject = frame[1].rpartition("/")[2][:128]
            context.problems.add(problem, quote)
            context.forms["agent log"] = None
