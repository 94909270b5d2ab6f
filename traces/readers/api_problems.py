"""What the API's JSON shows of evaluations, placements, nodes, checks and cut events."""

from collections.abc import Iterator
from typing import NamedTuple

from .cluster import DOWN
from .json_values import Object, as_integer, as_list, as_object, text_at
from .observations import ProblemKind

_COUNTED = {
    "ClassFiltered": 'Class "{}": {} nodes excluded by filter',
    "ConstraintFiltered": 'Constraint "{}": {} nodes excluded by filter',
    "ClassExhausted": 'Class "{}" exhausted on {} nodes',
    "DimensionExhausted": 'Dimension "{}" exhausted on {} nodes',
}
_ERRORS = ("DownloadError", "DriverError", "SetupError", "ValidationError", "VaultError")


class Shown(NamedTuple):
    kind: ProblemKind
    key: str  # near which it stands in the text
    text: str
    subject: str
    task: str = ""
    time: float | None = None


def problems_in(value: Object) -> Iterator[Shown]:
    """Of an evaluation, a plan, a node, the result of a check, or an event that is cut short."""
    if "triggeredBy" in value:
        value = _from_web_page(value)
    for group, metrics in as_object(value.get("FailedTGAllocs")).items():
        for key, text in list(_reasons(as_object(metrics))) or _no_reason(as_object(metrics)):
            yield Shown(ProblemKind.PLACEMENT, key, text, group)
    status = text_at(value, "Status")
    if "SchedulingEligibility" in value or "Drain" in value:
        node = text_at(value, "Name") or text_at(value, "ID")
        if status in DOWN:
            yield Shown(ProblemKind.NODE_DOWN, "Status", f"Status = {status}", node)
        elif value.get("Drain") is True or value.get("DrainStrategy"):
            yield Shown(ProblemKind.DRAIN, "Drain", "Drain = true", node)
    elif status == "failure" and "Check" in value:
        output, time = text_at(value, "Output") or status, as_integer(value.get("Timestamp"))
        check, task = text_at(value, "Check"), text_at(value, "Task")
        yield Shown(ProblemKind.CHECK, "Output", output, check, task, time or None)
    elif status == "failed" and "TriggeredBy" in value:
        text = text_at(value, "StatusDescription") or status
        yield Shown(ProblemKind.EVALUATION, "StatusDescription", text, text_at(value, "JobID"))
    elif "DisplayMessage" in value:
        for key in _ERRORS:
            if text := text_at(value, key):
                yield Shown(ProblemKind.LOOSE_ERROR, key, text, "")


def _from_web_page(value: Object) -> Object:
    """The web page shows an evaluation with keys of its own, and its task groups in a list."""
    groups = map(as_object, as_list(value.get("failedTGAllocs")))
    return {
        "FailedTGAllocs": {text_at(group, "Name"): group for group in groups},
        "TriggeredBy": value["triggeredBy"],
        "Status": value.get("status"),
        "StatusDescription": value.get("statusDescription"),
        "JobID": value.get("plainJobId"),
    }


def _no_reason(metrics: Object) -> list[tuple[str, str]]:
    count = as_integer(metrics.get("NodesEvaluated"))
    is_whole = count and "DimensionExhausted" in metrics and "ConstraintFiltered" in metrics
    return [("NodesEvaluated", f"NodesEvaluated = {count}")] if is_whole else []


def _reasons(metrics: Object) -> Iterator[tuple[str, str]]:
    """In the words of `nomad job status`, so that both forms read alike."""
    if metrics.get("NodesEvaluated") == 0:
        yield "NodesEvaluated", "No nodes were eligible for evaluation"
    for name, count in as_object(metrics.get("NodesAvailable")).items():
        if count == 0:
            yield "NodesAvailable", f'No nodes are available in datacenter "{name}"'
    if exhausted := as_integer(metrics.get("NodesExhausted")):
        yield "NodesExhausted", f"Resources exhausted on {exhausted} nodes"
    for key, sentence in _COUNTED.items():
        for name, count in as_object(metrics.get(key)).items():
            yield key, sentence.format(name, count)
    for limit in as_list(metrics.get("QuotaExhausted")):
        yield "QuotaExhausted", f'Quota limit hit "{limit}"'
