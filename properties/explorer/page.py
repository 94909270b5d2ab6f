"""One HTML file, with the graphs of its jobs compressed inside it."""

import base64
import gzip
import hashlib
import json
from collections.abc import Sequence
from importlib import resources
from string import Template
from typing import Any

from ...model.invariants import Invariant
from ..defects import DEFECTS
from . import menu
from .graph import StateGraph
from .growth import Growth
from .jobs import PageJob, seeds_for, with_kept_jobs
from .layout import diagram
from .machines import NAMES, Decisions
from .tables import JobTables

EDGES = 30_000
"""For the reviewer's own jobs together, if each has one task."""
FEWEST_EDGES = 300
_KEPT_SHARE = 80  # A kept job gets this part of the edges.

_SCRIPTS = ("walk.js", "address.js", "elements.js", "diagram.js", "panels.js", "main.js")


def page_data(jobs: Sequence[PageJob], defect: str | None, edges: int = EDGES) -> dict[str, Any]:
    machine, decisions, tables = NAMES.index(defect or ""), Decisions(), []
    for job in with_kept_jobs(jobs):
        graph = StateGraph(job.placements, decisions)
        growth = Growth(graph, machine, _budget(job, len(jobs), edges))
        # Around a saved path, the far end matters more than the start.
        has_path = job.is_kept or job.path
        growth.grow(seeds_for(job, machine), start_cost=menu.OTHER if has_path else 0)
        tables.append(JobTables(job, growth, decisions).as_json())
    return {
        "machine": machine,
        "machines": [_machine(name) for name in NAMES],
        "invariants": [
            {"name": each, "sentence": each.sentence, "liveness": each.is_liveness}
            for each in Invariant
        ],
        "diagrams": [diagram(table) for table in ("task", "allocation", "node")],
        "jobs": tables,
    }


def render_explorer(data: dict[str, Any]) -> str:
    """Nothing of the user's is in the markup: it is all in the data, which scripts set as text."""
    style, script = _read("page.css"), "\n".join(map(_read, _SCRIPTS))
    text = json.dumps(data, separators=(",", ":"))
    return Template(_read("page.html")).substitute(
        style=style,
        style_hash=_digest(style),
        script=script,
        script_hash=_digest(script),
        data=base64.b64encode(gzip.compress(text.encode(), 6, mtime=0)).decode(),
    )


def _budget(job: PageJob, jobs: int, edges: int) -> int:
    if job.is_kept:
        return max(FEWEST_EDGES // 3, edges // _KEPT_SHARE)
    tasks = sum(len(placement.group.tasks) for placement in job.placements)
    # A step takes longer with more tasks.
    return max(FEWEST_EDGES, edges * 2 // (tasks + 1) // jobs)


def _machine(name: str) -> dict[str, Any]:
    if defect := DEFECTS.get(name):
        report = f" Nomad's issue {defect.report}." * bool(defect.report)
        return {"name": name, "about": f"{defect.summary}{report} It breaks {defect.breaks}."}
    return {"name": name, "about": ""}


def _read(name: str) -> str:
    return (resources.files(__package__) / name).read_text("utf-8")


def _digest(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
