"""What the host shows: process lists and trees, containers, cgroups and Windows' event log."""

import re

from .context import UUID, ReadContext
from .observations import InputSource, LogSign, Sighting, Thing
from .patterns import lazy
from .times import DATED, SYSLOG, Moment, duration, moment

MAX_COMMAND = 400

_NAME = r"[\w.-]{1,128}"
_CONTAINER_NAME = rf"(?:(?P<task>{_NAME})-|nomad_init_)(?P<alloc>{UUID})"
"""A task's container, or the pause container that holds the network of an allocation."""

_CONTAINER = lazy(rf"(?<![^\s|,/]){_CONTAINER_NAME}(?![^\s|,])")
_CONTAINER_ID = lazy(r"[|\s]*([0-9a-f]{12,64})\s")
_CONTAINER_STATUS = lazy(
    r"(?<![^\s|])(?:(?P<up>Up(?: \d| About| Less|  |\t)|RUNNING\b)"
    r"|(?:Exited \(-?\d+\)|Dead\b|STOPPED\b)(?: (?P<age>.{1,30}? ago))?)"
)
_UUID = lazy(UUID)
_CONTAINER_EVENT = lazy(
    rf"(?P<time>{DATED})(?: m=\S+)? container (?P<action>kill|die|died) (?P<id>\w*).*"
    rf"[( ]name=(?P<task>{_NAME})-(?P<alloc>{UUID})(?:.*?signal=(?P<signal>\w+))?"
)
_ENDED_BY = lazy(
    r"The process '(?P<victim>[^']+)' was terminated by the process '[^']*nomad[^'\\]*'", re.I
)
_TIME = lazy(DATED)
_CGROUP = lazy(rf"(?:\S*/)?(?P<alloc>{UUID})\.(?P<task>{_NAME}?)(?:\.scope)?/?$")
_ALLOC_PATH = lazy(rf"[/\\](?P<alloc>{UUID})[/\\]+(?P<task>{_NAME})[/\\]")
_TREE = lazy(r"(?P<indent>[\s│├└─|`+\\_-]*)\((?P<pid>\d{1,8})\) +(?P<command>\S.*)")
_PS_HEADER = lazy(r"(?=.*\bPID\b)[A-Z%\s]+\b(?:CMD|COMMAND|ARGS)$")
_PS_ROW = lazy(
    r"(?:[a-zA-Z_][\w.+-]* +)?(?P<pid>\d{1,8}) +(?P<second>\d{1,8} )?"
    r"(?P<columns>.{0,120}?)(?<![^ ])(?P<command>(?:\\_ |[/\[]|[A-Za-z]:[\\/]|\./|nomad ).*)"
)
_PS_TIME = lazy(r".*\d:\d\d(?:\.\d\d)? +(?:\d{4} +)?(?P<command>\S.*)")
_SYSLOG_TIME = lazy(SYSLOG)  # Its month and day would pass for a user and a PID.
_EXECUTOR = lazy(r"nomad\S* executor\b")
_ONLOOKER = lazy(
    r"(?:sudo )?(?:\S*/)?(?:e?grep|tail|less|more|cat|vim?|nano|watch|ls|du|find|lsof|strace)\b"
    r"|.*<defunct>|\S*nomad\S* (?:alloc|logs|fs)\b"
)
_LISTS = lazy(r"(?:sudo )?(?:(?P<containers>(?:docker|podman) (?:container )?(?:ps|ls))|ps)\b")
_FILTER = lazy(r"(?:grep(?: -[iEF])* |name=|label=\S*alloc_id=)['\"]?([\w./\[\]][\w./\[\]-]+)")


class HostReader:
    def __init__(self, context: ReadContext) -> None:
        self.context = context
        self._listing: InputSource | None = None
        self._columns: list[str] = []
        self._in_ps = False
        self._ancestors: list[tuple[int, int]] = []  # the indent and PID of each
        self._last: Sighting | None = None
        self._search: Sighting | None = None  # stands if the command prints no row
        self._time: Moment | None = None

    def command(self, text: str) -> None:
        self.close()
        if lists := _LISTS.match(text):
            self._in_ps = not lists["containers"]
            if wanted := _FILTER.search(text):
                word = re.sub(r"[\[\]]", "", wanted[1])
                alloc = word if re.fullmatch(r"[0-9a-f]{8}[0-9a-f-]*", word) else ""
                thing = Thing.PROCESS if self._in_ps else Thing.CONTAINER
                self._search = self._sighting(thing, alloc, alive=False)
                self._search.command = word

    def end_block(self) -> None:
        """A fence ends a listing, unless it only stands between a command and its output."""
        if self._last or self._ancestors or not (self._search or self._in_ps):
            self.close()

    def close(self) -> None:
        if self._search:
            self._add(self._search, "process list" if self._in_ps else "container list")
        self._listing = self._last = self._search = None
        self._columns, self._in_ps, self._ancestors = [], False, []

    def take(self, line: str, indent: int) -> bool:
        if self.take_container(line):
            pass
        elif _PS_HEADER.match(line) and not line.startswith("CONTAINER"):
            self.close()
            self._columns, self._in_ps = line.split(), True
        elif found := _TREE.fullmatch(line):
            depth = indent + len(found["indent"])
            self._process(int(found["pid"]), found["command"], depth, rooted=True)
        elif (found := _CGROUP.match(line.rpartition(" ")[2])) and len(line.split()) in (1, 9):
            self._add(self._sighting(Thing.CGROUP, found["alloc"], found["task"]), "cgroup list")
        else:
            return self._timed(line) or self._ps(line, indent) or line.startswith("CONTAINER ID")
        return True

    def stray(self, line: str) -> None:
        """A line that no reader knows: the rest of a wrapped row, or the end of the listing."""
        last = self._last
        if last and last.thing is Thing.EXECUTOR and not last.alloc and line:
            self._name(last, last.command + line)
        elif line:
            if self._search and (self._search.command in line or re.search("rror|denied", line)):
                self._search = None
            if not self._in_ps or line.endswith((".", ":")):
                self.close()

    def _timed(self, line: str) -> bool:
        if found := _CONTAINER_EVENT.match(line):
            action, alloc, task, signal = found.group("action", "alloc", "task", "signal")
            what = LogSign.CONTAINER_SIGNALLED if action == "kill" else LogSign.CONTAINER_DIED
            if when := moment(found["time"]):
                self.context.observe(what, when, alloc, task, signal or "")
            self.context.container(found["id"], alloc, task)
            self.context.forms["container events"] = None
        elif found := _ENDED_BY.search(line):
            times = _TIME.findall(line[: found.start()])
            if when := moment(times[-1]) if times else self._time:
                self.context.observe(LogSign.OTHER_KILLED, when, text=found["victim"][:MAX_COMMAND])
                self.context.forms["Windows event"] = None
        else:
            # Event Viewer can put the time on a line of its own, above the text.
            if len(line) < 60 and (found := _TIME.search(line)):
                self._time = moment(found[0])
            return False
        return True

    def take_container(self, line: str) -> bool:
        """A row of `docker ps`, `podman ps` or `ctr tasks ls`, whatever its columns."""
        status = _CONTAINER_STATUS.search(line) if _UUID.search(line) else None
        if not status or not (name := _CONTAINER.search(line)):
            return False
        alloc, task = name["alloc"], name["task"] or ""
        sighting = self._sighting(Thing.CONTAINER, alloc, task, alive=bool(status["up"]))
        sighting.gone_for = duration(status["age"] or "")
        if found := _CONTAINER_ID.match(line):
            self.context.container(found[1], alloc, task)
        self._search = None
        self._add(sighting, "container list")
        return True

    def _ps(self, line: str, indent: int) -> bool:
        if _SYSLOG_TIME.match(line):
            return False
        timed = _PS_TIME.match(line[:200])
        row = _PS_ROW.match(line) or (_PS_ROW.match(f"{line} /") if timed else None)
        if not row or not (self._in_ps or timed or _ALLOC_PATH.search(line)):
            return False
        at = row.start("command")
        if timed and timed.start("command") < at:
            at = timed.start("command")
        command = line[at:].lstrip("\\_| ")
        if not (self._in_ps or self._listing or "nomad" in command or _ALLOC_PATH.search(command)):
            return False
        # `ps -ef` has a user, then PID and PPID; `ps aux` has a fraction in that place.
        has_parent = "PPID" in self._columns or (not self._columns and bool(row["second"]))
        parent = int(row["second"]) if has_parent and row["second"] else None
        pid = int(row["pid"])
        if parent is not None and self._columns[:2] == ["PPID", "PID"]:
            pid, parent = parent, pid
        self._process(pid, command, line[: len(line) - len(command)].count("\\_") and at + indent)
        if self._last and parent is not None:
            self._last.parent = parent
        return True

    def _process(self, pid: int, command: str, depth: int, rooted: bool = False) -> None:
        while self._ancestors and self._ancestors[-1][0] >= depth:
            self._ancestors.pop()
        parent = self._ancestors[-1][1] if self._ancestors else 1 if rooted else None
        self._ancestors.append((depth, pid))
        self._last = None
        if not _ONLOOKER.match(command):
            thing = Thing.EXECUTOR if _EXECUTOR.search(command) else Thing.PROCESS
            self._search, self._last = None, self._sighting(thing, "")
            self._last.pid, self._last.parent = pid, parent
            self._name(self._last, command)
            self._add(self._last, "process list")

    def _name(self, sighting: Sighting, command: str) -> None:
        sighting.command = command[:MAX_COMMAND]
        if (found := _ALLOC_PATH.search(command)) and found["task"] != "alloc":
            sighting.alloc, sighting.task = found["alloc"], found["task"]

    def _sighting(self, thing: Thing, alloc: str, task: str = "", alive: bool = True) -> Sighting:
        listing = self._listing = self._listing or self.context.fresh_source()
        line, quote = self.context.line, self.context.quote()
        return Sighting(listing, line, thing, alloc, task, alive, quote=quote)

    def _add(self, sighting: Sighting, form: str) -> None:
        self.context.evidence.sightings.append(sighting)
        self.context.forms[form] = None
