"""Try every mutant, print both figures, and fail if the survivors are not those on record."""

import argparse
import gc
import os
import sys
from concurrent.futures import ProcessPoolExecutor

from .families import BY_NAME, FIRST, SECOND, SECOND_SURVIVORS
from .report import report_first, report_second, survivors
from .verdicts import verdict_of


def _verdict(name):
    gc.freeze()  # The baselines are large, and last until the end.
    verdict = verdict_of(BY_NAME[name])
    gc.collect()
    return verdict


def main():
    parser = argparse.ArgumentParser(prog="python -m mutation", description=__doc__)
    parser.add_argument("--jobs", type=int, default=2, help="processes to use (default: 2)")
    parser.add_argument("--record", action="store_true", help=f"rewrite {SECOND_SURVIVORS.name}")
    parser.add_argument("--only", metavar="TEXT", help="say what catches each mutant named so")
    options = parser.parse_args()
    if options.only:
        for name in (name for name in BY_NAME if options.only in name):
            print(f"{name}: {', '.join(_verdict(name).caught_by) or 'not caught'}")
        return False
    with ProcessPoolExecutor(options.jobs) as pool:
        verdicts = dict(zip(BY_NAME, pool.map(_verdict, BY_NAME), strict=True))
    first, second = ([(m, verdicts[m.name]) for m in family] for family in (FIRST, SECOND))
    if options.record:
        SECOND_SURVIVORS.write_text("".join(f"{name}\n" for name in sorted(survivors(second))))
    problems = report_first(first)
    print()
    problems += report_second(second)
    print(f"\n{sum(os.times()[:4]) / 60:.1f} min of CPU", *problems, sep="\n")
    return bool(problems)


if __name__ == "__main__":
    sys.exit(main())
