"""What Nomad's commands print of evaluations, deployments, placements, drains, nodes and health."""

from .context import UUID, ReadContext
from .log_messages import MAX_TEXT
from .observations import ClockKind, LogSign, Problem, ProblemKind
from .patterns import lazy
from .status import FIELD
from .times import DATED, Moment, moment

_MONITORED = lazy(rf"(?:==> )?(?P<time>{DATED}):? +(?P<rest>.*)")
_GROUP = lazy(r'Task Group "([^"]{1,128})"(?: \(failed to place .*\))?:|(\S+) \d+ unplaced')
_REASON = lazy(
    r"(?:[*•-] +)?(?P<text>No nodes (?:were eligible for|are available in) .*|Quota limit hit .*"
    r"|(?:Class|Constraint) .*(?: nodes? excluded by filter| filtered \d+ nodes?)"
    r"|\S.{0,200} exhausted on \d+ nodes?)"
)
_EVALUATED = lazy(r'(?:==> )?(Evaluation "[0-9a-f-]{8,36}" finished with status "(\w+)")')
_TRIGGERED = lazy(r'Evaluation triggered by job "([^"]{1,128})"')
_DRAINING = lazy(rf'Alloc "({UUID})" (?:draining|marked for migration)')
_ENDED = lazy(rf'Alloc "({UUID})" status \w+ -> (?:complete|failed|lost)')
_DRAINED = lazy(r"(All allocations on node)|Drain complete|.* drain (?:complete|strategy un)")
_NODE = lazy(rf'Node "({UUID})" (?:(down)|drain)')
_NODE_EVENT = lazy(r"[|\s]*Cluster[|\s]+(Node heartbeat missed)")
_NODE_ROW = lazy(
    r"(?P<id>[0-9a-f]{8})\S*\s+(?:\S+\s+){2,7}?(?P<drain>true|false)\s+(?:(?:in)?eligible\s+)?"
    r"(?P<status>ready|down|disconnected|initializing)\b"
)
_CHECK_ROW = lazy(
    r"\S+\s+(?P<task>\S+)\s+(?P<name>\S.{0,200}?)\s+(?:healthiness|readiness)\s+failure"
)
_ASKS_FOR_CHECKS = lazy(r"alloc checks(?: -\S+)* ([0-9a-f][0-9a-f-]{2,35})\b")
DOWN = ("down", "disconnected")
DEPLOYMENT_FAILED = lazy(r"Failed (?:due to|because of) ")


class ClusterReader:
    def __init__(self, context: ReadContext) -> None:
        self.context = context
        self._when: Moment | None = None  # of the present line
        self._job = self._group = self._node = self._checked = ""
        self._is_placed = False  # the reasons that follow only tell how a node was chosen
        self._fields: dict[str, str] = {}
        self._described: tuple[int, str] | None = None  # a line, which comes before its job's
        self._drained: dict[str, None] = {}
        self._awaited: dict[str, tuple[Problem, str]] = {}  # by a drain; each with its line
        self._standing: dict[tuple[ProblemKind, str], tuple[Problem, str]] = {}

    def command(self, text: str) -> None:
        found = _ASKS_FOR_CHECKS.search(text)
        self._checked = found[1] if found else ""
        self._job, self._group, self._is_placed, self._fields = "", "", False, {}

    def field(self, line: str) -> None:
        """Look at a line that may be a field of a status, or of `alloc checks`."""
        if "=" not in line or not (found := FIELD.fullmatch(line)):
            return
        name, value = found.groups()
        if name == "ID" and "Periodic" in self._fields:  # A job's status goes on to its deployment.
            self._job = self._fields.get("Name", "")
        if name == "ID" or len(self._fields) > 100:
            self._fields, self._is_placed = {}, False
        fields, self._when = self._fields, None
        fields[name] = value
        if name in ("Drain", "Status"):
            kind = ProblemKind.DRAIN if name == "Drain" else ProblemKind.NODE_DOWN
            text = f"{name} = {value}" if value.startswith(("true", *DOWN)) else ""
            self._node_state(kind, fields.get("ID", ""), text, self._node_name())
        elif name == "Output" and fields.get("Status") == "failure":
            self._when = moment(fields.get("Timestamp", ""))
            self._check(self._checked, fields.get("Task", ""), fields.get("Name", ""), value)
        elif name == "Description" and "Status" in fields:
            job = fields.get("Job ID", self._job)
            text = value * (fields["Status"] == "failed" and bool(DEPLOYMENT_FAILED.match(value)))
            self._state(ProblemKind.DEPLOYMENT, job, text, job)
        elif name == "Job ID" and "TriggeredBy" in fields:
            text = fields.get("Status Description", "") * (fields.get("Status") == "failed")
            self._state(ProblemKind.EVALUATION, value, text, value, self._described)
        elif name in ("Controllers Expected", "Nodes Expected") and value.isdecimal():
            part, plugin = name.split()[0], fields.get("Plugin ID") or fields.get("ID", "")
            text = f"{part} Healthy = 0, {name} = {value}"
            is_down = fields.get(f"{part} Healthy") == "0" and value != "0"
            self._state(ProblemKind.PLUGIN, f"{plugin} {part}", text * is_down, plugin)
        elif name == "Status Description":
            self._described = self.context.line, self.context.text

    def take(self, line: str, alloc: str) -> bool:
        """`alloc` is the allocation whose status is being read, if any."""
        timed = _MONITORED.match(line)
        self._when = moment(timed["time"]) if timed else None
        text = timed["rest"] if timed else line
        if timed and self._drain(text):
            return True
        if found := _GROUP.fullmatch(text):
            self._group, self._is_placed = (found[1] or found[2])[:128], False
        elif found := _REASON.fullmatch(text):
            if not self._is_placed:
                self._add(ProblemKind.PLACEMENT, found["text"], self._group)
        elif found := _TRIGGERED.match(text):
            self._job = found[1]
        elif found := _EVALUATED.match(text):
            said = found[1] * (found[2] == "failed")
            self._state(ProblemKind.EVALUATION, self._job, said, self._job)
        elif found := _NODE_EVENT.match(text):
            self._add(ProblemKind.NODE_DOWN, found[1], self._node_name())
        elif found := _NODE_ROW.match(line):
            node, row = found["id"], " ".join(line.split())
            self._node_state(ProblemKind.DRAIN, node, row * (found["drain"] == "true"), node)
            self._node_state(ProblemKind.NODE_DOWN, node, row * (found["status"] in DOWN), node)
        elif line.endswith("failure") and (found := _CHECK_ROW.fullmatch(line)):
            self._check(alloc, found["task"], found["name"], "failure")
        else:
            self._is_placed |= text.endswith("Placement Metrics")
            return False
        return True

    def close(self) -> None:
        for problem, line in [*self._awaited.values(), *self._standing.values()]:
            self.context.problems.add(problem, line)
            self.context.forms["status"] = None

    def _drain(self, text: str) -> bool:
        if found := _DRAINING.match(text):
            self._drained[found[1]] = None
            problem = self._problem(ProblemKind.DRAIN, text, self._node)
            problem.alloc = found[1]
            if earlier := self._awaited.get(found[1]):
                problem.since = earlier[0].since or earlier[0].time
            self._awaited[found[1]] = problem, self.context.text
        elif found := _ENDED.match(text):
            self._awaited.pop(found[1], None)
        elif found := _DRAINED.match(text):
            self._awaited.clear()
            if found[1] and self._when:
                for alloc in self._drained:
                    self.context.observe(LogSign.DRAINED, self._when, alloc)
                self._drained.clear()
        elif found := _NODE.match(text):
            self._node = found[1]
            if found[2]:
                self._add(ProblemKind.NODE_DOWN, text, self._node)
        return found is not None

    def _node_state(self, kind: ProblemKind, node: str, text: str, subject: str) -> None:
        self._state(kind, node[:8], text, subject)

    def _state(
        self,
        kind: ProblemKind,
        key: str,
        text: str,
        subject: str,
        at: tuple[int, str] | None = None,
    ) -> None:
        """The last that is shown of a node, job or plugin stands. No text means all is well."""
        self._standing.pop((kind, key), None)
        if text:
            problem = self._problem(kind, text, subject)
            problem.line, quote = at or (problem.line, self.context.text)
            self._standing[kind, key] = problem, quote

    def _node_name(self) -> str:
        return self._fields.get("Name") or self._fields.get("ID", "")

    def _check(self, alloc: str, task: str, name: str, output: str) -> None:
        problem = self._problem(ProblemKind.CHECK, output, name)
        problem.alloc, problem.task = alloc, task.removeprefix("(group)")[:128]
        self._keep(problem)

    def _add(self, kind: ProblemKind, text: str, subject: str) -> None:
        self._keep(self._problem(kind, text, subject))

    def _keep(self, problem: Problem) -> None:
        self.context.problems.add(problem, self.context.text)
        self.context.forms["status"] = None

    def _problem(self, kind: ProblemKind, text: str, subject: str) -> Problem:
        context, when = self.context, self._when
        source = context.source("", *when[1:]) if when else context.source("", ClockKind.NONE)
        time = when.time if when else None
        return Problem(kind, source, context.line, text[:MAX_TEXT], time, subject=subject[:128])
