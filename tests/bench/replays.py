"""One run of replay, or of its peer, as a whole process. Each returns figures by name."""

import json
import os
import statistics
import subprocess
import sys
import time

from . import replay_logs

MEGABYTE = 1_000_000
STATUS = replay_logs.RECORDINGS / "restarts-mode-fail" / "alloc-status.txt"
STARTS = 9
"""A process that ends within a second is run this often, and the median is taken."""


def healthy(log, folder):
    figures, result = _replay(log, folder)
    if result["verdict"] != "holds":
        raise RuntimeError(f"the healthy log {log} was judged {result['verdict']}")
    return figures


def dense(log, folder):
    figures, result = _replay(log, folder)
    replay_logs.write_dense_log(folder / "round.log", 1, as_json=False)
    check_dense(result, _replay(folder / "round.log", folder)[1])
    return figures


def check_dense(result, of_a_round):
    """A result names only some of those that share a cause, but that of one round names them all.

    So every allocation of a round must be named, and every round must add as much as that one.
    """
    causes = of_a_round["explanations"]
    told = [*of_a_round["findings"], *causes, *(x for one in causes for x in one["others"])]
    lives = len(replay_logs.TROUBLED)
    if len({one["alloc"] for one in told} - {None}) != lives:
        raise RuntimeError("a troubled recording has neither an explanation nor a finding")
    rounds = result["allocations"] / lives
    if _told(result) != [rounds * count for count in _told(of_a_round)]:
        raise RuntimeError("an allocation of the dense log lacks its explanation or its finding")


def _told(result):
    explained = sum(one["count"] for one in result["explanations"] if one["alloc"])
    return [explained, len(result["findings"])]


def jq(log, folder):
    """Without its peak, which would be that of this process before the exec."""
    return {"time": _whole_process(["jq", "-c", ".", log], subprocess.DEVNULL)["time"]}


def pasted_status(folder):
    """With the output that a person reads."""
    return _median(["allocward", "replay", STATUS])


def empty_python(folder):
    return _median([sys.executable, "-c", "pass"])


def _median(command):
    times = [_whole_process(command, subprocess.DEVNULL)["time"] for _ in range(STARTS)]
    return {"time": statistics.median(times)}


def _replay(log, folder):
    with (folder / "result.json").open("w+") as output:
        figures = _whole_process(["allocward", "replay", "--json", log], output, statuses=(0, 1))
        output.seek(0)
        return figures, json.load(output)


def _whole_process(command, output, statuses=(0,)):
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=output)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - began
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in statuses:
        raise subprocess.CalledProcessError(process.returncode, command)
    return {"time": seconds, "peak": usage.ru_maxrss * 1024 / MEGABYTE}
