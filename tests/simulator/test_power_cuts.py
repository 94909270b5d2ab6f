"""The agent skips the sync of some commits. Here a reboot really undoes those."""

from allocward.model.machine import SOUND
from allocward.properties.arena import SimArena
from allocward.properties.sim.hosted import HostedSupervisor
from allocward.properties.simulate import simulate
from allocward.properties.steps import Do, Step


class Volatile(HostedSupervisor):
    def __init__(self, world, syncs):
        super().__init__(world, SOUND)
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


def campaign(syncs):
    losses = []

    class Arena(SimArena):
        def __init__(self, placements, listener):
            super().__init__(placements, listener)
            self.supervisor = Volatile(self.world, syncs)

        def take(self, step):
            if step.do is Do.CRASH_AGENT or step.crash_after is not None:
                # A reboot after each crash, since few of the rule's own fall just after a commit.
                return super().take(step) and self.take(Step(Do.REBOOT))
            taken = super().take(step)
            if step.do is Do.REBOOT:
                losses.append(self.supervisor.lose_power())
            return taken

    return simulate(Arena, seed=0, examples=200, shrink_runs=0), sum(losses)


def test_losing_the_unsynced_commits_breaks_nothing():
    result, losses = campaign(syncs=True)
    assert {name: scenario.to_json() for name, scenario in result.failures.items()} == {}
    assert losses > 0


def test_losing_the_others_would():
    result, _ = campaign(syncs=False)
    assert result.failures
