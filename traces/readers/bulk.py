"""What makes a large log quick to read: idle lines and repeats are passed over unparsed."""

import re
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from . import log_messages as known
from .context import ReadContext
from .drivers import CONTAINER_STARTED
from .log_problems import BELOW_WARNING, RUNS_TASKS
from .logs import BANNER_VERSION, RARE_CALLER, AgentLogReader
from .patterns import lazy
from .problems import without_numbers

MAX_REPEATED = 10_000
"""Repeats of this many different lines are counted at a time."""

_INDEX = lazy(r'updated allocations(?:: |",.*")index(?:=|":)(\d{1,19})')


@cache
def prefilter(with_echoes: bool) -> re.Pattern[str]:
    """Matches any run of log records that say nothing, and then one line that might."""
    messages = [re.escape(m) for m in known.MESSAGES if with_echoes or m not in known.ECHOES]
    messages.remove(re.escape("allocation updates"))
    others = [*known.PROSE_STARTS, BELOW_WARNING, CONTAINER_STARTED, f" *{BANNER_VERSION}"]
    wanted = "|".join([*messages, *others])
    # A warning matters if it has an ID or a task, or is from a part of the agent that runs tasks.
    no_id = r"(?![^\n]*-[0-9a-f]{4}-[0-9a-f]{12})(?![^\n]* task \\?[\"'])"
    elsewhere = rf"(?![\w.-]*?(?:{RUNS_TASKS}))"
    text = (
        r"[^\[\n{]*+(?:\[[ \d.]++\][^\[\n{]*+){0,2}"
        rf"\[(?:(?:DEBUG|TRACE|INFO ?)\] ++{RARE_CALLER}[\w.-]++: "
        rf"|(?:WARN ?|ERROR|ERR)\] ++{RARE_CALLER}{elsewhere}[\w.-]++: (?!\(){no_id})"
        rf"(?!{wanted}|allocation updates: [^\n]*removed=[1-9]|\d{{4}}/[^\n]*(?:WARN|ERR|missing))"
    )
    json = (
        r'[^{\n]*+\{(?:"@caller":"[^"\n]*+",)?"@level":"(?:(?:debug|trace|info)","@message":"'
        rf'|\w++","@message":"(?![(\d])(?=[^"\n]*+","@module":"{elsewhere}){no_id})'
        rf'(?!{wanted}|allocation updates"[^\n]*"removed":[1-9])'
    )
    other_service = (
        r"[A-Z][a-z]{2} [ \d]\d [\d:]{8} "
        r"(?![^\n]*(?:nomad|client|agent|Version|heck|[Kk]ill|WARN|ERR))"
    )
    idle = rf"(?:{text}|{json}|{other_service})[^\n]*+\n++|\n++"
    # Python before 3.11.5 gets a possessive group wrong, but not an atomic one.
    return re.compile(rf"(?>(?:{idle})*)([^\n]*+)\n?", re.ASCII)


@dataclass(slots=True)
class _Repeated:
    names: list[str]  # whose digits must not differ
    count: int = 0
    line: int = 0
    text: str = ""


class Repeats:
    """Of the lines that repeat a problem but for their numbers, only the last is parsed."""

    def __init__(self, context: ReadContext, read: Callable[[str], None]) -> None:
        self.context, self._read = context, read
        self._runs: dict[bytes, _Repeated] = {}

    def take(self, line: str) -> None:
        context, runs = self.context, self._runs
        key = without_numbers(line) if runs else b""
        if run := runs.get(key):
            for name in run.names:
                if name not in line:
                    self._end(runs.pop(key))
                    break
            else:
                run.count += 1
                run.line, run.text = context.line, line
                return
        if known.AGENT_START in line:
            self.flush()  # They belong to the agent's run that has ended.
        problems, log = context.problems, context.evidence.log
        problems.latest, size = None, len(log)
        self._read(line)
        if (problem := problems.latest) and problem.level and len(log) == size:
            names = problem.alloc, problem.task, problem.container, problem.subject
            if len(runs) >= MAX_REPEATED:
                self.flush()
            placed = [_in_place(name, line) for name in names if name]
            runs[key or without_numbers(line)] = _Repeated(placed)

    def flush(self) -> None:
        for run in self._runs.values():
            self._end(run)
        self._runs.clear()

    def _end(self, run: _Repeated) -> None:
        if run.count:
            context = self.context
            current, context.line, context.problems.latest = context.line, run.line, None
            self._read(run.text)
            if problem := context.problems.latest:
                problem.count += run.count - 1
            context.line = current


class RisingViews:
    """Of a run of allocation lists with rising indexes, only the first and last few are parsed."""

    def __init__(self, logs: AgentLogReader, read: Callable[[str], None]) -> None:
        self._logs, self._read = logs, read
        self._last: deque[tuple[int, str]] = deque(maxlen=2)  # lines, with their numbers
        self._index = 0

    def take(self, line: str) -> None:
        index = int(found[1]) if (found := _INDEX.search(line)) else 0
        if index > self._index > 0 and self._logs.is_in_rising_run:
            self._last.append((self._logs.context.line, line))
        else:
            if self._last:
                self.flush()
            self._read(line)
        self._index = index or self._index

    def flush(self) -> None:
        context = self._logs.context
        current = context.line
        while self._last:
            context.line, line = self._last.popleft()
            self._read(line)
        context.line = current


def _in_place(name: str, line: str) -> str:
    """The name as a value in the line, with a character on each side, so web1 is not web12."""
    at = max(line.find(f"={name}"), line.find(f'"{name}'))
    return line[at : at + len(name) + 2] if at >= 0 else name
