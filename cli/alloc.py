"""`alloc`: look into, run a command in, signal, restart or stop an allocation."""

import argparse

from ..impl.control.client import ask
from . import alloc_checks, alloc_exec, alloc_fs, alloc_logs, exits, status
from .agent_options import add_data_dir, add_namespace, add_subcommands, data_dir, scope
from .alloc_target import add_target, task_of


def configure(parser: argparse.ArgumentParser) -> None:
    add_subcommands(
        parser,
        {
            "logs": ("print a task's output", alloc_logs.configure, alloc_logs.run),
            "exec": ("run a command in a task", alloc_exec.configure, alloc_exec.run),
            "fs": ("list or print an allocation's files", alloc_fs.configure, alloc_fs.run),
            "checks": ("show the results of its checks", alloc_checks.configure, alloc_checks.run),
            "signal": ("signal one task, or all that run", _configure_signal, _signal),
            "restart": ("restart one task, or all that run", _configure_restart, _restart),
            "stop": ("stop an allocation; a new one takes its place", _configure_stop, _stop),
            "status": ("show an allocation and its events", status.configure, status.run),
        },
    )


def run(args: argparse.Namespace) -> int:
    return int(args.subcommand(args))


def _configure_signal(parser: argparse.ArgumentParser) -> None:
    add_target(parser)
    parser.add_argument(
        "-s", "--signal", default="SIGKILL", metavar="NAME", help="(default: SIGKILL, as in Nomad)"
    )


def _signal(args: argparse.Namespace) -> int:
    request = {"alloc": args.alloc, "task": task_of(args), "name": args.signal}
    return _done(ask(data_dir(args), "alloc_signal", **request, **scope(args)), "is signalled")


def _configure_restart(parser: argparse.ArgumentParser) -> None:
    add_target(parser)
    parser.add_argument(
        "-all-tasks",
        "--all-tasks",
        action="store_true",
        help="run finished tasks again too, in lifecycle order",
    )


def _restart(args: argparse.Namespace) -> int:
    request = {"alloc": args.alloc, "task": task_of(args), "all_tasks": args.all_tasks}
    return _done(ask(data_dir(args), "alloc_restart", **request, **scope(args)), "is restarting")


def _configure_stop(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("alloc", metavar="ALLOC", help="the allocation's ID, or the start of it")
    parser.add_argument("-detach", "--detach", action="store_true", help=argparse.SUPPRESS)
    add_namespace(parser)
    add_data_dir(parser)


def _stop(args: argparse.Namespace) -> int:
    return _done(ask(data_dir(args), "alloc_stop", alloc=args.alloc, **scope(args)), "is stopping")


def _done(answer: dict[str, str], outcome: str) -> int:
    print(f"Allocation {answer['alloc'][:8]} {outcome}.")
    return exits.HOLDS
