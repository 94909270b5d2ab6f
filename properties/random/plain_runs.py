"""Runs of the state machine's rules, picked by a seeded generator in place of Hypothesis."""

import random
from collections.abc import Callable, Sequence

from ..scenario import Scenario
from ..steps import Placement
from ..worlds.protocol import OpenWorld, World
from .rules import BEGINNINGS, EVERY_RULE, Rule, Rules


def plain_run(
    open_world: OpenWorld,
    report: Callable[[Scenario, World], None],
    placed: Sequence[Placement],
    dice: random.Random,
    steps: int,
) -> None:
    rules = Rules(open_world, report)
    try:
        rules.begin(tuple(placed), dice.randrange(BEGINNINGS), dice)
        for fire in dice.choices(_swarm(dice), k=steps):
            fire(rules)
    finally:
        rules.teardown()


def _swarm(dice: random.Random) -> list[Rule]:
    """As in Hypothesis, a run has only some of the rules, since one fault can hide another's."""
    share = dice.random()
    return [rule for rule in EVERY_RULE if dice.random() < share] or [dice.choice(EVERY_RULE)]
