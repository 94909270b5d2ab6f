"""`allocward simulate`: random runs under Hypothesis, or one saved scenario."""

import argparse
import json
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
from ..properties.random.simulate import STEPS_A_RUN, Campaign, simulate
from ..properties.reports.recorder import Recording
from ..properties.scenario import load_scenario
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
    parser.add_argument(
        "--examples", type=positive, metavar="N", help=f"runs (default: {defaults})"
    )
    parser.add_argument("--scenario", type=Path, metavar="FILE", help="run this one scenario")


def run(args: argparse.Namespace) -> int:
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
    broken = result.broken
    skipped = [n for n, step_result in enumerate(result.step_results, 1) if not step_result.taken]
    taken = len(result.scenario.steps) - len(skipped)
    if args.json:
        violations = [stories.violation_json(name, result, args.scenario) for name in broken]
        counts = _counts(taken, result.faults, result.hazards, target)
        print(json.dumps(counts | {"skipped": skipped, "violations": violations}))
        return exits.VIOLATED if broken else exits.HOLDS
    console = Terminal(highlight=False)
    if broken:
        put(console, f"Violated: {', '.join(broken)}.", style="bold red")
    else:
        put(console, f"All invariants hold over {taken} steps.", style="bold green")
    stories.show_story(console, result, next(iter(broken), None))
    if skipped:
        put(console, f"Not possible here, and passed over: step {', '.join(map(str, skipped))}.")
    _show_notes(console, target)
    return exits.VIOLATED if broken else exits.HOLDS


def _search(target: _Target, seed: int, examples: int) -> Campaign:
    shrink_runs = target.effort.shrink_runs
    with progress("simulating") as say:
        campaign = simulate(
            target.open_world,
            seed=seed,
            examples=examples,
            steps=target.effort.steps,
            each_new=target.effort.each_new,
            mixes=target.effort.mixes,
            shrink_runs=0 if target.shorten else shrink_runs,
            on_run=lambda so_far: say(f"run {so_far.runs} of {examples}, {so_far.steps:,} steps"),
        )
        for name, found in campaign.counterexamples.items():
            if target.shorten:
                say(f"shortening the scenario for {name}")
                shorter = target.shorten(found, name, target.open_world, shrink_runs)
                campaign.counterexamples[name] = shorter
    return campaign


def _run_campaign(args: argparse.Namespace, target: _Target) -> int:
    seed = random.randrange(1 << 32) if args.seed is None else args.seed
    campaign = _search(target, seed, args.examples or target.effort.examples)
    subject = "nomad" if args.subject == "nomad" else args.defect or "sound"
    found = stories.Counterexamples(campaign.counterexamples, args.save_dir, subject)
    if args.json:
        counts = _counts(campaign.steps, campaign.faults, campaign.hazards, target)
        more = {"seed": seed, "runs": campaign.runs, "violations": found.to_json()}
        print(json.dumps(counts | more))
    else:
        _show_campaign(args, target, campaign, found)
    return exits.VIOLATED if campaign.failures else exits.HOLDS


def _counts(
    steps: int, faults: Counter[str], hazards: Counter[str], target: _Target
) -> dict[str, Any]:
    return {
        "steps": steps,
        "faults": {name: faults[name] for name in FAULT_NAMES},
        "hazards": {str(invariant): hazards[invariant] for invariant in target.monitored},
        "notes": list(target.notes),
    }


def _show_notes(console: Console, target: _Target) -> None:
    for note in target.notes:
        put(console, f"Note: {note}.", style="yellow")


def _show_campaign(
    args: argparse.Namespace, target: _Target, campaign: Campaign, found: stories.Counterexamples
) -> None:
    console = Terminal(highlight=False)
    size = f"{campaign.runs:,} runs, {campaign.steps:,} steps, seed {campaign.seed}"
    if found.runs:
        put(console, f"Violated: {', '.join(found.runs)} ({size}).", style="bold red")
    else:
        put(console, f"All invariants hold ({size}).", style="bold green")
    put(console, "\nFaults fired", style="bold")
    put(console, ", ".join(f"{name} {campaign.faults[name]:,}" for name in FAULT_NAMES))
    put(console, "\nHazards reached", style="bold")
    hazards = Table.grid(padding=(0, 2))
    hazards.add_column(justify="right")
    for invariant in target.monitored:
        reached = f"{campaign.hazards[invariant]:,}"
        hazards.add_row(reached, str(invariant), invariant.definition.hazard)
    put(console, hazards)
    _show_notes(console, target)
    found.show(console, args.defect, _world_flags(args))


def _world_flags(args: argparse.Namespace) -> list[str]:
    if args.subject == "nomad":
        return ["--subject", "nomad"]
    if args.driver:
        return ["--world", "linux", "--driver", args.driver]
    return ["--world", "linux"] if args.world == "linux" else []
