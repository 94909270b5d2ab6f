"""`job history` and `job inspect`: the versions of a job that the agent keeps."""

import argparse
import json
from typing import Any

from ..formats.errors import InputError
from ..impl.control.client import ask
from . import exits
from .agent_options import add_data_dir, data_dir, scope
from .job_options import add_job_name
from .plain import columns, print_json, timestamp


def configure(parser: argparse.ArgumentParser) -> None:
    add_job_name(parser)
    parser.add_argument(
        "-p", "--diff", action="store_true", help="show how each version differs from the last"
    )
    parser.add_argument("-version", "--version", type=int, metavar="N", help="show only this one")
    parser.add_argument("-json", "--json", action="store_true", help="print a list of whole jobs")
    add_data_dir(parser)


def run(args: argparse.Namespace) -> int:
    versions = ask(data_dir(args), "job_history", name=args.name, **scope(args))
    by_number = {job["Version"]: job for job in versions}
    shown = [job for job in versions if args.version in (None, job["Version"])]
    if not shown:
        numbers = ", ".join(map(str, sorted(by_number)))
        raise InputError(
            f'job "{args.name}" has no version {args.version}; its history has {numbers}'
        )
    if args.json:
        print_json(shown)
    else:
        earlier = by_number if args.diff else {}
        print("\n\n".join(_entry(job, earlier.get(job["Version"] - 1)) for job in shown))
    return exits.HOLDS


def _entry(job: dict[str, Any], before: dict[str, Any] | None) -> str:
    fields = [("Version", job["Version"]), ("Stable", str(job["Stable"]).lower())]
    fields.append(("Submit Date", timestamp(job["SubmitTime"])))
    if job["Deployment"]:
        fields.append(("Deployment", job["Deployment"]["StatusDescription"]))
    if before is None:
        return columns(fields, " = ")
    from .job_diff import diff

    lines = diff(before, job)
    return "\n".join([columns([*fields, ("Diff", "" if lines else "none")], " = "), *lines])


def configure_inspect(parser: argparse.ArgumentParser) -> None:
    add_job_name(parser)
    parser.add_argument(
        "-version", "--version", type=int, metavar="N", help="(default: the current one)"
    )
    parser.add_argument(
        "-json", "--json", action="store_true", help='print the job without {"Job": ...} around it'
    )
    add_data_dir(parser)


def inspect(args: argparse.Namespace) -> int:
    job = ask(data_dir(args), "job_inspect", name=args.name, version=args.version, **scope(args))
    del job["Deployment"]  # It is no part of a job, and `job run` would refuse it.
    print(json.dumps(job if args.json else {"Job": job}, indent=4))
    return exits.HOLDS
