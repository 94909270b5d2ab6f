"""The rows of one table of task events, from the terminal or the web page."""

import re
from itertools import pairwise

from ...model.events import EventType as T
from .context import ReadContext
from .event_types import TYPES, event_type, is_garbled
from .log_messages import MAX_TEXT
from .observations import ClockKind, InputSource, Observation
from .patterns import lazy
from .times import COARSE, DATED, WEB, Moment, duration, moment

MAX_DESCRIPTION_LINES = 8
MAX_UNREAD_LINES = 6
_UNREADABLE = "a row of the table cannot be read"

TYPE = "|".join(sorted((re.escape(name) for name in TYPES.values()), key=len, reverse=True))
_GAP = r"(?:\s*\|\s*|\s+)"
_WIDE_GAP = r"(?:\s*[|\t]\s*|\s\s+)"
_AGE = r"(?:an?|a few|\d+) (?:second|minute|hour|day|month|year)s?(?: ago)?"
_NEWER_TYPE = r"[A-Z]\w+(?: \w+){0,4}"
_ROW = lazy(rf"\|? ?(?P<time>{DATED}){_GAP}(?P<type>(?i:{TYPE}))(?:{_GAP}(?P<text>.*))?$")
_NEWER_ROW = lazy(
    rf"\|? ?(?P<time>{DATED}){_WIDE_GAP}(?P<type>{_NEWER_TYPE})(?:{_WIDE_GAP}(?P<text>.*))"
)
_NEWER_CELLS = lazy(rf"(?P<time>{DATED}) (?P<type>{_NEWER_TYPE})(?P<text>)$")
_UNTIMED_ROW = lazy(
    rf"\|? ?(?:(?P<age>{_AGE}){_GAP}(?:{_AGE}{_GAP})?)?(?P<type>{TYPE})"
    r"(?:(?: ?[|\t]| {2}|(?= (?:Task |Exit Code|Sent inter|Building)))(?P<text>.*)|(?(age)$|(?!)))"
)
_TIME_CELL = lazy(DATED)
_WEB_TIME = lazy(WEB)
_LIKE_A_ROW = lazy(
    rf"(?!.*\[[A-Z]{{3,5}} ?\])(?:\|? ?[\w,'/:. -]{{0,24}}?\d:\d\d|\S+\s\s+(?:{TYPE})\s\s)"
)
_TYPED = lazy(rf".{{0,24}}?\d:\d\d\S*(?: \S+)?{_WIDE_GAP}(?:{TYPE})\b")
_ODD_DATE = lazy(
    rf"\|? ?(\d\d?[./-]\d\d?[./-]\d{{2,4}}),? \d\d?:\d\d\S*(?: \S+)??{_GAP}(?:{TYPE})\b"
)
_PROSE = lazy(r"[^|\t]*[^\W\d]{2}(?: [^\W\d][^|\t]*|[.:])")
_OF_A_ROW = lazy(
    rf"(?:^|[\s|])(?:{TYPE})(?:$|\s*[|\t]|\s+[A-Z])|\S\s\s+\S"
    r"|Task (?:received by|started by|restarting in|successfully)|Exit Code: |Building Task"
    r"|Sent interrupt|User requested|allowed attempts|^[\W_]*(?:[?…\ufffd]|\.\.)[\W_]*$"
)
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


def time_of(row: re.Match[str]) -> Moment | None:
    """None for a date that cannot be."""
    if written := row.groupdict().get("time"):
        return moment(written)
    return Moment(-(duration(row["age"] or "") or 0), ClockKind.NONE, COARSE)


class EventTable:
    """Rows in the order pasted, and the places where some may be missing."""

    def __init__(self, context: ReadContext, has_columns: bool = False) -> None:
        self.context = context
        self.has_columns = has_columns  # and nothing is missing between them and the first row
        self.rows: list[Observation] = []
        self.cell = ""  # a time that stood alone on its line
        self._gaps: set[int] = set()
        self._blanks: list[int] = []  # the number of blank lines above each row
        self._below: list[str] = []  # the lines since the last row
        self._unread: list[int] = []  # the numbers of the unknown lines among them
        self._lost_row = False  # those were a row, if the table goes on below them
        self._indent = self._length = 0  # of the last row
        self._awaits_text = False
        self._above = ""  # the last line that was not blank

    def match(self, line: str) -> re.Match[str] | None:
        """Some browsers copy each cell of a row to a line of its own."""
        is_begun = self.rows or self.has_columns
        if not is_begun:
            self._note_odd_date(line)
        if cell := self.cell:
            self.cell, line_up = "", f"{cell} {line}"
            row = _ROW.match(line_up) or (_NEWER_CELLS.match(line_up) if is_begun else None)
            if row:
                return row
            self.unreadable()
        row = _ROW.match(line) or (None if self._awaits_text else _UNTIMED_ROW.match(line))
        if row and "time" not in row.re.groupindex and not row["age"] and self._awaits_timed_row():
            return None
        return row or (_NEWER_ROW.match(line) if is_begun else None)

    def take_cell(self, line: str) -> bool:
        """A line that is no row by itself, but may be one cell of a row."""
        if _TIME_CELL.fullmatch(line):
            self.cell, self._awaits_text = line, False
            # With no table around it, the time may be meant for another reader.
            return bool(self.rows or self.has_columns or _WEB_TIME.fullmatch(line))
        if self._awaits_text:
            self.rows[-1].text, self._awaits_text, self._below = _description(line), False, []
            return True
        return False

    def add(self, row: re.Match[str], when: Moment, source: InputSource, indent: int) -> None:
        context = self.context
        if self._unread:
            context.damaged(_UNREADABLE, self._unread[0])
            self._gaps.add(len(self.rows))
            self._unread, self._lost_row = [], False
        self._blanks.append(0 if any(self._below) else len(self._below))
        self._finish_description()
        source = source._replace(clock=when.clock, resolution=when.resolution)
        what, text = event_type(row["type"]), _description(row["text"] or "")
        self.rows.append(
            Observation(what, when.time, source, context.line, text=text, quote=context.quote())
        )
        self._indent, self._length = indent, len(context.text)
        is_in_cells = row.string != context.text or _WEB_TIME.match(row.string)
        self._awaits_text = bool(is_in_cells and not row["text"])

    def belongs(self, when: Moment) -> bool:
        """Whether a row goes on with this table, rather than starting another."""
        if not self.rows:
            return True
        first, last = self.rows[0], self.rows[-1]
        if when.clock is not last.source.clock or (self._unread and not self._lost_row):
            return False
        is_set_apart = self._unread or len(self._below) > min(self._blanks[1:], default=99)
        if last.what == T.RECEIVED and is_set_apart and len(self.rows) > 1:
            return False
        turn = (when.time - last.time) * (1 if last.time < first.time else -1)
        return first.time == last.time or turn <= 2 * COARSE

    def stray(self, line: str, indent: int) -> bool:
        """A line that no reader knows. Returns whether the table may go on after it."""
        if self.cell and not self.rows:
            return True
        if not line:
            if not (self.cell or self._awaits_text):
                self._below.append(line)
            return True
        is_wrapped = self._wraps(line, indent)
        if (self.rows or self.has_columns) and not is_wrapped and _LIKE_A_ROW.match(line):
            self.unreadable()
            return True
        if not self.rows:
            return True
        if self._unread:
            return self._may_be_row(line)
        self._below.append(line)
        if is_wrapped:
            self.rows[-1].text = f"{self.rows[-1].text} {self._below.pop()}"[:MAX_TEXT]
            self._length = len(line)
        return is_wrapped or self._continues_row() or self._may_be_row(line)

    def unreadable(self) -> None:
        if self.rows or self.has_columns:
            self.context.damaged(_UNREADABLE)
            self._leave_gap()

    def gap(self) -> None:
        if self.rows:
            self.context.damaged("rows were left out")
        self._leave_gap()

    def finish(self) -> tuple[list[Observation], list[int]]:
        """The events, oldest first, and the positions that follow missing rows."""
        self._finish_description()
        usual = min(self._blanks[1:], default=0)
        gaps = self._gaps | {at for at, blanks in enumerate(self._blanks) if at and blanks > usual}
        rows, gaps = self._without_garbled(gaps)
        if not rows:
            return [], []
        if _newest_first(rows):
            rows, gaps = rows[::-1], {len(rows) - at for at in gaps}
        if rows[0].source.clock is ClockKind.NONE:
            for position, row in enumerate(rows):
                row.time = position
        return rows, sorted(gaps)

    def _note_odd_date(self, line: str) -> None:
        """A table none of whose dates can be read would otherwise pass for prose."""
        above, self._above = self._above, line[:80]
        found = _ODD_DATE.match(line) or (
            line.lower() in TYPES and _ODD_DATE.match(f"{above} {line}")
        )
        if found and not (_TIME_CELL.match(date := f"{found[1]} 00:00:00") and moment(date)):
            self.context.damaged(f"the date {found[1]} cannot be read; write it as YYYY-MM-DD")

    def _without_garbled(self, gaps: set[int]) -> tuple[list[Observation], set[int]]:
        """An unknown type with no description is itself a description, whose type is missing."""
        kept: list[Observation] = []
        moved = set()
        for at, row in enumerate(self.rows):
            is_lost = is_garbled(row.what) or not (row.text or row.what.lower() in TYPES)
            if is_lost or at in gaps:
                moved.add(len(kept))
            if is_lost:
                self.context.damaged(_UNREADABLE, row.line)
                self.has_columns &= bool(kept)
            else:
                kept.append(row)
        return kept, moved | ({len(kept)} if len(self.rows) in gaps else set())

    def _awaits_timed_row(self) -> bool:
        """Whether a row without a time would have lost it, rather than begin another table."""
        if not self.rows or self.rows[-1].source.clock is ClockKind.NONE:
            return False
        return not (self._below or self._unread or self.rows[-1].what == T.RECEIVED)

    def _may_be_row(self, line: str) -> bool:
        """Prose ends a table. Other lines may be what is left of a row."""
        self._unread.append(self.context.line)
        is_of_a_row = bool(_OF_A_ROW.search(line)) and not line.endswith(":")
        self._lost_row |= is_of_a_row
        is_prose = _PROSE.fullmatch(line) and not is_of_a_row
        return not is_prose and len(self._unread) <= MAX_UNREAD_LINES

    def _leave_gap(self) -> None:
        if self.rows:
            self._gaps.add(len(self.rows))
        self.has_columns = self._awaits_text = False

    def _wraps(self, line: str, indent: int) -> bool:
        """Whether a line is the rest of a long description, set off or broken between words."""
        if not self.rows or self._below or len(self.rows) in self._gaps or _TYPED.match(line):
            return False
        is_set_off = indent >= self._indent + 4
        return is_set_off or (self._length + len(line.split()[0]) >= 72 and _is_mid_sentence(line))

    def _continues_row(self) -> bool:
        text = self.rows[-1].text
        unfinished = text.endswith(":") or text.count('"') % 2 == 1
        is_short = len(self._below) < MAX_DESCRIPTION_LINES
        return is_short and (unfinished or self._below[-1].startswith("* "))

    def _finish_description(self) -> None:
        while self.rows and self._below and not (self._below[-1] and self._continues_row()):
            self._below.pop()
        if self.rows and self._below:
            self.rows[-1].text = " ".join(filter(None, [self.rows[-1].text, *self._below]))
        self._below = []


def _description(cells: str) -> str:
    return cells.strip(" |\t").partition(" |")[0].removeprefix("<none>")


def _is_mid_sentence(line: str) -> bool:
    return line[0].islower() or line[0] in "\"'/`"


def _newest_first(rows: list[Observation]) -> bool:
    if rows[0].time != rows[-1].time:
        return rows[0].time > rows[-1].time
    pairs = [(a.what, b.what) for a, b in pairwise(rows)]
    forward = sum(pair in _USUAL_PAIRS for pair in pairs)
    return forward <= sum(pair[::-1] in _USUAL_PAIRS for pair in pairs)
