"""Find the command and run it. Only that command's module is imported, to start quickly.

A command's module has `configure(parser)` and `run(args) -> exit status`.
"""

import argparse
import atexit
import errno
import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from ..formats.errors import Inconclusive, InputError, require_linux
from ..formats.phrases import printable
from . import exits

COMMANDS = {
    "verify": "check the machine, the supervisor, the defects and the reports",
    "replay": "judge logs, statuses and other evidence from an incident",
    "reproduce": "turn evidence into steps that show the bug, and run them",
    "watch": "judge a live Nomad cluster's event stream",
    "check": "search every interleaving within stated bounds",
    "simulate": "attack the agent with random faults, or run a scenario",
    "spec": "print the machines and the invariants",
    "explore": "write a page on which to walk the machine, step by step",
    "run": "run one job in the foreground",
    "agent": "run the supervisor in the foreground",
    "job": "run, change, stop or show a job",
    "status": "show jobs and allocations",
    "alloc": "show, signal, restart or stop an allocation, read its logs and files, or exec in it",
    "var": "put, get, list or purge the variables that templates read",
    "gc": "collect finished allocations now",
}
OF_THE_SUPERVISOR = ("run", "agent", "job", "status", "alloc", "var", "gc")


def main(argv: Sequence[str] | None = None) -> int:
    gc.set_threshold(25_000)  # Imports make many objects and no garbage.
    atexit.register(gc.freeze)  # or Python would search them all for garbage as it exits
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Its encoding may not be UTF-8.
    words = list(sys.argv[1:] if argv is None else argv)
    if not words:
        _parser("").print_help(sys.stderr)
        return exits.BAD_INPUT
    try:
        if words[0] in OF_THE_SUPERVISOR and words[:2] != ["job", "validate"]:
            require_linux(f"`{words[0]}` is a command of the supervisor, which")
        args = _parser(words[0]).parse_args(words)
        status: int = args.handler(args)
        sys.stdout.flush()
    except InputError as error:
        return _fail(error, exits.BAD_INPUT)
    except Inconclusive as error:
        return _fail(error, exits.INCONCLUSIVE)
    except KeyboardInterrupt:
        return exits.INTERRUPTED
    except BrokenPipeError:
        _drop_output()
        return exits.INCONCLUSIVE
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        _drop_output()
        return _fail(error, exits.INCONCLUSIVE)
    return status


def _drop_output() -> None:
    """Python flushes standard output once more as it exits, and would fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class _Parser(argparse.ArgumentParser):
    """Of every command and subcommand too: argparse makes those of the same class."""

    def __init__(self, **settings: Any) -> None:
        # A script that shortened a flag would break once a later release added a similar one.
        super().__init__(allow_abbrev=False, **settings)
        self._words: list[str] = []

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """Refuse unknown words here, where the usage is that of the command that got them."""
        self._words = list(args or ())
        parsed, unknown = super().parse_known_args(args, namespace)
        if unknown:
            self.error(f"unrecognized arguments: {printable(' '.join(unknown))}")
        return parsed, unknown

    def error(self, message: str) -> NoReturn:
        if message.startswith("argument COMMAND: invalid choice"):
            from .nomad_commands import instead_of

            if line := instead_of(self.prog.split()[1:], self._words):
                self.exit(exits.BAD_INPUT, f"{line}\n")
        super().error(message)


def _parser(chosen: str) -> argparse.ArgumentParser:
    parser = _Parser(
        prog="allocward",
        description="One state machine for Nomad allocations: checked, simulated, replayed, run.",
        epilog="Exit status: 0 all holds; 1 something is violated or suspected, or the job "
        "failed; 2 bad usage or input; 3 inconclusive.",
    )
    parser.add_argument(
        "--version", "-version", action=_Version, nargs=0, help="print the version and exit"
    )
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name in [chosen] if chosen in COMMANDS else COMMANDS:
        summary = COMMANDS[name]
        command = commands.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
        )
        if name == chosen:
            module = importlib.import_module(f".{name}", __package__)
            module.configure(command)
            command.set_defaults(handler=module.run)
    return parser


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"allocward {version('allocward')}")
        parser.exit()


def _fail(error: Exception, status: int) -> int:
    # The message may quote a user's file, which must not drive the terminal.
    text = "\n".join(map(printable, str(error).split("\n")))
    print(f"allocward: {text}", file=sys.stderr)
    return status
