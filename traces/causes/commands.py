"""The commands that a report suggests, with the names that the evidence gives."""

import shlex
import tomllib
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ..conformance.findings import shown_name
from ..histories.history import History
from ..readers.patterns import lazy

_ID = lazy(r"[0-9a-f][0-9a-f-]{1,35}")
_CONTAINERS = ("docker", "podman")


class NextCommand(NamedTuple):
    line: str
    purpose: str


class Target(NamedTuple):
    """What an explanation or a command is about. A name that is not known is empty."""

    alloc: str = ""
    task: str = ""
    job: str = ""
    group: str = ""
    node: str = ""
    driver: str = ""
    noun: str = "task"
    has: frozenset[str] = frozenset()  # the commands whose output the evidence already holds


@cache
def catalogue() -> dict[str, NextCommand]:
    table = tomllib.loads(Path(__file__).with_name("commands.toml").read_text("utf-8"))
    return {name: NextCommand(**fields) for name, fields in table.items()}


def target(history: History) -> Target:
    drivers = {task.known.facts.driver for task in history.tasks}
    return Target(
        shown_name(history.alloc),
        job=next((shot.job for shot in history.snapshots if shot.job), ""),
        driver=drivers.pop() or "" if len(drivers) == 1 else "",
        noun="allocation",
        has=frozenset(_held(history)),
    )


def of_task(allocation: Target, name: str, driver: str | None = None) -> Target:
    return allocation._replace(task=shown_name(name), driver=driver or "", noun="task")


def commands(names: Iterable[str], about: Target) -> list[NextCommand]:
    """Those that would add to the evidence. A capitalised word stands for a name it lacks."""
    alloc = about.alloc if _ID.fullmatch(about.alloc) else "ALLOC"
    words = {
        "alloc": alloc,
        "short": alloc[:8],
        "task": _word(about.task, "TASK"),
        "job": _word(about.job, "JOB"),
        "node": about.node if _ID.fullmatch(about.node) else "NODE",
        "engine": about.driver if about.driver in _CONTAINERS else "docker",
    }
    useless = {*about.has}
    if about.driver:
        useless.add("processes" if about.driver in _CONTAINERS else "containers")
    instead = {"json": "status-json"} if len(alloc) < 36 else {}  # The API needs a whole ID.
    wanted = (catalogue()[instead.get(name, name)] for name in names if name not in useless)
    return [NextCommand(line.format_map(words), purpose) for line, purpose in wanted]


def _word(name: str, placeholder: str) -> str:
    """Quoting does not stop a name from being taken for a flag, or from driving the terminal."""
    is_safe = name and name.isprintable() and not name.startswith("-")
    return shlex.quote(name) if is_safe else placeholder


def _held(history: History) -> Iterator[str]:
    shown = [(shot, record) for task in history.tasks for shot, record in task.shown]
    if any(shot.client and r.name and r.has_newest and not r.gaps for shot, r in shown):
        yield "status"
    if any(shot.index is not None for shot, _ in shown):
        yield "json"
    if any(task.is_logged for task in history.tasks):
        yield "log"
    if history.sightings:
        yield from ("processes", "containers")
