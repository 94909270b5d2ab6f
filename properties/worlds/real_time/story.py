"""The story of a failed round: faults, commands, truth and the agent's events, in order."""

import time
from collections.abc import Mapping, Sequence

from ....formats.history import rfc3339
from ....model.invariants.monitors import Violation
from .judge import SeenStatus
from .ledger import Ledger, StoryLine

_RECENT_LINES = 300  # for a violation that names no allocation


def story(
    ledger: Ledger, sightings: Mapping[str, SeenStatus], violations: Sequence[Violation]
) -> str:
    """Of the first violation's job, from its submission on. Times are UTC, as in the logs."""
    to_unix = time.time() - time.monotonic()
    alloc = violations[0].alloc
    head = [sentence(each) for each in violations if each.alloc in (alloc, "")]
    lines = ledger.story[-_RECENT_LINES:]
    if truth := ledger.allocations.get(alloc):
        job = truth.job.name
        since = ledger.commands[job][0].sent
        lines = [line for line in ledger.story if line.at >= since and line.job in ("", job)]
        states = sightings[alloc].status["TaskStates"] if alloc in sightings else {}
        head += ["", f"Allocation {alloc} is of {job}, whose tasks are:"]
        for name, task in truth.job.tasks.items():
            head.append(f"  {task.describe()}")
            for event in states.get(name, {}).get("Events", ()):
                text = (
                    f"{alloc[:8]} {name} has the event {event['Type']}: {event['DisplayMessage']}"
                )
                lines.append(StoryLine(event["Time"] / 1e9 - to_unix, job, text))
    body = (f"{_clock(line.at + to_unix)}  {line.text}" for line in sorted(lines))
    return "\n".join((*head, "", *body, ""))


def sentence(violation: Violation) -> str:
    where = f" in allocation {violation.alloc[:8]}" if violation.alloc else ""
    return f"{violation.invariant}{where}: {violation.message}."


def _clock(unix: float) -> str:
    return (rfc3339(round(unix * 1e9)) or "")[11:24]
