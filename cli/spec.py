"""`allocward spec`: the machines, each row with its reason, and the invariants."""

import argparse
import json
import sys

from ..formats.errors import InputError
from ..properties.spec import diagrams, markdown
from ..properties.spec.describe import as_json, describe, tables
from . import exits


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "machine", nargs="?", metavar="MACHINE", help=f"only this one: {', '.join(tables())}"
    )
    parser.add_argument(
        "part", nargs="?", metavar="PART", help="only this part of it, such as stop or recovery"
    )
    parser.add_argument(
        "--format",
        choices=("md", "mermaid", "dot", "json"),
        default="md",
        help="default: md. Mermaid and DOT have the reasons and invariants as comments",
    )
    parser.epilog = "Example: allocward spec task stop --format dot | dot -Tsvg > stop.svg"


def run(args: argparse.Namespace) -> int:
    machines = [describe(name) for name in (tables() if args.machine is None else [args.machine])]
    if args.format == "md":
        text = markdown.page(machines, args.part)
    elif args.format == "json":
        text = json.dumps(as_json(machines, args.part), indent=2) + "\n"
    elif not (drawings := diagrams.drawings(machines, args.part)):
        raise InputError(f"no row of {args.part!r} changes state: there is nothing to draw")
    elif args.format == "dot":
        text = diagrams.dot(drawings) + diagrams.commentary(machines, args.part, "//")
    else:
        text = diagrams.mermaid(drawings) + diagrams.commentary(machines, args.part, "%%")
    sys.stdout.write(text)
    return exits.HOLDS
