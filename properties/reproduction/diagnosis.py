"""From a replay's findings to the runs that explain one, with each step seen or inferred."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ...model.events import EventType as T
from ...model.invariants import Invariant
from ...traces.conformance.findings import Cite
from ...traces.conformance.kinds import Signature
from ...traces.reports.incidents import Ending, Incident, NodeMark
from ...traces.reports.result import ReplayResult, ReplayVerdict
from ..reports.story import describe_step
from ..steps import Do, Step, View
from .search import MAX_EFFORT, MAX_UNSEEN, Fit, fits
from .shape import shapes

MAX_SEARCHES = 3
"""Kinds of finding that are tried, the gravest first."""
BY_THEMSELVES = (Do.SETTLE, Do.SYNC, Do.DELIVER)
"""On a real node, nobody has to take these steps."""

# Replay names what it suspects. The harm that comes of the same fault may have another name.
_ALSO = {
    Signature.EXECUTOR_LOST: Invariant.SINGLE_INSTANCE,
    Signature.ENGINE_LOST: Invariant.SINGLE_INSTANCE,
    Signature.OLD_VIEW: Invariant.NO_PHANTOM,
    Signature.STATUS_REVERTED: Invariant.NO_PHANTOM,
}
_SHOWN_BY = {
    Do.PLACE: T.STARTED,
    Do.EXIT: T.TERMINATED,
    Do.OOM_KILL: T.TERMINATED,
    Do.STOP: T.KILLING,
    Do.RESTART: T.RESTART_SIGNALED,
    Do.RESTART_ALL: T.RESTART_SIGNALED,
    Do.FAIL_CHECK: T.RESTART_SIGNALED,
    Do.CHANGE_DATA: T.RESTART_SIGNALED,
    Do.COLLECT: NodeMark.COLLECTION,
    Do.START_AGENT: NodeMark.AGENT_START,
    Do.STALE_READ: NodeMark.OLD_VIEW,
}
_CAN_ACT_LATER = (Do.STOP, Do.RESTART, Do.RESTART_ALL, Do.CHANGE_DATA)
_WOULD_SHOW = {
    Do.REBOOT: "`journalctl --list-boots` or `last -x reboot` on that host shows a boot then",
    Do.CRASH_AGENT: "the client's log has `started client` then, and the host has not rebooted",
    Do.CRASH_KEEPER: "the kernel's log, or `plugin process exited` in the client's, shows the end "
    "of the task's executor",
    Do.REUSE_PID: "another program on that host ended without cause at that time",
    Do.REUSE_ADDRESS: "the client's log has `failed to ping plugin process during reattach`",
    Do.COLLECT: "the client's log has `garbage collecting allocation` before the client's restart",
    Do.STALE_READ: "the client's DEBUG log has `updated allocations` with an index that fell",
    Do.IGNORE_SIGNALS: "the task's own log goes on after its `Killing` event",
    Do.OOM_KILL: "the kernel's log has `Out of memory` or `oom-kill`",
    Do.ENGINE_AWAY: "the journal shows that Docker's daemon stopped or restarted",
    Do.HANG_PREPARATION: "Docker's log shows a pull that never ends",
    Do.FAIL_CHECK: "the client's log has `restarting due to unhealthy check`",
}
_IN_NOMAD = {
    Do.CRASH_KEEPER: "The executor of each task is killed.",
    Do.REUSE_ADDRESS: "A stranger listens on the executor's saved address.",
    Do.COLLECT: "The allocation is collected, on request or by the client itself.",
}
_EMPTY_LIST = "the client's DEBUG log has `updated allocations` with `total=0` just before"


class DiagnosedStep(NamedTuple):
    step: Step
    is_seen: bool
    cite: Cite | None


@dataclass
class Diagnosis:
    fit: Fit
    steps: list[DiagnosedStep]
    signs: list[str] = field(default_factory=list)
    """Evidence that would speak for this one, and against some other."""


class Diagnoses(NamedTuple):
    incident: Incident | None
    found: list[Diagnosis]  # the shortest first
    why_none: str = ""
    is_cut_short: bool = False


def in_nomads_words(step: Step) -> str:
    words = _IN_NOMAD.get(step.do) or describe_step(step._replace(crash_after=None))
    if step.crash_after is None:
        return words
    return f"{words} The agent is killed once it has logged {step.crash_after} lines about that."


def diagnose(result: ReplayResult) -> Diagnoses:
    if result.verdict is ReplayVerdict.HOLDS:
        return Diagnoses(None, [], f"There is nothing to reproduce. {result.headline}")
    if not result.findings:
        lack = "It takes a task's events up to the fault, and the client's log of that time."
        return Diagnoses(None, [], f"No broken rule is shown. {result.headline} {lack}")
    effort, tried = MAX_EFFORT, []
    for incident in list(_best_incidents(result))[:MAX_SEARCHES]:
        signature = incident.finding.signature
        invariants = [signature.invariant, *filter(None, [_ALSO.get(signature)])]
        tried.append(signature.slug)
        for placement in shapes(incident):
            found, effort = fits(incident, placement, invariants, effort)
            if found:
                return Diagnoses(incident, _told_apart(incident, found), is_cut_short=not effort)
    if not tried:
        return Diagnoses(None, [], "The evidence has too few of the task's events to go by.")
    limit = f"with up to {MAX_UNSEEN} unseen steps" if effort else "within the search's limit"
    return Diagnoses(
        None,
        [],
        f"No defect that allocward models gives these events ({', '.join(tried)}), {limit}.",
    )


def _best_incidents(result: ReplayResult) -> Iterator[Incident]:
    """For each kind of finding, the one of which most was seen."""
    for signature in dict.fromkeys(finding.signature for finding in result.findings):
        theirs = (each for each in result.incidents if each.finding.signature is signature)
        best = max(theirs, key=lambda each: (each.needed, len(each.marks)), default=None)
        if best and best.marks:
            yield best


def _told_apart(incident: Incident, found: list[Fit]) -> list[Diagnosis]:
    diagnoses = [Diagnosis(fit, list(_seen_or_inferred(incident, fit))) for fit in found]
    signs = [[_sign(each.step) for each in one.steps if not each.is_seen] for one in diagnoses]
    for diagnosis, own in zip(diagnoses, signs, strict=True):
        differing = (sign for sign in own if sign and not all(sign in others for others in signs))
        diagnosis.signs = list(dict.fromkeys(differing))
    for diagnosis in diagnoses if any(each.signs for each in diagnoses) else ():
        diagnosis.signs = diagnosis.signs or [
            "the signs of the others are looked for, and not found"
        ]
    return diagnoses


def _sign(step: Step) -> str | None:
    return (
        _EMPTY_LIST
        if step.do is Do.STALE_READ and step.value == View.UNPLACED
        else _WOULD_SHOW.get(step.do)
    )


def _seen_or_inferred(incident: Incident, fit: Fit) -> Iterator[DiagnosedStep]:
    """A step is seen if the evidence has its own mark, and not only a consequence of it."""
    position, reached = 0, fit.legs[-1].position
    unclaimed = dict(enumerate(incident.marks[:reached]))
    for number, leg in enumerate(fit.legs):
        later = (each.position for each in fit.legs[number:] if each.position > position)
        until = next(later, position) if leg.steps[0].do in _CAN_ACT_LATER else leg.position
        for step in (each for each in leg.steps if each.do not in BY_THEMSELVES):
            kind = _SHOWN_BY.get(step.do)
            marks = (at for at, mark in unclaimed.items() if mark.kind == kind)
            at = next((at for at in marks if position <= at < until), None)
            mark = None if at is None else unclaimed.pop(at)
            is_lost = mark and mark.detail in (Ending.LOST, Ending.LOST_AT_START)
            is_given = step.do in (Do.PLACE, Do.WAIT) or (
                step.do is Do.STOP and incident.is_stopped
            )
            cite = mark.cite if mark and not is_lost else None
            yield DiagnosedStep(step, is_given or cite is not None, cite)
        position = leg.position
