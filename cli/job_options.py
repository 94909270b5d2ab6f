"""The job file and its variables, as `run`, `job run` and `job validate` all take them."""

import argparse
import dataclasses
import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from ..formats.errors import InputError
from ..formats.phrases import printable
from .agent_options import add_namespace, namespace
from .arguments import pair

if TYPE_CHECKING:
    from ..formats.job import Job
    from ..formats.jobfile import JobFile


def add_job_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a job in HCL2 or JSON; - is standard input")
    parser.add_argument(
        "-var",
        "--var",
        action="append",
        default=[],
        type=pair,
        metavar="NAME=VALUE",
        help="set a variable; overrides -var-file and NOMAD_VAR_NAME",
    )
    parser.add_argument(
        "-var-file",
        "--var-file",
        action="append",
        default=[],
        type=Path,
        metavar="FILE",
        help="set variables from a file in HCL2 or JSON",
    )
    add_namespace(parser, "for a file that names none (default: $NOMAD_NAMESPACE, else default)")


def add_job_name(parser: argparse.ArgumentParser) -> None:
    """For a command on a job that the agent has."""
    parser.add_argument("name", metavar="JOB", help="the job's whole ID")
    add_namespace(parser)


def load(args: argparse.Namespace) -> "Job":
    """For an agent, which knows what it allows."""
    return load_file(args, with_needs=False).job


def load_file(args: argparse.Namespace, *, with_needs: bool = True) -> "JobFile":
    """Prints the file's notes on standard error."""
    from ..formats.jobfile import load_job

    loaded = load_job(args.file, dict(args.var), args.var_file, os.environ, with_needs=with_needs)
    for note in loaded.notes:
        print(f"note: {printable(note)}", file=sys.stderr)
    return _in_its_namespace(loaded, namespace(args))


def _in_its_namespace(loaded: "JobFile", chosen: str | None) -> "JobFile":
    """As in `nomad job run`, the namespace that a file names comes before the flag."""
    stated = loaded.api.get("Namespace")
    if (stated or chosen) == "*":
        raise InputError('a job belongs to one namespace, and "*" stands for all: name one')
    if stated and chosen not in (None, "*", stated):
        note = f'the job is in namespace "{stated}", as its file says, and not in "{chosen}"'
        print(f"note: {printable(note)}", file=sys.stderr)
    if stated or chosen is None:
        return loaded
    if not re.fullmatch(r"[a-zA-Z0-9-]{1,128}", chosen):
        raise InputError(
            f"a namespace takes up to 128 letters, digits and dashes, unlike {chosen!r}"
        )
    job = loaded.job.model_copy(update={"namespace": chosen})
    return dataclasses.replace(loaded, job=job, api=loaded.api | {"Namespace": chosen})
