"""`nomad alloc status`, `nomad job status`, and event tables from the terminal or the web page."""

import re
from itertools import pairwise

from ...model.events import EventType as T
from ...model.specs import Role
from .context import ReadContext
from .event_types import TYPES, event_type
from .log_messages import MAX_TEXT
from .logs import iso_moment
from .observations import ClockKind, Observation, Snapshot, TaskRecord, TaskSettings
from .times import COARSE, DATED, WEB, Moment, duration, moment

MAX_STRAY_LINES = 40
"""After this many lines that belong to no status, the next table is about something else."""

GONE = "gone"
"""The client status of an allocation that the servers no longer have."""

TYPE = "|".join(sorted((re.escape(name) for name in TYPES.values()), key=len, reverse=True))
HEADING = r"""Task "(?P<name>[^"]{1,128})"(?: \((?P<role>[a-z ]+)\))? is "(?P<state>\w+)\""""
_GAP = r"(?:\s*\|\s*|\s+)"
_AGE = r"(?:an?|a few|\d+) (?:second|minute|hour|day|month|year)s?(?: ago)?"
_TEXT = rf"(?:{_GAP}(?P<text>.*))?$"
_ROW = re.compile(rf"\|? ?(?P<time>{DATED}){_GAP}(?P<type>(?i:{TYPE})){_TEXT}")
_NEWER_ROW = re.compile(
    rf"(?P<time>{DATED})\s\s+(?P<type>[A-Z]\w+(?: \w+){{0,4}})\s\s+(?P<text>.*)"
)
_UNTIMED_ROW = re.compile(
    rf"\|? ?(?:(?P<age>{_AGE}){_GAP}(?:{_AGE}{_GAP})?)?(?P<type>{TYPE})"
    r"(?:(?: ?[|\t]| {2}|(?= (?:Task |Exit Code|Sent inter|Building)))(?P<text>.*)|(?(age)$|(?!)))"
)
_WEB_TIME = re.compile(WEB)
_HEADING = re.compile(rf"(?:==> )?{HEADING}")
_COLUMNS = re.compile(r"(?:==> )?Recent Events:?$|\|? ?Time[\s|]+Type[\s|]+Description")
_FIELD = re.compile(r"([A-Z][A-Za-z ]{1,24}?) *= *(.*)")
_RULE = re.compile(r"(?=.*-)(?=.*\|)[-|: ]++$")
_ID = r"[0-9a-f]{8}(?:-[0-9a-f-]{27})?"
_LISTED = re.compile(
    rf"(?P<id>{_ID})\s+(?:{_ID}\s+)?(?:\S+\s+){{1,4}}?(?:(?P<version>\d{{1,9}})\s+)?"
    r"(?P<desired>run|stop|evict)\s+(?P<client>pending|running|complete|failed|lost|unknown)\b"
    r"(?:\s+(?P<created>\S+ ago)\s+(?P<modified>\S+ ago))?"
)
_NOT_FOUND = re.compile(r"No allocation\(s\) with prefix or id \"([0-9a-f-]{4,36})\" found")
_USUAL_PAIRS = {
    (T.RECEIVED, T.TASK_SETUP),
    (T.RECEIVED, T.STARTED),
    (T.TASK_SETUP, T.STARTED),
    (T.STARTED, T.TERMINATED),
    (T.STARTED, T.KILLING),
    (T.RESTART_SIGNALED, T.TERMINATED),
    (T.TERMINATED, T.RESTARTING),
    (T.TERMINATED, T.NOT_RESTARTING),
    (T.TERMINATED, T.KILLED),
    (T.KILLING, T.KILLED),
    (T.RESTARTING, T.STARTED),
    (T.DRIVER_FAILURE, T.NOT_RESTARTING),
}


class StatusReader:
    """Follows the headings, so that each row is put down to the right allocation and task."""

    def __init__(self, context: ReadContext) -> None:
        self.context = context
        self._snapshot: Snapshot | None = None
        self._task: TaskRecord | None = None
        self._rows: list[Observation] = []
        self._gaps: list[int] = []
        self._between: list[str] = []  # the lines since the last row
        self._asked_for = ""
        self._cell = ""  # a time that stood alone on its line
        self._has_columns = self._awaits_text = False
        self._strays = 0

    @property
    def alloc(self) -> str:
        """The allocation whose status is being read, if it is named."""
        return self._snapshot.alloc if self._snapshot else self._asked_for

    def asked_for(self, alloc: str) -> None:
        """A new command began. `alloc` is the ID that it names, if it asks for a status."""
        self.close()
        self._asked_for = alloc

    def take(self, line: str) -> bool:
        if _WEB_TIME.fullmatch(line):
            self._cell, self._awaits_text = line, False
            return True
        # Some browsers copy each cell of a row to a line of its own.
        cell, self._cell = self._cell, ""
        if self._awaits_text and self._rows:
            self._rows[-1].text, self._awaits_text = line, False
            return True
        if cell and (cells := _ROW.match(f"{cell} {line}")):
            self._row(cells)
            self._awaits_text = not cells["text"]
            return True
        row = _ROW.match(line) or _UNTIMED_ROW.match(line)
        if row := row or (_NEWER_ROW.match(line) if self._rows or self._has_columns else None):
            self._row(row)
        elif heading := _HEADING.match(line):
            self._heading(heading)
        elif _COLUMNS.match(line):
            self._end_table()
            self._has_columns = True
        elif _RULE.match(line):
            pass
        elif field := _FIELD.fullmatch(line):
            return self._field(field[1].replace(" ", ""), field[2])
        elif listed := _LISTED.match(line):
            self._listed(listed)
        elif missing := _NOT_FOUND.search(line):
            self._alone(missing[1]).client = GONE
        else:
            return False
        self._strays = 0
        return True

    def stray(self, line: str) -> None:
        """A line that no reader knows: a blank, prose, or more of a row's description."""
        if self._rows:
            self._between.append(line)
            if line and not self._continues_row():
                self.close()
        self._strays += 1
        if self._strays == MAX_STRAY_LINES:
            self.close()

    def gap(self) -> None:
        if self._rows:
            self._gaps.append(len(self._rows))
            self.context.damaged("rows were left out")
        self._has_columns = False

    def end_block(self) -> None:
        """Something else begins. Only a header that still awaits its table reaches past it."""
        if self._rows:
            self.close()

    def close(self) -> None:
        self._end_table()
        self._snapshot = self._task = None
        self._asked_for = ""

    def _continues_row(self) -> bool:
        last, text = self._between[-1], self._rows[-1].text
        unfinished = text.endswith(":") or text.count('"') % 2 == 1
        return len(self._between) < 8 and (unfinished or last.startswith("* "))

    def _open(self) -> Snapshot:
        if self._snapshot is None:
            self._snapshot = self._new_snapshot(self._asked_for)
        return self._snapshot

    def _new_snapshot(self, alloc: str) -> Snapshot:
        context = self.context
        snapshot = Snapshot(context.fresh_source(), context.line, alloc, quote=context.quote())
        context.evidence.snapshots.append(snapshot)
        context.forms["status"] = None
        return snapshot

    def _alone(self, alloc: str) -> Snapshot:
        self.close()
        return self._new_snapshot(alloc)

    def _listed(self, row: re.Match[str]) -> None:
        snapshot = self._alone(row["id"])
        snapshot.client, snapshot.desired = row["client"], row["desired"]
        snapshot.job_version = int(row["version"]) if row["version"] else None
        snapshot.created_ago = duration(row["created"] or "")
        snapshot.modified_ago = duration(row["modified"] or "")

    def _field(self, name: str, value: str) -> bool:
        if name == "ID":
            self.close()
            self._asked_for = value if re.fullmatch(_ID, value) else ""
            return True
        if name in ("ClientStatus", "DesiredStatus") and (self._rows or self._task):
            self.close()
        if name == "ClientStatus":
            snapshot = self._open()
            snapshot.client = value
            snapshot.line, snapshot.quote = self.context.line, self.context.quote()
        elif name == "DesiredStatus":
            self._open().desired = value
        elif name == "EvalID" or (name == "Name" and value.endswith("]")):
            if self._asked_for and name == "Name":
                self._open().job = value.rpartition(".")[0]
        elif self._snapshot and not self._rows:
            self._detail(self._snapshot, name, value)
        else:
            return False
        return True

    def _detail(self, snapshot: Snapshot, name: str, value: str) -> None:
        ago = duration(value) if value.endswith("ago") else None
        if name == "JobID":
            snapshot.job = value
        elif name == "JobVersion" and value.isdecimal() and len(value) < 10:
            snapshot.job_version = int(value)
        elif name == "ClientDescription":
            snapshot.client_description = value.removeprefix("<none>")[:MAX_TEXT]
        elif name == "DesiredDescription":
            snapshot.desired_description = value.removeprefix("<none>")[:MAX_TEXT]
        elif name == "CreatedAt":
            snapshot.ageless = True
        elif name == "Created":
            snapshot.created_ago = ago
        elif name == "Modified":
            when = iso_moment(value) if ago is None else None
            snapshot.modified, snapshot.modified_ago = when.time if when else None, ago

    def _heading(self, heading: re.Match[str]) -> None:
        self._end_table()
        name, context = heading["name"], self.context
        if self._snapshot and any(task.name in (name, "") for task in self._snapshot.tasks):
            self.close()
        snapshot = self._open()
        self._task = TaskRecord(name, heading["state"], line=context.line, quote=context.quote())
        snapshot.tasks.append(self._task)
        words = (heading["role"] or "main").split()
        context.evidence.settings.append(
            TaskSettings(
                snapshot.source,
                context.line,
                snapshot.alloc,
                task=name,
                role=next((role for role in Role if role in words), None),
                sidecar="sidecar" in words,
                quote=self._task.quote,
            )
        )

    def _row(self, row: re.Match[str]) -> None:
        written = row.groupdict().get("time")
        age = duration(row.groupdict().get("age") or "") or 0
        when = (moment(written) if written else None) or Moment(-age, ClockKind.NONE, COARSE)
        if self._rows and not self._belongs(when):
            self.close()
        elif self._is_parted():
            self._gaps.append(len(self._rows))
        self._finish_description()
        context = self.context
        source = self._open().source._replace(clock=when.clock, resolution=when.resolution)
        text = (row["text"] or "").strip(" |\t").partition(" |")[0].removeprefix("<none>")
        what = event_type(row["type"])
        self._rows.append(
            Observation(what, when.time, source, context.line, text=text, quote=context.quote())
        )
        context.forms["event table"] = None

    def _belongs(self, when: Moment) -> bool:
        """Whether a row goes on with the table above it, rather than starting another."""
        first, last = self._rows[0], self._rows[-1]
        if when.clock is not last.source.clock:
            return False
        if self._is_parted() and last.what == T.RECEIVED:
            return False
        turn = (when.time - last.time) * (1 if last.time < first.time else -1)
        return first.time == last.time or turn <= 2 * COARSE

    def _is_parted(self) -> bool:
        """Whether a blank line came before this row, in a table that is not double-spaced."""
        is_close_set = len(self._rows) > 1 and self._rows[1].line - self._rows[0].line < 2
        return is_close_set and bool(self._between) and not any(self._between)

    def _finish_description(self) -> None:
        if self._rows and any(self._between) and self._continues_row_text():
            self._rows[-1].text = " ".join(filter(None, [self._rows[-1].text, *self._between]))
        self._between = []

    def _continues_row_text(self) -> bool:
        while self._between and not (self._between[-1] and self._continues_row()):
            self._between.pop()
        return bool(self._between)

    def _end_table(self) -> None:
        self._finish_description()
        rows, gaps, has_columns = self._rows, self._gaps, self._has_columns
        self._rows, self._gaps, self._has_columns = [], [], False
        if not rows:
            return
        snapshot = self._open()
        task = self._task or TaskRecord(line=rows[0].line, quote=rows[0].quote)
        if self._task is None:
            snapshot.tasks.append(task)
        if _newest_first(rows):
            rows, gaps = rows[::-1], [len(rows) - at for at in gaps]
        if rows[0].source.clock is ClockKind.NONE:
            for position, row in enumerate(rows):
                row.time = position
        task.events, task.gaps = rows, gaps
        task.has_newest = has_columns
        task.has_oldest = bool(task.name) and has_columns and rows[0].what == T.RECEIVED
        self._task = None
        if not task.name:
            self._snapshot, self._asked_for = None, ""


def _newest_first(rows: list[Observation]) -> bool:
    if rows[0].time != rows[-1].time:
        return rows[0].time > rows[-1].time
    pairs = [(a.what, b.what) for a, b in pairwise(rows)]
    forward = sum(pair in _USUAL_PAIRS for pair in pairs)
    return forward <= sum(pair[::-1] in _USUAL_PAIRS for pair in pairs)
