"""Agent logs of every release, as text or JSON, under any prefix."""

import re
from datetime import datetime
from functools import cache

from ...formats import event_log
from . import log_messages as known
from .context import UUID, ReadContext
from .log_messages import MESSAGES, Keys
from .observations import AllocList, ClockKind, InputSource, LogSign
from .times import COARSE, DATED, FINE, SYSLOG, Moment, moment

LEVEL = r"\[(?:TRACE|DEBUG|INFO ?|WARN ?|ERROR|ERR)\]"
_CALLER = r"(?:[\w./@-]++:\d+: )?"
_USUAL = re.compile(
    rf"(\d{{4}}-\d\d-\d\dT[\d:]{{8}}\.\d+(?:Z|[+-][\d:]{{4,5}})) {LEVEL} +{_CALLER}([\w.]+): (.*)"
)
_MODULE = re.compile(
    r"(?<![\w./=-])(client(?:\.[\w.]+)?|agent|consul\.health|watch\.checks|logmon): +(.*)"
)
_ANY_RECORD = re.compile(rf"\d\d:\d\d:\d\d\S* +{LEVEL}|^{SYSLOG} \S+ \S+:")
_TIME = re.compile(DATED)
_SYSLOG_TIME = re.compile(SYSLOG)
_HOST = re.compile(r"(?<!\S)(\S+) +(?:[\w.@/-]+(?:\[\d+\])?:|\[\w+ \d+\])(?: |$)|\[\S+ \W+ (\S+)\]")
# Old releases leave inner quotes bare, so a value ends only at a quote that ends a word.
_KEY = re.compile(r'(?<!\S)(\w+)=(?:"((?>(?:[^"\\]++|\\.|"(?! +[@\w]+=|\s*$))*))"?|(\S*))')
_ID = re.compile(r"[\w<>\[\]-]{4,64}")
# Executors outlive the agent on purpose, so this shows its stop and no leak.
_LEFT_RUNNING = re.compile(r"nomad\.service: Unit process \d+ \S+ remains running")
_MENTION = re.compile(rf"alloc_id=({UUID})")
_BANNER_VERSION = "Version: "


@cache
def prefilter(with_echoes: bool) -> re.Pattern[str]:
    """Matches any run of log records that say nothing, and then one line that might."""
    messages = [re.escape(m) for m in MESSAGES if with_echoes or m not in known.ECHOES]
    messages.remove(re.escape("allocation updates"))
    wanted = "|".join([*messages, *known.PROSE_STARTS, f" *{_BANNER_VERSION}"])
    text = (
        rf"[^\[\n{{]*+(?:\[[ \d.]++\][^\[\n{{]*+){{0,2}}{LEVEL} ++{_CALLER}[\w.]++: "
        rf"(?!{wanted}|allocation updates: [^\n]*removed=[1-9])"
    )
    json = (
        r'[^{\n]*+\{(?:"@caller":"[^"\n]*+",)?"@level":"\w++","@message":"'
        rf'(?!{wanted}|allocation updates"[^\n]*"removed":[1-9])'
    )
    other_service = r"[A-Z][a-z]{2} [ \d]\d [\d:]{8} (?![^\n]*(?:client|agent|Version|heck))"
    idle = rf"(?:{text}|{json}|{other_service})[^\n]*+\n++|\n++"
    # Python before 3.11.5 gets a possessive group wrong, but not an atomic one.
    return re.compile(rf"(?>(?:{idle})*)([^\n]*+)\n?")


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
        self._entry(found[2], found[3], Moment(time, ClockKind.ZONED, FINE), line[: found.start()])
        return True

    def take(self, line: str) -> bool:
        """Read a line of any other shape, if it is from a log."""
        if (at := line.find(f"==> {known.AGENT_START}")) >= 0:
            host = host_of(line[:at])
            self.context.part(host)
            self._banners[host] = self.context.line, self.context.quote()
            return True
        if _LEFT_RUNNING.search(line):
            times = _TIME.findall(line) or _SYSLOG_TIME.findall(line)
            stopped = moment(times[-1]) if times else None
            self.context.observe(LogSign.AGENT_STOPPED, stopped or self._untimed())
            self.context.forms["systemd log"] = None
            return True
        found = _MODULE.search(line)
        if not found:
            return bool(_ANY_RECORD.search(line))
        prefix = line[: found.start()]
        times = _TIME.findall(prefix) or _SYSLOG_TIME.findall(prefix)
        when = moment(times[-1]) if times else None
        if not when and "alloc" not in found[2]:
            return False
        self.context.forms["agent log"] = None
        if times and len(before := prefix.rpartition(times[-1])[0].strip()) > 1:
            prefix = before
        self._entry(found[1], found[2], when or self._untimed(), prefix)
        return True

    def take_json(self, record: Keys, prefix: str = "") -> None:
        if event_log.VERSION_KEY in record:
            event_log.check_version(record, f"{self.context.file}:{self.context.line}")
        self.context.forms["JSON log"] = None
        message, stamp = str(record.get("@message")).strip(), str(record.get("@timestamp"))
        if message.startswith(_BANNER_VERSION):
            self.context.version(message.removeprefix(_BANNER_VERSION))
        elif message in MESSAGES:
            when = iso_moment(stamp) or self._untimed()
            self._record(str(record.get("@module", "")), message, record, when, prefix)
        elif _ID.fullmatch(alloc := str(record.get("alloc_id", ""))) and (
            dated := iso_moment(stamp)
        ):
            self._mention(alloc, dated, prefix)

    def _untimed(self) -> Moment:
        return Moment(self.context.line, ClockKind.NONE, COARSE)

    def _entry(self, module: str, rest: str, when: Moment, prefix: str) -> None:
        message, _, tail = rest.partition(":")
        if (message := message.rstrip()) in MESSAGES:
            keys = {name: quoted or bare for name, quoted, bare in _KEY.findall(tail)}
            if "\\" in tail:
                keys = {name: value.replace('\\"', '"') for name, value in keys.items()}
            if tail.count('"') == 1 and not self.in_bulk and message == known.TASK_EVENT:
                self.context.damaged("the line is cut short")
            self._record(module, message, keys, when, prefix)
        elif not module.startswith("client"):
            self._mention("", when, prefix)
        elif old := known.from_prose(rest):
            self._record(module, *old, when, prefix)
        else:
            self._mention(found[1] if (found := _MENTION.search(tail)) else "", when, prefix)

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
        host = host_of(prefix) if prefix and not prefix.isspace() else ""
        source = self.context.source(host, when.clock, when.resolution)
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
        if not meaning:
            return
        what, text = meaning
        if what in known.OF_THE_NODE:
            if module == "client" or message == known.AGENT_START:
                self._of_the_node(what, keys, when.time, source)
            return
        alloc, task = _names(keys)
        if what in known.OF_THE_ALLOCATION:
            task = ""
        elif not task:
            return
        if _ID.fullmatch(alloc):
            self._mentioned.add(alloc)
            self.has_task_events |= message == known.TASK_EVENT and "failed" in keys
            self.context.log(what, when.time, source, alloc, task, text)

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
        if self.in_bulk and self._rising > 3:
            # Of a rising run, only its start and its last two say anything.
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


def _names(keys: Keys) -> tuple[str, str]:
    alloc, task = keys.get("alloc_id"), keys.get("task") or keys.get("task_name")
    if not (alloc and task) and str(keys.get("task_id")).count("/") == 2:
        alloc, task, _ = str(keys["task_id"]).split("/")
    return str(alloc or ""), str(task or "")[:128]


def _count(value: object) -> int | None:
    text = str(value)
    return int(text) if text.isdecimal() and len(text) < 20 else None
