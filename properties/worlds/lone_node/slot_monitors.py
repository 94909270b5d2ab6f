"""The rules of placement and rescheduling, by `docs/running-jobs.md`."""

from . import history as h
from .expected import Expectations
from .jobs import full_job
from .node_rule import Messages, NodeRule, is_the_end, killed_while
from .seen import SeenSlot


def _one_per_slot(e: Expectations, fact: h.NodeFact) -> Messages:
    """A slot never has two live allocations."""
    if isinstance(fact, h.AllocPlaced | h.ProcessStarted):
        for other in e.allocs.values():
            is_live = other.lives or not other.ended
            if other.slot == fact.slot and other.id != fact.alloc and is_live:
                yield f"allocation {fact.alloc} joins {other}, which has not ended"


def _one_per_port(e: Expectations, fact: h.NodeFact) -> Messages:
    """No task starts on a static port that another has."""
    if isinstance(fact, h.ProcessStarted) and fact.port:
        for other in e.live():
            if other.port == fact.port:
                yield f"allocation {fact.alloc} starts on port {fact.port}, which {other} has"


def _attempts(e: Expectations, fact: h.NodeFact) -> Messages:
    """No reschedule goes beyond the attempts of the policy's interval."""
    if isinstance(fact, h.AllocPlaced):
        slot = e.slots[fact.slot]
        if slot.failed is not None and slot.due is None:
            yield f"{slot.newest} failed at {slot.failed:g}s with no attempt left, yet is replaced"


def _not_early(e: Expectations, fact: h.NodeFact) -> Messages:
    """A reschedule waits for its delay, counted from the failure."""
    if isinstance(fact, h.AllocPlaced) and (due := e.slots[fact.slot].due) and fact.at < due:
        yield f"{fact.slot} is rescheduled at {fact.at:g}s, and was to wait until {due:g}s"


def _not_late(e: Expectations, fact: h.NodeFact) -> Messages:
    """On a node that has settled, no reschedule is overdue."""
    if isinstance(fact, h.NodeSettled):
        for name, slot in e.slots.items():
            if (due := slot.due) is not None and (due <= fact.at or fact.for_good):
                yield f"{name} was to be rescheduled at {due:g}s, and is not by {fact.at:g}s"


def _wanted_runs(e: Expectations, fact: h.NodeFact) -> Messages:
    """In the end, a wanted slot has a running task, unless its work is over."""
    if is_the_end(fact):
        for name, slot in e.slots.items():
            if slot.is_owed:
                yield f"{name} never gets its new allocation"
            elif slot.job and slot.newest and slot.is_taken and not slot.newest.lives:
                yield f"{slot.newest} neither runs nor ends"


def _unwanted_stops(e: Expectations, fact: h.NodeFact) -> Messages:
    """In the end, every allocation that was stopped, replaced or scaled away has ended."""
    if is_the_end(fact):
        for alloc in e.allocs.values():
            if alloc.must_stop and (alloc.lives or not alloc.ended):
                yield f"{alloc} is no longer wanted, and never ends"


def _no_rerun(e: Expectations, fact: h.NodeFact) -> Messages:
    """Only a request or a failure brings a new allocation, so finished work is not run again."""
    if isinstance(fact, h.AllocPlaced):
        slot = e.slots[fact.slot]
        if not slot.is_owed and slot.failed is None:
            yield f"allocation {fact.alloc} is placed in {fact.slot}, and nothing asked for it"
    elif isinstance(fact, h.JobForgotten):
        for alloc in e.allocs.values():
            if alloc.slot.job == fact.key and not alloc.collected:
                yield f"its job is forgotten, and could run again, before {alloc} is collected"


def _no_needless_stop(e: Expectations, fact: h.NodeFact) -> Messages:
    """An allocation is stopped only if a request calls for that. An edit in place does not."""
    if isinstance(fact, h.ProcessSignalled | h.AllocEnded) and (alloc := e.allocs.get(fact.alloc)):
        by_itself = isinstance(fact, h.AllocEnded) and (fact.failed or alloc.exit_code == 0)
        if not (by_itself or alloc.must_stop):
            yield f"{alloc} is stopped, and nothing asked for that"


def _edit_arrives(e: Expectations, fact: h.NodeFact) -> Messages:
    """In the end, every running allocation has the newest version that its slot was given."""
    if is_the_end(fact):
        yield from (f"{s.newest} keeps an old version" for s in e.slots.values() if _is_behind(s))


def _purge_ends(e: Expectations, fact: h.NodeFact) -> Messages:
    """In the end, a job that was purged is forgotten."""
    if is_the_end(fact):
        yield from (f"job {key} is purged, and never forgotten" for key in sorted(e.purged))


def _is_behind(slot: SeenSlot) -> bool:
    alloc = slot.newest
    if not (slot.job and alloc and alloc.job and alloc.lives) or alloc.must_stop:
        return False
    return alloc.job.groups != full_job(slot.job).groups


# The witnesses.


def _is_stopping(slot: SeenSlot) -> bool:
    return slot.newest is not None and slot.newest.lives and slot.newest.must_stop


def _port_is_held(e: Expectations, fact: h.NodeFact) -> bool:
    return isinstance(fact, h.AllocPlaced) and any(0 < a.port == fact.port for a in e.live())


def _ran_out_across_a_kill(e: Expectations, fact: h.NodeFact) -> bool:
    if not (isinstance(fact, h.AllocEnded) and fact.failed and fact.alloc in e.allocs):
        return False
    slot = e.slots[e.allocs[fact.alloc].slot]
    attempts = slot.job and not slot.is_owed and slot.job.reschedule.attempts
    return bool(attempts and slot.kills and len(slot.counted(fact.at)) >= attempts)


def _has_a_grown_delay(slot: SeenSlot) -> bool:
    due, failed = slot.due, slot.failed or 0
    return bool(slot.job and due and due - failed > slot.job.reschedule.delay)


def _finished_job_is_run(e: Expectations, fact: h.NodeFact) -> bool:
    return isinstance(fact, h.JobRun) and any(
        slot.job and slot.is_finished and not fact.job.edits(slot.job)
        for slot in e.slots_of(fact.job.key)[: fact.job.copies]
    )


def _edited_in_place(e: Expectations, fact: h.NodeFact) -> bool:
    return isinstance(fact, h.JobRun) and any(
        slot.job and slot.is_taken and fact.job.edits(slot.job) and not fact.job.replaces(slot.job)
        for slot in e.slots_of(fact.job.key)[: fact.job.copies]
    )


# fmt: off
SLOT_RULES = (
    NodeRule("one-per-slot", "a kill while a running allocation is being replaced",
             killed_while(lambda slot: slot.is_owed and _is_stopping(slot)), _one_per_slot),
    NodeRule("one-per-port", "a placement on a port that is in use", _port_is_held, _one_per_port),
    NodeRule("reschedule-attempts", "attempts that run out across a kill",
             _ran_out_across_a_kill, _attempts),
    NodeRule("reschedule-not-early", "a kill during a delay that has grown",
             killed_while(_has_a_grown_delay), _not_early),
    NodeRule("reschedule-not-late", "a kill while a reschedule is waited for",
             killed_while(lambda slot: slot.due), _not_late),
    NodeRule("wanted-runs", "a kill before the agent has stored a new allocation",
             killed_while(lambda slot: slot.is_taken and not (slot.newest and slot.newest.job)),
             _wanted_runs),
    NodeRule("unwanted-stops", "a kill while an unwanted allocation runs",
             killed_while(lambda slot: not slot.job and _is_stopping(slot)), _unwanted_stops),
    NodeRule("no-rerun", "a job run again, unedited, after its work has ended",
             _finished_job_is_run, _no_rerun),
    NodeRule("no-needless-stop", "an edit in place of an unfinished allocation",
             _edited_in_place, _no_needless_stop),
    NodeRule("edit-arrives", "a kill before an edit has reached its allocation",
             killed_while(_is_behind), _edit_arrives),
    NodeRule("purge-ends", "a kill before a purged job is forgotten",
             lambda e, fact: isinstance(fact, h.AgentKilled) and bool(e.purged), _purge_ends),
)
# fmt: on
