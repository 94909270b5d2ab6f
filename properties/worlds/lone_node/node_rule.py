"""A rule of the lone node has a monitor, and a witness that its hazard was reached.

Both are shown a fact, with what was expected just before it.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from . import history as h
from .expected import Expectations
from .seen import SeenSlot

Messages = Iterator[str]
Witness = Callable[[Expectations, h.NodeFact], bool]


class NodeRule(NamedTuple):
    name: str
    hazard: str
    is_at_stake: Witness
    monitor: Callable[[Expectations, h.NodeFact], Messages]


def is_the_end(fact: h.NodeFact) -> bool:
    return isinstance(fact, h.NodeSettled) and fact.for_good


def killed_while(holds: Callable[[SeenSlot], object]) -> Witness:
    return lambda e, fact: isinstance(fact, h.AgentKilled) and any(map(holds, e.slots.values()))
