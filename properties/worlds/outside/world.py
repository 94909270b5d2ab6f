"""Any supervisor as a world: on the real clock, and checked on what can be seen from outside."""

import contextlib
import time
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from math import inf
from pathlib import Path

from ....formats.errors import Inconclusive
from ....impl.linux.cgroup_layout import Cgroup
from ....model.events import ClientStatus
from ....model.invariants import facts as f
from ....model.invariants.monitors import Violation
from ...steps import FAULTS, NODE_WIDE, Do, Placement, Step, View, faults_in
from ...subject_traits import Feature, Traits, traits_of
from ..protocol import Listener, OpenWorld
from ..sandbox.remote import RemoteWorld
from . import logs
from .calls import SubjectCalls
from .cluster_node import ClusterNode
from .judge import AllocationJudge
from .node import REQUESTS, SubjectNode
from .observer import TimedFact
from .timed.history import AGENT_DEATHS, Between, TakenStep
from .watch import SubjectWatch

UNNOTICED = (Do.SETTLE, Do.REUSE_PID, Do.TAKE_PORT, Do.IGNORE_SIGNALS, Do.LEAVE_CHILD)
MAX_STARTS = 200
"""Of the tasks of one allocation in one run."""

_STALE_FOR, _LAST_WAIT = 2.0, 30.0  # seconds
_ENDED_BY = {
    Do.START_AGENT: AGENT_DEATHS,
    Do.SERVERS_BACK: (Do.SERVERS_AWAY,),
    Do.STALE_READ: (Do.STALE_READ,),
    Do.ENGINE_BACK: (Do.ENGINE_AWAY,),
    Do.RESTART_ENGINE: (Do.ENGINE_AWAY,),
    Do.DATA_BACK: (Do.REMOVE_DATA,),
}
_LASTING = (*AGENT_DEATHS, Do.SERVERS_AWAY, Do.FAIL_CHECK, Do.ENGINE_AWAY, Do.REMOVE_DATA)
_NAMES_A_VALUE = (Do.STALE_READ, Do.CHANGE_DATA)


def from_outside(
    subject: type,
    faults: Collection[str] | None = None,
    logs_to: Path | None = None,
    errors: list[Exception] | None = None,
) -> OpenWorld:
    """Only the named `faults` happen, of those that can."""
    traits = traits_of(subject)
    allowed = frozenset(name for name in traits.faults if faults is None or name in faults)
    open_inside = partial(OutsideWorld, subject, traits, allowed, logs_to)
    return partial(RemoteWorld, open_inside, errors=errors)


class OutsideWorld:
    """This lives inside the namespaces. Things settle after every step, asked to or not."""

    def __init__(
        self,
        subject: type,
        traits: Traits,
        allowed: frozenset[str],
        logs_to: Path | None,
        placements: Sequence[Placement],
        listener: Listener | None,
        cgroup: Cgroup,
    ) -> None:
        traits.refuse_misfits(placements)
        placements = [traits.fitted(placement) for placement in placements]
        self.faults: Counter[str] = Counter()
        self._traits, self._allowed, self._logs_to = traits, allowed, logs_to
        self._calls = SubjectCalls(subject)
        self._on_node: list[TakenStep] = []  # the steps that concern every allocation
        self._judges: dict[str, AllocationJudge] = {}
        logs.capture_output()
        with self._bounded("the start of the run"):
            node = ClusterNode if traits.driver else SubjectNode
            self._node = node(self._calls, placements, cgroup, traits)
        self._watch = SubjectWatch(self._node, self._calls, traits, placements, listener)
        self._judges = self._watch.judges
        self.violations, self.hazards = self._watch.violations, self._watch.hazards

    def options(self, do: Do) -> list[Step]:
        return self._node.options(do) if do not in FAULTS or FAULTS[do] in self._allowed else []

    def take(self, step: Step) -> bool:
        crashes = step.crash_after is not None
        if crashes and not self._node.can_crash_in(step):
            return False
        if step.do is Do.EXIT and (step.value or 0) > 255:  # A process has no greater exit code.
            return False
        seconds = (step.value or 1) if step.do is Do.WAIT else 0
        with self._bounded(f"the step {step.do}", seconds):
            if not self._is_offered(step):
                return False
            is_taken = self._do(step)
            if step.do not in UNNOTICED:
                self._watch.settle(0 if crashes else seconds)
        if is_taken:
            self.faults.update(
                faults_in(step._replace(crash_after=None) if self._node.agent else step)
            )
        return is_taken

    def situation(self) -> None:
        """Real processes hold more than can be seen."""

    def obligations(self) -> frozenset[Violation]:
        judges = self._judges.values() if self._watch.is_judged else ()
        return frozenset(obligation for judge in judges for obligation in judge.obligations())

    def close(self) -> None:
        """What is owed now is waited for, but not what comes to be owed meanwhile."""
        with self._bounded("the end of the run", _LAST_WAIT):
            self._watch.settle()
            dues = [duty.due for duty in self._watch.owed() if duty.due < time.time() + _LAST_WAIT]
            while any(duty.due in dues for duty in self._watch.owed()):
                self._watch.settle()
            if dues:  # One may have become overdue since the last look, and is then not yet judged.
                self._watch.settle()
        self._copy_logs()

    @contextlib.contextmanager
    def _bounded(self, what: str, waits: float = 0) -> Iterator[None]:
        try:
            for alloc, judge in self._judges.items():
                if (starts := len(judge.seen.runs)) > MAX_STARTS:
                    raise Inconclusive(f"the tasks of {alloc} have been started {starts} times")
            # The subject may be late, and the rig may then wait as long for a late status.
            limit = self._traits.step_limit + 2 * self._traits.tolerance + waits
            with self._calls.within(limit, what):
                yield
        except Exception:
            self._copy_logs()
            raise

    def _copy_logs(self) -> None:
        if self._logs_to:
            logs.copy_logs(self._traits.logs, self._logs_to)

    def _is_offered(self, step: Step) -> bool:
        def meaning(each: Step) -> object:
            return each[: 1 if each.do in NODE_WIDE else 4 if each.do in _NAMES_A_VALUE else 3]

        return meaning(step) in map(meaning, self.options(step.do))

    def _do(self, step: Step) -> bool:
        at_rest = self._at_rest() if step.do is Do.STALE_READ else {}
        begun = [(each.alloc, self._begin(each)) for each in self._node.amounts_to(step)]
        is_granted = self._node.take(step)
        if step.do is Do.STALE_READ:
            self._outlast_stale_read(step, at_rest)
        for alloc, taken in begun:
            taken.granted = is_granted
            if taken.do is Do.CRASH_AGENT and self._node.agent:  # It has had too few acts.
                taken.earliest = taken.latest = -inf
            self._end(alloc, taken)
        return is_granted or step.do in REQUESTS

    def _begin(self, step: Step) -> TakenStep:
        taken = TakenStep(step.do, step.task, time.time())
        if step.do in NODE_WIDE or step.do is Do.STALE_READ:
            self._on_node.append(taken)
            for alloc in self._node.placed:
                self._judges[alloc].seen.steps.append(taken)
            return taken
        seen = self._judges[step.alloc or ""].seen
        if step.do is Do.PLACE:
            seen.steps += (each for each in self._on_node if each.latest == inf)
            if previous := self._node.predecessor(step.alloc or ""):
                seen.previous = self._judges[previous].seen
        seen.has_status &= step.do is not Do.PURGE
        seen.steps.append(taken)
        return taken

    def _end(self, alloc: str | None, taken: TakenStep) -> None:
        if taken.do not in _LASTING:
            taken.latest = time.time()
        for lasting in self._on_node:
            if lasting.do in _ENDED_BY.get(taken.do, ()):
                lasting.latest = min(lasting.latest, time.time())
        if alloc and taken.granted and taken.do in (Do.PLACE, Do.STOP):
            self._offer(alloc, taken.do, taken.earliest)
        if alloc and not taken.granted and taken.do in REQUESTS:
            self._note_refusal(alloc, taken.do)

    def _note_refusal(self, alloc: str, request: Do) -> None:
        if request is Do.STOP and self._node.is_running(alloc):
            raise Inconclusive(f"{self._calls.name} refused to stop the job {alloc}, which runs")
        self._node.observer.note(alloc, f.TurnEnded(refused=True))

    def _offer(self, alloc: str, do: Do, at: float) -> None:
        shown = ClientStatus.COMPLETE if self._judges[alloc].is_finished else ClientStatus.PENDING
        view = View.PLACED if do is Do.PLACE else View.STOPPED
        offered = f.Offered(view, do is Do.PLACE, shown)
        self._watch.unjudged.append(TimedFact(Between(at, at), alloc, offered))

    def _at_rest(self) -> dict[str, object]:
        """The allocations that have nothing to report, each with what its processes have done."""
        now = time.time()
        return {
            alloc: _processes_of(judge)
            for alloc, judge in self._judges.items()
            if not (judge.obligations() or judge.owed(now))
        }

    def _outlast_stale_read(self, step: Step, at_rest: dict[str, object]) -> None:
        """What the agent tells the old servers is lost with them, and that is not its fault."""
        placed = self._node.placed
        unlisted = placed[placed.index(step.alloc or "") + (step.value == View.PLACED) :]
        for alloc in unlisted if Feature.LIST_INDEXES in self._traits.lacks else ():
            self._judges[alloc].seen.may_be_dropped = True
        self._watch.settle(_STALE_FOR, with_statuses=False)
        self._calls.call("roll_forward")
        self._watch.look(with_statuses=False)
        for alloc in placed:
            judge = self._judges[alloc]
            judge.seen.has_status &= at_rest.get(alloc) == _processes_of(judge)


def _processes_of(judge: AllocationJudge) -> object:
    return [(run.exit, len(run.signals)) for run in judge.seen.runs]
