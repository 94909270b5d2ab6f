"""`allocward explore`: one page on which a reviewer walks the machine."""

import argparse
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from ..formats.collector import collector_paused
from ..formats.errors import InputError
from ..formats.phrases import printable
from ..properties.defects import DEFECTS
from ..properties.explorer.jobs import PageJob, default_job, job_of_scenario, jobs_of_file
from ..properties.explorer.page import EDGES, page_data, render_explorer
from . import exits
from .arguments import positive
from .progress import progress


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--html", metavar="FILE", type=Path, required=True, help="where to write the page"
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--job", metavar="FILE", help="walk the groups of this job (default: one service task)"
    )
    source.add_argument(
        "--scenario", metavar="FILE", help="open at the end of this path, and explore around it"
    )
    parser.add_argument(
        "--defect",
        choices=DEFECTS,
        metavar="NAME",
        help=f"open with one of Nomad's bugs on, and explore it furthest: {', '.join(DEFECTS)}",
    )
    parser.add_argument(
        "--edges",
        type=positive,
        default=EDGES,
        metavar="N",
        help="about how many steps to compute, for a job of one task (default: %(default)s)",
    )
    parser.epilog = "Example: allocward explore --defect pid-reuse --html explorer.html"


def run(args: argparse.Namespace) -> int:
    jobs = _jobs(args)
    source = args.job or args.scenario
    if source and _is_same_file(args.html, source):
        raise InputError(f"{args.html} is the input, and --html would overwrite it")
    with _replacing(args.html) as file, progress("computing the page's steps"):
        with collector_paused():
            data = page_data(jobs, args.defect, args.edges)
        file.write(render_explorer(data))
    states = sum(len(job["states"]) for job in data["jobs"])
    print(f"Wrote {printable(str(args.html))}, with {states:,} states. Open it in a browser.")
    return exits.HOLDS


def _jobs(args: argparse.Namespace) -> list[PageJob]:
    if args.scenario is not None:
        return [job_of_scenario(args.scenario)]
    return [default_job()] if args.job is None else jobs_of_file(args.job)


def _is_same_file(one: Path, other: str) -> bool:
    try:
        return one.samefile(other)
    except OSError:
        return False


@contextmanager
def _replacing(path: Path) -> Iterator[TextIO]:
    """A bad path is refused before the work, and an old page stays until the new one is whole."""
    try:
        if path.exists() and not path.is_file():  # A device or a pipe must not be replaced.
            with open(path, "w", encoding="utf-8", newline="") as file:
                yield file
            return
        target = Path(os.path.realpath(path))
        if target.exists():
            open(target, "a").close()  # A rename would pass over its being read-only.
        draft = target.with_name(f".allocward-{os.getpid()}.html")
        try:
            with open(draft, "w", encoding="utf-8", newline="") as file:
                yield file
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
