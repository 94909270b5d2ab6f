"""The checker's bare supervisor and the real agent do the same, step for step."""

import random

import pytest

from allocward.model.machine import SOUND
from allocward.properties.search.scopes import SCOPES
from allocward.properties.sim.bare import BareSupervisor
from allocward.properties.sim.happenings import happen
from allocward.properties.sim.hosted import HostedSupervisor
from allocward.properties.sim.options import options
from allocward.properties.sim.world import World
from allocward.properties.steps import PROGRESS, TURNS, Do


@pytest.mark.parametrize("configuration", SCOPES["default"], ids=lambda c: c.name)
def test_random_walks_agree(configuration):
    draw = random.Random(configuration.name)
    for _ in range(25):
        bare, hosted = World(configuration.placements), World(configuration.placements)
        BareSupervisor(bare, SOUND)
        HostedSupervisor(hosted, SOUND)
        taken = []
        for _ in range(60):
            kinds = (*PROGRESS, Do.PLACE) if draw.random() < 0.7 else set(Do) - {Do.SETTLE}
            steps = [step for do in sorted(kinds) for step in options(bare, do)]
            if not steps:
                continue
            step = draw.choice(steps)
            if step.do in TURNS and len(bare.placements) == 1 and draw.random() < 0.1:
                step = step._replace(crash_after=draw.randrange(3))
            taken.append(step)
            happen(bare, step)
            happen(hosted, step)
            assert bare.snapshot() == hosted.snapshot(), taken
            for at in range(len(bare.placements)):
                assert bare.supervisor.entry(at) == hosted.supervisor.entry(at), taken
        assert bare.violations == hosted.violations == [], taken
