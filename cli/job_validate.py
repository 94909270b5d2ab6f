"""`job validate`: say whether a job file can run here. Needs no agent."""

import argparse
import json
from typing import Any

from ..formats.phrases import counted, printable
from . import exits
from .agent_options import in_namespace
from .job_options import add_job_arguments, load


def configure(parser: argparse.ArgumentParser) -> None:
    add_job_arguments(parser)
    parser.add_argument(
        "-json", "--json", action="store_true", help="print the job as `nomad job run -output` does"
    )


def run(args: argparse.Namespace) -> int:
    loaded = load(args, with_needs=True)
    if args.json:
        print(json.dumps({"Job": without_passwords(loaded.api), "notes": loaded.notes}, indent=2))
    else:
        job = loaded.job
        tasks = sum(len(group.tasks) for group in job.groups)
        shape = f"{counted(len(job.groups), 'group')}, {counted(tasks, 'task')}"
        name = f'"{printable(job.id)}"{in_namespace(job.namespace)}'
        print(f"Job {name} is valid: {job.type}, {shape}.")
    return exits.HOLDS


def without_passwords(value: Any, path: tuple[str, ...] = ()) -> Any:
    """Those of registries. A list of blocks adds no step to the path."""
    if isinstance(value, dict):
        return {key: without_passwords(item, (*path, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [without_passwords(item, path) for item in value]
    return "<redacted>" if value and path[-3:] == ("Config", "auth", "password") else value
