"""`python -m hunt` takes paths through the machine on the `nomad` on PATH. See docs/nomad.md."""

import argparse
import json
import multiprocessing
import sys
from functools import partial
from itertools import zip_longest
from pathlib import Path

from allocward.properties.lab.program import nomad_version
from allocward.properties.worlds.outside.nomad_subject import NOMAD_WITH
from hunt.plan import plan
from hunt.summary import summary
from hunt.trials import Outcome, take

_SHORTEST_RUN = 4  # seconds


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m hunt", description=__doc__)
    parser.add_argument("--minutes", type=float, default=120, help="of all runs together")
    parser.add_argument("--jobs", type=int, default=3, help="runs at once")
    parser.add_argument("--driver", action="append", choices=NOMAD_WITH)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--out", type=Path, default=Path("build/hunt"), help="a hunt there goes on")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    (file := args.out / "outcomes.jsonl").touch()
    outcomes = [Outcome(**json.loads(line)) for line in file.read_text().splitlines()]
    if others := {each.release for each in outcomes} - {nomad_version()}:
        sys.exit(f"{args.out} has a hunt on Nomad {min(others)}: give another folder with --out.")
    if _minutes(outcomes) < args.minutes:
        done = {each.name for each in outcomes}
        most = int(args.minutes * 60 / _SHORTEST_RUN)
        plans = [plan(driver, args.seed, most) for driver in args.driver or NOMAD_WITH]
        trials = [t for each in zip_longest(*plans) for t in each if t and t.name not in done]
        with multiprocessing.Pool(args.jobs) as pool, file.open("a", buffering=1) as lines:
            for outcome in pool.imap_unordered(partial(take, folder=args.out), trials):
                outcomes.append(outcome)
                print(json.dumps(outcome._asdict()), file=lines)
                print(outcome.name, *outcome.findings, outcome.cut_short or "", file=sys.stderr)
                if _minutes(outcomes) >= args.minutes:
                    break
    print(f"Nomad {nomad_version()}", "", *summary(outcomes), sep="\n")


def _minutes(outcomes: list[Outcome]) -> float:
    return sum(each.seconds for each in outcomes) / 60


if __name__ == "__main__":
    main()
