"""`nomad alloc status` and `nomad job status`: their fields, headings and tables."""

import re

from ...model.events import EventType as T
from ...model.specs import Role
from .context import ReadContext
from .log_messages import MAX_TEXT
from .logs import iso_moment
from .loose_errors import take_loose_error
from .observations import Snapshot, TaskRecord, TaskSettings
from .patterns import lazy
from .tables import EventTable, time_of
from .times import DATED, duration

MAX_STRAY_LINES = 40
"""After this many lines that belong to no status, the next table is about something else."""

MIN_LIST_AGE = 60
"""A list's times give only a least age. One below this would pass for a fresh allocation's."""

GONE = "gone"
"""The client status of an allocation that the servers no longer have."""

HEADING = r"""Task "(?P<name>[^"]{1,128})"(?: \((?P<role>[a-z ]+)\))? is "(?P<state>\w+)\""""
_HEADING = lazy(rf"(?:==> )?{HEADING}")
_COLUMNS = lazy(r"(?:==> )?Recent Events:?$|\|? ?Time[\s|]+Type[\s|]+Description|Description$")
FIELD = lazy(r"([A-Z][A-Za-z ]{1,24}?) *= *(.*)")
_RULE = lazy(r"(?=.*-)(?=.*\|)[-|: ]++$")
_ID = r"[0-9a-f]{8}(?:-[0-9a-f-]{27})?"
_LISTED = lazy(
    rf"(?P<id>{_ID})\s+(?:{_ID}\s+)?(?:\S+\s+){{1,4}}?(?:(?P<version>\d{{1,9}})\s+)?"
    r"(?P<desired>run|stop|evict)\s+(?P<client>pending|running|complete|failed|lost|unknown)\b"
    r"(?:\s+(?P<created>\S+ ago)\s+(?P<modified>\S+ ago)"
    rf"|\s+(?P<created_at>{DATED})\s+(?P<modified_at>{DATED}))?"
)
_NOT_FOUND = lazy(r"No allocation\(s\) with prefix or id \"([0-9a-f-]{4,36})\" found")


class StatusReader:
    """Follows the headings, so that each row is put down to the right allocation and task."""

    def __init__(self, context: ReadContext) -> None:
        self.context = context
        self._snapshot: Snapshot | None = None
        self._task: TaskRecord | None = None
        self._table = EventTable(context)
        self._asked_for = ""
        self._strays = 0
        self._dated: list[tuple[Snapshot, float, float]] = []  # a list's rows, created and modified

    @property
    def alloc(self) -> str:
        """The allocation whose status is being read, if it is named."""
        return self._snapshot.alloc if self._snapshot else self._asked_for

    def asked_for(self, alloc: str) -> None:
        """A new command began. `alloc` is the ID that it names, if it asks for a status."""
        self.close()
        self._asked_for = alloc

    def take(self, line: str, indent: int) -> bool:
        if row := self._table.match(line):
            self._row(row, indent)
        elif heading := _HEADING.match(line):
            self._heading(heading)
        elif _COLUMNS.match(line):
            self._end_table()
            self._table.has_columns = True
        elif _RULE.match(line) or self._table.take_cell(line):
            pass
        elif field := FIELD.fullmatch(line):
            return self._field(field[1].replace(" ", ""), field[2])
        elif listed := _LISTED.match(line):
            self._listed(listed)
        elif missing := _NOT_FOUND.search(line):
            self._alone(missing[1]).client = GONE
        else:
            return False
        self._strays = 0
        return True

    def stray(self, line: str, indent: int = 0) -> None:
        """A line that no reader knows: a blank, prose, or more of a row's description."""
        self._strays += 1
        if not self._table.rows:
            take_loose_error(line, self.context)
        if not self._table.stray(line, indent) or self._strays == MAX_STRAY_LINES:
            self.close()

    def gap(self) -> None:
        self._table.gap()

    def end_block(self) -> None:
        """Something else begins. Only a header that still awaits its table reaches past it."""
        self._table.cell = ""
        if self._table.rows:
            self.close()

    def close(self) -> None:
        self._end_list()
        self._end_status()

    def _end_list(self) -> None:
        """With -verbose a list gives times for ages. It was taken no earlier than the newest."""
        newest = max((modified for _, _, modified in self._dated), default=0)
        for snapshot, created, modified in self._dated:
            if newest - modified > MIN_LIST_AGE:
                snapshot.created_ago, snapshot.modified_ago = newest - created, newest - modified
        self._dated = []

    def _end_status(self) -> None:
        self._end_table()
        self._snapshot = self._task = None
        self._asked_for = ""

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
        self._end_status()
        return self._new_snapshot(alloc)

    def _listed(self, row: re.Match[str]) -> None:
        snapshot = self._alone(row["id"])
        snapshot.client, snapshot.desired = row["client"], row["desired"]
        snapshot.job_version = int(row["version"]) if row["version"] else None
        snapshot.created_ago = duration(row["created"] or "")
        snapshot.modified_ago = duration(row["modified"] or "")
        created, modified = (iso_moment(row[key] or "") for key in ("created_at", "modified_at"))
        if self._dated and self._dated[-1][0].line < snapshot.line - 1:
            self._end_list()
        if created and modified:
            self._dated.append((snapshot, created.time, modified.time))

    def _field(self, name: str, value: str) -> bool:
        if name == "ID":
            self.close()
            self._asked_for = value if re.fullmatch(_ID, value) else ""
            return True
        if name in ("ClientStatus", "DesiredStatus") and (self._table.rows or self._task):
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
        elif self._snapshot and not self._table.rows:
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

    def _row(self, row: re.Match[str], indent: int) -> None:
        if not (when := time_of(row)):
            self._table.unreadable()
            return
        if not self._table.belongs(when):
            self.close()
        self._table.add(row, when, self._open().source, indent)
        self.context.forms["event table"] = None

    def _end_table(self) -> None:
        table, self._table = self._table, EventTable(self.context)
        events, gaps = table.finish()
        if not events:
            return
        snapshot, first = self._open(), table.rows[0]
        task = self._task or TaskRecord(line=first.line, quote=first.quote)
        if self._task is None:
            snapshot.tasks.append(task)
        task.events, task.gaps = events, gaps
        task.has_newest = table.has_columns
        if self.context.is_filtered:
            task.gaps, task.has_newest = list(range(len(task.events) + 1)), False
        task.has_oldest = bool(task.name) and task.has_newest and task.events[0].what == T.RECEIVED
        self._task = None
        if not task.name:
            self._snapshot, self._asked_for = None, ""
