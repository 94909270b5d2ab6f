"""Puts what is seen of one allocation to the monitors that can judge it from outside."""

from ....model.events import EventType, RestartCause
from ....model.invariants import Invariant, monitors
from ....model.invariants import facts as f
from ....model.invariants.monitors import Breach, Violation
from ....model.specs import GroupSpec
from ...steps import Do, Placement
from ...subject_traits import Traits
from .timed import causes
from .timed import monitors as timed
from .timed.history import Duty, SeenHistory

# These monitors of `model/` need neither exact times nor a view into the supervisor.
_SAFETY = (
    Invariant.NO_FOREIGN_KILL,
    Invariant.NO_LEAK,
    Invariant.SINGLE_INSTANCE,
    Invariant.NO_RESURRECTION,
    Invariant.NO_GHOST_EVENTS,
)
_LIVENESS = (Invariant.NO_PHANTOM, Invariant.STOP_COMPLETES)
# Once one of these is broken, nobody can say which processes the supervisor takes to be its own.
_OF_PROCESSES = {
    Invariant.NO_LEAK,
    Invariant.SINGLE_INSTANCE,
    Invariant.NO_RESURRECTION,
    Invariant.NO_STALE_VIEW,
    Invariant.GC_ONLY_TERMINAL,
}


class AllocationJudge:
    def __init__(self, placement: Placement, traits: Traits) -> None:
        self.seen = SeenHistory(placement.group, traits)
        self.violations: list[Violation] = []
        self.hazards: set[Invariant] = set()
        self._alloc, self._known_faults = placement.id, traits.known_faults
        # They are told nothing of its network, its sticky data or its contact with the servers.
        self._state = monitors.initial_state(GroupSpec(*placement.group[:2]))

    @property
    def is_finished(self) -> bool:
        return self._state.finished

    def check(self, fact: f.Fact) -> None:
        """The facts must come in the order of their times, and be in `seen` already."""
        # A subject need not record that a restart was asked for, or may show it only later.
        if isinstance(fact, f.Started) and self._is_rerun(fact.task):
            self._tell_of_restart(fact.task, RestartCause.ALL_TASKS)
        elif isinstance(fact, f.Recorded) and fact.exit and self._was_restarted(fact.task):
            self._tell_of_restart(fact.task, RestartCause.ONE_TASK)
        self._state, breaches = monitors.check_one(self._state, fact)
        self._keep([breach for breach in breaches if breach[0] in _SAFETY])

    def check_times(self, now: float) -> None:
        """A hazard counts only if it came while its invariant was still being judged."""
        self.hazards.update(
            invariant
            for invariant, (_, is_reached) in timed.HAZARDS.items()
            if self._is_timed or (invariant in _SAFETY and not self._has_shown_a_known_fault)
            if is_reached(self.seen)
        )
        if self._is_timed:
            self._keep(timed.standing(self.seen, now).breaches)

    def owed(self, now: float) -> list[Duty]:
        return timed.standing(self.seen, now).owed if self._is_timed else []

    def obligations(self) -> list[Violation]:
        found = monitors.obligations(self._state) if self._is_current else []
        return [
            Violation(invariant, self._alloc, message)
            for invariant, message in found
            if invariant in _LIVENESS and not self._has_shown_a_known_fault
        ]

    @property
    def _is_current(self) -> bool:
        return self.seen.has_status and not self.seen.may_be_dropped

    @property
    def _is_timed(self) -> bool:
        broken = {violation.invariant for violation in self.violations}
        return not (
            self.seen.may_be_dropped or broken & _OF_PROCESSES or self._has_shown_a_known_fault
        )

    @property
    def _has_shown_a_known_fault(self) -> bool:
        """Whatever comes after that may only be its consequence."""
        return any(violation.invariant in self._known_faults for violation in self.violations)

    def _tell_of_restart(self, task: str, cause: RestartCause) -> None:
        asked = f.Recorded(task, EventType.RESTART_SIGNALED, cause=cause)
        self._state, _ = monitors.check_one(self._state, asked)

    def _was_restarted(self, task: str) -> bool:
        """Whether that was asked for during the run that has ended last."""
        ended = [run for run in self.seen.runs_of(task) if run.exit]
        return any(any(causes.requests_for(self.seen, run, *causes.RESTARTS)) for run in ended[-1:])

    def _is_rerun(self, task: str) -> bool:
        runs = self.seen.runs_of(task)
        since = runs[-2].start.earliest if len(runs) > 1 else 0
        until = runs[-1].start.latest
        return not self.is_finished and bool(
            self.seen.taken(Do.RESTART_ALL, since=since, until=until)
        )

    def _keep(self, breaches: list[Breach]) -> None:
        for invariant, message in breaches:
            violation = Violation(invariant, self._alloc, message)
            if violation not in self.violations and not self._has_shown_a_known_fault:
                self.violations.append(violation)
