"""Replay of a live event stream: each allocation is checked afresh whenever it changes."""

import json
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from ..model.machine import SOUND, Machine
from .conformance.kinds import Signature
from .conformance.tolerances import GRACE
from .histories.history import ENDED
from .readers.inputs import json_document
from .readers.json_values import pare
from .readers.quotes import Quotes
from .replay import check, observe, quote_lines
from .signatures.known_bugs import MatchedFinding

MAX_ALLOCATIONS = 10_000
"""Beyond this, the one that has been quiet for longest is forgotten."""

MAX_COPIES = 4
SOURCE = "event stream"


@dataclass
class _WatchedAlloc:
    copies: list[tuple[int, str]] = field(default_factory=list)  # ModifyIndex and JSON, in order
    job: str | None = None  # a copy that holds the job; None until it has been asked for
    reported: set[tuple[Signature, str]] = field(default_factory=set)


class Watcher:
    """Takes the stream's frames, and gives each finding once. A line stands for a ModifyIndex."""

    def __init__(
        self, fetch: Callable[[str], Any], limit: int = MAX_ALLOCATIONS, machine: Machine = SOUND
    ) -> None:
        self.index = 0  # from which to resume
        self._fetch, self._limit, self._machine = fetch, limit, machine
        self._watched: OrderedDict[str, _WatchedAlloc] = OrderedDict()
        self._stopping: dict[str, float] = {}  # when each was last heard of
        self._reviewed = 0.0

    def __len__(self) -> int:
        return len(self._watched)

    def take(self, frame: Any, now: float) -> Iterator[MatchedFinding]:
        """`now` is by any steady clock."""
        events = frame.get("Events") if type(frame) is dict else None
        for event in events if type(events) is list else ():
            payload = event.get("Payload") if type(event) is dict else None
            if type(payload) is dict and (alloc := self._keep(payload.get("Allocation"), now)):
                yield from self._check(alloc, now)
        if events and type(frame.get("Index")) is int:
            self.index = frame["Index"]
        if now - self._reviewed > GRACE:
            self._reviewed = now
            yield from self._review(now)

    def _review(self, now: float) -> Iterator[MatchedFinding]:
        """A stuck stop sends nothing. Its end may also have been missed, so ask first."""
        for alloc in [alloc for alloc, heard in self._stopping.items() if now - heard > GRACE]:
            if (copy := self._fetch(alloc)) is None:
                self._stopping.pop(alloc, None)
            else:
                self._keep(copy, now)
                yield from self._check(alloc, now)

    def _keep(self, value: Any, now: float) -> str | None:
        """Store a copy, and return its ID if it is news. A resumed stream repeats itself."""
        copy = pare(value)
        alloc, index = copy.get("ID"), copy.get("ModifyIndex")
        if type(alloc) is not str or type(index) is not int:
            return None
        watched = self._watched.setdefault(alloc, _WatchedAlloc())
        self._watched.move_to_end(alloc)
        if watched.copies and index <= watched.copies[-1][0]:
            return None
        watched.copies = [*watched.copies, (index, json.dumps(copy))][-MAX_COPIES:]
        self._stopping.pop(alloc, None)
        if copy.get("DesiredStatus") != "run" and copy.get("ClientStatus") not in (*ENDED, "lost"):
            self._stopping[alloc] = now
        if len(self._watched) > self._limit:
            self._stopping.pop(self._watched.popitem(last=False)[0], None)
        return alloc

    def _check(self, alloc: str, now: float) -> Iterator[MatchedFinding]:
        watched = self._watched[alloc]
        newest = watched.copies[-1][1]
        # The stream leaves the job out, and only a stop or a restart is held against it.
        if watched.job is None and ('"Killing"' in newest or '"Restart' in newest):
            full = pare(self._fetch(alloc))
            parts = {key: full[key] for key in ("ID", "TaskGroup", "Job") if key in full}
            watched.job = json.dumps(parts | {"TaskStates": None})
        lines = [*watched.copies, (watched.copies[-1][0], watched.job or "")]
        with closing(Quotes()) as quotes:
            document = json_document(SOURCE, (line for _, line in lines))
            evidence, _, _ = observe([document], quotes)
            if alloc in self._stopping:
                latest = evidence.snapshots[len(watched.copies) - 1]
                latest.modified_ago = now - self._stopping[alloc]
            result = check(evidence, self._machine)
            quote_lines(result, quotes)
        for finding in result.findings:
            if (key := (finding.signature, finding.task)) not in watched.reported:
                watched.reported.add(key)
                for cite in finding.evidence:
                    cite.line = lines[cite.line - 1][0]
                yield finding
