"""The monitors that judge from outside, put to simulated runs, where a second costs nothing."""

import random
from collections import Counter

from allocward.model.invariants import facts as f
from allocward.properties.play import SETTLE, TICK
from allocward.properties.random.walk import random_steps
from allocward.properties.steps import MENDS, NODE_WIDE, Do, Step, View
from allocward.properties.subject_traits import Traits
from allocward.properties.worlds.outside.timed import monitors
from allocward.properties.worlds.outside.timed.history import Between, SeenHistory, TakenStep
from allocward.properties.worlds.simulated.world import SimulatedWorld

TRAITS = Traits(tolerance=1.5)
THROUGH_THE_AGENT = (
    Do.PLACE, Do.STOP, Do.RESTART, Do.RESTART_ALL, Do.SIGNAL, Do.COLLECT, Do.STALE_READ,
    Do.FAIL_CHECK,
)  # fmt: skip
OTHERS = (
    Do.EXIT, Do.WAIT, Do.START_AGENT, Do.SERVERS_BACK, Do.REBOOT, Do.REUSE_PID, Do.TAKE_PORT,
    Do.OOM_KILL, Do.CRASH_AGENT, Do.CRASH_KEEPER, Do.IGNORE_SIGNALS, Do.LEAVE_CHILD,
    Do.SERVERS_AWAY,
)  # fmt: skip
ENDED_BY = {Do.CRASH_AGENT: Do.START_AGENT, Do.REBOOT: Do.START_AGENT}
ENDED_BY[Do.SERVERS_AWAY] = Do.SERVERS_BACK
LAST_SECONDS = 15


class SeenInSimulation:
    """It takes only the steps that the rig can take from outside, and lets each settle."""

    def __init__(self, placements, step_function):
        self.placements = [TRAITS.fitted(each) for each in placements]
        self.seen = {each.id: SeenHistory(each.group, TRAITS) for each in self.placements}
        self.breaches, self.steps, self.now = {}, [], 0
        self._taken = []
        self.world = SimulatedWorld(self.placements, self._hear, step_function)

    def options(self, do):
        answers = not any(self.world.options(mend) for mend in MENDS)
        if do not in OTHERS and not (answers and do in THROUGH_THE_AGENT):
            return []
        found = [TICK] if do is Do.WAIT else self.world.options(do)
        return [step for step in found if do is not Do.STALE_READ or step.value <= View.PLACED]

    def take(self, step):
        self.steps.append(step)
        self._taken.append(taken := TakenStep(step.do, step.task, self._tick()))
        on_all = step.do in NODE_WIDE or step.do is Do.STALE_READ
        for alloc in self.seen if on_all else [step.alloc]:
            self.seen[alloc].steps.append(taken)
        assert self.world.take(step), step
        self.world.take(SETTLE)
        for each in self._taken:
            if ENDED_BY.get(each.do, each.do) is step.do:
                each.latest = min(each.latest, self._tick())
        for seen in self.seen.values():
            for invariant, message in monitors.standing(seen, self.now).breaches:
                self.breaches.setdefault(str(invariant), message)

    def walk(self, seed):
        for step in random_steps(self, self.placements, random.Random(seed), every_fault=False):
            self.take(step)
        for mend in (Do.SERVERS_BACK, Do.START_AGENT):
            if self.options(mend):
                self.take(Step(mend))
        for _ in range(LAST_SECONDS):
            self.take(TICK)
        return self

    def hazards(self):
        return Counter(
            str(invariant)
            for invariant, (_, is_reached) in monitors.HAZARDS.items()
            for seen in self.seen.values()
            if is_reached(seen)
        )

    def _tick(self):
        self.now += 1e-5
        return self.now

    def _hear(self, alloc, fact):
        if isinstance(fact, f.Waited) and alloc == self.placements[0].id:
            self.now += fact.seconds
        elif isinstance(fact, f.TurnEnded) and fact.refused:
            self._taken[-1].granted = False
        now = self._tick()
        self.seen[alloc].add(fact, Between(now, now))
