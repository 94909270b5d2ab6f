"""`alloc logs`: print a task's output, and follow it."""

import argparse
import codecs
import contextlib
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from ..formats.errors import Inconclusive, InputError
from ..impl.control.client import NoAgent, ask
from . import exits
from .agent_options import add_data_dir, add_namespace, add_optional_word, data_dir, scope
from .arguments import whole_number
from .plain import tamed

_POLL = 0.1
_ASK_EVERY = 1.0
_TAIL_LINES = 10


def add_target(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("alloc", metavar="ALLOC", help="the allocation's ID, or the start of it")
    add_optional_word(parser, "task_name", "TASK", "one of its tasks")
    parser.add_argument("-task", "--task", help="the same as TASK")
    add_namespace(parser)
    add_data_dir(parser)


def task_of(args: argparse.Namespace) -> str | None:
    names: set[str] = {args.task, args.task_name} - {None}
    if len(names) > 1:
        raise InputError("two different tasks are named")
    return next(iter(names), None)


def configure(parser: argparse.ArgumentParser) -> None:
    add_target(parser)
    flag = parser.add_argument
    flag("-stdout", "--stdout", action="store_true", help="standard output (the default)")
    flag("-stderr", "--stderr", action="store_true", help="standard error")
    flag("-f", "--follow", action="store_true", help="go on until the allocation finishes")
    flag("-tail", "--tail", action="store_true", help=f"only the last {_TAIL_LINES} lines")
    last = parser.add_mutually_exclusive_group()
    last.add_argument("-n", type=whole_number, metavar="LINES", help="only the last lines")
    last.add_argument("-c", type=whole_number, metavar="BYTES", help="only the last bytes")


def run(args: argparse.Namespace) -> int:
    from ..impl.prepare.layout import alloc_dir
    from ..impl.task_logs import LogReader

    folder = data_dir(args)
    target = ask(folder, "alloc_logs", alloc=args.alloc, task=task_of(args), **scope(args))
    with contextlib.ExitStack() as stack:
        sources = []
        for stream, write in _streams(args).items():
            reader = LogReader(alloc_dir(Path(folder), target["alloc"]), target["task"], stream)
            stack.enter_context(reader)
            if args.c:
                reader.seek(-args.c)
            elif args.n is not None or args.c == 0:
                reader.seek_last_lines(args.n or 0)
            elif args.tail:
                reader.seek_last_lines(_TAIL_LINES)
            sources.append((reader.read, write))
        ended, next_ask = target["finished"] or not args.follow, time.monotonic() + _ASK_EVERY
        while (copied := _copy(sources)) or not ended:
            if not ended and time.monotonic() > next_ask:
                ended, next_ask = _has_finished(folder, target), time.monotonic() + _ASK_EVERY
            elif not copied:
                time.sleep(_POLL)
    return exits.HOLDS


def _streams(args: argparse.Namespace) -> dict[str, Callable[[bytes], None]]:
    """As in Nomad, following shows both unless one is asked for."""
    names = [name for name in ("stdout", "stderr") if getattr(args, name)]
    names = names or (["stdout", "stderr"] if args.follow else ["stdout"])
    return {name: _writer(second=number > 0) for number, name in enumerate(names)}


def _writer(*, second: bool) -> Callable[[bytes], None]:
    """A pipe or a file gets the very bytes."""
    out = sys.stderr if second else sys.stdout
    decoder = codecs.getincrementaldecoder("utf-8")("replace") if out.isatty() else None

    def write(data: bytes) -> None:
        out.buffer.write(tamed(decoder.decode(data)).encode() if decoder else data)
        out.buffer.flush()

    return write


def _copy(sources: Sequence[tuple[Callable[[], bytes], Callable[[bytes], None]]]) -> bool:
    copied = False
    for read, write in sources:
        if data := read():
            write(data)
            copied = True
    return copied


def _has_finished(folder: str, target: dict[str, str]) -> bool:
    try:
        answer = ask(folder, "alloc_logs", alloc=target["alloc"], task=target["task"])
    except (NoAgent, Inconclusive):
        return False  # Output goes on while the agent is away.
    except InputError:
        return True  # It has been collected.
    return bool(answer["finished"])
