"""The Hypothesis state machine: one rule for each fault, and a few for everyday life.

The rules know only the world's options. They cannot tell which machine they are testing, nor
whether Hypothesis or a plain generator picks them.
"""

import random
from collections.abc import Callable, Sequence

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from ..play import SETTLE, TICK, longest_wait, settling_phase
from ..scenario import Scenario
from ..steps import MENDS, SETTINGS, TURNS, Do, Placement, Step
from ..worlds.protocol import OpenWorld, World
from .jobs import ANY_JOBS, Jobs

PID_POOL = 4
BEGINNINGS = 4  # In all but the last, tasks are running when the first rule fires.

_CHOICES = 12  # among the options of a rule
_SEQUELS = 8  # of what follows it; the last two are crashes

_EVENTS_TO_A_START = 6
_UNUSUAL_SETTING = 1 / 3
_REUSED_AT_BOOT = 1 / 3
_BAD_FIRST_START = 1 / 4  # A network is made, and data moved, only once: no rule could reach that.

_START_FAULTS = ((Do.FAIL_PREPARATION,), (Do.FAIL_LAUNCH,), (Do.OOM_AT_GATE, Do.HANG_PREPARATION))
_WITHIN_A_SPLAY = (
    (Do.EXIT,),
    (Do.WAIT,),
    (Do.CHANGE_DATA, Do.RESTART, Do.STOP, Do.CRASH_AGENT, Do.ENGINE_AWAY),
)
_JOBS = st.runner().flatmap(lambda rules: rules._jobs)
_DICE = st.runner().flatmap(lambda rules: rules._any_dice)
_REUSES = (Do.REUSE_PID, Do.REUSE_ADDRESS, Do.START_CONTAINER, Do.REMOVE_CONTAINER)
# A busy machine hands out numbers again all the time, above all just after a boot.
_MEANWHILE = (MENDS, _REUSES)


Rule = Callable[["Rules"], None]
EVERY_RULE: list[Rule] = []


def _rule(function: Rule) -> Rule:
    EVERY_RULE.append(function)
    return rule()(function)


def _rule_for(name: str, *kinds: Do) -> Rule:
    def take_one(self: "Rules") -> None:
        self._choose(kinds)

    take_one.__name__ = name
    return _rule(take_one)


def _first_start_faults(placement: Placement) -> tuple[Do, ...]:
    group = placement.group
    is_slow = group.has_network or any(task.prepare_timeout for task in group.tasks)
    faults = (Do.FAIL_PREPARATION, Do.HANG_PREPARATION) * is_slow
    return faults + (Do.REMOVE_DATA,) * any(task.templates for task in group.tasks)


class Rules(RuleBasedStateMachine):
    """One run. `report` is given its scenario and its world, once it has settled."""

    _world: World
    # Hypothesis draws the jobs, the rules and a seed. A draw for each rule's small choices would
    # cost as much as the step, and scenarios are shrunk without it anyway.
    _any_dice = st.integers(0, 1 << 32).map(random.Random)

    def __init__(
        self,
        open_world: OpenWorld,
        report: Callable[[Scenario, World], None],
        jobs: Jobs = ANY_JOBS,
    ) -> None:
        super().__init__()
        self._jobs = jobs
        self._open_world, self._report = open_world, report
        self._placements: tuple[Placement, ...] = ()
        self._steps: list[Step] = []
        self._start_fault: Sequence[Do] = ()
        self._dice = random.Random()
        self._cuts_turns_short = False

    @initialize(placed=_JOBS, running=st.integers(0, BEGINNINGS - 1), dice=_DICE)
    def begin(self, placed: tuple[Placement, ...], running: int, dice: random.Random) -> None:
        """Most runs begin with tasks running, since most faults need some."""
        self._world = self._open_world(placed, None)
        self._placements, self._dice = placed, dice
        # A new agent gets over a hang, so some runs must do without.
        self._cuts_turns_short = self._dice.random() < 0.6
        for do in SETTINGS:
            if (found := self._options((do,))) and self._dice.random() < _UNUSUAL_SETTING:
                self._take(self._dice.choice(found))
        for placement in placed:
            self._take(Step(Do.PLACE, placement.id))
            migration = (Do.FAIL_MIGRATION,) * placement.group.is_sticky
            for faults in (migration, _first_start_faults(placement)):
                if faults and self._dice.random() < _BAD_FIRST_START:
                    self._start_fault = (self._dice.choice(faults),)
                    self._fail_next_start()
            if running < BEGINNINGS - 1:
                self._take(SETTLE)

    # A fault of an engine shares the rule of its counterpart among processes.
    pid_reuse = _rule_for("pid_reuse", Do.REUSE_PID, Do.START_CONTAINER, Do.REMOVE_CONTAINER)
    port_reuse = _rule_for("port_reuse", Do.REUSE_ADDRESS, Do.TAKE_PORT)
    stale_read = _rule_for("stale_read", Do.STALE_READ)
    oom_kill = _rule_for("oom_kill", Do.OOM_KILL, Do.OOM_KILL_CHILD)
    agent_crash = _rule_for("agent_crash", Do.CRASH_AGENT)
    keeper_crash = _rule_for("keeper_crash", Do.CRASH_KEEPER, Do.ENGINE_AWAY, Do.RESTART_ENGINE)
    ignored_signal = _rule_for("ignored_signal", Do.IGNORE_SIGNALS, Do.REFUSE_KILL)
    stray_child = _rule_for("stray_child", Do.LEAVE_CHILD, Do.LOSE_ANSWER)
    failing_check = _rule_for("failing_check", Do.FAIL_CHECK)
    failed_cleanup = _rule_for("failed_cleanup", Do.FAIL_SWEEP, Do.FAIL_REMOVAL, Do.FAIL_TEARDOWN)
    unreachable_server = _rule_for("unreachable_server", Do.SERVERS_AWAY, Do.REMOVE_DATA)
    failed_write = _rule_for("failed_write", Do.FILL_DISK)

    task_exits = _rule_for("task_exits", Do.EXIT)
    operator = _rule_for("operator", Do.RESTART, Do.RESTART_ALL, Do.SIGNAL)
    collection = _rule_for("collection", Do.COLLECT)
    servers = _rule_for("servers", Do.PLACE, Do.STOP)
    servers_decide = _rule_for(
        "servers_decide", Do.UPDATE, Do.MARK_UNKNOWN, Do.STOP_ROLLED_BACK, Do.MARK_LOST, Do.PURGE
    )
    recovery = _rule_for("recovery", *MENDS)
    one_event = _rule_for("one_event", Do.FIRE, Do.SYNC, Do.DELIVER, Do.DIE)
    time_passes = _rule_for("time_passes", Do.WAIT)

    @_rule
    def reboot(self) -> None:
        """A boot starts many processes before the agent, and they get the old numbers."""
        self._take(Step(Do.REBOOT))
        for step in self._options(_REUSES):
            if self._dice.random() < _REUSED_AT_BOOT:
                self._take(step)

    @_rule
    def failed_start(self) -> None:
        """A start is over in a moment, so this fault is kept for the next one."""
        self._start_fault = self._dice.choice(_START_FAULTS)

    @_rule
    def changed_data(self) -> None:
        """A splay is over in a moment, so whatever is to happen within it must follow at once."""
        if changes := self._options((Do.CHANGE_DATA,)):
            self._take(self._dice.choice(changes))
            self._take(SETTLE)
        self._choose(self._dice.choice(_WITHIN_A_SPLAY))

    def _choose(self, kinds: Sequence[Do]) -> None:
        """Take one of the possible steps. If there is none, life goes on in some other way."""
        choice = self._dice.randrange(_CHOICES)
        sequel = self._dice.randrange(_SEQUELS if self._cuts_turns_short else _SEQUELS - 2)
        found = self._options(kinds) or self._options(_MEANWHILE[choice % len(_MEANWHILE)])
        found = found or self._options(MENDS) or [TICK]
        step = found[choice % len(found)]
        if sequel == 7 and step.do in TURNS:
            self._take(step._replace(crash_after=choice % 3))
            return
        self._take(step)
        if sequel == 6:
            self._take(SETTLE._replace(crash_after=choice))
        elif sequel == 5:
            for event in self._options((Do.SYNC, Do.DELIVER)):
                self._take(event._replace(pid=choice % PID_POOL))
        elif sequel < 4:
            self._fail_next_start()
            self._take(SETTLE)

    def _fail_next_start(self) -> None:
        for _ in range(_EVENTS_TO_A_START):
            if not self._start_fault:
                return
            if possible := self._options(self._start_fault):
                self._take(possible[0])
                self._start_fault = ()
            if not (events := self._options((Do.FIRE, Do.SYNC, Do.DIE, Do.DELIVER))):
                return
            self._take(events[0])

    def teardown(self) -> None:
        if not self._placements:
            return
        try:
            self._world.violations += sorted(
                settling_phase(self._world, longest_wait(self._placements), self._world.take)
            )
        finally:
            self._world.close()
        self._report(Scenario(self._placements, tuple(self._steps)), self._world)

    def _options(self, kinds: Sequence[Do]) -> list[Step]:
        return [step for do in kinds for step in self._world.options(do)]

    def _take(self, step: Step) -> None:
        if self._world.take(step):
            self._steps.append(step)
