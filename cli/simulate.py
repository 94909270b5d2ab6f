"""`allocward simulate`: random runs under Hypothesis, or one saved scenario."""

import argparse
import json
import os
import random
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rich.console import Console
from rich.table import Table

from ..formats.errors import InputError
from ..model.invariants import Invariant
from ..properties.defects import DEFECTS
from ..properties.play import play
from ..properties.random.jobs import CONTAINERS, EVERYTHING, PROCESSES, PROCESSES_WITH_DATA, Mix
from ..properties.random.simulate import STEPS_A_RUN, Campaign, shrunk, simulate
from ..properties.random.soak import RUNS_A_SEED, soak
from ..properties.reports.recorder import Recording, untested
from ..properties.scenario import Scenario, load_scenario
from ..properties.steps import FAULT_NAMES
from ..properties.worlds.protocol import OpenWorld
from ..properties.worlds.simulated.world import simulated
from . import exits, stories
from .arguments import positive
from .progress import progress
from .terminal import Terminal, put


class _Effort(NamedTuple):
    examples: int
    steps: int  # a run
    shrink_runs: int  # for each broken invariant
    each_new: bool = False
    mixes: Sequence[Mix] = EVERYTHING


_EFFORTS = {
    "sim": _Effort(1000, STEPS_A_RUN, 3000),
    "linux": _Effort(50, STEPS_A_RUN, 150, each_new=True, mixes=PROCESSES_WITH_DATA),
    "docker": _Effort(10, STEPS_A_RUN, 20, each_new=True, mixes=CONTAINERS),
    "nomad": _Effort(20, 20, 20, each_new=True, mixes=PROCESSES),
}


class _Target(NamedTuple):
    """The world that the runs take place in, and what can be tried there."""

    open_world: OpenWorld
    effort: _Effort
    monitored: Collection[Invariant] = tuple(Invariant)
    notes: Sequence[str] = ()  # what is not tried or checked there
    shorten: Callable[[Recording, str, OpenWorld, int], Recording] | None = (
        None  # in place of shrink
    )


def configure(parser: argparse.ArgumentParser) -> None:
    stories.add_options(parser)
    parser.add_argument(
        "--world",
        choices=("sim", "linux"),
        help="simulated (the default), or real processes in private namespaces",
    )
    parser.add_argument(
        "--subject",
        choices=("allocward", "nomad"),
        default="allocward",
        help="the supervisor to test; nomad implies --world linux",
    )
    parser.add_argument(
        "--driver",
        choices=("raw_exec", "exec", "docker"),
        help="what runs the tasks (default: raw_exec); it implies --world linux",
    )
    parser.add_argument("--seed", type=int, metavar="N", help="default: a random one, printed")
    defaults = ", ".join(f"{effort.examples} for {name}" for name, effort in _EFFORTS.items())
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
    if args.jobs and not args.time_limit:
        raise InputError("--jobs is for --time-limit: the runs of one seed follow from each other")
    target = _nomad(args) if args.subject == "nomad" else _allocward(args)
    return _run_scenario(args, target) if args.scenario else _run_campaign(args, target)


def _allocward(args: argparse.Namespace) -> _Target:
    machine = stories.machine_for(args.defect)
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


def _nomad(args: argparse.Namespace) -> _Target:
    if args.world == "sim":
        raise InputError("Nomad runs only on a real kernel: leave out --world sim")
    if args.defect:
        raise InputError("--defect changes allocward's machine, and cannot be put into Nomad")
    if args.driver not in (None, "raw_exec"):
        raise InputError("Nomad is tried only with raw_exec: leave out --driver")
    from ..properties.lab.program import find_nomad
    from ..properties.random.shorten import shortened
    from ..properties.worlds.outside.nomad_subject import NomadSubject
    from ..properties.worlds.outside.world import LIMITS, MONITORED, from_outside

    find_nomad()
    return _Target(from_outside(NomadSubject), _EFFORTS["nomad"], MONITORED, LIMITS, shortened)


def _run_scenario(args: argparse.Namespace, target: _Target) -> int:
    result = play(load_scenario(args.scenario), target.open_world)
    broken, doubts = result.broken, result.doubts
    skipped = [n for n, step_result in enumerate(result.step_results, 1) if not step_result.taken]
    taken = len(result.scenario.steps) - len(skipped)
    if args.json:
        violations = [stories.violation_json(name, result, args.scenario) for name in broken]
        counts = _counts(taken, result.faults, result.hazards, target)
        print(json.dumps(counts | {"skipped": skipped, "doubts": doubts, "violations": violations}))
        return _exit_status(broken, doubts)
    console = Terminal(highlight=False)
    _show_verdict(console, broken, doubts, "" if broken or doubts else f" over {taken} steps")
    stories.show_story(console, result, next(iter(broken), None))
    if skipped:
        put(console, f"Not possible here, and passed over: step {', '.join(map(str, skipped))}.")
    _show_gaps(console, target, result.hazards)
    return _exit_status(broken, doubts)


def _search(args: argparse.Namespace, target: _Target, seed: int) -> Campaign:
    effort = target.effort

    def runs(seed: int, deadline: float | None, on_run: Callable[[Campaign], None]) -> Campaign:
        return simulate(
            target.open_world,
            seed=seed,
            examples=RUNS_A_SEED if deadline else examples,
            steps=effort.steps,
            each_new=effort.each_new,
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
            campaign.counterexamples[name] = _shortest(scenario, name, target)
    return campaign


def _shortest(scenario: Scenario, invariant: str, target: _Target) -> Recording:
    open_world, tries = target.open_world, target.effort.shrink_runs
    if target.shorten:
        return target.shorten(play(scenario, open_world), invariant, open_world, tries)
    return shrunk(scenario, invariant, open_world, tries)


def _run_campaign(args: argparse.Namespace, target: _Target) -> int:
    seed = random.randrange(1 << 32) if args.seed is None else args.seed
    campaign = _search(args, target, seed)
    subject = "nomad" if args.subject == "nomad" else args.defect or "sound"
    found = stories.Counterexamples(campaign.counterexamples, args.save_dir, subject)
    if args.json:
        counts = _counts(campaign.steps, campaign.faults, campaign.hazards, target)
        more = {"seed": seed, "runs": campaign.runs, "doubts": campaign.doubts}
        print(json.dumps(counts | more | {"violations": found.to_json()}))
    else:
        _show_campaign(args, target, campaign, found)
    return _exit_status(campaign.failures, campaign.doubts)


def _exit_status(broken: Collection[str], doubts: Sequence[str]) -> int:
    return exits.VIOLATED if broken else exits.INCONCLUSIVE if doubts else exits.HOLDS


def _show_verdict(console: Console, broken: Collection[str], doubts: list[str], size: str) -> None:
    if broken:
        put(console, f"Violated: {', '.join(broken)}{size}.", style="bold red")
    elif doubts:
        put(console, f"Inconclusive: {'; '.join(doubts)}{size}.", style="bold yellow")
    else:
        put(console, f"All invariants hold{size}.", style="bold green")


def _counts(
    steps: int, faults: Counter[str], hazards: Counter[str], target: _Target
) -> dict[str, Any]:
    return {
        "steps": steps,
        "faults": {name: faults[name] for name in FAULT_NAMES},
        "hazards": {str(invariant): hazards[invariant] for invariant in target.monitored},
        "untested": untested(hazards, target.monitored),
        "notes": list(target.notes),
    }


def _show_gaps(console: Console, target: _Target, hazards: Counter[str]) -> None:
    if names := untested(hazards, target.monitored):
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
    for invariant in target.monitored:
        reached = f"{campaign.hazards[invariant]:,}"
        hazards.add_row(reached, str(invariant), invariant.definition.hazard)
    put(console, hazards)
    _show_gaps(console, target, campaign.hazards)
    found.show(console, args.defect, _world_flags(args))


def _world_flags(args: argparse.Namespace) -> list[str]:
    if args.subject == "nomad":
        return ["--subject", "nomad"]
    if args.driver:
        return ["--world", "linux", "--driver", args.driver]
    return ["--world", "linux"] if args.world == "linux" else []
