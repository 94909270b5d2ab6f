"""`allocward spec`: the machines, each row with its reason, the invariants, or one name."""

import argparse
import json
import sys
from collections.abc import Iterable
from difflib import get_close_matches

from ..formats.errors import InputError
from ..properties.defects import DEFECTS, Defect
from ..properties.promela.export import INVARIANTS, NOT_COVERED, TASKS, promela
from ..properties.spec import diagrams, lookup, markdown
from ..properties.spec.describe import MachineText, as_json, describe, one_of, tables
from . import exits
from .defect_option import add_defect, machine_for


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "machine",
        nargs="?",
        metavar="MACHINE",
        help=f"only this one: {', '.join(tables())}. "
        "Or the name of a state, event, guard, action or invariant, to look it up",
    )
    parser.add_argument(
        "part",
        nargs="?",
        metavar="PART",
        help="only this part of it, such as stop or recovery, or a name to look up in it",
    )
    parser.add_argument(
        "--format",
        choices=("md", "mermaid", "dot", "json", "promela"),
        default="md",
        help="default: md. Mermaid and DOT have the reasons and invariants as comments. Promela is "
        "one task with its world, for spin",
    )
    add_defect(parser)
    parser.add_argument(
        "--task", choices=TASKS, help=f"the kind of task in Promela (default: {TASKS[0]})"
    )
    parser.epilog = "Examples: allocward spec backoff; allocward spec task stop --format dot"


def run(args: argparse.Namespace) -> int:
    sys.stdout.write(_text(args))
    return exits.HOLDS


def _text(args: argparse.Namespace) -> str:
    machine = machine_for(args.defect)
    if args.format == "promela":
        if args.machine is not None:
            raise InputError("Promela has the three coupled machines together, so name none")
        task = args.task or TASKS[0]
        return (
            _promela_of_defect(DEFECTS[args.defect], task)
            if args.defect
            else promela(machine, task)
        )
    if args.task:
        raise InputError("--task goes with --format promela")
    machines = [describe(name, machine) for name in tables()]
    if args.machine is None:
        return _of_machines(machines, None, args.format)
    if args.machine not in tables() and args.part is None:
        known = [*tables(), *lookup.names_in(machines)]
        name = _known(known, args.machine, "machine, or name in the spec", tables())
        return _of_name(name, machines, args.format)
    one = describe(args.machine, machine)
    if args.part is None or args.part in one.parts:
        return _of_machines([one], args.part, args.format)
    what = f"part of the {one.name} machine, or name in it"
    name = _known([*one.parts, *lookup.names_in([one])], args.part, what, one.parts)
    return _of_name(name, [one], args.format)


def _known(names: list[str], name: str, what: str, to_list: Iterable[str]) -> str:
    """A hint names the closest of the `names`, but all of them are too many to list."""
    return one_of(get_close_matches(name, names, 1) or to_list, name, what)


def _of_name(name: str, machines: list[MachineText], form: str) -> str:
    entries = lookup.look_up(name, machines)
    if form == "json":
        return json.dumps(lookup.entries_json(entries), indent=2) + "\n"
    if form != "md":
        raise InputError("one name cannot be drawn: look it up as md or json, or name a machine")
    return lookup.as_markdown(entries)


def _of_machines(machines: list[MachineText], part: str | None, form: str) -> str:
    if form == "md":
        return markdown.page(machines, part)
    if form == "json":
        return json.dumps(as_json(machines, part), indent=2) + "\n"
    if not (drawings := diagrams.drawings(machines, part)):
        raise InputError(f"no row of {part!r} changes state: there is nothing to draw")
    if form == "dot":
        return diagrams.dot(drawings) + diagrams.commentary(machines, part, "//")
    return diagrams.mermaid(drawings) + diagrams.commentary(machines, part, "%%")


def _promela_of_defect(defect: Defect, task: str) -> str:
    """A clean result must not be taken for a defect's being harmless."""
    why_not = NOT_COVERED.get(defect.name)
    if defect.breaks not in INVARIANTS:
        why_not = f"it breaks {defect.breaks}, which is not written in Promela"
    if why_not:
        raise InputError(f"spin cannot find the defect {defect.name}: {why_not}")
    heading = f"/* With the defect {defect.name}, which breaks {defect.breaks}. */"
    return f"{heading}\n{promela(defect.machine, task)}"
