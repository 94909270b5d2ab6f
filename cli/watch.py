"""`allocward watch`: judge a live cluster's event stream."""

import argparse
import contextlib
import json
import os
import signal
import sys
import time
from collections.abc import Iterator

from ..formats.errors import Inconclusive
from ..formats.phrases import printable
from ..traces.live import Watcher
from ..traces.readers.nomad_api import Broken, NomadApi
from ..traces.readers.times import stamp
from ..traces.reports.result import finding_json
from ..traces.reports.wording import subject
from ..traces.signatures.known_bugs import MatchedFinding
from . import exits

FIRST_PAUSE, LONGEST_PAUSE = 0.5, 15


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="write each finding as a JSON object")
    parser.epilog = (
        "It only reads, and runs until Ctrl-C. It finds the cluster as the nomad command does: by "
        "NOMAD_ADDR, NOMAD_TOKEN, NOMAD_NAMESPACE, NOMAD_REGION and Nomad's TLS variables."
    )


def run(args: argparse.Namespace) -> int:
    cluster, status = NomadApi(os.environ), exits.HOLDS
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        for finding in _findings(cluster):
            status = exits.VIOLATED
            print(json.dumps(finding_json(finding)) if args.json else _line(finding), flush=True)
    return status


def _findings(cluster: NomadApi) -> Iterator[MatchedFinding]:
    watcher = Watcher(cluster.allocation)
    was_up = is_up = False
    pause = FIRST_PAUSE
    while True:
        try:
            for frame in cluster.stream(watcher.index):
                if not is_up:
                    _say(f"watching {cluster.address}{' again' * was_up}")
                    was_up, is_up, pause = True, True, FIRST_PAUSE
                yield from watcher.take(frame, time.monotonic())
        except Broken as error:
            if not was_up:
                message = f"cannot watch {cluster.address}: {error}; check NOMAD_ADDR"
                raise Inconclusive(message) from None
            if is_up:
                _say(f"the stream broke ({error}); resuming from index {watcher.index}")
            is_up = False
        time.sleep(pause)
        pause = min(2 * pause, LONGEST_PAUSE)


def _say(text: str) -> None:
    print(f"allocward: {printable(text)}", file=sys.stderr, flush=True)


def _line(finding: MatchedFinding) -> str:
    times = [stamp(cite.time, cite.clock) for cite in finding.evidence if cite.time]
    like = f"See {finding.known_bugs[0].bug.url}" if finding.known_bugs else ""
    kind = f"{finding.invariant} ({finding.level}), {subject(finding)}:"
    return printable(" ".join(filter(None, [*times[-1:], kind, finding.sentence, like])))
