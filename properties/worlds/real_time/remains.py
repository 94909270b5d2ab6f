"""What a round leaves on the disk and in its cgroup: the logs must be clean, and the rest gone."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from ....formats.history import rfc3339
from ....impl.event_files import FOLDER
from ....impl.keeper import address, journal
from ....impl.linux.cgroup_layout import Cgroup
from ....model.invariants import Invariant
from ....model.invariants.monitors import Violation
from ....traces.replay import replay_paths
from .judge import SeenStatus
from .ledger import CLEAN_REPLAY, NO_CRASH
from .targets import AGENT_LOG, DATA

KEEPER_ERRORS, EVENT_LOG = f"{DATA}/keeper/{address.ERRORS}", f"{DATA}/{FOLDER}"


def tracebacks(folder: Path) -> Iterator[Violation]:
    for name, mark in ((AGENT_LOG, "Traceback"), (KEEPER_ERRORS, "")):
        text = (folder / name).read_text(errors="replace") if (folder / name).exists() else ""
        if text and mark in text:
            lines = text[text.index(mark) :].splitlines()
            error = next((line for line in lines[1:] if not line.startswith(" ")), lines[0])
            yield Violation(NO_CRASH, "", f"{name} has a traceback: {error}")


def leftovers(folder: Path, cgroup: Cgroup) -> list[str]:
    """For when every allocation has been collected."""
    directories = (folder / DATA / "alloc").glob("*")
    cgroups = (path for own in cgroup.directories for path in Path(own).glob("*/*/"))
    records = journal.read_records(folder / DATA / "keeper" / journal.NAME)
    return [
        *(f"the directory of {path.name}" for path in directories),
        *(f"the cgroup {path.name}" for path in cgroups),
        *(f"the keeper's record of {key}" for key in records),
    ]


def event_log_faults(folder: Path, sightings: Mapping[str, SeenStatus]) -> Iterator[Violation]:
    logged = Counter(_logged_events(folder / EVENT_LOG))
    for alloc, seen in sightings.items():
        for task, state in seen.status["TaskStates"].items():
            shown = Counter((e["Type"], rfc3339(e["Time"])) for e in state["Events"])
            for (kind, when), count in shown.items():
                found = logged[alloc, task, kind, when]
                if found < count or (found > count and not seen.status["Collected"]):
                    message = f"{kind} of {task} at {when} is {found} times in the event log"
                    yield Violation(Invariant.HISTORY_APPEND_ONLY, alloc, message)
    if not logged:
        return
    replayed = replay_paths([folder / EVENT_LOG])
    for step in replayed.unexplained:
        yield Violation(CLEAN_REPLAY, step.alloc, f"replay cannot explain: {step.sentence}")
    for finding in replayed.findings:
        message = f"replay finds {finding.invariant} {finding.level}: {finding.sentence}"
        yield Violation(CLEAN_REPLAY, finding.alloc or "", message)


def _logged_events(events: Path) -> Iterator[tuple[str, str, str, str | None]]:
    for path in events.glob("*.log"):
        for line in path.read_text().split("\n")[:-1]:  # A kill can leave half a line at the end.
            if "task" in (entry := json.loads(line)):
                yield entry["alloc_id"], entry["task"], entry["type"], entry["@timestamp"]
