"""`alloc checks`: the latest result of each of an allocation's checks."""

import argparse
from typing import Any

from ..impl.control.client import ask
from . import exits
from .agent_options import data_dir, scope
from .alloc_target import add_allocation, alloc_of
from .plain import columns, print_json, timestamp


def configure(parser: argparse.ArgumentParser) -> None:
    add_allocation(parser, or_job=True)
    parser.add_argument("-json", "--json", action="store_true", help="print JSON, as Nomad's API")
    parser.add_argument("-verbose", "--verbose", action="store_true", help=argparse.SUPPRESS)


def run(args: argparse.Namespace) -> int:
    results = ask(data_dir(args), "alloc_checks", alloc=alloc_of(args), **scope(args))
    if args.json:
        print_json(results)
        return exits.HOLDS
    print(f"Status of {len(results)} Nomad Service Checks")
    for result in results.values():
        print(f"\n{columns((name, '=', value) for name, value in _fields(result).items())}")
    return exits.HOLDS


def _fields(result: dict[str, Any]) -> dict[str, object]:
    return {
        "ID": result["ID"],
        "Name": result["Check"],
        "Group": result["Group"],
        "Task": result["Task"] or "(group)",
        "Service": result["Service"],
        "Status": result["Status"],
        **({"StatusCode": result["StatusCode"]} if result["StatusCode"] else {}),
        "Mode": result["Mode"],
        "Timestamp": timestamp(result["Timestamp"] * 10**9) if result["Timestamp"] else "N/A",
        "Output": result["Output"].strip(),
    }
