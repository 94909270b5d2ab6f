"""Looks at a subject and its processes until things settle, and has what it saw judged."""

import os
import time
from collections import Counter
from collections.abc import Sequence
from math import inf

from ....formats.errors import Inconclusive
from ....model.events import EventType
from ....model.invariants import facts as f
from ....model.invariants.monitors import Violation
from ...steps import ASKED_SIGNAL, FAULTS, Do, Placement
from ...subject_traits import Traits
from ..protocol import Listener
from ..sandbox import jobs
from ..sandbox.processes import is_anyone_busy
from .calls import SubjectCalls
from .judge import AllocationJudge
from .node import REQUESTS, SubjectNode
from .observer import LOOK_EVERY, TimedFact
from .statuses import SubjectStatuses
from .timed.causes import FAILED_STARTS
from .timed.history import Between, Duty

RESTLESS = 3.0
"""The seconds after which a step no longer waits for quiet, as in a crash loop."""

_QUIET_LOOKS = 10
_AFTER_AN_END = (
    EventType.TERMINATED,
    EventType.KILLED,
    EventType.RESTARTING,
    EventType.NOT_RESTARTING,
)


class SubjectWatch:
    def __init__(
        self,
        node: SubjectNode,
        calls: SubjectCalls,
        traits: Traits,
        placements: Sequence[Placement],
        listener: Listener | None,
    ) -> None:
        self.judges = {each.id: AllocationJudge(each, traits) for each in placements}
        self.violations: list[Violation] = []
        self.hazards: Counter[str] = Counter()  # of allocations
        self.unjudged: list[TimedFact] = []
        self._node, self._calls, self._listener = node, calls, listener
        self._is_ours = bool(traits.driver)
        self._statuses = {each.id: SubjectStatuses(each.group) for each in placements}
        self._judged_reports: dict[str, f.Reported] = {}
        self._no_status_since: dict[str, float] = {}

    @property
    def is_judged(self) -> bool:
        """Until a task has started, a finding would more likely be the fault of a user's class."""
        return self._is_ours or any(judge.seen.runs for judge in self.judges.values())

    def owed(self) -> list[Duty]:
        now = time.time()
        return [duty for judge in self.judges.values() for duty in judge.owed(now)]

    def settle(self, seconds: float = 0, *, with_statuses: bool = True) -> None:
        """Until nothing is due, and nothing is new for some looks at which no process is busy."""
        until, quiet = time.time() + seconds, 0
        answered: set[str] = set()  # the finished allocations with a status since things settled
        while True:
            now = time.time()
            is_new, awaited = self.look(with_statuses)
            quiet = 0 if is_new else quiet + (not is_anyone_busy(but=os.getpid()))
            is_quiet = quiet >= _QUIET_LOOKS or now > until + RESTLESS or not self._node.agent
            if is_new:
                answered.clear()
            if now >= until and is_quiet:
                # A crash loop always has something due, so only the older duties are waited for.
                due_by = min(now, until + RESTLESS)
                if due := [duty for duty in self.owed() if duty.due <= due_by]:
                    answered.clear()
                    self._calls.waiting_for = self._calls.waiting_for or due[0].message
                elif awaited <= answered:
                    break
                else:
                    answered |= set(filter(self._is_finished, self.judges)) - awaited
            time.sleep(LOOK_EVERY)
        self._judge(now)

    def look(self, with_statuses: bool) -> tuple[bool, set[str]]:
        """Whether anything is new, and the allocations whose status is still awaited.

        Statuses come first, so that the truth is never older than what it is held against.
        """
        node, calls, began = self._node, self._calls, time.time()
        if node.agent and node.agent.has_exited():
            raise Inconclusive(f"the agent of {calls.name} has ended, though nobody killed it")
        statuses = {
            alloc: calls.status(alloc, self._statuses[alloc].tasks)
            for alloc in (node.placed if with_statuses and node.answers else ())
            if self.judges[alloc].seen.has_status
        }
        current = {alloc: status for alloc, status in statuses.items() if status}
        self._no_status_since = {
            alloc: self._no_status_since.get(alloc, began) for alloc in statuses.keys() - current
        }
        awaited = {alloc for alloc in self._no_status_since if not self._is_forgotten(alloc, began)}
        calls.waiting_for = f"{calls.name}.status() kept giving None" if awaited else ""
        news, when = node.observer.new_facts(), Between(began, time.time())
        for alloc, status in current.items():
            for at, fact in self._statuses[alloc].new_events(status):
                news.append(TimedFact(Between(at, at) if at else when, alloc, fact))
        for timed in news:
            self._refuse_if_nothing_can_start(timed)
            self.judges[timed.alloc].seen.add(
                timed.fact, timed.when, by_the_agent=timed.parent in calls.agents
            )
            self._end_failing_checks(timed)
        self.unjudged += news
        is_new = bool(news)
        for alloc, status in current.items():
            seen = self.judges[alloc].seen
            report = self._statuses[alloc].report(status, node.with_children(alloc))
            if news or report != seen.last_report:
                seen.add(report, when)
                is_new = True
        return is_new, awaited

    def _is_finished(self, alloc: str) -> bool:
        """By a report that was judged or will be, and not by one that the next took back."""
        judge, report = self.judges[alloc], self.judges[alloc].seen.last_report
        return judge.is_finished or bool(report and report.status.is_terminal)

    def _is_forgotten(self, alloc: str, now: float) -> bool:
        """Nothing may be left of a finished allocation, but its status may also just be late."""
        if not self._is_finished(alloc):
            return False
        seen = self.judges[alloc].seen
        since = max([self._no_status_since[alloc], *(s.latest for s in seen.taken(*REQUESTS))])
        return now > since + seen.traits.tolerance

    def _refuse_if_nothing_can_start(self, timed: TimedFact) -> None:
        """With no fault to cause it, a first start fails because of this machine."""
        fact, seen = timed.fact, self.judges[timed.alloc].seen
        is_calm = self._is_ours and not (seen.runs or seen.taken(*FAULTS))
        if is_calm and isinstance(fact, f.Recorded) and fact.type in FAILED_STARTS:
            raise Inconclusive(f"Nomad cannot start a task here: {fact.message}")

    def _end_failing_checks(self, timed: TimedFact) -> None:
        """A check passes again once its task is being stopped, or has ended."""
        fact, checks = timed.fact, self._node.checks.get(timed.alloc)
        if isinstance(fact, f.Signalled) and (fact.foreign or fact.name == ASKED_SIGNAL):
            return
        if checks and isinstance(fact, f.Signalled | f.Exited):
            for step in self.judges[timed.alloc].seen.taken(Do.FAIL_CHECK):
                if step.latest == inf and step.task in (None, fact.task):
                    step.latest = time.time()
                    checks.failing.discard(jobs.check_path(timed.alloc, step.task))

    def _place_in_order(self, timed: TimedFact) -> float:
        """The rig may see an end only after the subject has recorded it."""
        fact, at = timed.fact, timed.when.latest
        if not (isinstance(fact, f.Recorded) and fact.type in _AFTER_AN_END):
            return at
        ends = (run.end for run in self.judges[timed.alloc].seen.runs_of(fact.task))
        return max([at, *(end.latest + 1e-6 for end in ends if end.earliest <= at)])

    def _judge(self, now: float) -> None:
        """Only the last report is held against the truth, which may be ahead of the others."""
        facts = [each[1:3] for each in sorted(self.unjudged, key=self._place_in_order)]
        self.unjudged = []
        for alloc, judge in self.judges.items():
            report = judge.seen.last_report
            if report and report != self._judged_reports.get(alloc):
                self._judged_reports[alloc] = report
                facts.append((alloc, report))
        for alloc, fact in facts:
            self.judges[alloc].check(fact)
            if self._listener:
                self._listener(alloc, fact)
        for judge in self.judges.values() if self.is_judged else ():
            before = set(judge.hazards)
            judge.check_times(now)
            self.hazards.update(judge.hazards - before)
            self.violations += [each for each in judge.violations if each not in self.violations]
