"""`allocward check`: every interleaving within a scope's bounds."""

import argparse
import json
import os
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..formats.errors import InputError
from ..model.invariants import Invariant
from ..properties.job_placements import placements_of_file
from ..properties.play import play
from ..properties.reports import story
from ..properties.search.check import Search, Searches, check
from ..properties.search.coverage import SearchCoverage, coverage
from ..properties.search.explore import Limits
from ..properties.search.job_scopes import JOB_CUTS, configurations_of
from ..properties.search.scopes import SCOPES
from . import check_endings, exits, stories
from .arguments import positive
from .defect_option import machine_for
from .progress import progress
from .terminal import Terminal, put

BYTES_A_STATE = 2500
MAX_JOBS = 8


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--scope",
        choices=SCOPES,
        help="small takes seconds, default some minutes, large much longer; unbounded has "
        "one task under any number of faults",
    )
    parser.add_argument("--job", metavar="FILE", help="search the shape of this job file")
    parser.add_argument(
        "--waive",
        action="append",
        choices=list(map(str, Invariant)),
        default=[],
        metavar="INVARIANT",
        help="leave this one out of the verdict; the result says so",
    )
    stories.add_options(parser)
    parser.add_argument(
        "--time-limit", type=positive, metavar="SECONDS", help="give up as inconclusive after this"
    )
    parser.add_argument(
        "--max-states",
        type=positive,
        metavar="N",
        help="likewise, in any one configuration (default: as many as fit in memory)",
    )
    parser.add_argument(
        "--jobs",
        type=positive,
        default=min(os.cpu_count() or 1, MAX_JOBS),
        metavar="N",
        help="configurations to search side by side (default: %(default)s)",
    )
    check_endings.add_options(parser)


def run(args: argparse.Namespace) -> int:
    args.waive = sorted(set(args.waive))
    if args.endings is not None:
        if args.scope or args.job is not None:
            raise InputError("--endings goes on from a scenario, so it takes no --scope or --job")
        return check_endings.run(args)
    if args.exits or args.fault:
        raise InputError("--exits and --fault go with --endings")
    args.scope, machine = args.scope or "default", machine_for(args.defect)
    configurations = SCOPES[args.scope]
    if args.job is not None:
        configurations = configurations_of(placements_of_file(args.job), args.scope)
    with progress(f"searching scope {args.scope}") as say:
        result = check(
            configurations,
            machine,
            limits=Limits(args.time_limit, args.max_states or _states_that_fit(args.jobs)),
            jobs=args.jobs,
            on_progress=lambda done, states, edges: say(
                f"{done} of {len(configurations)} configurations done; "
                f"{states:,} states, {edges:,} edges"
            ),
        )
    waive = stories.waiving(args.waive)
    broken, covered = result.counterexamples, coverage(result, machine)
    runs = {name: play(broken[name], machine, waive) for name in broken if name not in args.waive}
    found = stories.Counterexamples(runs, args.save_dir, args.defect or "sound")
    if args.json:
        print(json.dumps(_as_json(args, result, covered, found)))
    else:
        _show(args, result, covered, found)
    if found.runs:
        return exits.VIOLATED
    return exits.HOLDS if result.complete else exits.INCONCLUSIVE


def _states_that_fit(jobs: int) -> int | None:
    try:
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    except (AttributeError, ValueError):  # Windows
        return None
    return memory * 3 // 4 // jobs // BYTES_A_STATE


def _as_json(
    args: argparse.Namespace,
    result: Searches,
    covered: SearchCoverage,
    found: stories.Counterexamples,
) -> Any:
    return {
        "scope": args.scope,
        "job": args.job,
        "waived": args.waive,
        "complete": result.complete,
        "states": result.states,
        "edges": result.edges,
        "configurations": [
            {
                "name": search.configuration.name,
                "bounds": search.configuration.bounds,
                "complete": search.cut_short is None,
                "cut_short": search.cut_short,
                "states": search.states,
                "edges": search.edges,
                "seconds": round(search.seconds, 2),
            }
            for search in result.searches
        ],
        "coverage": covered._asdict(),
        "violations": found.to_json(),
    }


def _show(
    args: argparse.Namespace,
    result: Searches,
    covered: SearchCoverage,
    found: stories.Counterexamples,
) -> None:
    console = Terminal(highlight=False)
    of_job = " of the job" * (args.job is not None)
    size = f"scope {args.scope}{of_job}, {result.states:,} states, {result.edges:,} edges"
    if found.runs:
        put(console, f"Violated: {', '.join(found.runs)} ({size}).", style="bold red")
    elif result.complete:
        but = story.describe_exception(args.waive)
        put(console, f"All invariants hold{but} ({size}).", style="bold green")
    else:
        put(console, f"Inconclusive: the search was cut short ({size}).", style="bold yellow")
    for name in args.waive:
        scenario = result.counterexamples.get(name)
        put(console, story.describe_waiver(name, len(scenario.steps) if scenario else 0))
    _show_bounds(console, result)
    for line in (*[JOB_CUTS] * bool(args.job), *covered.sentences()):
        put(console, line)
    found.show(console, args.defect)


def _show_bounds(console: Console, result: Searches) -> None:
    table = Table(box=None, pad_edge=False)
    table.add_column("Configuration", no_wrap=True)
    table.add_column("States", justify="right", no_wrap=True)
    table.add_column("Bounds")
    for search in result.searches:
        table.add_row(search.configuration.name, f"{search.states:,}", _bounds(search))
    console.print()
    put(console, table)
    put(console, "Exits, a stop, collection and the passing of time are not bounded.")


def _bounds(search: Search) -> Text:
    text = Text(search.configuration.bounds)
    if search.cut_short:
        text.append(f". Not finished: {search.cut_short}.", "yellow")
    return text
