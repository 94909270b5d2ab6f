"""`alloc exec`: run a command in a task, and exit with its status."""

import argparse
import base64
import contextlib
import json
import os
import signal
import sys
import termios
import tty
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ..formats.errors import Inconclusive, InputError
from ..impl.control.client import conversation
from . import exits
from .agent_options import data_dir, scope
from .alloc_target import add_allocation, alloc_of
from .exec_input import InputSender, window_size
from .task_output import output_writer

_WITH_VALUE = {"-e", "-task", "--task", "-namespace", "--namespace", "-data-dir", "--data-dir"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [FLAG...] ALLOC COMMAND [ARGUMENT...]"
    add_allocation(parser, or_job=True)
    flag = parser.add_argument
    flag("-task", "--task", help="one of its tasks")
    for name, dest, meaning in (
        ("-i", "stdin", "pass standard input on (the default)"),
        ("-t", "tty", "give it a terminal (the default if input and output are terminals)"),
    ):
        flag(name, f"{name}=true", dest=dest, action="store_const", const=True, help=meaning)
        flag(f"{name}=false", dest=dest, action="store_const", const=False, help="do not")
    flag(
        "-e",
        dest="escape",
        default="~",
        type=_escape,
        metavar="CHARACTER",
        help="on a terminal, this and a dot at the start of a line end the session; "
        "or none (default: ~)",
    )
    parse = parser.parse_known_args

    def parse_own_words(words: Sequence[str], namespace: Any) -> Any:
        """argparse would take some of the command's flags for slips of ours."""
        own, command = _split(words)
        args, unknown = parse(own, namespace)
        if not command:
            parser.error("name a command to run, such as /bin/sh")
        args.argv = command
        return args, unknown

    parser.parse_known_args = parse_own_words  # type: ignore[method-assign, assignment]


def _split(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """The command begins at the second word that is no flag or value of one."""
    own: list[str] = []
    rest, has_alloc = iter(words), False
    for word in rest:
        if word == "--" and has_alloc:
            break
        if not word.startswith("-"):
            if has_alloc:
                return own, [word, *rest]
            has_alloc = True
        own.append(word)
        if word in _WITH_VALUE and (value := next(rest, None)) is not None:
            own.append(value)
    return own, list(rest)


def _escape(text: str) -> bytes:
    if text in ("none", ""):
        return b""
    if len(text) > 1 or not text.isascii():
        raise argparse.ArgumentTypeError("expected one character, or none")
    return text.encode()


def run(args: argparse.Namespace) -> int:
    has_input = args.stdin is not False and sys.stdin is not None
    at_terminal = has_input and os.isatty(0)
    wants_tty = at_terminal and os.isatty(1) if args.tty is None else args.tty
    if wants_tty and not has_input:
        raise InputError("a terminal needs input: leave out -t or -i=false")
    request = {"alloc": alloc_of(args), "task": args.task, "argv": args.argv, "tty": wants_tty}
    request |= {"size": window_size(), **scope(args)}
    with contextlib.ExitStack() as stack:
        connection, lines = stack.enter_context(conversation(data_dir(args), "alloc_exec", request))
        if is_raw := wants_tty and at_terminal:
            stack.enter_context(_raw_terminal())
        sender = InputSender(connection, has_input, args.escape if is_raw else b"")
        sender.start()
        if (status := _show(lines, as_is=wants_tty)) is not None:
            return status
    if sender.has_escaped:
        print("\nConnection closed", file=sys.stderr)
        return exits.INTERRUPTED
    raise Inconclusive("the agent went away, so the command's exit status is unknown")


def _show(lines: Iterable[bytes], *, as_is: bool) -> int | None:
    """Returns the exit status, if it came."""
    writers = {
        name: output_writer(getattr(sys, name), as_is=as_is) for name in ("stdout", "stderr")
    }
    with contextlib.suppress(ConnectionResetError):
        for line in lines:
            frame = json.loads(line) if line.endswith(b"\n") else {}
            for name in frame.keys() & writers.keys():
                writers[name](base64.b64decode(frame[name]["data"]))
            if "error" in frame:
                raise Inconclusive(frame["error"])
            if frame.get("exited"):
                return int(frame["result"]["exit_code"])
    return None


@contextlib.contextmanager
def _raw_terminal() -> Iterator[None]:
    saved = termios.tcgetattr(0)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        tty.setraw(0, termios.TCSADRAIN)
        yield
    finally:
        with contextlib.suppress(termios.error):  # It may have hung up.
            termios.tcsetattr(0, termios.TCSADRAIN, saved)
