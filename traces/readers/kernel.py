"""The kernel's reports of a kill for lack of memory, from dmesg, the journal or syslog."""

import re

from .context import UUID, ReadContext
from .log_messages import MAX_TEXT
from .logs import AgentLogReader, host_of
from .observations import ClockKind, Problem, ProblemKind
from .patterns import lazy
from .problems import without_numbers
from .times import COARSE, last_moment

MAX_REPORT_LINES = 500
"""Older kernels list the cgroup's processes between its name and the kill."""

_CGROUP = lazy(
    r"oom-kill:constraint=(?:.*?task_memcg=(?P<path>[^,]*)(?:,task=(?P<name>[^,]*))?)?"
    r"|Task in (?P<old_path>/\S*) killed as a result of limit"
)
_KILL = lazy(
    r"(?:(?:Memory cgroup o|O)ut of memory[^:]{0,40}: Kill(?:ed)?|Killed) "
    r"process (?P<pid>\d+)(?:, UID \d+,)? \((?P<name>.{1,40}?)\)(?:[ ,]|$)"
)
_TASK = lazy(rf"/({UUID})\.([^/]+?)(?:\.scope)?(?:/|$)")
_CONTAINER = lazy(r"[/-]([0-9a-f]{64})")


class KernelReader:
    """A report names the cgroup on one line and the victim on a later one."""

    def __init__(self, context: ReadContext, logs: AgentLogReader) -> None:
        self.context, self._logs = context, logs
        self._report: tuple[Problem, str] | None = None  # with its line
        self._victim = ""  # the PID in that report
        self._undated: list[Problem] = []

    def take(self, line: str) -> bool:
        if "ill" not in line:
            return False
        if found := _CGROUP.search(line):
            self._begin(found, found["path"] or found["old_path"] or "")
        elif found := _KILL.search(line):
            self._killed(found)
        else:
            return False
        self.context.forms["kernel log"] = None
        return True

    def close(self) -> None:
        self._end_report()
        for problem in self._undated:
            self._date(problem)

    def _killed(self, found: re.Match[str]) -> None:
        earlier = self._report[0] if self._report else None
        if earlier and self.context.line - earlier.line > MAX_REPORT_LINES:
            earlier = None
        if earlier and self._victim:
            # Older kernels say "Kill process" and then "Killed process", of it or of its child.
            if found[0].startswith("Killed"):
                self._end_report()
                return
            earlier = None
        if earlier:
            self._report = None
        problem = self._begin(found, "")
        self._victim = found["pid"]
        if earlier:
            problem.alloc, problem.task = earlier.alloc, earlier.task
            problem.container = earlier.container

    def _begin(self, found: re.Match[str], cgroup: str) -> Problem:
        self._end_report()
        context, line = self.context, found.string
        prefix = line[: found.start()]
        when = last_moment(prefix)
        host = host_of(prefix.partition("kernel: ")[0] + "kernel:") if "kernel: " in prefix else ""
        source = context.source(host, when.clock if when else ClockKind.NONE, COARSE)
        text = line[found.start() :][:MAX_TEXT]
        problem = Problem(ProblemKind.KERNEL_OOM, source, context.line, text)
        problem.time, problem.subject = when.time if when else None, (found["name"] or "")[:40]
        if task := _TASK.search(cgroup):
            problem.alloc, problem.task = task[1], task[2][:128]
        elif container := _CONTAINER.search(cgroup):
            problem.container = container[1][:12]
        if not self._date(problem) and len(self._undated) < MAX_REPORT_LINES:
            self._undated.append(problem)
        self._report = problem, line
        return problem

    def _end_report(self) -> None:
        if self._report:
            problem, line = self._report
            self.context.problems.add(problem, line, without_numbers(problem.text))
        self._report, self._victim = None, ""

    def _date(self, problem: Problem) -> bool:
        """Syslog gives no year or zone, but an agent's line beside it has both kinds of time."""
        if problem.source.clock is not ClockKind.YEARLESS or problem.time is None:
            return True
        if shift := self._logs.syslog_shift():
            problem.source = problem.source._replace(clock=shift.clock)
            problem.time += shift.time
            problem.since = problem.since and problem.since + shift.time
        return shift is not None
