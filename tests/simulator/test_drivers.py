"""The search remembers what the world did and has only the pure turn for an agent. On random
walks through its states, the real agent in a world that remembers nothing does the same."""

import random
from dataclasses import replace

import pytest

from allocward.model.machine import SOUND
from allocward.properties.search.enabled_steps import EnabledSteps
from allocward.properties.search.scopes import SCOPES
from allocward.properties.search.space import Space
from allocward.properties.search.world_steps import WorldSteps
from allocward.properties.worlds.simulated.world import SimulatedWorld


def walk(space, draw):
    state = space.initial
    for _ in range(60):
        edges = space.successors(state)
        if len(space.world_steps.configuration.placements) > 1:
            # The agent's acts come in another order.
            edges = [edge for edge in edges if edge[0].steps[-1].crash_after is None]
        fair = [edge for edge in edges if edge[0].fair_action]
        if not edges:
            return
        move, state = draw.choice(fair if fair and draw.random() < 0.7 else edges)
        yield move, state


@pytest.mark.parametrize("horizon", [None, 1], ids=["cut", "uncut"])
@pytest.mark.parametrize(
    "configuration", SCOPES["default"] + SCOPES["unbounded"], ids=lambda c: c.name
)
def test_random_walks_agree(configuration, horizon):
    draw = random.Random(configuration.name)
    world_steps = WorldSteps(replace(configuration, faults=60, requests=60), horizon)
    space = Space(EnabledSteps(world_steps), SOUND)
    for _ in range(15):
        world, taken = SimulatedWorld(configuration.placements), []
        for move, state in walk(space, draw):
            taken += move.steps
            assert all(map(world.take, move.steps)), taken
            assert (*move.violations, *world.violations) == (), taken
            real, (host, records, _, _) = world.state, state.position
            cases = space.cases(state.position)
            assert [case.monitored for case in cases] == real.monitored, taken
            assert world_steps.records.listed[records] == tuple(real.records), taken
            if horizon:  # A cut gives processes other numbers.
                assert cases == real.cases(), taken
                node, places, _ = world_steps.hosts.listed[host]
                assert (node, places) == (real.node, tuple(real.places)), taken
