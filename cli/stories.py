"""Showing and saving counterexamples, for `simulate`, `check` and `verify`."""

import argparse
import shlex
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from ..formats.errors import InputError
from ..model.invariants import Invariant
from ..model.machine import SOUND, Machine
from ..properties.defects import DEFECTS
from ..properties.play import RunResult
from ..properties.reports import story
from ..properties.scenario import Scenario, step_json

SAVE_DIR = "allocward-scenarios"


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--defect",
        choices=DEFECTS,
        metavar="NAME",
        help=f"put one of Nomad's bugs back: {', '.join(DEFECTS)}",
    )
    parser.add_argument(
        "--save-dir",
        type=Path,
        default=Path(SAVE_DIR),
        metavar="DIR",
        help="where counterexamples are saved (default: %(default)s)",
    )
    parser.add_argument("--json", action="store_true", help="write one JSON object")


def machine_for(defect: str | None) -> Machine:
    return DEFECTS[defect].machine if defect else SOUND


def save(scenario: Scenario, folder: Path, name: str) -> Path:
    """Never over a different scenario."""
    text = scenario.to_json()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        path, number = folder / f"{name}.json", 1
        while path.exists() and path.read_bytes() != text.encode():
            number += 1
            path = folder / f"{name}-{number}.json"
        path.write_bytes(text.encode())
    except OSError as error:
        raise InputError(
            f"cannot save the counterexample in {folder}: {error.strerror}; choose another "
            "folder with --save-dir"
        ) from error
    return path


def violation_json(invariant: str, result: RunResult, path: Path) -> dict[str, Any]:
    first = next((v for v in result.violations if v.invariant == invariant), None)
    scenario = result.scenario
    return {
        "invariant": str(invariant),
        "alloc": first and first.alloc,
        "message": first and first.message,
        "steps": [step_json(step) | {"text": story.describe_step(step)} for step in scenario.steps],
        "loop_from": scenario.loop_from,
        "scenario": str(path),
    }


def show_counterexample(
    console: Console,
    invariant: str,
    result: RunResult,
    path: Path,
    *,
    defect: str | None,
    where: Sequence[str] = (),
) -> None:
    """`where` holds the flags of `simulate` that choose the world."""
    console.print(Text(f"\n{invariant} is broken.", "bold red"))
    if invariant in tuple(Invariant):
        hanging(console, "  ", Invariant(invariant).sentence, "italic")
    show_story(console, result, only=invariant)
    flags = [*where, *(["--defect", defect] if defect else []), "--scenario", str(path)]
    console.print(Text(f"  Run it again: allocward simulate {shlex.join(flags)}"), soft_wrap=True)


def show_story(console: Console, result: RunResult, only: str | None = None) -> None:
    """With `only`, violations of other invariants are left out."""
    for placement in result.scenario.placements:
        hanging(console, "  ", story.describe_placement(placement))
    for paragraph in story.tell(result):
        wrongs = [v for v in paragraph.violations if only in (None, v.invariant)]
        if paragraph.routine or not paragraph.taken or not (paragraph.number or wrongs):
            continue
        hanging(console, f"{paragraph.label:>5} ", paragraph.sentence)
        for consequence in paragraph.consequences:
            hanging(console, " " * 8, consequence, "dim")
        for wrong in wrongs:
            hanging(console, "      ! ", f"{wrong.invariant}: {wrong.message}", "red")


def hanging(console: Console, lead: str, text: str, style: str = "") -> None:
    """Wrap `text` beside `lead`, with no spaces at the ends of lines."""
    width = max(console.width, len(lead) + 20)
    indent = " " * len(lead)
    lines = textwrap.fill(
        text, width, initial_indent=lead, subsequent_indent=indent, break_on_hyphens=False
    )
    console.print(Text(lines, style), soft_wrap=True)
