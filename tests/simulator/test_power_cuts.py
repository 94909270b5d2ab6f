"""The agent skips the sync of some commits. Here a reboot really undoes those."""

from allocward.model.machine import SOUND
from allocward.properties.play import play
from allocward.properties.random.simulate import simulate
from allocward.properties.scenario import Scenario
from allocward.properties.search.scopes import SERVICE_TASK
from allocward.properties.steps import Do, Step
from allocward.properties.worlds.simulated.agent_ports import AgentPorts
from allocward.properties.worlds.simulated.world import SimulatedWorld


class Volatile(AgentPorts):
    def __init__(self, world, syncs):
        super().__init__(world, SOUND.step)
        self._syncs, self._synced = syncs, ({}, {})

    def commit(self, changes, *, durable=True):
        super().commit(changes)
        if durable and self._syncs:
            self._synced = dict(self.stored), dict(self._tombstones)

    def lose_power(self):
        """Says whether the state of any allocation went back."""
        entries = [held.entry for held in self.stored.values()]
        self.stored, self._tombstones = map(dict, self._synced)
        return entries != [held.entry for held in self.stored.values()]


def volatile(syncs, losses):
    class World(SimulatedWorld):
        def __init__(self, placements, listener):
            super().__init__(placements, listener)
            self.supervisor = Volatile(self.state, syncs)

        def take(self, step):
            if step.do is Do.CRASH_AGENT or step.crash_after is not None:
                # A reboot after each crash, since few of the rule's own fall just after a commit.
                return super().take(step) and self.take(Step(Do.REBOOT))
            taken = super().take(step)
            if step.do is Do.REBOOT:
                losses.append(self.supervisor.lose_power())
            return taken

    return World


def cut_at_each_step_of_a_start(world):
    start = [Step(Do.PLACE, "a"), Step(Do.SYNC, "a"), Step(Do.DELIVER, "a")]
    start += [Step(Do.DELIVER, "a", "web")] * 3
    runs = [(*start[:taken], Step(Do.REBOOT)) for taken in range(2, len(start) + 1)]
    plays = [play(Scenario(SERVICE_TASK.placements, steps), world) for steps in runs]
    return [violation for result in plays for violation in result.violations]


def test_losing_the_unsynced_commits_breaks_nothing():
    losses = []
    world = volatile(True, losses)
    assert cut_at_each_step_of_a_start(world) == []
    assert any(losses)
    failures = simulate(world, seed=0, examples=100, shrink_runs=0).failures
    assert {name: scenario.to_json() for name, scenario in failures.items()} == {}


def test_losing_the_others_would():
    assert cut_at_each_step_of_a_start(volatile(False, []))
