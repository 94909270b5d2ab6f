"""Phrases that the terminal and the page share."""

import re

from ...formats.phrases import counted
from ...model.invariants import Invariant
from ..conformance.findings import Cite, Finding
from ..readers.logs import LEVEL
from ..readers.times import stamp
from .result import ReplayResult

MAX_EXCERPT = 220

_UP_TO_MESSAGE = re.compile(rf".*?{LEVEL} +(?:\S+: )+?(?=[A-Za-z]+ )")
_LONG_ID = re.compile(r"\b([0-9a-f]{8})-[0-9a-f-]{27}\b")
_JSON_PREAMBLE = re.compile(r'"@(?:level|module|timestamp|caller)": ?"[^"]*",? ?')


def subject(finding: Finding) -> str:
    parts = (("allocation", finding.alloc[:8]), ("task", finding.task))
    return ", ".join(f"{kind} {name}" for kind, name in parts if name)


def rule(invariant: Invariant) -> str:
    """Its sentence, without the name of a process that only our own supervisor has."""
    return invariant.sentence.replace("the keeper", "the task's parent process")


def where(cite: Cite) -> str:
    return f"{cite.file}:{cite.line}  {stamp(cite.time, cite.clock)}".rstrip()


def excerpt(cite: Cite) -> str:
    """The part of a line that matters, with `…` for what is left out."""
    text = " ".join(cite.quote.split()) or cite.label
    if head := _UP_TO_MESSAGE.match(text):
        text = f"… {text[head.end() :]}"
    text = _LONG_ID.sub(r"\1…", _JSON_PREAMBLE.sub("", text))
    return text if len(text) <= MAX_EXCERPT else f"{text[:MAX_EXCERPT]}…"


def what_was_read(result: ReplayResult) -> str:
    versions = f", from Nomad {', '.join(result.versions)}" if result.versions else ""
    observations = counted(result.observations, "observation")
    return f"{observations} of {counted(result.allocations, 'allocation')}{versions}"
