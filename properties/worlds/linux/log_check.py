"""The agent's own log of a run must replay with no finding."""

import json
import uuid
from collections.abc import Iterator
from pathlib import Path

from ....model.invariants.monitors import Violation
from ....traces.replay import replay_text

CLEAN_REPLAY = "clean-replay"


def replay_findings(folder: Path) -> Iterator[Violation]:
    texts = (path.read_text() for path in sorted(folder.iterdir()))
    entries = [json.loads(line) for text in texts for line in text.splitlines()]
    # Replay knows an allocation by its UUID, and a scenario gives it a short name.
    names = {}
    for entry in entries:
        if name := entry.get("alloc_id"):
            entry["alloc_id"] = str(uuid.uuid5(uuid.NAMESPACE_OID, name))
            names[entry["alloc_id"]] = name
    result = replay_text("".join(f"{json.dumps(entry)}\n" for entry in entries), "the agent's log")
    events = sum("task" in entry for entry in entries)
    if result.observations < events:
        yield Violation(CLEAN_REPLAY, "", f"replay read {result.observations} of {events} events")
    for finding in result.findings:
        message = f"replay finds {finding.invariant} {finding.level}: {finding.sentence}"
        yield Violation(CLEAN_REPLAY, names.get(finding.alloc or "", ""), message)
