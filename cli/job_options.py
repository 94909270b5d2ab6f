"""The job file and its variables, as `run`, `job run` and `job validate` all take them."""

import argparse
import json
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..formats.errors import Inconclusive, InputError
from ..formats.phrases import printable
from ..impl.control.client import UnknownCommand, ask
from .agent_options import add_namespace, data_dir, namespace
from .arguments import pair

if TYPE_CHECKING:
    from ..formats.jobfile import JobFile
    from ..formats.jobspec.findings import Findings
    from ..formats.jobspec.schema import Located

_MAX_FOR_AGENT = 1 << 16  # bytes of JSON. To judge more would leave the agent's memory raised.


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


def load(args: argparse.Namespace, *, with_needs: bool) -> "JobFile":
    """Prints the file's notes on standard error. An agent knows what it allows: no needs for it."""
    return _judged(*_read(args), with_needs=with_needs)


def submit(args: argparse.Namespace) -> dict[str, Any]:
    """The agent's receipt. It judges the file, since it has the job's model loaded already."""
    from ..formats.jobspec.transfer import to_transfer
    from ..formats.source import Position

    api, findings = _read(args)
    try:
        is_for_agent = not findings.faults and len(json.dumps(api)) <= _MAX_FOR_AGENT
        answer = is_for_agent and ask(data_dir(args), "job_run_file", file=to_transfer(api))
    except UnknownCommand:  # An agent of an earlier release judges nothing.
        answer = None
    except (InputError, Inconclusive):
        _judged(api, findings, with_needs=False)  # The file's own faults and notes come first.
        raise
    if not answer:  # Only here can a fault be shown with its line.
        job = _judged(api, findings, with_needs=False).job
        return dict(ask(data_dir(args), "job_run", job=job.to_json(), namespace=job.namespace))
    for message, offset in answer["notes"].items():
        findings.note(Position(api.at.source, offset), message)
    _print_notes(findings.notes())
    return dict(answer["receipt"])


def _read(args: argparse.Namespace) -> tuple["Located", "Findings"]:
    from ..formats.jobfile import read_job
    from ..formats.jobspec.findings import Findings

    findings = Findings()
    api = read_job(Path(args.file), dict(args.var), args.var_file, os.environ, findings)
    _choose_namespace(api, namespace(args), findings)
    return api, findings


def _judged(api: "Located", findings: "Findings", *, with_needs: bool) -> "JobFile":
    from ..formats.jobfile import judged

    loaded = judged(api, findings, with_needs=with_needs)
    _print_notes(loaded.notes)
    return loaded


def _print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print(f"note: {printable(note)}", file=sys.stderr)


def _choose_namespace(api: "Located", chosen: str | None, findings: "Findings") -> None:
    """As in `nomad job run`, the namespace that a file names comes before the flag."""
    only_one = 'a job belongs to one namespace, and "*" stands for all: name one'
    if stated := api.get("Namespace"):
        if stated == "*":
            findings.fault(api.place_of(("Namespace",)), only_one)
        elif chosen not in (None, "*", stated):
            note = f'the job is in namespace "{stated}", as its file says, and not in "{chosen}"'
            _print_notes([note])
    elif chosen == "*":
        findings.error(InputError(only_one))
    elif chosen and not re.fullmatch(r"[a-zA-Z0-9-]{1,128}", chosen):
        fault = f"a namespace takes up to 128 letters, digits and dashes, unlike {chosen!r}"
        findings.error(InputError(fault))
    elif chosen:
        api["Namespace"] = chosen
