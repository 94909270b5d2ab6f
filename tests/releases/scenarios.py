"""`python -m releases.scenarios PROGRAM...` writes the table of docs/nomad.md."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from releases.__main__ import path_with, version_of
from support.needs import ROOT
from support.supervised import ALLOCWARD

PAGE = ROOT / "docs/nomad.md"
SCENARIOS = ROOT / "properties/worlds/outside/scenarios"
TABLE = re.compile(r"(?s)(?<=<!-- table -->\n).*(?=<!-- end of table -->)")
WHAT_HAPPENS = {
    "no-foreign-kill": "After a reboot, a stranger has the executor's PID. The client kills it.",
    "no-leak": "The executor is killed. The task is reported dead, and runs on.",
    "no-ghost-events": "Collection records `Killing` on a failed allocation.",
    "single-instance": "The executor is killed. The task runs on, and is restarted too.",
    "no-resurrection": "Old snapshots first lack a failed allocation, and then show it pending. "
    "It runs again.",
    "kill-grace": "An operator's restart skips the task's `shutdown_delay`.",
    "true-exit-status": "A task is killed at its memory limit. Nomad reports only signal 9.",
    "restart-policy": "`alloc restart -all-tasks` comes during a restart's delay. The task stays "
    "pending.",
    "lifecycle-order": "The client is restarted during a group's `shutdown_delay`. It signals all "
    "tasks at once, sidecars too.",
}


def kept(invariant):
    return SCENARIOS / f"nomad.{invariant}.json"


def cell(invariant, program):
    command = [ALLOCWARD, "simulate", "--subject=nomad", "--json", "--scenario", kept(invariant)]
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | path_with(program)
        done = subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE)
    broken = [each["invariant"] for each in json.loads(done.stdout)["violations"]]
    if invariant not in broken and done.returncode:
        sys.exit(f"{invariant} on {program} neither broke nor held: {done.stdout.decode()}")
    return "broken" if broken else "holds"


def shown():
    """The table as it stands: for each invariant, the releases in which it is broken."""
    head, _, *rows = (
        line.strip("| ").split(" | ") for line in TABLE.search(PAGE.read_text())[0].splitlines()
    )
    return {
        row[0].strip("`"): {
            release for release, said in zip(head, row, strict=True) if said == "broken"
        }
        for row in rows
    }


if __name__ == "__main__":
    programs = {version_of(program): program for program in map(Path, sys.argv[1:])}
    rows = [["Invariant", "Scenario", *programs], ["---"] * (2 + len(programs))]
    for invariant, what in WHAT_HAPPENS.items():
        rows.append([f"`{invariant}`", what, *(cell(invariant, p) for p in programs.values())])
        print(*rows[-1], file=sys.stderr)
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    PAGE.write_text(TABLE.sub(lambda _: table, PAGE.read_text()))
