"""`allocward reproduce`: from evidence to a scenario, run on the model and on real subjects."""

import argparse
import json
import os
import shlex
from pathlib import Path

from ..formats.errors import InputError
from ..formats.phrases import printable
from ..properties.reproduction.outcome import Reproduced, ReproductionResult
from ..properties.reproduction.report import report
from ..properties.reproduction.reproduce import reproduce
from ..traces.replay import replay_paths
from . import exits, stories
from .progress import progress
from .terminal import Terminal

_EXIT_STATUS = {
    Reproduced.YES: exits.VIOLATED,
    Reproduced.NO: exits.HOLDS,
    Reproduced.NOT_TESTABLE: exits.INCONCLUSIVE,
}
_COLOURS = {Reproduced.YES: "red", Reproduced.NO: "green", Reproduced.NOT_TESTABLE: "yellow"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", metavar="PATH", nargs="+", help="any evidence that replay reads")
    parser.add_argument(
        "--subject",
        action="append",
        default=[],
        metavar="NAME",
        help="also run the steps on nomad, nomad=PROGRAM, allocward or MODULE:CLASS; repeatable",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help=f"where the scenario is written (default: a new file in {stories.SAVE_DIR})",
    )
    parser.add_argument(
        "--report",
        type=Path,
        metavar="FILE",
        help="where the report for a maintainer is written (default: beside the scenario)",
    )
    parser.add_argument("--json", action="store_true", help="write the result as one JSON object")


def run(args: argparse.Namespace) -> int:
    inputs = [Path(each).resolve() for each in args.paths if os.path.exists(each)]
    for flag, path in (("--out", args.out), ("--report", args.report)):
        if path and path.exists() and any(map(path.resolve().is_relative_to, inputs)):
            raise InputError(f"{path} is evidence, and {flag} would overwrite it")
    if args.out and args.report and args.out.resolve() == args.report.resolve():
        raise InputError("--out and --report name the same file")
    with progress("reading") as say:
        result = reproduce(replay_paths(args.paths), args.subject, say)
    written = _write(result, args.out, args.report)
    if args.json:
        paths = {key: path and str(path) for key, path in written.items()}
        print(json.dumps(result.to_json() | paths, indent=2))
    else:
        _show(result, written)
    return _EXIT_STATUS[result.outcome]


def _write(
    result: ReproductionResult, out: Path | None, page: Path | None
) -> dict[str, Path | None]:
    if not result.best:
        return {"scenario": None, "report": None}
    fit = result.best.fit
    try:
        if out:
            out.write_text(fit.scenario.to_json())
        out = out or stories.save(
            fit.scenario, Path(stories.SAVE_DIR), f"reproduce.{fit.invariant}"
        )
        text = report(result).encode(errors="replace")
        page = page or stories.unused(out.parent, out.stem, ".report.md", text)
        page.write_bytes(text)
    except OSError as error:
        raise InputError(f"cannot write {error.filename}: {error.strerror}") from None
    return {"scenario": out, "report": page}


def _show(result: ReproductionResult, written: dict[str, Path | None]) -> None:
    console = Terminal(highlight=False, markup=False, emoji=False, soft_wrap=True)
    headline = printable(f"{result.outcome.upper()}  {result.headline()}")
    console.print(headline, style=f"bold {_COLOURS[result.outcome]}")
    lines = list(result.lines())
    if result.best:
        flags = ["--defect", result.best.fit.defect.name, "--scenario", str(written["scenario"])]
        lines += ["", printable(f"The report for a maintainer: {written['report']}")]
        lines += [printable(f"Run the steps again: allocward simulate {shlex.join(flags)}")]
    for line in lines:
        console.print(line)
