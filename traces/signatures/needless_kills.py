"""Tasks that Nomad killed although nothing called for it."""

from ...model.events import ClientStatus
from ...model.events import EventType as T
from ...model.invariants import Invariant
from ..conformance.findings import AllocFindings
from ..conformance.kinds import Signature
from ..histories.history import History

_REASONS = (T.SIBLING_FAILED, T.LEADER_DEAD, T.MAIN_DEAD, T.NOT_RESTARTING, T.SETUP_FAILURE,
            T.RESTART_SIGNALED, T.RECONNECTED)  # fmt: skip


def check(history: History, findings: AllocFindings) -> None:
    """The machine stops a wanted group only for a failure, its leader, or the end of its work."""
    snapshots = history.snapshots
    if not any(snapshot.desired for snapshot in snapshots):
        return
    findings.tested(Invariant.JUSTIFIED_STOP)
    final = next(
        (s for s in snapshots if s.client == ClientStatus.COMPLETE and s.desired == "run"), None
    )
    if not final or any(s.desired not in ("", "run") for s in snapshots):
        return
    was_collected = findings.has(Invariant.GC_ONLY_TERMINAL)
    if was_collected or any(task.all(*_REASONS) for task in history.tasks):
        return
    for task in history.tasks:
        for step in task.all(T.KILLING)[:1]:
            alive = step.follows and not step.before.may_be_dead
            if alive and step.seen.text.startswith("Sent inter") and not task.known.facts.sidecar:
                sentence = "was killed, although the servers still want it and nothing failed."
                findings.add(Signature.KILLED_UNASKED, task.name, sentence, step, [final])
