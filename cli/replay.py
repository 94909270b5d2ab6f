"""`allocward replay`: judge logs, statuses and other evidence."""

import argparse
import json
import os
from pathlib import Path

from ..formats.errors import InputError
from ..traces.replay import replay_paths
from ..traces.reports.result import ReplayResult, ReplayVerdict
from . import exits

EXIT_STATUS = {
    ReplayVerdict.HOLDS: exits.HOLDS,
    ReplayVerdict.VIOLATED: exits.VIOLATED,
    ReplayVerdict.SUSPECTED: exits.VIOLATED,
    ReplayVerdict.INCONCLUSIVE: exits.INCONCLUSIVE,
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        metavar="PATH",
        nargs="+",
        help="a file, folder or archive of any evidence; - is standard input",
    )
    parser.add_argument("--json", action="store_true", help="write the result as one JSON object")
    parser.add_argument(
        "--html", metavar="FILE", type=Path, help="also write a page with timelines"
    )


def run(args: argparse.Namespace) -> int:
    if args.html and args.html.exists():
        inputs = [path for path in args.paths if os.path.exists(path)]
        if any(args.html.samefile(path) for path in inputs):
            raise InputError(f"{args.html} is evidence, and --html would overwrite it")
    result = replay_paths(args.paths)
    if args.html:
        _write_page(result, args.html)
    if args.json:
        print(json.dumps(result.to_json(), indent=2))
    else:
        from .replay_view import show
        from .terminal import Terminal

        show(result, Terminal(emoji=False))  # Its table of them is slow to import.
    return EXIT_STATUS[result.verdict]


def _write_page(result: ReplayResult, path: Path) -> None:
    from ..traces.reports.page import render_page

    try:
        path.write_text(render_page(result), encoding="utf-8", errors="replace")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
