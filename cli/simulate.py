"""`allocward simulate`: random runs, or one saved scenario."""

import argparse
import json
import os
import random
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from rich.console import Console
from rich.table import Table

from ..formats.errors import InputError, require_linux
from ..model.invariants import Invariant
from ..properties.defects import DEFECTS
from ..properties.play import play
from ..properties.random.jobs import CONTAINERS, EVERYTHING, PROCESSES_WITH_DATA, Mix
from ..properties.random.simulate import SUBJECT_RUNS, Campaign, shrunk, simulate
from ..properties.random.soak import RUNS_A_SEED, soak
from ..properties.reports.failure_folder import ARTIFACTS
from ..properties.reports.recorder import untested
from ..properties.scenario import load_scenario
from ..properties.steps import FAULT_NAMES
from ..properties.worlds.protocol import OpenWorld
from ..properties.worlds.simulated.world import simulated
from . import exits, stories
from .arguments import positive
from .defect_option import machine_for
from .progress import progress
from .terminal import Terminal, put


class _Effort(NamedTuple):
    examples: int
    shrink_runs: int  # for each broken invariant
    each_new: bool = False
    mixes: Sequence[Mix] = EVERYTHING


_EFFORTS = {
    "sim": _Effort(1000, 3000),
    "linux": _Effort(50, 150, each_new=True, mixes=PROCESSES_WITH_DATA),
    "docker": _Effort(10, 20, each_new=True, mixes=CONTAINERS),
}


class _Target(NamedTuple):
    """The world that the runs take place in, and what can be tried there."""

    open_world: OpenWorld
    effort: _Effort
    notes: Sequence[str] = ()  # what is not tried or checked there


class _SubjectNames(tuple[str, ...]):
    """Any other name is a class's, and is checked when that is loaded."""

    def __contains__(self, name: object) -> bool:
        return True


def configure(parser: argparse.ArgumentParser) -> None:
    stories.add_options(parser)
    parser.add_argument(
        "--world",
        choices=("sim", "linux"),
        help="simulated (the default), or real processes in private namespaces",
    )
    parser.add_argument(
        "--subject",
        choices=_SubjectNames(("allocward", "nomad")),
        default="allocward",
        metavar="NAME",
        help="the supervisor to test: allocward (the default), nomad, or your own as MODULE:CLASS "
        "or FILE.py:CLASS; all but allocward imply --world linux",
    )
    parser.add_argument(
        "--real-time",
        action="store_true",
        help="let the installed agent run freely while it is killed and stopped",
    )
    parser.add_argument(
        "--artifacts",
        type=Path,
        default=Path(ARTIFACTS),
        metavar="DIR",
        help="where a failure of --subject or --real-time leaves its folder (default: %(default)s)",
    )
    parser.add_argument(
        "--driver",
        choices=("raw_exec", "exec", "docker"),
        help="what runs the tasks (default: raw_exec); it implies --world linux",
    )
    parser.add_argument("--seed", type=int, metavar="N", help="default: a random one, printed")
    defaults = ", ".join(f"{effort.examples} for {name}" for name, effort in _EFFORTS.items())
    defaults += f", {SUBJECT_RUNS} for another subject"
    how_much = parser.add_mutually_exclusive_group()
    how_much.add_argument(
        "--examples", type=positive, metavar="N", help=f"runs (default: {defaults})"
    )
    how_much.add_argument(
        "--time-limit", type=positive, metavar="SECONDS", help="make runs for this long instead"
    )
    parser.add_argument(
        "--jobs",
        type=positive,
        metavar="N",
        help="processes for --time-limit (default: one for each core, or 1 on a real kernel)",
    )
    parser.add_argument("--scenario", type=Path, metavar="FILE", help="run this one scenario")


def run(args: argparse.Namespace) -> int:
    if args.seed is None:
        args.seed = random.randrange(1 << 32)
    if args.real_time or args.world == "linux" or args.driver or args.subject != "allocward":
        require_linux("a simulation with real processes")
    if args.real_time:
        from . import simulate_real_time

        return simulate_real_time.run(args)
    if args.jobs and not args.time_limit:
        raise InputError("--jobs is for --time-limit: the runs of one seed follow from each other")
    if args.subject != "allocward":
        from . import simulate_subject

        return simulate_subject.run(args)
    target = _allocward(args)
    return _run_scenario(args, target) if args.scenario else _run_campaign(args, target)


def _allocward(args: argparse.Namespace) -> _Target:
    machine = machine_for(args.defect)
    if args.world == "sim" and args.driver:
        raise InputError("--driver runs real tasks: leave out --world sim")
    if args.world != "linux" and not args.driver:
        return _Target(simulated(machine), _EFFORTS["sim"])
    from ..properties.worlds.linux.drivers import limits
    from ..properties.worlds.linux.world import on_linux

    driver = args.driver or "raw_exec"
    if driver != "docker" and args.defect and _needs_containers(args.defect):
        raise InputError(f"the defect {args.defect} shows only in containers: use --driver docker")
    effort = _EFFORTS["docker" if driver == "docker" else "linux"]
    return _Target(on_linux(machine, driver=driver), effort, notes=limits(driver))


def _needs_containers(defect: str) -> bool:
    placements = DEFECTS[defect].scenario.placements
    return any(task.in_container for each in placements for task in each.group.tasks)


def _run_scenario(args: argparse.Namespace, target: _Target) -> int:
    result = play(load_scenario(args.scenario), target.open_world)
    broken, doubts, skipped = result.broken, result.doubts, result.skipped
    taken = len(result.scenario.steps) - len(skipped)
    if args.json:
        violations = [stories.violation_json(name, result, args.scenario) for name in broken]
        counts = stories.counts_json(taken, result.faults, result.hazards, target.notes)
        print(json.dumps(counts | {"skipped": skipped, "doubts": doubts, "violations": violations}))
        return exits.of_verdict(broken, doubts)
    console = Terminal(highlight=False)
    _show_verdict(console, broken, doubts, "" if broken or doubts else f" over {taken} steps")
    stories.show_story(console, result, next(iter(broken), None))
    if skipped:
        put(console, f"Not possible here, and passed over: step {', '.join(map(str, skipped))}.")
    _show_gaps(console, target, result.hazards)
    return exits.of_verdict(broken, doubts)


def _search(args: argparse.Namespace, target: _Target, seed: int) -> Campaign:
    effort = target.effort

    def runs(seed: int, deadline: float | None, on_run: Callable[[Campaign], None]) -> Campaign:
        return simulate(
            target.open_world,
            seed=seed,
            examples=RUNS_A_SEED if deadline else examples,
            each_new=effort.each_new,
            plain=deadline is not None,
            mixes=effort.mixes,
            shrink_runs=None,
            deadline=deadline,
            on_run=on_run,
        )

    examples = args.examples or effort.examples
    with progress("simulating") as say:
        if args.time_limit:
            jobs = args.jobs or (1 if effort.each_new else os.cpu_count() or 1)
            campaign = soak(
                runs, seed, args.time_limit, jobs, lambda _, n, s: say(f"{n:,} runs, {s:,} steps")
            )
        else:
            campaign = runs(
                seed, None, lambda c: say(f"run {c.runs} of {examples}, {c.steps:,} steps")
            )
        for name, scenario in campaign.failures.items():
            say(f"shortening the scenario for {name}")
            campaign.counterexamples[name] = shrunk(
                scenario, name, target.open_world, effort.shrink_runs
            )
    return campaign


def _run_campaign(args: argparse.Namespace, target: _Target) -> int:
    campaign = _search(args, target, args.seed)
    found = stories.Counterexamples(campaign.counterexamples, args.save_dir, args.defect or "sound")
    if args.json:
        counts = stories.counts_json(
            campaign.steps, campaign.faults, campaign.hazards, target.notes
        )
        more = {"seed": args.seed, "runs": campaign.runs, "doubts": campaign.doubts}
        print(json.dumps(counts | more | {"violations": found.to_json()}))
    else:
        _show_campaign(args, target, campaign, found)
    return exits.of_verdict(campaign.failures, campaign.doubts)


def _show_verdict(console: Console, broken: Collection[str], doubts: list[str], size: str) -> None:
    if broken:
        put(console, f"Violated: {', '.join(broken)}{size}.", style="bold red")
    elif doubts:
        put(console, f"Inconclusive: {'; '.join(doubts)}{size}.", style="bold yellow")
    else:
        put(console, f"All invariants hold{size}.", style="bold green")


def _show_gaps(console: Console, target: _Target, hazards: Counter[str]) -> None:
    if names := untested(hazards):
        put(console, f"Not put to the test: {', '.join(names)}.", style="yellow")
    for note in target.notes:
        put(console, f"Note: {note}.", style="yellow")


def _show_campaign(
    args: argparse.Namespace, target: _Target, campaign: Campaign, found: stories.Counterexamples
) -> None:
    console = Terminal(highlight=False)
    seeds = f"seeds from {campaign.seed}" if args.time_limit else f"seed {campaign.seed}"
    size = f" ({campaign.runs:,} runs, {campaign.steps:,} steps, {seeds})"
    _show_verdict(console, found.runs, campaign.doubts, size)
    put(console, "\nFaults fired", style="bold")
    put(console, ", ".join(f"{name} {campaign.faults[name]:,}" for name in FAULT_NAMES))
    put(console, "\nHazards reached", style="bold")
    hazards = Table.grid(padding=(0, 2))
    hazards.add_column(justify="right")
    for invariant in Invariant:
        reached = f"{campaign.hazards[invariant]:,}"
        hazards.add_row(reached, str(invariant), invariant.definition.hazard)
    put(console, hazards)
    _show_gaps(console, target, campaign.hazards)
    found.show(console, args.defect, _world_flags(args))


def _world_flags(args: argparse.Namespace) -> list[str]:
    if args.driver:
        return ["--world", "linux", "--driver", args.driver]
    return ["--world", "linux"] if args.world == "linux" else []
