"""What a task's state owes, and by when: a start, a restart, or the end of a stop.

The machine says whether an event is owed, and which timers and answers lead to it. An event that
comes late is unexplained. One that is shown not to have come at all, long after, is a finding.
"""

from typing import NamedTuple

from ...model.events import EventType as T
from ...model.events import On
from ...model.invariants import Invariant
from ..histories.history import History, Timeline
from ..histories.timeline import at_most, elapsed
from ..readers import messages
from ..readers.event_types import RESTORE_FAILED
from ..readers.observations import LogSign, Observation, Snapshot, TaskRecord
from ..readers.routine import is_routine
from ..readers.times import span
from .automaton import Automaton, Circumstance
from .findings import AllocFindings, Citable
from .kinds import Signature
from .tolerances import (
    DOWNLOAD,
    FIRST_START,
    GRACE,
    LONG_OVERDUE,
    RACE,
    UNKNOWN_DELAY,
    UNKNOWN_TIMEOUT,
    delay_or_guess,
)

_DELAYS = {On.BACKOFF_OVER, On.WINDOW_OVER}
_STARTS = {*_DELAYS, On.PREPARED, On.SPAWNED, On.LAUNCHED}
_STOPS = {On.DELAY_OVER, On.KILL_TIMEOUT, On.EXITED}
_DOWNLOADS = (T.DOWNLOADING, T.DRIVER_MESSAGE)
_AGENT_WAS_AWAY = (T.RECEIVED, RESTORE_FAILED)
_NO_REASONS = (T.ALLOC_UNHEALTHY, T.SIBLING_FAILED, T.LEADER_DEAD, T.MAIN_DEAD, T.RECONNECTED)
_ASIDES = (T.SIGNALING, T.RESTART_SIGNALED, T.KILLING)
_LATER = int(Circumstance.FROM_0_9 | Circumstance.AFTER_A_PAUSE)
_HOUR = 3600


class _Due(NamedTuple):
    signature: Signature
    what: str
    after: float  # seconds from the event that made it due
    long_after: float


class Obligations:
    """Goes along one unbroken stretch of a task's events."""

    def __init__(
        self,
        history: History,
        task: Timeline,
        automaton: Automaton,
        in_a_log: bool,
        findings: AllocFindings,
    ) -> None:
        self._history, self._task, self._automaton = history, task, automaton
        self._in_a_log, self._findings = in_a_log, findings
        self._since: Observation | None = None
        self._states = 0
        self._has_reason = False  # for a start to wait
        self._announced: dict[str, Observation] = {}

    def forget(self) -> None:
        self._since = None

    def take(self, event: Observation, letters: tuple[str, ...], states: int) -> None:
        """`states` are those after it, if it has letters."""
        is_progress = event.what in _DOWNLOADS or (letters and event.what not in _ASIDES)
        since = self._since
        if since and event.what not in _AGENT_WAS_AWAY and event.time - since.time > GRACE:
            self._check_late(since, event, letters, bool(is_progress))
        elif since and self._in_a_log and event.what == T.STARTED:
            self._check_early(since, event)
        if letters:
            self._since, self._states, self._has_reason = event, states, False
            self._announced[event.what] = event
        elif event.what in _DOWNLOADS and since and (due := self._due(since, False)):
            if due.signature is not Signature.STOP_STUCK:
                self._since, self._has_reason = event, False
        elif event.what not in _NO_REASONS:
            self._has_reason = True

    def end(self, snapshot: Snapshot, record: TaskRecord) -> None:
        """The stretch ends with the newest event, so nothing has happened for the status's age."""
        age, since = snapshot.modified_ago or 0, self._since
        is_live = snapshot.client in ("pending", "running") and record.state in (
            "pending",
            "running",
        )
        if not (since and is_live and (due := self._due(since, may_be_dead=False))):
            return
        self._findings.tested(due.signature.invariant)
        is_wanted = due.signature is Signature.STOP_STUCK or snapshot.desired in ("", "run")
        if age > due.long_after and is_wanted:
            self._overdue(due, since, age, snapshot)

    def end_of_log(self, last: Observation) -> None:
        """A log can have lost the line that is owed, so its absence is never a finding."""
        history, since = self._history, self._since
        is_last = since and not self._task.shown and self._task.steps[-1].time <= last.time + RACE
        if not (since and is_last and (due := self._due(since, may_be_dead=True))):
            return
        waited = history.log_ends.time_after(since)
        has_ended = history.all(LogSign.MARKED) or history.collection
        is_new_agent = history.node.start_between(since.time + RACE, since.time + waited)
        if waited > due.long_after and not has_ended and not is_new_agent:
            sentence = (
                f"has {since.what}, and the log goes on for {span(waited)} without {due.what}."
            )
            self._findings.cannot_explain(self._task.name, sentence, since, None)

    def _check_late(
        self, since: Observation, event: Observation, letters: tuple[str, ...], is_progress: bool
    ) -> None:
        automaton, waited = self._automaton, elapsed(since, event)
        if letters:
            may_be_dead = bool(automaton.next(automaton.dead, letters, _LATER))
        else:
            may_be_dead = not (is_progress or messages.says_not_running(event))
        due = self._due(since, may_be_dead)
        if not due or waited <= due.after:
            return
        # A log can have lost the lines in between, unless this one says that nothing came.
        is_shown = not self._in_a_log or messages.says_not_running(event)
        if waited > due.long_after and is_shown and not is_progress:
            self._overdue(due, since, waited, event)
        else:
            sentence = f"has {event.what} {span(waited)} after {since.what}, with no reason given."
            self._findings.cannot_explain(self._task.name, sentence, event, since)

    def _check_early(self, since: Observation, event: Observation) -> None:
        """Only an agent's start cuts a restart delay short, and a log would show one."""
        delay = messages.wait(since) if since.what == T.RESTARTING else None
        if delay and at_most(since, event) < delay - 1:
            sentence = f"started before its restart delay of {span(delay)} was over."
            self._findings.cannot_explain(self._task.name, sentence, event, since)

    def _due(self, since: Observation, may_be_dead: bool) -> _Due | None:
        awaited = self._automaton.awaited(self._states, may_be_dead)
        if not awaited:
            return None
        if awaited & _STOPS:
            return self._stop_due()
        if not awaited & _STARTS:
            what = "the decision on a restart"
            return _Due(Signature.RESTART_STUCK, what, GRACE, GRACE + LONG_OVERDUE)
        if since.what == T.KILLING:
            return self._stop_due()
        if self._has_reason or self._logs_a_reason(since):
            return None
        if since.what != T.RESTARTING:
            after: float = DOWNLOAD if since.what in _DOWNLOADS else FIRST_START
            return _Due(Signature.START_STUCK, "its start", after, after)
        if (delay := messages.wait(since)) is None:
            return None
        after = delay * (1 if since.text.endswith("s") else 2) + GRACE  # The web page rounds it.
        return _Due(Signature.RESTART_STUCK, "its restart", after, after + LONG_OVERDUE)

    def _stop_due(self) -> _Due:
        facts = self._task.known.facts
        timeout, delay = (
            messages.wait(self._announced[what]) if what in self._announced else None
            for what in (T.KILLING, T.SHUTDOWN_DELAY)
        )
        timeout = timeout or facts.kill_timeout
        after = (
            (timeout or UNKNOWN_TIMEOUT) + (delay or delay_or_guess(facts.shutdown_delay)) + GRACE
        )
        if T.RESTART_SIGNALED in self._announced:
            after += UNKNOWN_DELAY if facts.group_delay is None else facts.group_delay
        long_after = after + (LONG_OVERDUE if timeout else _HOUR)
        return _Due(Signature.STOP_STUCK, "its end", after, long_after)

    def _logs_a_reason(self, since: Observation) -> bool:
        """What was logged before a restart was announced is why it failed, and not why it waits."""
        earliest = since.time + (since.source.resolution if since.what == T.RESTARTING else -GRACE)
        return any(
            problem.task in ("", self._task.name) and not is_routine(problem)
            and (problem.source.clock is not since.source.clock or problem.time is None
                 or problem.time >= earliest)
            for problem in self._history.problems
        )  # fmt: skip

    def _overdue(self, due: _Due, since: Observation, waited: float, shown_by: Citable) -> None:
        if due.signature is Signature.STOP_STUCK and self._findings.has(Invariant.STOP_COMPLETES):
            return
        sentence = (
            f"was still waiting for {due.what} {span(waited)} after its {since.what} event, "
            "and no event says why."
        )
        self._findings.add(due.signature, self._task.name, sentence, shown_by, [since])
