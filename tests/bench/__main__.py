"""Measure allocward and its peers side by side: `make bench`, or `make bench BENCH="tasks -n 5"`.

A missed target is a result, not a failure. The exit status is 1 only if a run could not finish.
"""

import argparse
import compileall
import os
import platform
import re
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from . import report, trials

ROOT = Path(__file__).resolve().parents[2]
FOLDERS = ("cli", "formats", "impl", "model", "properties", "traces")


def parse(scratch):
    parser = argparse.ArgumentParser(prog="make bench BENCH=", description=__doc__)
    known = ", ".join(trials.PARTS)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {known} (default: all)")

    def option(*flags, default, meaning, **more):
        sample = default[0] if isinstance(default, tuple) else default
        more |= {"type": type(sample), "help": f"{meaning} (default: %(default)s)"}
        parser.add_argument(*flags, default=default, **more)

    option("-n", "--repeats", default=3, meaning="runs of each subject")
    option("--tasks", default=(100, 1000), nargs=2, meaning="two counts of tasks")
    option("--containers", default=20, meaning="how many Docker tasks are started")
    option("--idle", default=4.0, meaning="seconds over which idle CPU is measured")
    option("--megabytes", default=(100.0, 1000.0), nargs=2, meaning="two sizes of log")
    option("--dense", default=(10.0, 100.0), nargs=2, meaning="two sizes of troubled log, in MB")
    option("--managers", default=8, meaning="resource managers of the two-phase commit")
    option("--configuration", default="service", meaning="of the default scope, to search")
    option("--several", default="all-roles", meaning="likewise, one with several tasks")
    option("--examples", default=300, meaning="runs of each Hypothesis machine, and of the soak")
    parser.add_argument("--logs", type=Path, default=scratch, help="keep and reuse the logs here")
    parser.add_argument("--without", nargs="+", default=[], metavar="PEER", help="leave these out")
    options = parser.parse_args()
    if unknown := set(options.parts) - trials.PARTS.keys():
        parser.error(f"there is no part {unknown.pop()!r}: choose from {known}")
    sizes = *options.tasks, options.containers, *options.megabytes, *options.dense
    if min(options.repeats, options.idle, *sizes) <= 0:
        parser.error("counts, sizes and times must be above zero")
    options.logs.mkdir(parents=True, exist_ok=True)
    return options


def measure(options):
    """Subjects take turns, so that a change in the machine's load falls on all of them."""
    figures, skipped, failed = defaultdict(list), {}, 0
    titles, unwanted = report.work_titles(options), {name.lower() for name in options.without}
    for part in options.parts or trials.PARTS:
        chosen = list(trials.PARTS[part](options))
        for repeat in range(1, options.repeats + 1):
            for trial in chosen:
                if reason := "left out" if trial.subject.lower() in unwanted else trial.lacks():
                    of_part = f" with {part}" * (trial.needs_engine and reason != "left out")
                    skipped[trial.subject + of_part] = reason
                    continue
                print(f"run {repeat}: {trial.subject}, {titles[trial.work]}", file=sys.stderr)
                found = trials.perform(trial)
                failed += found is None
                for name, value in (found or {}).items():
                    figures[trial.subject, trial.work, name].append(value)
    return dict(figures), skipped, failed


def hardware():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
        f"{memory:.0f} GiB, Linux {platform.release()}, Python {platform.python_version()}"
    )


def main():
    # pip compiles what it installs, such as supervisord, but not an editable install.
    for folder in FOLDERS:
        compileall.compile_dir(ROOT / folder, quiet=1)
    with tempfile.TemporaryDirectory(prefix="bench-logs-") as scratch:
        options = parse(Path(scratch))
        figures, skipped, failed = measure(options)
    titles = report.work_titles(options)
    print(hardware(), "", *report.figure_lines(figures, titles), "", sep="\n")
    print(*report.target_lines(figures, titles, report.targets(options)), sep="\n")
    for subject, reason in skipped.items():
        print(f"{subject} is skipped: {reason}")
    if failed:
        print(f"Runs that failed, for the reasons above: {failed}")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
