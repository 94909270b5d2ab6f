"""`status`: jobs and allocations, laid out as Nomad lays them out. Kept quick to start."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from ..formats.phrases import counted, printable
from ..impl.control.client import ask
from . import exits, status_health
from .agent_options import add_data_dir, add_namespace, data_dir, scope
from .job_wait import deployment_line
from .plain import ago, columns, print_json, timestamp

View = dict[str, Any]

_RECENT_EVENTS = 10


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name", metavar="JOB|ALLOC", nargs="?", help="an ID, or the start of one (default: all)"
    )
    parser.add_argument(
        "-json", "--json", action="store_true", help="print one object, shaped as Nomad's API"
    )
    parser.add_argument(
        "-verbose", "--verbose", action="store_true", help="show whole IDs and every event"
    )
    add_namespace(parser)
    add_data_dir(parser)


def run(args: argparse.Namespace) -> int:
    answer = ask(data_dir(args), "status", name=args.name, whole=args.json, **scope(args))
    subject = answer.pop("subject")
    if answer["store_error"]:
        print(f"warning: {printable(answer['store_error'])}; changes are waiting", file=sys.stderr)
    is_single = subject == "allocation"
    # An agent of an earlier release, which may still be running, leaves the newer keys out.
    causes = _explanations(answer.pop("evidence", []), with_past=is_single)
    unexplained = answer.pop("unexplained", 0)
    if args.json:
        print_json(answer | {"explanations": causes})
        return exits.HOLDS
    status_health.attach_usage(answer["allocations"], answer.get("usage", []))
    if is_single:
        parts = [*_allocation(answer["allocations"][0], causes, args.verbose)]
    else:
        parts = [*_overview(answer["jobs"], answer["allocations"], args.verbose)]
        deployments = [each for job in answer["jobs"] for each in job.get("Deployments", ())]
        if subject == "job" and deployments:
            lines = (printable(deployment_line(each)) for each in deployments)
            parts.insert(1, "\n".join(["Latest Deployment", *lines]))
        parts += status_health.troubles(causes, answer["allocations"], unexplained)
    print("\n\n".join(parts))
    return exits.HOLDS


def _explanations(evidence: list[View], *, with_past: bool) -> list[View]:
    if not evidence:
        return []
    from .status_causes import explanations

    return [one for each in evidence for one in explanations(each, with_past=with_past)]


def _overview(jobs: list[View], allocations: list[View], verbose: bool) -> Iterator[str]:
    if jobs:
        failing = status_health.failing_checks(allocations)
        rows = [
            (
                job["ID"],
                _kind(job),
                _job_status(job, failing.get((job.get("Namespace"), job["ID"]), 0)),
            )
            for job in jobs
        ]
        yield "Jobs\n" + _table(("ID", "Type", "Status"), rows, jobs)
    if allocations:
        head = ("ID", "Name", "Version", "Desired", "Status", "Modified")
        more = status_health.list_columns(allocations)
        lines = [
            (*_row(allocation, verbose), *(cells[number] for cells in more.values()))
            for number, allocation in enumerate(allocations)
        ]
        yield "Allocations\n" + _table((*head, *more), lines, allocations)
    else:
        yield "No allocations." if jobs else "No jobs."


def _table(head: Sequence[str], rows: Sequence[Sequence[object]], views: list[View]) -> str:
    """It has a column of namespaces unless they are all the default."""
    table, namespaces = [head, *rows], [view.get("Namespace", "default") for view in views]
    if set(namespaces) != {"default"}:
        cells = zip(table, ["Namespace", *namespaces], strict=True)
        table = [(row[0], namespace, *row[1:]) for row, namespace in cells]
    return columns(table)


def _kind(job: View) -> str:
    launcher = "/parameterized" if job["ParameterizedJob"] else "/periodic" * job["Periodic"]
    return f"{job['Type']}{launcher}"


def _job_status(job: View, failing_checks: int) -> str:
    remarks = ["being purged" if job.get("Purge") else "stopped"] if job["Stop"] else []
    if job["Status"] == "dead" and not job["Stop"] and "Failed" in job:
        remarks.append("failed" if job["Failed"] else "complete")
    elif job.get("Failed"):
        remarks.append(f"{counted(job['Failed'], 'allocation')} failed")
    for deployment in job.get("Deployments", ()):
        if deployment["RevertedTo"] is not None:
            remarks.append(f"version {deployment['JobVersion']} was rolled back")
        elif deployment["Status"] in ("running", "failed"):
            remarks.append(f"deployment {deployment['Status']}")
    if failing_checks:
        remarks.append(f"{counted(failing_checks, 'check')} failing")
    if job["NextLaunch"]:
        remarks.append(f"next launch {timestamp(job['NextLaunch'])}")
    if job["NextReschedule"]:
        remarks.append(f"reschedules at {timestamp(job['NextReschedule'])}")
    if job["WaitingForPorts"]:
        remarks.append(
            f"{counted(job['WaitingForPorts'], 'allocation')} waiting for a port or a core"
        )
    return f"{job['Status']} ({', '.join(remarks)})" if remarks else str(job["Status"])


def _row(allocation: View, verbose: bool) -> tuple[object, ...]:
    return (
        allocation["ID"] if verbose else allocation["ID"][:8],
        allocation["Name"],
        allocation["JobVersion"],
        allocation["DesiredStatus"],
        allocation["ClientStatus"],
        ago(allocation["ModifyTime"]),
    )


def _allocation(allocation: View, causes: list[View], verbose: bool) -> Iterator[str]:
    collected = allocation["Collected"]
    yield _fields(
        {
            "ID": allocation["ID"],
            "Name": allocation["Name"],
            "Node Name": allocation["NodeName"],
            "Namespace": allocation.get("Namespace", ""),
            "Job ID": allocation["JobID"],
            "Job Version": "" if collected else allocation["JobVersion"],
            "Client Status": allocation["ClientStatus"],
            "Client Description": allocation["ClientDescription"],
            "Desired Status": allocation["DesiredStatus"],
            "Previous Alloc": allocation.get("PreviousAllocation", "")[: None if verbose else 8],
            "Directory": allocation.get("AllocDir") or "",
            "Created": "" if collected else ago(allocation["CreateTime"]),
            "Collected" if collected else "Modified": ago(allocation["ModifyTime"]),
        }
    )
    if ports := [] if collected else allocation["AllocatedResources"]["Shared"]["Ports"]:
        rows = [(port["Label"], f"{port['HostIP']}:{port['Value']}") for port in ports]
        yield "Allocation Addresses\n" + columns([("Label", "Address"), *rows])
    yield from status_health.checks(allocation)
    yield from status_health.reasons(causes)
    for name, task in allocation["TaskStates"].items():
        yield from _task(name, task, status_health.process(allocation, name), verbose)


def _task(name: str, task: View, process: View, verbose: bool) -> Iterator[str]:
    summary = {
        "Started At": _seconds(task["StartedAt"]),
        "Finished At": _seconds(task["FinishedAt"]),
        "Total Restarts": task["Restarts"],
        "Last Restart": _seconds(task["LastRestart"]),
    }
    heading = f'Task "{printable(name)}" is "{task["State"]}"' + " (failed)" * task["Failed"]
    yield "\n".join(filter(None, (heading, _fields(process), "Task Events:", _fields(summary))))
    events = task["Events"][::-1][: None if verbose else _RECENT_EVENTS]
    rows = [(timestamp(e["Time"]), e["Type"], e["DisplayMessage"]) for e in events]
    yield "Recent Events:\n" + columns([("Time", "Type", "Description"), *rows])


def _seconds(rfc3339: str | None) -> str:
    return rfc3339.partition(".")[0] + "Z" if rfc3339 else "N/A"


def _fields(fields: View) -> str:
    return columns(((name, value) for name, value in fields.items() if value != ""), " = ")
