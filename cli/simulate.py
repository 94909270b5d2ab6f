"""`allocward simulate`: random attacks by Hypothesis, or one saved scenario."""

import argparse
import json
import logging
import random
import shlex
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..properties.arena import OpenArena, simulated
from ..properties.judging.hazards import HAZARDS
from ..properties.play import play
from ..properties.scenario import load_scenario
from ..properties.simulate import Campaign, simulate
from ..properties.steps import FAULT_NAMES
from . import exits, stories
from .progress import progress

DEFAULT_EXAMPLES = 1000


def configure(parser: argparse.ArgumentParser) -> None:
    stories.add_options(parser)
    parser.add_argument("--seed", type=int, metavar="N", help="default: a random one, printed")
    parser.add_argument(
        "--examples", type=_positive, metavar="N", help=f"runs (default: {DEFAULT_EXAMPLES})"
    )
    parser.add_argument("--scenario", type=Path, metavar="FILE", help="run this one scenario")


def run(args: argparse.Namespace) -> int:
    # The agent would log every simulated full disk.
    logging.getLogger("allocward").setLevel(logging.CRITICAL)
    open_arena = simulated(stories.machine_for(args.defect))
    return _run_scenario(args, open_arena) if args.scenario else _run_campaign(args, open_arena)


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _run_scenario(args: argparse.Namespace, open_arena: OpenArena) -> int:
    performance = play(load_scenario(args.scenario), open_arena)
    broken = list(dict.fromkeys(violation.invariant for violation in performance.violations))
    skipped = [n for n, scene in enumerate(performance.scenes, 1) if not scene.taken]
    taken = len(performance.scenario.steps) - len(skipped)
    if args.json:
        violations = [stories.violation_json(name, performance, args.scenario) for name in broken]
        counts = _counts(taken, performance.faults, performance.hazards)
        print(json.dumps(counts | {"skipped": skipped, "violations": violations}))
        return exits.VIOLATED if broken else exits.HOLDS
    console = Console(highlight=False)
    if broken:
        console.print(f"Violated: {', '.join(broken)}.", style="bold red")
    else:
        console.print(f"All invariants hold over {taken} steps.", style="bold green")
    stories.show_story(console, performance)
    if skipped:
        console.print(f"Not possible here, and passed over: step {', '.join(map(str, skipped))}.")
    return exits.VIOLATED if broken else exits.HOLDS


def _run_campaign(args: argparse.Namespace, open_arena: OpenArena) -> int:
    seed = random.randrange(1 << 32) if args.seed is None else args.seed
    examples = args.examples or DEFAULT_EXAMPLES
    with progress("simulating") as say:
        campaign = simulate(
            open_arena,
            seed=seed,
            examples=examples,
            on_run=lambda so_far: say(f"run {so_far.runs} of {examples}, {so_far.steps:,} steps"),
        )
    paths = {
        name: stories.save(found.scenario, args.save_dir, f"{args.defect or 'sound'}.{name}")
        for name, found in campaign.counterexamples.items()
    }
    if args.json:
        violations = [
            stories.violation_json(name, found, paths[name])
            for name, found in campaign.counterexamples.items()
        ]
        counts = _counts(campaign.steps, campaign.faults, campaign.hazards)
        print(json.dumps(counts | {"seed": seed, "runs": campaign.runs, "violations": violations}))
    else:
        _show_campaign(args, campaign, paths)
    return exits.VIOLATED if campaign.failures else exits.HOLDS


def _counts(steps: int, faults: Counter[str], hazards: Counter[str]) -> dict[str, Any]:
    return {
        "steps": steps,
        "faults": {name: faults[name] for name in FAULT_NAMES},
        "hazards": {str(invariant): hazards[invariant] for invariant in HAZARDS},
    }


def _show_campaign(args: argparse.Namespace, campaign: Campaign, paths: Mapping[str, Path]) -> None:
    console = Console(highlight=False)
    size = f"{campaign.runs:,} runs, {campaign.steps:,} steps, seed {campaign.seed}"
    if campaign.failures:
        console.print(f"Violated: {', '.join(campaign.failures)} ({size}).", style="bold red")
    else:
        console.print(f"All invariants hold ({size}).", style="bold green")
    console.print("\nFaults fired", style="bold")
    console.print(", ".join(f"{name} {campaign.faults[name]:,}" for name in FAULT_NAMES))
    console.print("\nHazards reached", style="bold")
    hazards = Table.grid(padding=(0, 2))
    hazards.add_column(justify="right")
    for invariant, hazard in HAZARDS.items():
        hazards.add_row(f"{campaign.hazards[invariant]:,}", str(invariant), hazard)
    console.print(hazards)
    for name, found in campaign.counterexamples.items():
        stories.show_heading(console, name)
        stories.show_story(console, found, only=name)
        again = ["allocward", "simulate", *_choices(args), "--scenario", str(paths[name])]
        console.print(Text(f"  Run it again: {shlex.join(again)}"), soft_wrap=True)


def _choices(args: argparse.Namespace) -> list[str]:
    return ["--defect", args.defect] if args.defect else []
