"""`allocward verify`: the main job. All that it shows is worked out in this run."""

import argparse
import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from ..model.invariants import Invariant
from ..model.machine import SOUND
from ..properties.defects import DEFECTS, Defect
from ..properties.play import play
from ..properties.random.simulate import simulate
from ..properties.reports import story
from ..properties.reports.first_cause import causes_first
from ..properties.reports.recorder import Recording
from ..properties.search.check import check, search
from ..properties.search.scopes import SCOPES
from ..properties.steps import FAULT_NAMES
from ..properties.worlds.lone_node.simulate import simulate_lone_node
from ..properties.worlds.simulated.world import simulated
from ..traces.bug_threads import load_reports
from . import exits
from .progress import progress
from .stories import hanging
from .terminal import Terminal

SEED = 1
RUNS = 300

Say = Callable[[str], None]


class Item(NamedTuple):
    name: str
    ok: bool | None  # None: it could not be tried here
    text: str
    steps: tuple[str, ...] = ()


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="write one JSON object")


def run(args: argparse.Namespace) -> int:
    console = Terminal(highlight=False, quiet=args.json)
    results: dict[str, list[Item]] = {}
    for number, (key, title, work) in enumerate(_PARTS, 1):
        console.print(f"{number}/{len(_PARTS)} {title}", style="bold")
        with progress(title) as say:
            results[key] = list(work(say))
        for item in results[key]:
            _show(console, item)
        console.print()
    oks = {item.ok for items in results.values() for item in items}
    if False in oks:
        status, verdict = exits.VIOLATED, Text("Something is not as it should be.", "bold red")
    elif None in oks:
        status, verdict = exits.INCONCLUSIVE, Text("Not all could be tried here.", "bold yellow")
    else:
        status, verdict = exits.HOLDS, Text("All is as it should be.", "bold green")
    console.print(verdict)
    if args.json:
        parts = {key: [item._asdict() for item in items] for key, items in results.items()}
        print(json.dumps({"ok": status == exits.HOLDS} | parts))
    return status


def _show(console: Console, item: Item) -> None:
    mark, style = {True: ("ok", ""), False: ("FAIL", "red"), None: ("skip", "yellow")}[item.ok]
    hanging(console, f"  {mark:<5}", f"{item.name}: {item.text}", style)
    for number, step in enumerate(item.steps, 1):
        hanging(console, f"{number:>10}. ", step, "dim")


def _sound_machine(say: Say) -> Iterator[Item]:
    campaign = simulate(
        simulated(), seed=SEED, examples=RUNS, on_run=lambda c: say(f"run {c.runs} of {RUNS}")
    )
    missed = [name for name in FAULT_NAMES if not campaign.faults[name]]
    missed += [each.definition.hazard for each in Invariant if not campaign.hazards[each]]
    text = (
        f"{campaign.runs} runs of the real agent, {campaign.steps:,} steps, "
        f"{campaign.faults.total():,} faults of {len(campaign.faults)} kinds; "
        f"{len(campaign.hazards)} of {len(Invariant)} hazards reached"
    )
    yield _item("simulate", text, campaign.counterexamples, missed)
    result = check(SCOPES["small"], on_progress=lambda _, states, __: say(f"{states:,} states"))
    if not result.complete and not result.counterexamples:
        raise KeyboardInterrupt  # Nothing else cuts short a search without limits.
    runs = {name: play(scenario, SOUND) for name, scenario in result.counterexamples.items()}
    yield _item("check", f"all {result.states:,} states of scope small", runs)
    say("the lone node")
    lone = simulate_lone_node()
    yield Item("lone node", lone.ok, lone.summary(), lone.counterexample())


def _item(name: str, text: str, runs: Mapping[str, Recording], missed: Sequence[str] = ()) -> Item:
    """Its steps are those of the first cause."""
    broken = causes_first(runs)
    text += f"; {', '.join(broken) or 'no invariant'} broken."
    text += f" Never reached: {', '.join(missed)}." if missed else ""
    steps = story.outline(runs[broken[0]]) if broken else ()
    return Item(name, not broken and not missed, text, steps)


def _real_supervisor(say: Say) -> Iterator[Item]:
    if sys.platform != "linux":
        yield Item("smoke test", None, "the supervisor runs on Linux only.")
        return
    from ..properties.smoke_test import SmokeTestFailed, smoke_test

    names = iter(("run", "re-adopt", "stop"))
    try:
        for seen in smoke_test():
            yield Item(next(names), True, seen)
    except SmokeTestFailed as error:
        yield Item(next(names, "smoke test"), False, str(error))


def _defects(say: Say) -> Iterator[Item]:
    for defect in DEFECTS.values():
        say(f"searching for {defect.name}")
        yield _caught(defect)


def _caught(defect: Defect) -> Item:
    """The checker finds it. The real agent must then show it, and be safe without it."""
    name = f"{defect.name} (#{defect.report})" if defect.report else defect.name
    for configuration in sorted(SCOPES["small"], key=lambda c: len(c.fault_kinds)):
        result = search(configuration, defect.machine)
        if scenario := result.counterexamples.get(defect.breaks):
            shown = play(scenario, defect.machine)
            if not shown.breaks(defect.breaks):
                return Item(name, False, f"the real agent does not break {defect.breaks}.")
            first, later = shown.violations[0], story.describe_later(shown.broken[1:])
            text = f"breaks {first.invariant}: {first.message}. {later}".strip()
            return Item(name, not play(scenario, SOUND).violations, text, story.outline(shown))
        if result.cut_short:
            raise KeyboardInterrupt
    return Item(name, False, f"no run was found in which it breaks {defect.breaks}.")


def _reports(say: Say) -> Iterator[Item]:
    for report in load_reports():
        result = report.judge()
        found = dict.fromkeys(f"{f.invariant} {f.level}" for f in result.findings)
        text = f"{', '.join(found) or result.verdict}, from {result.observations} observations."
        yield Item(f"#{report.number}", report.is_confirmed_by(result), f"{text} {report.summary}")


_PARTS: tuple[tuple[str, str, Callable[[Say], Iterator[Item]]], ...] = (
    ("machine", "The sound machine, under every fault", _sound_machine),
    ("supervisor", "The real supervisor, on a real process", _real_supervisor),
    ("defects", "Nomad's bugs, put back and caught", _defects),
    ("reports", "Five reports from Nomad's tracker, replayed", _reports),
)
