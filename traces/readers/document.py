"""One file, in which any forms may be mixed: each line goes to the reader that knows it."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from ...formats.errors import InputError
from . import lines
from .api import ApiReader
from .bulk import Repeats, RisingViews, prefilter
from .cluster import ClusterReader
from .context import VERSION, ReadContext
from .hcl import HclReader
from .host import HostReader
from .inputs import Document, Unreadable
from .json_text import JsonReader
from .kernel import KernelReader
from .logs import AgentLogReader
from .observations import Action, ClockKind, Command, Evidence, distinct_events
from .patterns import lazy
from .quotes import Quotes
from .status import StatusReader
from .times import DATED, moment
from .wrapping import MAX_LINES, VALUE_BELOW, rejoin

BULK = 1 << 19
"""Past this many characters a file is a log and not a paste, and is read with the prefilter."""

MAX_RECORD = 4000
MAX_OBSERVATIONS = 10_000_000
MAX_DAMAGE = 1000
MAX_UNKNOWN = 100_000

_PROMPT = lazy(lines.PROMPT)
_TOOL = lazy(
    r"(?:sudo )?(?:\S*[/\\])?(?:nomad\S*|docker|podman|ps|date|curl|ls|cat|kill)(?:[ ;]|$)"
)
_STATUS = lazy(r"\b(?:alloc[ -]status|nomad\S* status)(?: -\S+)* ([0-9a-f][0-9a-f-]{2,35})(?: |$)")
_ACTIONS = (
    (lazy(r"-no-shutdown-delay"), Action.STOP_AT_ONCE),
    (lazy(r"nomad\S* (?:job )?stop\b"), Action.STOP),
    (lazy(r"nomad\S* (?:job |alloc )?(?:stop|run|restart|node[ -]drain)\b"), Action.CHANGE),
    (lazy(r"system[ /]gc|/client/\S*gc"), Action.COLLECT),
)
_MONITORING = lazy(rf"==> ({DATED}): Monitoring evaluation")
_GAP = lazy(lines.GAP)
_FILTER = lazy(r"\| *(?:e?grep(?!.* -\w*[ABC] ?\d)|awk|sed|uniq|findstr)\b|\bselect\(")
_DATE = lazy(DATED)
_VERSION = lazy(rf"(?:\bNomad:? v?|\bnomad\.version\s*= |\bNomad [Vv]ersion:? +v?)({VERSION})")
_BANNER_VERSION = lazy(rf"(?:^|: +)Version: ({VERSION})$")
_VERSION_HEADING = lazy(r"#* ?Nomad version:?", re.I)


class Reading(NamedTuple):
    """What came of one file."""

    file: str
    lines: int
    observations: int
    forms: tuple[str, ...]
    unknown: int  # lines that are no record of any kind, such as prose


def read_document(document: Document, evidence: Evidence, quotes: Quotes) -> Reading:
    return _DocumentReader(ReadContext(document.name, evidence, quotes)).read(document.blocks)


def _paste_whole(blocks: Iterable[str]) -> Iterator[str]:
    """The first `BULK` characters as one block, so that no wrapped record is split."""
    head: list[str] = []
    size, rest = 0, iter(blocks)
    try:
        for block in rest:
            if (size := size + len(block)) > BULK:
                rest = chain([block], rest)
                break
            head.append(block)
    finally:
        if head:
            yield "".join(head)
    yield from rest


class _DocumentReader:
    def __init__(self, context: ReadContext) -> None:
        self.context = context
        self.logs = AgentLogReader(context)
        self.host = HostReader(context)
        api = ApiReader(context, self.logs, self.host, self._wrapped_line)
        self.json = JsonReader(context, api.take)
        self.status = StatusReader(context)
        self.hcl = HclReader(context)
        self.kernel = KernelReader(context, self.logs)
        self.cluster = ClusterReader(context)
        self._repeats = Repeats(context, self._bulk_line)
        self._unknown = 0
        self._last_record = -1  # the line of the last log record
        self._awaits = ""  # "date" or "version", if the next line should be one
        self._in_banner = self._has_joined_records = self._in_wrapper = self._in_paste = False

    def read(self, blocks: Iterable[str]) -> Reading:
        context, evidence = self.context, self.context.evidence
        size, snapshots = evidence.size(), len(evidence.snapshots)
        seen = 0
        try:
            for block in _paste_whole(blocks):
                seen += len(block)
                self._block(block, seen > BULK)
        except Unreadable as error:
            context.damaged(str(error), context.line + 1)
        self._close()
        found = evidence.size() - size + distinct_events(evidence.snapshots[snapshots:])
        found += context.problems.close()
        return Reading(context.file, context.line, found, tuple(context.forms), self._unknown)

    def _block(self, block: str, large: bool) -> None:
        context = self.context
        if large and not self.logs.in_bulk and not self._has_joined_records:
            sample = block[: BULK // 16].split("\n")
            self._has_joined_records = any(len(lines.records(line)) > 1 for line in sample)
            self.logs.in_bulk = not self._has_joined_records
        if self.logs.in_bulk:
            self._bulk(block)
        else:
            self._paste(block[:-1].split("\n"))
        if context.evidence.size() > MAX_OBSERVATIONS:
            raise InputError(
                f"{context.file}: over {MAX_OBSERVATIONS:,} observations; replay less at a time"
            )
        if len(context.evidence.damage) > MAX_DAMAGE:
            raise Unreadable(f"reading stopped after {MAX_DAMAGE:,} damaged lines")

    def _paste(self, parts: list[str]) -> None:
        before, at = self.context.line, 0
        while at < len(parts):
            self.context.line, last = before + at + 1, at
            if parts[at] or not at or parts[at - 1]:
                line, last = rejoin(parts, at)
                self._line(line)
            at = last + 1
        self.context.line = before + len(parts)

    def _bulk(self, block: str) -> None:
        context, joined_to = self.context, 0
        views = RisingViews(self.logs, self._repeats.take)
        for found in prefilter(not self.logs.has_task_events).finditer(block):
            start, end = found.span()
            context.line += block.count("\n", start, end)
            if not (line := found[1]) or context.line <= joined_to:
                continue
            below_ends = block.find("\n", end)
            may_have_value = "=" in block[below_ends - 2 : below_ends] and line[-1] != "}"
            if may_have_value and VALUE_BELOW.match(block, end):
                parts = [line, *block[end : end + MAX_RECORD].split("\n", MAX_LINES)[:-1]]
                line, more = rejoin(parts, 0)
                joined_to = context.line + more
            views.take(line)
        views.flush()

    def _bulk_line(self, raw: str) -> None:
        self.context.text = line = raw.strip()
        plain = not self._in_paste and len(line) < MAX_RECORD and "\x1b" not in line
        take = self.json.take_record if line[-1:] == "}" else self.logs.take_usual
        if not (plain and take(line)):
            self._line(raw)

    def _wrapped_line(self, line: str) -> None:
        """A log line that a collector has put inside JSON."""
        if not self._in_wrapper:
            self._in_wrapper = True
            line = self.context.text = line.strip()
            if not self.json.take_record(line):
                self._log(line[:MAX_RECORD])
            self._in_wrapper = False

    def _line(self, raw: str) -> None:
        indent = len(raw) - len(raw.lstrip())
        self._in_paste = True
        for line in lines.clean(raw):
            self.context.text = line
            if line == lines.FENCE:
                self._end_block()
            elif self.json.goes_on(line) or self.hcl.goes_on(line[:MAX_RECORD]):
                pass
            elif self.json.take(line):
                self.status.end_block()
                self._last_record = self.context.line
            else:
                records = lines.records(line)
                self._has_joined_records |= len(records) > 2
                for record in records:
                    self.context.text = record = record[:MAX_RECORD]
                    self._record(record, indent)
        self._in_paste = self.context.line != self._last_record or self.json.is_open

    def _log(self, line: str) -> bool:
        if "==> " in line or self._in_banner:
            self._in_banner = "Log data will stream" not in line
            if found := _BANNER_VERSION.search(line):
                self.context.version(found[1])
        if self.logs.take_usual(line):
            self._in_banner = False
            return True
        return self.kernel.take(line) or self.logs.take(line)

    def _record(self, line: str, indent: int) -> None:
        self.cluster.field(line)
        if not line:
            self.status.stray(line)
        elif self._awaits and self._awaited(line):
            pass
        elif _GAP.fullmatch(line):
            self.status.gap()
            self.context.last_gap = self.context.line
            if self._last_record == self.context.line - 1:
                self.context.damaged("lines were left out")
        elif self.status.take(line, indent):
            self.host.close()
        elif self._log(line):
            self.status.end_block()
            self._last_record = self.context.line
        elif self._command(line) or self.hcl.take(line) or self.host.take(line, indent):
            self.status.end_block()
        elif self.cluster.take(line, self.status.alloc):
            self.status.stray(line)
        else:
            self._stray(line, indent)

    def _stray(self, line: str, indent: int) -> None:
        self._unknown += 1
        if self._unknown > MAX_UNKNOWN and not self.context.forms:
            raise Unreadable(f"its first {MAX_UNKNOWN:,} lines are of no form that replay knows")
        self.status.stray(line, indent)
        self.host.stray(line)
        if found := _VERSION.search(line):
            if found.start() == 0:
                self.context.version(found[1])
        elif found := _MONITORING.match(line):
            self._date(found[1])
        elif _VERSION_HEADING.fullmatch(line):
            self._awaits = "version"
        # Prose may lead from one node's log to another's; the rest of a log's value does not.
        if not self.logs.in_bulk and line[0].isalpha() and line.count(" ") > 1:
            self.context.is_filtered &= not line.endswith((".", ":"))
            self.context.part()

    def _awaited(self, line: str) -> bool:
        awaits, self._awaits = self._awaits, ""
        if awaits == "version":
            self.context.version(line)
            return False
        return bool(_DATE.fullmatch(line)) and self._date(line)

    def _date(self, text: str) -> bool:
        when = moment(text)
        if when and when.clock is ClockKind.ZONED:
            self._note(Action.DATE, when.time)
        return when is not None

    def _command(self, line: str) -> bool:
        prompt = _PROMPT.match(line[:300])
        text = prompt[1] if prompt else line
        if not _TOOL.match(text) or not (
            prompt or text[0] in "./" or " -" in text or _STATUS.search(text)
        ):
            return False
        status = _STATUS.search(text)
        self.status.asked_for(status[1] if status else "")
        self.context.is_filtered = bool(
            (_FILTER.search(text) and "nomad" in text) or "select(" in text
        )
        self.host.command(text)
        self.cluster.command(text)
        self.context.part()
        if re.search(r"(?:^|[;&] *)date\b", text):
            self._awaits = "date"
        if action := next((action for pattern, action in _ACTIONS if pattern.search(text)), None):
            self._note(action)
        return True

    def _note(self, action: Action, time: float | None = None) -> None:
        self.context.evidence.commands.append(
            Command(self.context.file, self.context.line, action, time)
        )

    def _end_block(self) -> None:
        self.json.close()
        self.hcl.close()
        self.host.end_block()
        self.status.end_block()
        self.context.part()

    def _close(self) -> None:
        self._repeats.flush()
        self._end_block()
        self.host.close()
        self.status.close()
        self.logs.close()
        self.kernel.close()
        self.cluster.close()
