"""`allocward check --endings`: every distinct way in which a scenario can end."""

import argparse
import json
from pathlib import Path

from rich.text import Text

from ..formats.phrases import printable
from ..properties.play import play
from ..properties.reports import story
from ..properties.scenario import load_scenario, step_json
from ..properties.search.endings import find_endings
from ..properties.steps import FAULT_NAMES
from . import exits, stories
from .defect_option import machine_for
from .progress import progress
from .terminal import Terminal, put


def add_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("what if")
    group.add_argument(
        "--endings",
        metavar="SCENARIO",
        help="instead of a scope: list every way in which this scenario can end",
    )
    group.add_argument("--exits", action="store_true", help="tasks may also exit by themselves")
    group.add_argument(
        "--fault",
        action="append",
        choices=FAULT_NAMES,
        default=[],
        metavar="NAME",
        help="one more fault may happen, of this kind or of another that is named",
    )


def run(args: argparse.Namespace) -> int:
    scenario, machine = load_scenario(args.endings), machine_for(args.defect)
    waive = stories.waiving(args.waive)
    with progress("searching for endings"):
        found = find_endings(
            scenario,
            machine,
            waive,
            exits=args.exits,
            faults=args.fault,
            seconds=args.time_limit,
            most_states=args.max_states,
        )
    runs = [play(ending.scenario, machine, waive) for ending in found.endings]
    name, given = Path(args.endings).stem, len(scenario.steps)
    paths = [stories.save(run.scenario, args.save_dir, f"{name}.ending") for run in runs]
    told = list(zip(found.endings, runs, paths, strict=True))
    skipped = play(scenario, machine).skipped_faults
    if args.json:
        endings = [
            {
                "summary": ending.summary,
                "steps": [step_json(step) for step in ending.scenario.steps[given:]],
                "broken": run.broken,
                "scenario": str(path),
            }
            for ending, run, path in told
        ]
        result = {"complete": not found.cut_short, "states": found.states, "doubts": skipped}
        print(json.dumps(result | {"waived": args.waive, "endings": endings}))
    else:
        console = Terminal(highlight=False)
        put(console, story.describe_endings(len(runs), found.states, found.cut_short), style="bold")
        for line in (*map(story.describe_waiver, args.waive), *(f"But {s}." for s in skipped)):
            put(console, line)
        for number, (ending, run, path) in enumerate(told, 1):
            text = story.ending_text(number, ending.summary, run, given)
            console.print(Text(f"\n{text}\n  Saved as {printable(str(path))}"), soft_wrap=True)
    if any(run.broken for run in runs):
        return exits.VIOLATED
    return exits.INCONCLUSIVE if found.cut_short or skipped else exits.HOLDS
