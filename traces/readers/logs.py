"""Agent logs of every release, as text or JSON, under any prefix."""

from datetime import datetime
from functools import lru_cache

from ...formats import event_log
from ...model.events import EventType
from . import log_messages as known
from .context import UUID, ReadContext
from .drivers import DriverReader
from .event_types import TYPES
from .log_messages import MESSAGES, Keys
from .log_problems import LogProblemReader, may_be_problem
from .log_records import ALLOC_ID, LogRecord, keyed_names, level_of
from .observations import DATED_CLOCKS, AllocList, ClockKind, InputSource, LogSign, Observation
from .panics import PanicReader
from .patterns import lazy
from .times import COARSE, DATED, FINE, QUARTER_HOUR, SYSLOG, Moment, last_moment, moment

LEVEL = r"\[(?:TRACE|DEBUG|INFO ?|WARN ?|ERROR|ERR)\]"
_CALLER = r"(?:[\w./@-]++:\d+: )"
RARE_CALLER = f"{_CALLER}??"
"""Few logs give the place in Nomad's source, so a line is first tried without it."""

_USUAL = lazy(
    rf"(\d{{4}}-\d\d-\d\dT[\d:]{{8}}\.\d+(?:Z|[+-][\d:]{{4,5}})) "
    rf"({LEVEL}) +{RARE_CALLER}([\w.-]++): (.*)"
)
_LEVELLED = lazy(rf"({LEVEL}) +{_CALLER}?(?:([\w.-]+): +)?(.*)")
_TEMPLATE_RUNNER = lazy(r"()()(\((?:runner|view)\) .*)")
_FIRST_KEY = lazy(r": *[@\w.]+=")
_AGENT_PID = lazy(r"\bnomad(?:\[| )(\d{1,8})\]")
_MODULE = lazy(
    r"(?<![\w./=-])(client(?:\.[\w.-]+)?|agent|consul\.health|watch\.checks|logmon): +(.*)"
)
_WITHOUT_MODULE = lazy(rf"(?<![^\s\]])()([A-Za-z][A-Za-z ;,.'-]{{2,120}}: +alloc_id={UUID}.*)")
_ANY_RECORD = lazy(rf"\d\d:\d\d:\d\d\S* +{LEVEL}|^{SYSLOG} \S+ \S+:")
_TIME = lazy(DATED)
_SYSLOG_TIME = lazy(SYSLOG)
_HOST = lazy(r"(?<!\S)(\S+) +(?:[\w.@/-]+(?:\[\d+\])?:|\[\w+ \d+\])(?: |$)|\[\S+ \W+ (\S+)\]")
# Old releases leave inner quotes bare, so a value ends only at a quote that ends a word.
_KEY = lazy(r'(?<!\S)(\w+)=(?:"((?>(?:[^"\\]++|\\.|"(?! +[@\w]+=|\s*$))*))"?|(\S*))')
_ID_FIRST = lazy(r" alloc_id=([0-9a-f-]++) ")
# A pager marks where it cuts a line. The value before the mark is not whole.
_CUT = lazy(r"(?<![^ ])[^ <]*(?:>|…|\.{3})$")
_CUT_IN_MODULE = lazy(rf"{LEVEL} +client[\w.]*(?:>|…)?$")
# Executors outlive the agent on purpose, so this shows its stop and no leak.
_LEFT_RUNNING = lazy(r"nomad\.service: Unit process \d+ \S+ remains running")
_MENTION = lazy(rf"alloc_id=({UUID})")
BANNER_VERSION = "Version: "


def host_of(prefix: str) -> str:
    """The host that the prefix of a syslog, a journal or a log viewer names."""
    words = prefix.split()
    if len(words) > 2 and words[-1].endswith(":"):
        return words[-2]
    found = _HOST.search(prefix[-200:])
    return (found[1] or found[2]) if found else ""


class AgentLogReader:
    def __init__(self, context: ReadContext) -> None:
        self.context = context
        self.in_bulk = False
        self.has_task_events = False
        self._banners: dict[str, tuple[int, int]] = {}  # by host: a line and its quote
        self._rising = 0
        self._mentioned: set[str] = set()
        self._last_events: dict[str, Observation] = {}  # with a time, by allocation
        self._timeless: dict[str, int] = {}  # the line of one without, that came after it
        self._drivers = DriverReader(context)
        self._problems = LogProblemReader(context)
        self._panics = PanicReader(context)
        self._latest: tuple[str, Moment] | None = None  # a record's prefix, and its own time

    @property
    def is_in_rising_run(self) -> bool:
        """Of such a run of allocation lists, only the start and the last two say anything."""
        return self._rising > 3

    def take_usual(self, line: str) -> bool:
        """Read a line in the format of 0.9 and later, if it is one."""
        found = _USUAL.search(line)
        if not found:
            return False
        try:
            time = datetime.fromisoformat(found[1]).timestamp()
        except ValueError:
            return False
        self.context.forms["agent log"] = None
        when, prefix = Moment(time, ClockKind.ZONED, FINE), line[: found.start()]
        self._entry(found[3], found[4], when, prefix)
        self._other(found[2], found[3], found[4], when, prefix)
        return True

    def take(self, line: str) -> bool:
        """Read a line of any other shape, if it is from a log."""
        self._panics.take(line)
        if (at := line.find(f"==> {known.AGENT_START}")) >= 0:
            host = host_of(line[:at])
            self.context.part(host)
            self._banners[host] = self.context.line, self.context.quote()
            return True
        if _LEFT_RUNNING.search(line):
            self.context.observe(LogSign.AGENT_STOPPED, last_moment(line) or self._untimed())
            self.context.forms["systemd log"] = None
            return True
        named = _MODULE.search(line)
        if not named and _CUT_IN_MODULE.search(line):
            self.context.damaged("the line is cut short")
        if not named and "alloc_id=" in line and not _LEVELLED.search(line):
            named = _WITHOUT_MODULE.search(line)
        if named:
            when, prefix = _time_and_prefix(line[: named.start()])
            if not when and "alloc" not in named[2]:
                named = None
            else:
                self.context.forms["agent log"] = None
                self._entry(named[1], named[2], when or self._untimed(), prefix)
        if found := _LEVELLED.search(line) or named or _TEMPLATE_RUNNER.search(line):
            level, module, rest = ("", *found.groups())[-3:]
            when, prefix = _time_and_prefix(line[: found.start()])
            self._other(level, module or "", rest, when or self._untimed(), prefix)
        return bool(named or _ANY_RECORD.search(line))

    def take_json(self, record: Keys, prefix: str = "") -> None:
        if event_log.VERSION_KEY in record:
            event_log.check_version(record, f"{self.context.file}:{self.context.line}")
        self.context.forms["JSON log"] = None
        message, stamp = str(record.get("@message")).strip(), str(record.get("@timestamp"))
        if message.startswith(BANNER_VERSION):
            self.context.version(message.removeprefix(BANNER_VERSION))
        elif message in MESSAGES:
            when = iso_moment(stamp) or self._untimed()
            self._record(str(record.get("@module", "")), message, record, when, prefix)
        elif ALLOC_ID.fullmatch(alloc := str(record.get("alloc_id", ""))) and (
            dated := iso_moment(stamp)
        ):
            self._mention(alloc, dated, prefix)
        level = level_of(str(record.get("@level", "")))
        is_problem = may_be_problem(level, message)
        if is_problem or "driver" in record:
            whole = LogRecord(level, str(record.get("@module", "")), message, record)
            self._note(whole, is_problem, iso_moment(stamp) or self._untimed(), prefix)

    def close(self) -> None:
        if not self.in_bulk:
            self._problems.close()

    def syslog_shift(self) -> Moment | None:
        """What to add to one of syslog's times to put it on the agent's clock, if a line shows."""
        prefix, inner = self._latest or ("", None)
        outer = last_moment(prefix)
        if inner and outer and outer.clock is ClockKind.YEARLESS and inner.clock in DATED_CLOCKS:
            shift = round((inner.time - outer.time) / QUARTER_HOUR) * QUARTER_HOUR
            return inner._replace(time=shift)
        return None

    def _other(self, level: str, module: str, rest: str, when: Moment, prefix: str) -> None:
        """Read what a line of text shows besides a lifecycle."""
        level = level_of(level)
        # Up to 1.2 the template runner's lines are wrapped whole in a record of the agent's.
        if module == "agent" and rest[:1].isdigit() and (inner := _LEVELLED.search(rest)):
            level, rest = level_of(inner[1]), inner[3]
        is_problem = may_be_problem(level, rest)
        if is_problem or " driver=" in rest:
            first = _FIRST_KEY.search(rest)
            at = first.start() if first else len(rest)
            record = LogRecord(level, module, rest[:at].rstrip(": "), _keys(rest[at + 1 :]))
            self._note(record, is_problem, when, prefix)

    def _note(self, record: LogRecord, is_problem: bool, when: Moment, prefix: str) -> None:
        source = self._source(when, prefix)
        if "driver" in record.keys:
            self._drivers.take(record, when.time, source)
        if is_problem:
            self._problems.take(record, when.time, source)
            self.context.forms["JSON log" if "@message" in record.keys else "agent log"] = None

    def _untimed(self) -> Moment:
        return Moment(self.context.line, ClockKind.NONE, COARSE)

    def _entry(self, module: str, rest: str, when: Moment, prefix: str) -> None:
        message, _, tail = rest.partition(":")
        if (message := message.rstrip()) in MESSAGES:
            keys = _keys(tail) if self.in_bulk else self._whole_keys(message, tail)
            self._record(module, message, keys, when, prefix)
        elif not module.startswith("client"):
            self._mention("", when, prefix)
        elif old := known.from_prose(rest):
            self._record(module, *old, when, prefix)
        else:
            self._mention(found[1] if (found := _MENTION.search(tail)) else "", when, prefix)

    def _whole_keys(self, message: str, tail: str) -> Keys:
        """The keys of a pasted line, less any value that is cut short."""
        cut = _CUT.search(tail)
        keys = _keys(tail[: cut.start()] if cut else tail)
        is_cut = bool(cut)
        if message == known.TASK_EVENT and "failed" not in keys:
            is_cut |= tail.count('"') % 2 == 1
            if "msg" not in keys and str(keys.get("type")).lower() not in TYPES:
                is_cut, keys = True, {}
        if is_cut:
            self.context.damaged("the line is cut short")
        return keys

    def _mention(self, alloc: str, when: Moment, prefix: str) -> None:
        """A line that says nothing still dates a banner, and shows that the allocation was read."""
        is_news = alloc and alloc not in self._mentioned and not self.in_bulk
        if is_news or self._banners:
            source = self._source(when, prefix)
            if is_news:
                self._mentioned.add(alloc)
                self.context.log(LogSign.MENTIONED, when.time, source, alloc, "", "")

    def _source(self, when: Moment, prefix: str) -> InputSource:
        """The line's source. A banner has no time of its own, so it takes this line's."""
        host, pid = "", None
        if prefix and not prefix.isspace():
            host, self._latest = host_of(prefix), (prefix, when)
            pid = int(found[1]) if (found := _AGENT_PID.search(prefix)) else None
        source = self.context.source(host, when.clock, when.resolution, pid)
        if self._banners and (banner := self._banners.pop(host, None)):
            self.context.log(LogSign.AGENT_STARTED, when.time, source, "", "", "")
            started = self.context.evidence.log[-1]
            started.line, started.quote = banner
        return source

    def _record(self, module: str, message: str, keys: Keys, when: Moment, prefix: str) -> None:
        if message == known.AGENT_START:
            self.context.part(host_of(prefix))
        source = self._source(when, prefix)
        if message == known.VIEW:
            self._view(keys, when.time, source)
            return
        meaning = MESSAGES[message](keys)
        if message == known.TASK_EVENT:
            source = self._after_any_gap(keys, source, when, prefix)
        if not meaning:
            return
        what, text = meaning
        if what in known.OF_THE_NODE:
            if module == "client" or message == known.AGENT_START:
                self._of_the_node(what, keys, when.time, source)
            return
        alloc, task = keyed_names(keys)
        if what in known.OF_THE_ALLOCATION:
            task = ""
        elif not task:
            return
        if ALLOC_ID.fullmatch(alloc):
            self._mentioned.add(alloc)
            self.has_task_events |= message == known.TASK_EVENT and "failed" in keys
            self.context.log(what, when.time, source, alloc, task, text)
            if message == known.TASK_EVENT and module != "client":
                seen = self.context.evidence.log[-1]
                seen.is_event_line = True
                if when.clock is not ClockKind.NONE:
                    self._last_events[seen.alloc] = seen
            if what == EventType.STARTED:
                self._drivers.started(when.time, source, alloc, task)
            self._drivers.message(text, source, alloc, task)

    def _after_any_gap(
        self, keys: Keys, source: InputSource, when: Moment, prefix: str
    ) -> InputSource:
        """An event's source, which is a new one if events before it may be missing.

        The allocation is then in both, so that they are still known to be of one node.
        """
        context, (alloc, task) = self.context, keyed_names(keys)
        last = self._last_events.get(alloc)
        if not (alloc and task and "type" in keys):
            if self._last_events and context.last_gap != context.line:
                context.damaged("a task event lacks its allocation, task or type")
        elif last and last.source.stream == source.stream:
            if when.clock is ClockKind.NONE:
                self._timeless[alloc] = context.line
                return source
            if (line := self._timeless.pop(alloc, 0)) > last.line:
                context.damaged("a task event lacks its time", line)
            if context.last_gap > last.line:
                context.part(host_of(prefix))
                return self._source(when, prefix)
        return source

    def _of_the_node(self, what: str, keys: Keys, time: float, source: InputSource) -> None:
        self._rising = 0
        self.context.log(what, time, source, "", "", "")
        if node := keys.get("node_id"):
            ids = self.context.evidence.nodes.setdefault(source.stream, [])
            if str(node) not in ids[-8:]:
                ids.append(str(node))

    def _view(self, keys: Keys, time: float, source: InputSource) -> None:
        index, total = _count(keys.get("index")), _count(keys.get("total"))
        if index is None:
            return
        views = self.context.evidence.views
        last = views[-1] if views else None
        rises = last and last.source is source and last.time <= time and last.index < index
        self._rising = self._rising + 1 if rises else 0
        if self.in_bulk and self.is_in_rising_run:
            del views[-2]
        views.append(AllocList(time, source, self.context.line, index, total, self.context.quote()))


def iso_moment(text: str) -> Moment | None:
    try:
        when = datetime.fromisoformat(text)
    except ValueError:
        return moment(text) if _TIME.match(text) else None
    if when.tzinfo is None or when.year == 1:
        return moment(text)
    return Moment(when.timestamp(), ClockKind.ZONED, FINE if "." in text else COARSE)


def _time_and_prefix(head: str) -> tuple[Moment | None, str]:
    """A record's own time, and what a collector has put before it."""
    times = _TIME.findall(head) or _SYSLOG_TIME.findall(head)
    if not times:
        return None, head
    before = head.rpartition(times[-1])[0].strip()
    return moment(times[-1]), before if len(before) > 1 else head


def _keys(text: str) -> Keys:
    """Most of a log's lines differ from earlier ones only in the ID that comes first."""
    if first := _ID_FIRST.match(text):
        return {"alloc_id": first[1], **_parsed_keys(text[first.end() :])}
    return _parsed_keys(text)


@lru_cache(maxsize=1024)
def _parsed_keys(text: str) -> Keys:
    keys = {name: quoted or bare for name, quoted, bare in _KEY.findall(text)}
    if "\\" in text:
        return {name: value.replace('\\"', '"') for name, value in keys.items()}
    return keys


def _count(value: object) -> int | None:
    text = str(value)
    return int(text) if text.isdecimal() and len(text) < 20 else None
