"""Which records of an agent's log tell of trouble or of a wait."""

import re

from .context import UUID, ReadContext
from .log_records import ALLOC_ID, LogRecord, container_of, names_of, text_of
from .observations import ClockKind, InputSource, Problem, ProblemKind
from .patterns import lazy
from .problems import without_numbers

TROUBLE = ("warn", "error")

WAITS = (
    r"(?:alloc \S+ )?(?:waiting for|copying|copying from|streaming snapshot of)(?: remote)? "
    r"previous alloc|\(runner\) missing d|volume could not be |CSI plugin not ready"
    r"|bootstrapping (?:envoy|Consul)"
)
"""How the lines begin in which a hook says, below WARN, what it waits for."""

_RECOVERY = "canceling restart because check became healthy"
_DOUBT = "check became unhealthy"
CHECKS = (
    rf"{_DOUBT}|{_RECOVERY}|"
    r"restarting due to unhealthy check|alloc .{0,400}? became unhealthy"
    r"|restarting alloc .{0,300}? due to unhealthy check"
    r"|[Cc]heck (?:\S+ )?(?:is now critical|missed TTL|socket connection failed|timed out)"
)
CUT_OFF = "stopping alloc for stop_after_client_disconnect"
NODES = (
    r"node (?:\S+ )?TTL expired|missed heartbeat|heartbeat missed|error heartbeating"
    rf"|heartbeating failed|{CUT_OFF}"
)
RETRIES = r"failed to (?:create|start) container|failed to start task because"
"""A driver logs these below WARN, and can go on trying for many minutes without an event."""

PLANS = r"plan for node (?:\S+ )?rejected"
BELOW_WARNING = f"{WAITS}|{CHECKS}|{NODES}|{RETRIES}|{PLANS}"
_NOTABLE = lazy(
    f"(?P<waits>{WAITS})|(?P<check>{CHECKS})|(?P<node>{NODES})|{RETRIES}|(?P<plan>{PLANS})"
)
RUNS_TASKS = r"driver|hook|runner|executor|logmon|csi|vault|artifact|template"
_RUNS_TASKS = lazy(RUNS_TASKS)
_TEMPLATE_RUNNER = lazy(r"\((?:runner|view|watcher|child|clients)\) ")
_SOUNDS_BAD = lazy(r"(?i)(?:failed|error|unable)\b|.*\berr(?:or)?=\S")
_HOOK = lazy(r"(running|finished) [a-z-]{4,10} hooks?\b")
_OLD_NODE = lazy(rf"node ['\"]({UUID})")
_OLD_CHECK = lazy(r"[Cc]heck [\"']([^\"']+)")


def may_be_problem(level: str, text: str) -> bool:
    """A quick test of a record's text, before its keys are parsed."""
    if level in TROUBLE or _NOTABLE.match(text):
        return True
    return bool(_HOOK.match(text) if level else _SOUNDS_BAD.match(text))


class LogProblemReader:
    def __init__(self, context: ReadContext) -> None:
        self.context = context
        self._hooks: dict[tuple[str, str], tuple[Problem, str]] = {}  # begun; each with its line

    def take(self, record: LogRecord, time: float, source: InputSource) -> None:
        """A record that may be a problem."""
        context, (alloc, task) = self.context, names_of(record)
        alloc = alloc if ALLOC_ID.fullmatch(alloc) else ""
        notable = _NOTABLE.match(record.message)
        if not (notable or alloc or task or _runs_tasks(record)):
            return
        problem = Problem(ProblemKind.LOGGED, source, context.line, text_of(record))
        problem.time = None if source.clock is ClockKind.NONE else time
        problem.alloc, problem.task, problem.level = alloc, task, record.level
        problem.subject = record.module[:128]
        problem.container = "" if alloc else container_of(record)
        if notable:
            _refine(problem, record, notable)
        if record.level not in TROUBLE and (hook := _HOOK.match(record.message)):
            self._hook(problem, hook[1] == "running" and record.keys.get("name"))
        elif record.message.startswith((_DOUBT, _RECOVERY)):
            problem.is_over = record.message.startswith(_RECOVERY)
            context.problems.add(problem, context.text, _DOUBT)  # The later of the two stands.
        else:
            context.problems.add(problem, context.text, without_numbers(problem.text))

    def close(self) -> None:
        """Only for a log that was read whole, since the prefilter drops the ends of hooks."""
        for problem, line in self._hooks.values():
            self.context.problems.add(problem, line)

    def _hook(self, problem: Problem, begun: object) -> None:
        """At TRACE, each hook logs its start and its end."""
        self._hooks.pop((problem.alloc, problem.task), None)
        if begun and problem.alloc:
            problem.text, problem.is_waiting = f"{problem.text}: {str(begun)[:128]}", True
            self._hooks[problem.alloc, problem.task] = problem, self.context.text


def _runs_tasks(record: LogRecord) -> bool:
    """Whether it comes from a driver, a hook or a template runner."""
    is_of_tasks = _RUNS_TASKS.search(record.module) and "fingerprint" not in record.module
    return bool(is_of_tasks or _TEMPLATE_RUNNER.match(record.message))


def _refine(problem: Problem, record: LogRecord, notable: re.Match[str]) -> None:
    if notable["waits"]:
        problem.is_waiting = True
    elif notable["check"]:
        problem.kind, problem.subject = ProblemKind.CHECK, _named(record, "check", _OLD_CHECK)
        if problem.task.startswith("group-"):
            problem.task = ""  # Nomad's name for the owner of a group's service
    elif notable["node"] or notable["plan"]:
        problem.kind = ProblemKind.NODE_DOWN if notable["node"] else ProblemKind.PLAN_REJECTED
        problem.subject = _named(record, "node_id", _OLD_NODE)


def _named(record: LogRecord, key: str, prose: re.Pattern[str]) -> str:
    old = prose.search(record.message)
    return (old[1] if old else str(record.keys.get(key) or ""))[:128]
