"""Every rule of the lone node, and the verdict on a history."""

from collections import Counter
from collections.abc import Iterable

from . import history as h
from .data_monitors import DATA_RULES
from .expected import Expectations
from .slot_monitors import SLOT_RULES
from .update_monitors import UPDATE_RULES

RULES = (*SLOT_RULES, *UPDATE_RULES, *DATA_RULES)


def check(history: Iterable[h.NodeFact]) -> tuple[dict[str, str], Counter[str]]:
    """The first message of each broken rule, earliest first, and how often each was at stake."""
    expected, broken, hazards = Expectations(), dict[str, str](), Counter[str]()
    for fact in history:
        for rule in RULES:
            if rule.is_at_stake(expected, fact):
                hazards[rule.name] += 1
            for message in rule.monitor(expected, fact):
                broken.setdefault(rule.name, message)
        expected.learn(fact)
    return broken, hazards
