"""Runs every test that meets real Nomad on several releases, and prints one table."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from datetime import date
from pathlib import Path
from unittest import mock

from allocward.formats.errors import Inconclusive
from allocward.properties.lab.program import nomad_version
from releases import table
from support.needs import ROOT


def path_with(program):
    return {"PATH": f"{program.absolute().parent}{os.pathsep}{os.environ['PATH']}"}


def version_of(program):
    if program.name != "nomad" or not os.access(program, os.X_OK):
        sys.exit(f"{program} is not a program named nomad")
    try:
        with mock.patch.dict(os.environ, path_with(program)):
            return nomad_version()
    except Inconclusive as error:
        sys.exit(str(error))


def run_tests(program, more):
    """Whether pytest was content, and the outcomes by file."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.xml")
        command = [sys.executable, "-m", "pytest", "-q", "-m", "nomad or nomad_subject"]
        command += [f"--junitxml={report}", "-o", "junit_family=xunit1", *more]
        environment = os.environ | path_with(program)
        status = subprocess.run(command, cwd=ROOT, env=environment, stdout=sys.stderr).returncode
        if status not in (0, 1):
            sys.exit(f"pytest ended with status {status} on {program}, so there is no table")
        return status == 0, table.outcomes(report.read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to pytest.")
    parser.add_argument("--nomad", type=Path, action="append", required=True, metavar="PROGRAM")
    parser.add_argument("--write", type=Path, metavar="PAGE", help="put the table in this page")
    options, more = parser.parse_known_args()
    programs = {version_of(program): program for program in options.nomad}
    if options.write and table.BEGIN not in options.write.read_text():
        sys.exit(f"{options.write} has no line {table.BEGIN}")
    results, minutes, passed = {}, {}, True
    for version, program in programs.items():
        print(f"Nomad {version}", file=sys.stderr, flush=True)
        began = time.monotonic()
        content, results[version] = run_tests(program, more)
        minutes[version], passed = (time.monotonic() - began) / 60, passed and content
    machine = f"{os.cpu_count()} cores and Linux {os.uname().release.partition('-')[0]}"
    text = f"{table.markdown(results, minutes)}\nRun on {date.today()}, with {machine}.\n"
    print(text)
    if options.write:
        options.write.write_text(table.put_into(options.write.read_text(), text))
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
