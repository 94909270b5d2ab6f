"""`job`: run, change, stop or show a job."""

import argparse
import base64
import shlex
import sys
from typing import Any

from ..formats.errors import InputError
from ..formats.phrases import counted, printable
from ..impl.control.client import ask
from . import exits, job_history, job_options, job_restart, job_validate, job_wait, status
from .agent_options import (
    add_data_dir,
    add_meta,
    add_optional_word,
    add_subcommands,
    data_dir,
    in_namespace,
    scope,
)
from .plain import print_json, timestamp

_LISTED = 10
_MAX_READ = 1 << 20  # well over the agent's limit on a payload, which it states itself


def configure(parser: argparse.ArgumentParser) -> None:
    add_subcommands(
        parser,
        {
            "run": ("start a job, or change a running one", _configure_run, _run),
            "stop": ("stop a job's allocations", _configure_stop, _stop),
            "dispatch": ("launch a parameterized job", _configure_dispatch, _dispatch),
            "restart": (
                "restart a job's allocations in batches",
                job_restart.configure,
                job_restart.run,
            ),
            "periodic": ("launch a periodic job now", _configure_periodic, run),
            "revert": ("run an earlier version of a job again", _configure_revert, _revert),
            "history": ("list a job's versions", job_history.configure, job_history.run),
            "inspect": ("print a job as JSON", job_history.configure_inspect, job_history.inspect),
            "status": ("show jobs and allocations", status.configure, status.run),
            "validate": ("check a job file", job_validate.configure, job_validate.run),
        },
    )


def run(args: argparse.Namespace) -> int:
    return int(args.subcommand(args))


def _add_common(parser: argparse.ArgumentParser) -> None:
    add_data_dir(parser)
    parser.add_argument("-json", "--json", action="store_true", help="print one object")
    # Scripts written for Nomad pass it. Here every request returns once it is stored.
    parser.add_argument("-detach", "--detach", action="store_true", help=argparse.SUPPRESS)


def _add_wait(parser: argparse.ArgumentParser) -> None:
    text = "show its progress until it has arrived, and exit with 1 if it fails"
    parser.add_argument("-wait", "--wait", action="store_true", help=text)


def _configure_run(parser: argparse.ArgumentParser) -> None:
    job_options.add_job_arguments(parser)
    _add_wait(parser)
    _add_common(parser)


def _run(args: argparse.Namespace) -> int:
    return _show(args, job_options.submit(args), "registered")


def _configure_stop(parser: argparse.ArgumentParser) -> None:
    job_options.add_job_name(parser)
    parser.add_argument(
        "-purge",
        "--purge",
        action="store_true",
        help="once its allocations have ended, delete them, their logs and data, and its history",
    )
    parser.add_argument("-yes", "--yes", action="store_true", help=argparse.SUPPRESS)
    _add_common(parser)


def _stop(args: argparse.Namespace) -> int:
    purge = {"purge": True} if args.purge else {}  # An agent of an earlier release has no such key.
    answer = ask(data_dir(args), "job_stop", name=args.name, **purge, **scope(args))
    if args.json:
        print_json(answer)
    else:
        stopping = counted(answer["stopping"], "allocation")
        then = " It is purged once all have ended." if args.purge else ""
        print(f"Job {_name(answer)} is stopped: {stopping} stopping.{then}")
    return exits.HOLDS


def _configure_revert(parser: argparse.ArgumentParser) -> None:
    job_options.add_job_name(parser)
    parser.add_argument("version", metavar="VERSION", type=int, help="as `job history` lists it")
    _add_wait(parser)
    _add_common(parser)


def _revert(args: argparse.Namespace) -> int:
    answer = ask(data_dir(args), "job_revert", name=args.name, version=args.version, **scope(args))
    return _show(args, answer, f"reverted to version {args.version}")


def _configure_periodic(parser: argparse.ArgumentParser) -> None:
    add_subcommands(parser, {"force": ("launch a periodic job now", _configure_force, _force)})


def _configure_force(parser: argparse.ArgumentParser) -> None:
    job_options.add_job_name(parser)
    _add_common(parser)


def _force(args: argparse.Namespace) -> int:
    answer = ask(data_dir(args), "job_periodic_force", name=args.name, **scope(args))
    return _show(args, answer, "launched")


def _configure_dispatch(parser: argparse.ArgumentParser) -> None:
    job_options.add_job_name(parser)
    add_optional_word(parser, "payload", "FILE", "the payload; - is standard input")
    add_meta(parser.add_argument, "a meta value that the job takes; may be repeated")
    _add_common(parser)


def _dispatch(args: argparse.Namespace) -> int:
    payload = base64.b64encode(_payload(args.payload)).decode()
    request = {"name": args.name, "meta": dict(args.meta), "payload": payload}
    return _show(args, ask(data_dir(args), "job_dispatch", **request, **scope(args)), "dispatched")


def _payload(path: str | None) -> bytes:
    if path is None:
        return b""
    try:
        with sys.stdin.buffer if path == "-" else open(path, "rb") as file:
            return file.read(_MAX_READ)
    except OSError as error:
        raise InputError(f"cannot read the payload {path}: {error.strerror}") from None


def _name(answer: dict[str, Any]) -> str:
    return f'"{printable(answer["job"])}"{in_namespace(answer.get("namespace", "default"))}'


def _list(lines: list[str]) -> None:
    for line in lines[:_LISTED]:
        print(f"  {line}")
    if len(lines) > _LISTED:
        print(f"  ... and {len(lines) - _LISTED:,} more")


def _show(args: argparse.Namespace, receipt: dict[str, Any], verb: str) -> int:
    for note in receipt["notes"]:
        print(f"note: {printable(note)}", file=sys.stderr)
    name, waits = _name(receipt), vars(args).get("wait")
    if args.json:
        print_json(receipt)
    elif not receipt["changed"]:
        ended = " It has ended: to run it again, stop it first." if receipt["dead"] else ""
        print(f"Job {name} is unchanged.{ended}")
    else:
        print(f"Job {name} is {verb}, as version {receipt['version']}.")
        _list([f"Allocation {key[:8]} created" for key in receipt["placed"]])
        # An agent of an earlier release, which may still be running, leaves these keys out.
        _list([f"Allocation {key[:8]} updated in place" for key in receipt.get("updated", ())])
        _list([f"Changed: {printable(name)}" for name in receipt.get("updated_settings", ())])
        if receipt["stopping"]:
            print(f"  Stopping {counted(receipt['stopping'], 'older allocation')} first")
        if outdated := receipt.get("outdated"):
            print(
                f"  {counted(outdated, 'more allocation')} to be replaced, as those prove healthy"
            )
        if receipt["next_launch"]:
            print(f"  Next launch: {timestamp(receipt['next_launch'])}")
        if receipt.get("deployment") and not waits:
            where = (
                "" if receipt["namespace"] == "default" else f"-namespace {receipt['namespace']} "
            )
            command = printable(f"allocward job status {where}{shlex.quote(receipt['job'])}")
            print(f"Its deployment has begun. Follow it with `{command}`, or next time give -wait.")
    if waits:
        sys.stdout.flush()
        return job_wait.wait(data_dir(args), receipt, sys.stderr if args.json else sys.stdout)
    return exits.HOLDS
