"""`job validate`: say whether a job file can run here. Needs no agent."""

import argparse
import json

from ..formats.phrases import counted, printable
from . import exits
from .agent_options import in_namespace
from .job_options import add_job_arguments, load_file


def configure(parser: argparse.ArgumentParser) -> None:
    add_job_arguments(parser)
    parser.add_argument(
        "-json", "--json", action="store_true", help="print the job as `nomad job run -output` does"
    )


def run(args: argparse.Namespace) -> int:
    loaded = load_file(args)
    if args.json:
        print(json.dumps({"Job": loaded.api, "notes": loaded.notes}, indent=2))
    else:
        job = loaded.job
        tasks = sum(len(group.tasks) for group in job.groups)
        shape = f"{counted(len(job.groups), 'group')}, {counted(tasks, 'task')}"
        name = f'"{printable(job.id)}"{in_namespace(job.namespace)}'
        print(f"Job {name} is valid: {job.type}, {shape}.")
    return exits.HOLDS
