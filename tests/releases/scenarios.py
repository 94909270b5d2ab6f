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
    done = subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE)
    return done.returncode, json.loads(done.stdout)


def breaks(kept, program):
    with tempfile.TemporaryDirectory() as folder:
        _, result = run_on_nomad(kept, folder, os.environ | path_with(program))
    is_broken = kept.invariant in (each["invariant"] for each in result["violations"])
    if result["doubts"] and not is_broken:
        sys.exit(f"{kept.name} on {program} neither broke nor held: {result['doubts']}")
    return is_broken


def cell(times):
    return {0: "holds", REPEATS: "broken"}.get(times, f"broken in {times} of {REPEATS}")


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
            cells = (cell(sum(run.result() for run in each)) for each in runs[kept.name])
            rows.append([f"`{kept.name}`", kept.what, where_told(kept), *cells])
            print(rows[-1][0], *rows[-1][3:], sep=", ", file=sys.stderr)
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    PAGE.write_text(TABLE.sub(lambda _: table, PAGE.read_text()))
