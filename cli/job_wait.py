"""`-wait`: follows a version of a job until it has arrived or failed."""

import sys
import time
from collections.abc import Iterator
from typing import Any, TextIO

from ..formats.errors import Inconclusive
from ..formats.phrases import printable
from ..impl.control.client import NoAgent, ask
from . import exits

POLL_SECONDS = 0.25
AGENT_PATIENCE = 30.0
"""An update goes on under the next agent, so one that is restarted is waited for."""
_EXPLAINED = 3

View = dict[str, Any]


def wait(data_dir: str, receipt: View, out: TextIO) -> int:
    job = {"name": receipt["job"], "namespace": receipt["namespace"]}
    last = _follow(data_dir, job, receipt["version"], out)
    outcome = last["Deployment"] or last
    if outcome["Status"] == "cancelled":
        raise Inconclusive(
            f"the job was changed or stopped before version {receipt['version']} was judged"
        )
    if outcome["Status"] == "successful":
        return exits.HOLDS
    for line in _causes(data_dir, last["Allocations"]):
        print(f"  {printable(line)}", file=out, flush=True)
    if outcome.get("RevertedTo") is not None:
        _follow(data_dir, job, receipt["version"] + 1, out)
    return exits.VIOLATED


def deployment_line(deployment: View) -> str:
    groups = ", ".join(
        f"{name} has {group['HealthyAllocs']} of {group['DesiredTotal']} healthy"
        for name, group in deployment["TaskGroups"].items()
    )
    counts = f" ({groups})" if groups else ""
    return f"Version {deployment['JobVersion']}: {deployment['StatusDescription']}{counts}"


def _follow(data_dir: str, job: View, version: int, out: TextIO) -> View:
    shown: dict[str, str] = {}
    while True:
        now: View = _ask(data_dir, "job_progress", **job, version=version)
        for subject, line in _lines(now, version):
            if shown.get(subject) != line:
                shown[subject] = line
                print(printable(line), file=out, flush=True)
        if (now["Deployment"] or now)["Status"] != "running":
            return now
        time.sleep(POLL_SECONDS)


def _lines(now: View, version: int) -> Iterator[tuple[str, str]]:
    for each in now["Allocations"]:
        yield (
            each["ID"],
            f"  Allocation {each['ID'][:8]} ({each['Name']}) is {each['ClientStatus']}",
        )
    if now["Deployment"]:
        yield "", deployment_line(now["Deployment"])
    elif now["Status"] == "failed":
        yield "", f"Version {version}: an allocation has failed"
    elif now["Status"] == "successful" and now["Type"] in ("batch", "sysbatch"):
        yield "", f"Version {version}: nothing more is to run"
    elif now["Status"] == "successful":
        advice = "To wait until they are healthy too, add an update block"
        yield "", f"Version {version}: all allocations are running. {advice}"


def _causes(data_dir: str, allocations: list[View]) -> Iterator[str]:
    from .status_causes import explanations

    failures_last = sorted(allocations, key=lambda each: each["ClientStatus"] == "failed")
    for each in reversed(failures_last[-_EXPLAINED:]):
        for evidence in _ask(data_dir, "status", name=each["ID"], whole=False)["evidence"]:
            for one in explanations(evidence, with_past=True)[:1]:
                yield f"Allocation {each['ID'][:8]}: {one['cause']}"
                yield from (f"  {command}" for command in one["commands"])


def _ask(data_dir: str, command: str, **arguments: object) -> Any:
    deadline = time.monotonic() + AGENT_PATIENCE
    has_warned = False
    while True:
        try:
            return ask(data_dir, command, **arguments)
        except (NoAgent, Inconclusive):
            if time.monotonic() > deadline:
                raise Inconclusive(
                    f"the agent in {data_dir} has gone. The job goes on under the next one"
                ) from None
            if not has_warned:
                print("note: the agent has gone; waiting for the next", file=sys.stderr)
            has_warned = True
            time.sleep(POLL_SECONDS)
