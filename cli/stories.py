"""Showing and saving counterexamples, for `simulate` and `check`."""

import argparse
import shlex
import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from ..formats.errors import InputError
from ..model.invariants import Invariant
from ..properties.reports import story
from ..properties.reports.first_cause import causes_first, first_causes
from ..properties.reports.recorder import Recording, SetUp, untested
from ..properties.scenario import Scenario, step_json
from ..properties.steps import FAULT_NAMES
from ..properties.worlds.simulated.state import WorldState
from .defect_option import add_defect

SAVE_DIR = "allocward-scenarios"


def add_options(parser: argparse.ArgumentParser) -> None:
    add_defect(parser)
    parser.add_argument(
        "--save-dir",
        type=Path,
        default=Path(SAVE_DIR),
        metavar="DIR",
        help="where counterexamples are saved (default: %(default)s)",
    )
    parser.add_argument("--json", action="store_true", help="write one JSON object")


def waiving(invariants: Sequence[str]) -> SetUp:
    def waive(world: WorldState) -> None:
        world.waived = frozenset(invariants)

    return waive


def save(scenario: Scenario, folder: Path, name: str) -> Path:
    """Never over a different scenario."""
    text = scenario.to_json()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        path = unused(folder, name, ".json", text.encode())
        path.write_bytes(text.encode())
    except OSError as error:
        raise InputError(
            f"cannot save the counterexample in {folder}: {error.strerror}; choose another "
            "folder with --save-dir"
        ) from error
    return path


def unused(folder: Path, name: str, suffix: str, content: bytes) -> Path:
    """A path at which there is no file, or one with this very content."""
    path, number = folder / f"{name}{suffix}", 1
    while path.exists() and path.read_bytes() != content:
        number += 1
        path = folder / f"{name}-{number}{suffix}"
    return path


def counts_json(
    steps: int, faults: Counter[str], hazards: Counter[str], notes: Sequence[str]
) -> dict[str, Any]:
    return {
        "steps": steps,
        "faults": {name: faults[name] for name in FAULT_NAMES},
        "hazards": {str(invariant): hazards[invariant] for invariant in Invariant},
        "untested": untested(hazards),
        "notes": list(notes),
    }


def violation_json(invariant: str, run: Recording, path: Path) -> dict[str, Any]:
    first = next((v for v in run.violations if v.invariant == invariant), None)
    steps = run.scenario.steps
    return {
        "invariant": str(invariant),
        "alloc": first and first.alloc,
        "message": first and first.message,
        "steps": [step_json(step) | {"text": story.describe_step(step)} for step in steps],
        "loop_from": run.scenario.loop_from,
        "scenario": str(path),
    }


class Counterexamples:
    """A run for each broken invariant. Each is saved, and the first causes are told in full."""

    def __init__(self, runs: Mapping[str, Recording], folder: Path, subject: str) -> None:
        self.runs = {name: runs[name] for name in causes_first(runs)}
        self._paths = {
            name: save(run.scenario, folder, f"{subject}.{name}") for name, run in runs.items()
        }

    def to_json(self) -> list[dict[str, Any]]:
        return [violation_json(name, run, self._paths[name]) for name, run in self.runs.items()]

    def show(self, console: Console, defect: str | None, where: Sequence[str] = ()) -> None:
        """`where` holds the flags of `simulate` that choose the world."""
        flags = [*where, *(["--defect", defect] if defect else []), "--scenario"]
        for cause, later in first_causes(self.runs).items():
            console.print()
            show_story(console, self.runs[cause], cause, alone=True)
            again = shlex.join([*flags, str(self._paths[cause])])
            lines = [f"  Run it again: allocward simulate {again}"]
            if later:
                lines.append("  Broken with it or after it, and saved too:")
                lines += (f"    {name}: {self._paths[name]}" for name in later)
            console.print(Text("\n".join(lines)), soft_wrap=True)


def show_story(console: Console, run: Recording, first: str | None, *, alone: bool = False) -> None:
    """It leads with the invariant `first`. With `alone`, it leaves the others out."""
    if first:
        console.print(Text(f"{first} is broken.", "bold red"))
    if first and first in tuple(Invariant):
        hanging(console, "  ", Invariant(first).sentence, "italic")
    for placement in run.scenario.placements:
        hanging(console, "  ", story.describe_placement(placement))
    for told in story.tell(run, first if alone else None):
        if told.routine or not told.result.taken or not (told.number or told.violations):
            continue
        hanging(console, f"{told.label:>5} ", told.sentence)
        for consequence in told.consequences:
            hanging(console, " " * 8, consequence, "dim")
        for violation in told.violations:
            hanging(console, "      ! ", f"{violation.invariant}: {violation.message}", "red")
    if not alone and (later := run.broken[1:]):
        hanging(console, "  ", story.describe_later(later))


def hanging(console: Console, lead: str, text: str, style: str = "") -> None:
    """Wrap `text` beside `lead`, with no spaces at the ends of lines."""
    width = max(console.width, len(lead) + 20)
    indent = " " * len(lead)
    lines = textwrap.fill(
        text, width, initial_indent=lead, subsequent_indent=indent, break_on_hyphens=False
    )
    console.print(Text(lines, style), soft_wrap=True)
