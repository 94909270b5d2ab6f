"""The one folder that a subject's failure leaves."""

import itertools
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path
from urllib.parse import quote

from ...model.invariants import facts as f
from ..steps import Do
from . import story
from .recorder import Recording
from .timeline import BLUE, GREY, SHOWN, Cell, timeline

ARTIFACTS = "allocward-artifacts"
SCENARIO, SCRIPT = "scenario.json", "run-again.sh"

_FROM_OUTSIDE = {
    Do.CRASH_KEEPER: "The keeper is each parent of a task, other than the agent.",
    Do.SETTLE: "Steps that only let things settle are not shown.",
    Do.STALE_READ: "The agent is started anew for each stale read.",
    Do.LEAVE_CHILD: "A task's child stays in its process group, and only SIGKILL ends it.",
}
_IS_UP_AFTER = {Do.START_AGENT: True, Do.STALE_READ: True, Do.CRASH_AGENT: False, Do.REBOOT: False}
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width">
<title>{title}</title>
<body style="font: 15px Helvetica, Arial, sans-serif; background: #fff; color: #1f2328">
<div style="overflow-x: auto">{picture}</div>
<ul>{links}</ul>
</html>
"""


def new_folder(parent: Path, name: str) -> Path:
    """Never one that is there already."""
    parent.mkdir(parents=True, exist_ok=True)
    for folder in (parent / f"{name}{f'-{n}' * (n > 1)}" for n in itertools.count(1)):
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        return folder
    raise AssertionError


def as_text(recording: Recording, title: str, about: str | None) -> str:
    return story.as_text(title, _notes(recording), _told(recording, about))


def _told(recording: Recording, about: str | None) -> list[story.Paragraph]:
    """A run that was cut short ends at the step that was given up."""
    told = story.shown(recording, about)
    if about or not recording.cut_short:
        return told
    last = max(
        (at for at, each in enumerate(told, 1) if each.number and each.result.taken), default=0
    )
    sentence = f"{told[last].sentence} Here the run was given up."
    given_up = told[last]._replace(sentence=sentence, result=told[last].result._replace(taken=True))
    return [*told[:last], given_up]


def fill(
    folder: Path, recording: Recording, title: str, about: str | None, command: str | None
) -> None:
    """`command` puts the subject on the rig, and is None if there is no such command."""
    told, notes = _told(recording, about), _notes(recording)
    texts = {"story.txt": f"{story.as_text(title, notes, told)}\n"}
    texts[SCENARIO] = recording.scenario.to_json()
    if command:
        texts[SCRIPT] = (
            "#!/bin/sh\n# Run this from the directory in which the failure was found.\n"
            f'{command} --scenario "$(dirname "$0")/{SCENARIO}" "$@"\n'
        )
    files = {name: text.encode() for name, text in texts.items()}
    files |= {f"logs/{name}": content for name, content in recording.logs.items()}
    lanes = list(_lanes(recording))
    picture = timeline(title, notes, told, [lanes[(each.number or 0) - 1] for each in told])
    links = "".join(
        f'<li><a href="{quote(name, errors="surrogateescape")}">{escape(name)}</a></li>'
        for name in files
    )
    page = _PAGE.format(title=escape(title), picture=picture, links=links)
    for name, content in (files | {"timeline.html": page.encode(errors="replace")}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    if command:
        (folder / SCRIPT).chmod(0o755)


def _notes(recording: Recording) -> Sequence[str]:
    kinds = {step.do for step in recording.scenario.steps}
    notes = [story.describe_placement(each) for each in recording.scenario.placements]
    ups = [_IS_UP_AFTER[step.do] for step in recording.scenario.steps if step.do in _IS_UP_AFTER]
    notes += ["After the last step, the agent is started again."] * (ups[-1:] == [False])
    return notes + [note for do, note in _FROM_OUTSIDE.items() if do in kinds]


def _lanes(recording: Recording) -> Iterator[list[Cell]]:
    """After each step: the time, as the logs have it, and what is believed beside what is so."""
    placements = recording.scenario.placements
    is_up, copies, reports = True, Counter[tuple[str, str]](), dict[str, f.Reported]()
    for result in recording.step_results:
        if result.taken:  # The settling phase starts the agent.
            is_up = _IS_UP_AFTER.get(result.step.do, is_up) if result.step else True
        for alloc, fact in result.facts:
            if isinstance(fact, f.Started | f.Exited):
                copies[alloc, fact.task] += 1 if isinstance(fact, f.Started) else -1
            elif isinstance(fact, f.Reported):
                reports[alloc] = fact
        clock = time.strftime("%H:%M:%S", time.gmtime(result.after.seconds))
        row = [Cell("", "until, UTC", 60, clock, "none"), Cell("", "agent", 38, "up" * is_up, BLUE)]
        for each in placements:
            for at, task in enumerate(each.group.tasks):
                who, alive = f"{each.id}/{task.name}", copies[each.id, task.name]
                shown = str(reports[each.id].states[at]) if each.id in reports else ""
                row.append(Cell(who, "shown", 56, shown, SHOWN.get(shown, GREY)))
                text = f"{alive} alive" if alive > 1 else "alive" * alive
                row.append(Cell(who, "process", 50, text, BLUE))
        yield row
