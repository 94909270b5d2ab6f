"""`alloc logs`: print a task's output, and follow it."""

import argparse
import contextlib
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from . import exits
from .agent_options import data_dir
from .alloc_target import EndWatch, add_target, find_logs
from .arguments import whole_number
from .task_output import output_writer

POLL_SECONDS = 0.1
TAIL_LINES = 10


def configure(parser: argparse.ArgumentParser) -> None:
    add_target(parser, or_job=True)
    flag = parser.add_argument
    flag("-stdout", "--stdout", action="store_true", help="standard output (the default)")
    flag("-stderr", "--stderr", action="store_true", help="standard error")
    add_tail_flags(parser)


def add_tail_flags(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag("-f", "--follow", action="store_true", help="go on until the allocation finishes")
    flag("-tail", "--tail", action="store_true", help=f"only the last {TAIL_LINES} lines")
    last = parser.add_mutually_exclusive_group()
    last.add_argument("-n", type=whole_number, metavar="LINES", help="only the last lines")
    last.add_argument("-c", type=whole_number, metavar="BYTES", help="only the last bytes")


def run(args: argparse.Namespace) -> int:
    from ..impl.prepare.layout import alloc_dir
    from ..impl.task_logs import LogReader

    folder, target = data_dir(args), find_logs(args)
    with contextlib.ExitStack() as stack:
        sources = []
        for stream, write in _streams(args).items():
            reader = LogReader(alloc_dir(Path(folder), target.alloc), target.task, stream)
            stack.enter_context(reader)
            if args.c:
                reader.seek(-args.c)
            elif args.n is not None or args.c == 0:
                reader.seek_last_lines(args.n or 0)
            elif args.tail:
                reader.seek_last_lines(TAIL_LINES)
            sources.append((reader.read, write))
        end = EndWatch(folder, target)
        while True:
            is_over = not args.follow or end.has_finished()
            if not _copy(sources):
                if is_over:
                    return exits.HOLDS
                time.sleep(POLL_SECONDS)


def _streams(args: argparse.Namespace) -> dict[str, Callable[[bytes], None]]:
    """As in Nomad, following shows both unless one is asked for."""
    names = [name for name in ("stdout", "stderr") if getattr(args, name)]
    names = names or (["stdout", "stderr"] if args.follow else ["stdout"])
    return dict(zip(names, map(output_writer, (sys.stdout, sys.stderr)), strict=False))


def _copy(sources: Sequence[tuple[Callable[[], bytes], Callable[[bytes], None]]]) -> bool:
    copied = False
    for read, write in sources:
        if data := read():
            write(data)
            copied = True
    return copied
