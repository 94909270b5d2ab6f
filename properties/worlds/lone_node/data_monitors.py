"""The rules of sticky data, by `docs/updates.md`."""

from itertools import takewhile

from . import history as h
from .expected import Expectations
from .node_rule import Messages, NodeRule, killed_while
from .seen import SeenSlot


def _data_kept(e: Expectations, fact: h.NodeFact) -> Messages:
    """Sticky data is not deleted while a replacement is to come, or has yet to take it."""
    if isinstance(fact, h.DataDeleted):
        for name, slot in e.slots.items():
            for writer in sorted(_needed(slot) & fact.writers):
                yield f"the data of allocation {writer} is deleted, and {name} still needs it"


def _data_arrives(e: Expectations, fact: h.NodeFact) -> Messages:
    """A task of a sticky group starts on all that is left of the data of those before it."""
    if isinstance(fact, h.ProcessStarted) and (alloc := e.allocs.get(fact.alloc)):
        for earlier in alloc.forebears():
            if earlier.id in e.written and earlier.id not in fact.finds:
                yield f"{alloc} starts without the data of allocation {earlier.id}"


def _needed(slot: SeenSlot) -> set[str]:
    line = (slot.newest, *slot.newest.forebears()) if slot.newest else ()
    return {alloc.id for alloc in takewhile(lambda each: each.sticky and not each.is_last, line)}


def _collected_during_a_wait(e: Expectations, fact: h.NodeFact) -> bool:
    waiting = (slot for slot in e.slots.values() if not slot.is_taken)
    return isinstance(fact, h.AllocCollected) and any(_needed(s) & e.written for s in waiting)


def _awaits_data(slot: SeenSlot) -> bool:
    alloc = slot.staying
    return bool(alloc and alloc.sticky and alloc.previous and not alloc.lives)


# fmt: off
DATA_RULES = (
    NodeRule("data-kept", "a collection while sticky data waits for a replacement",
             _collected_during_a_wait, _data_kept),
    NodeRule("data-arrives", "a kill before a sticky replacement runs",
             killed_while(_awaits_data), _data_arrives),
)
# fmt: on
