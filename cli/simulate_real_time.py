"""`allocward simulate --real-time`: the installed agent, running freely under kills and stops."""

import argparse
import json
import signal
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

from ..formats.errors import InputError
from ..formats.phrases import counted
from ..properties.lab import cgroups
from ..properties.worlds.real_time.campaign import CHECKS, RealTimeResult, run_campaign
from ..properties.worlds.real_time.faults import FAULT_KINDS
from ..properties.worlds.real_time.ledger import Delivery, Verb
from ..properties.worlds.real_time.round import RoundPlan
from ..properties.worlds.real_time.story import sentence
from . import exits
from .progress import progress
from .terminal import Terminal, put

DEFAULT_SECONDS = 60


def run(args: argparse.Namespace) -> int:
    _refuse_other_modes(args)
    plan = RoundPlan(args.seed, args.time_limit or DEFAULT_SECONDS, args.driver or "raw_exec")
    began = time.monotonic()
    with progress("starting the agent") as say, ExitStack() as stack:
        # That is how CI cancels a job.
        before = signal.signal(signal.SIGTERM, signal.default_int_handler)
        stack.callback(signal.signal, signal.SIGTERM, before)

        def show(counts: Counter[str]) -> None:
            say(f"{time.monotonic() - began:.0f} of {plan.seconds:g} s: {_size(counts)}")

        result = run_campaign(plan, args.jobs or 1, args.artifacts, show)
    if args.json:
        print(json.dumps(result_json(result, plan, time.monotonic() - began)))
    else:
        _show(result, plan)
    return exits.of_verdict(result.failure, result.doubts)


def _refuse_other_modes(args: argparse.Namespace) -> None:
    for is_given, flag, why in (
        (args.defect, "--defect", "runs the installed agent"),
        (args.subject != "allocward", "--subject", "runs the installed agent"),
        (args.scenario, "--scenario", "cannot hold events to an order"),
        (args.examples, "--examples", "runs until --time-limit"),
        (args.world == "sim", "--world sim", "runs on a real kernel"),
        (args.driver == "docker", "--driver docker", "attacks the keeper, which containers lack"),
    ):
        if is_given:
            raise InputError(f"--real-time {why}: leave out {flag}")


def result_json(result: RealTimeResult, plan: RoundPlan, seconds: float) -> dict[str, Any]:
    counts, failure = result.counts, result.failure
    return {
        "seed": plan.seed,
        "driver": plan.driver,
        "seconds": round(seconds, 1),
        "rounds": result.rounds,
        "faults": {kind: counts[kind] for kind in FAULT_KINDS},
        "kills_in_start_up": counts["kills_in_start_up"],
        "strangers": counts["strangers"],
        "commands": {verb: counts[verb] for verb in Verb},
        "answers": {delivery: counts[delivery] for delivery in Delivery},
        "task_starts": counts["task_starts"],
        "hazards": {name: result.hazards[name] for name in CHECKS},
        "untested": result.untested,
        "notes": _notes(),
        "doubts": result.doubts,
        "violations": [each._asdict() for each in failure.violations] if failure else [],
        "artifacts": str(failure.folder) if failure else None,
    }


def _show(result: RealTimeResult, plan: RoundPlan) -> None:
    console, counts, failure = Terminal(highlight=False), result.counts, result.failure
    size = f"({_size(counts)}, {counted(result.rounds, 'round')}, seeds from {plan.seed})"
    if failure:
        broken = ", ".join(dict.fromkeys(each.invariant for each in failure.violations))
        put(console, f"Violated: {broken} {size}.", style="bold red")
    elif result.doubts:
        put(console, f"Inconclusive: {'; '.join(result.doubts)} {size}.", style="bold yellow")
    else:
        put(console, f"All tested invariants hold {size}.", style="bold green")
    put(console, "\nFaults that reached a live process", style="bold")
    put(console, f"{_listed(counts, FAULT_KINDS)}.")
    put(console, f"Kills of an agent that was starting: {counts['kills_in_start_up']:,}.")
    put(console, f"Strangers on the PID of a dead task: {counts['strangers']:,}.")
    put(console, "\nCommands that reached an agent", style="bold")
    put(console, f"{_listed(counts, Verb)}; {_listed(counts, Delivery)}.\n")
    put(console, f"Not put to the test: {', '.join(result.untested)}.", style="yellow")
    for note in _notes():
        put(console, f"Note: {note}.", style="yellow")
    if failure:
        put(console, f"\n{sentence(failure.violations[0])}", style="red")
        put(console, "The story and the logs are in this folder. The command tries it again.")
        console.print(f"  {failure.folder}\n  {failure.command}", markup=False, soft_wrap=True)


def _size(counts: Counter[str]) -> str:
    faults = sum(counts[kind] for kind in FAULT_KINDS)
    return f"{faults:,} faults, {counts['task_starts']:,} task starts"


def _listed(counts: Counter[str], names: Iterable[str]) -> str:
    return ", ".join(f"{name} {counts[name]:,}" for name in names)


def _notes() -> list[str]:
    note = "no cgroup can be made, so children stay in their task's process group"
    return [] if cgroups.own().directories else [note]
