"""`python -m releases.scenarios PROGRAM...` writes the table of docs/nomad.md."""

import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from releases.__main__ import path_with, version_of
from releases.kept import KEPT
from support.needs import ROOT
from support.supervised import ALLOCWARD

PAGE = ROOT / "docs/nomad.md"
TABLE = re.compile(r"(?s)(?<=<!-- table -->\n).*(?=<!-- end of table -->)")
REPEATS, AT_ONCE = 3, 4


def run_on_nomad(kept, folder, environment=None):
    """The exit status, and the result's JSON."""
    command = [ALLOCWARD, "simulate", "--subject=nomad", "--json", "--scenario", kept.path]
    command += [f"--driver={kept.driver}"] * bool(kept.driver)
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True)
    assert done.stdout, done.stderr.decode()
    return done.returncode, json.loads(done.stdout)


def breaks(kept, program):
    """None if a step could not be taken."""
    with tempfile.TemporaryDirectory() as folder:
        _, result = run_on_nomad(kept, folder, os.environ | path_with(program))
    is_broken = kept.invariant in (each["invariant"] for each in result["violations"])
    return None if result["doubts"] and not is_broken else is_broken


def cell(outcomes):
    if times := outcomes.count(True):
        return "broken" if times == REPEATS else f"broken in {times} of {REPEATS}"
    return "not testable" if None in outcomes else "holds"


def shown():
    """The table as it stands: for each scenario, what it says of each release."""
    head, _, *rows = (
        line.strip("| ").split(" | ") for line in TABLE.search(PAGE.read_text())[0].splitlines()
    )
    return {row[0].strip("`"): dict(zip(head[3:], row[3:], strict=True)) for row in rows}


def where_told(kept):
    if kept.thread:
        return f"[{kept.thread}](https://github.com/hashicorp/nomad/issues/{kept.thread})"
    return f"[Not found](findings/{kept.name}.md)"


if __name__ == "__main__":
    programs = {version_of(program): program for program in map(Path, sys.argv[1:])}
    rows = [["Scenario", "What happens", "In the tracker", *programs]]
    rows.append(["---"] * len(rows[0]))
    with ThreadPoolExecutor(AT_ONCE) as pool:
        runs = {
            kept.name: [
                [pool.submit(breaks, kept, p) for _ in range(REPEATS)] for p in programs.values()
            ]
            for kept in KEPT.values()
        }
        for kept in KEPT.values():
            cells = (cell([run.result() for run in each]) for each in runs[kept.name])
            rows.append([f"`{kept.name}`", kept.what, where_told(kept), *cells])
            print(rows[-1][0], *rows[-1][3:], sep=", ", file=sys.stderr)
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    PAGE.write_text(TABLE.sub(lambda _: table, PAGE.read_text()))
