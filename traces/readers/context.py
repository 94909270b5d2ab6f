"""What the readers of one file share: where they are in it, and where their finds go."""

import itertools
import re
import sys

from .observations import ClockKind, Evidence, InputSource, Observation
from .problems import Problems
from .quotes import Quotes
from .times import FINE, Moment

UUID = r"[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}"
VERSION = r"\d{1,3}\.\d{1,3}\.\d{1,3}(?:-(?:dev|(?:beta|rc)\.?\d{1,3}))?(?:\+ent)?"
MAX_VERSIONS = 20

_streams = itertools.count()


class ReadContext:
    def __init__(self, file: str, evidence: Evidence, quotes: Quotes) -> None:
        self.file = file
        self.evidence = evidence
        self.quotes = quotes
        self.problems = Problems(evidence, quotes)
        self.line = 0
        self.text = ""
        self.last_gap = 0  # the last line at which something is known to be missing
        self.is_filtered = False  # the command above picked some rows out of its output
        self.forms: dict[str, None] = {}
        self._streams: dict[str, int] = {}
        self._sources: dict[tuple[str, ClockKind, float, int | None], InputSource] = {}

    def quote(self) -> int:
        return self.quotes.add(self.text)

    def source(
        self,
        host: str = "",
        clock: ClockKind = ClockKind.ZONED,
        resolution: float = FINE,
        pid: int | None = None,
    ) -> InputSource:
        """The source of a host's lines, until the next `part`."""
        key = host, clock, resolution, pid
        if key not in self._sources:
            stream = self._streams.setdefault(host, next(_streams))
            self._sources[key] = InputSource(self.file, stream, clock, resolution, pid)
        return self._sources[key]

    def fresh_source(self) -> InputSource:
        return InputSource(self.file, next(_streams))

    def part(self, host: str | None = None) -> None:
        """What follows may come from another node or agent run."""
        if self._streams:
            self._streams = {h: s for h, s in self._streams.items() if host not in (None, h)}
            self._sources = {k: s for k, s in self._sources.items() if k[0] in self._streams}

    def observe(
        self, what: str, when: Moment, alloc: str = "", task: str = "", text: str = ""
    ) -> None:
        source = self.source("", when.clock, when.resolution)
        self.log(what, when.time, source, alloc, task, text)

    def log(
        self, what: str, time: float, source: InputSource, alloc: str, task: str, text: str
    ) -> None:
        # A large log repeats these few strings a million times.
        alloc, task, text = sys.intern(alloc), sys.intern(task), sys.intern(text)
        seen = Observation(what, time, source, self.line, alloc, task, text, self.quote())
        self.evidence.log.append(seen)

    def container(self, container: str, alloc: str, task: str) -> None:
        self.evidence.containers[container[:12]] = sys.intern(alloc), sys.intern(task)

    def version(self, text: str) -> None:
        versions = self.evidence.versions
        found = re.match(rf"v?({VERSION})", text)
        if found and found[1] not in versions and len(versions) < MAX_VERSIONS:
            versions.append(found[1])

    def damaged(self, why: str, line: int | None = None) -> None:
        self.last_gap = max(self.last_gap, line or self.line)
        self.evidence.damage.append(f"{self.file}:{line or self.line}: {why}")
