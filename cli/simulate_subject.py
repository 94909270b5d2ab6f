"""`allocward simulate --subject`: Nomad, or a user's own supervisor, watched from outside."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..formats.errors import InputError
from ..formats.phrases import printable
from ..properties.lab.program import find_nomad
from ..properties.random.simulate import SUBJECT_RUNS, Campaign
from ..properties.random.soak import RUNS_A_SEED, soak
from ..properties.random.subject_runs import SubjectRuns
from ..properties.reports.failure_folder import SCENARIO
from ..properties.reports.subject_result import SubjectResult
from ..properties.scenario import load_scenario
from ..properties.subject_traits import driver_for
from ..properties.worlds.outside.loading import NOMAD, load_subject, nomad_for
from . import exits, stories
from .progress import progress
from .terminal import Terminal


def run(args: argparse.Namespace) -> int:
    _refuse_other_worlds(args)
    subject = load_subject(args.subject)
    scenario = load_scenario(args.scenario) if args.scenario else None
    if args.subject == NOMAD:
        find_nomad()
        subject = nomad_for(args.driver or driver_for(scenario.placements if scenario else ()))
    with progress("starting") as say:
        runs = SubjectRuns(subject, say=say if (args.jobs or 1) == 1 else lambda _: None)
        if scenario:
            result = SubjectResult(runs, runs.play(scenario), None)
        else:
            campaign = _search(args, runs, args.seed, say)
            runs.shorten(campaign)
            result = SubjectResult(runs, campaign, args.seed)
    result.leave_folders(args.artifacts)
    report = _to_json(args, result)
    if args.json:
        print(json.dumps(report))
    else:
        _show(result)
    return exits.of_verdict(result.found, result.doubts)


def _refuse_other_worlds(args: argparse.Namespace) -> None:
    who = "Nomad" if args.subject == NOMAD else "another supervisor"
    if args.world == "sim":
        raise InputError(f"{who} runs only on a real kernel: leave out --world sim")
    if args.defect:
        raise InputError(f"--defect changes allocward's machine, and cannot be put into {who}")
    if args.subject != NOMAD and args.driver not in (None, "raw_exec"):
        raise InputError(f"{who} is tried only with raw_exec: leave out --driver")


def _search(
    args: argparse.Namespace, runs: SubjectRuns, seed: int, say: Callable[[str], None]
) -> Campaign:
    if not args.time_limit:
        return runs.search(seed, args.examples or SUBJECT_RUNS)
    return soak(
        lambda seed, deadline, on_run: runs.search(seed, RUNS_A_SEED, (), deadline, on_run),
        seed,
        args.time_limit,
        args.jobs or 1,
        lambda _, count, steps: say(f"{count:,} runs, {steps:,} steps"),
    )


def _to_json(args: argparse.Namespace, result: SubjectResult) -> dict[str, Any]:
    campaign, violations = result.campaign, []
    for name, recording in result.found.items():
        folder = result.folders[name]
        path = args.scenario or folder / SCENARIO
        is_asked_for = args.subject == NOMAD or args.save_dir != Path(stories.SAVE_DIR)
        if is_asked_for and not args.scenario:
            path = stories.save(recording.scenario, args.save_dir, f"{result.name}.{name}")
        violations.append(stories.violation_json(name, recording, path) | {"folder": str(folder)})
    report = stories.counts_json(campaign.steps, campaign.faults, campaign.hazards, result.notes)
    if args.scenario and campaign.latest:
        report["skipped"] = campaign.latest.skipped
    else:
        report |= {"seed": result.seed, "runs": campaign.runs}
    more = {"untested": result.untested, "known": list(result.known), "doubts": result.doubts}
    return report | more | {"violations": violations}


def _show(result: SubjectResult) -> None:
    console = Terminal(highlight=False, markup=False, emoji=False, soft_wrap=True)
    colour = "red" if result.found else "yellow" if result.doubts else "green"
    for number, line in enumerate(result.text().split("\n")):
        style = "red" if line.startswith("      ! ") else "" if number else f"bold {colour}"
        console.print(printable(line), style=style)
