"""`alloc fs`: list a directory of an allocation, or print one of its files."""

import argparse
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

from ..formats.errors import InputError
from . import exits
from .agent_options import add_optional_word, data_dir
from .alloc_logs import POLL_SECONDS, TAIL_LINES, add_tail_flags
from .alloc_target import EndWatch, add_allocation, find_files
from .plain import columns, timestamp
from .task_output import output_writer

if TYPE_CHECKING:
    from ..impl.alloc_files import FileInfo, FileReader


def configure(parser: argparse.ArgumentParser) -> None:
    add_allocation(parser, or_job=True)
    add_optional_word(parser, "path", "PATH", "from the allocation's directory (default: /)")
    flag = parser.add_argument
    flag("-stat", "--stat", action="store_true", help="describe it, and do not list or print it")
    flag("-H", dest="exact", action="store_true", help="give sizes in bytes")
    flag("-verbose", "--verbose", action="store_true", help=argparse.SUPPRESS)
    add_tail_flags(parser)


def run(args: argparse.Namespace) -> int:
    from ..impl.alloc_files import AllocFiles, FileReader
    from ..impl.prepare.layout import alloc_dir

    folder, target, path = data_dir(args), find_files(args), args.path or "/"
    if not (directory := alloc_dir(Path(folder), target.alloc)).exists():
        raise InputError(f"allocation {target.alloc[:8]} has no directory: no task has been set up")
    files = AllocFiles(directory)
    info = files.stat(path)
    if args.stat:
        *first, name = _row(info, args.exact)
        header = "Mode", "Size", "Modified Time", "Content Type", "Name"
        print(columns([header, (*first, info.content_type, name)]))
    elif info.is_dir:
        rows = (_row(entry, args.exact) for entry in files.entries(path))
        print(columns([("Mode", "Size", "Modified Time", "Name"), *rows]))
    else:
        with files.open(path) as file:
            _print(FileReader(file), args, EndWatch(folder, target))
    return exits.HOLDS


def _row(info: "FileInfo", exact: bool) -> tuple[str, ...]:
    size = str(info.size) if exact else _rounded(info.size)
    return info.mode, size, timestamp(info.modified), info.name + "/" * info.is_dir


def _rounded(size: int) -> str:
    power = max(size.bit_length() - 1, 0) // 10
    value, unit = size / 1024**power, ("B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB")[power]
    return f"{value:.{1 if power and value < 10 else 0}f} {unit}"


def _print(reader: "FileReader", args: argparse.Namespace, end: EndWatch) -> None:
    if args.c is not None:
        reader.seek_last_bytes(args.c)
    elif args.n is not None or args.tail:
        reader.seek_last_lines(TAIL_LINES if args.n is None else args.n)
    write = output_writer(sys.stdout)
    while True:
        is_over = not args.follow or reader.is_deleted() or end.has_finished()
        if data := reader.read():
            write(data)
        elif is_over:
            return
        elif not reader.rewind_if_truncated():
            time.sleep(POLL_SECONDS)
