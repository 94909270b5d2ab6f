"""The job file and its variables, as `run`, `job run` and `job validate` all take them."""

import argparse
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from ..formats.phrases import printable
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


def load(args: argparse.Namespace) -> "Job":
    return load_file(args).job


def load_file(args: argparse.Namespace) -> "JobFile":
    """Prints the file's notes on standard error."""
    from ..formats.jobfile import load_job

    loaded = load_job(args.file, dict(args.var), args.var_file, os.environ)
    for note in loaded.notes:
        print(f"note: {printable(note)}", file=sys.stderr)
    return loaded
