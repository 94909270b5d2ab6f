"""What the processes of one task did, held against the commands and against its recorded events.

The rig hears of everything late, so each check asks only whether some order of events explains it.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ....model.events import EventType
from ....model.invariants import Invariant
from ....model.specs import Role
from ....model.task_notes import UNKNOWN_EXIT_CODE
from .ledger import COMMANDS_KEPT, Delivery, Ledger, Lifetime, SentCommand, Verb
from .task_program import ASKED_SIGNAL, KILL_SIGNAL

STOPS = Verb.JOB_STOP, Verb.ALLOC_STOP

Events = Sequence[Mapping[str, Any]]
Problems = Iterator[tuple[str, str]]  # an invariant, and what is wrong

_KILLED, _TERMINATED = 137, 143
_EVENT_OF = {
    Verb.ALLOC_RESTART: EventType.RESTART_SIGNALED,
    Verb.ALLOC_SIGNAL: EventType.SIGNALING,
}
_START_FAILURES = EventType.DRIVER_FAILURE, EventType.SETUP_FAILURE, EventType.FAILED_VALIDATION


class TaskEvidence:
    def __init__(self, ledger: Ledger, alloc: str, task: str) -> None:
        self._ledger, self._alloc, self._name = ledger, alloc, task
        self._truth = ledger.allocations[alloc]
        self._spec = self._truth.job.tasks[task].spec
        self.runs = self._truth.runs.get(task, [])
        self.children = self._truth.children.get(task, [])

    def misdeeds(self, heard_until: float) -> Problems:
        """Of later signals and ends, the rig may not have heard the cause yet."""
        restarts = self._commands(Verb.ALLOC_RESTART)
        for position, run in enumerate(self.runs):
            name, earlier = f"{self._name} (PID {run.pid})", self.runs[:position]
            if run.had_company:
                yield Invariant.SINGLE_INSTANCE, f"{name} began beside a process of an earlier run"
            if not restarts and earlier and self._finished_for_certain(position - 1, run.began):
                yield Invariant.NO_RESURRECTION, f"{name} began after the task had succeeded"
            if not restarts and position > self._spec.restart.attempts:
                yield Invariant.RESTART_POLICY, f"{name} began with no attempt left"
            for at, signal in run.signals:
                if at <= heard_until and not self._is_called_for(signal, position, at):
                    yield Invariant.JUSTIFIED_STOP, f"{name} got {signal}, and nothing asked for it"
            if run.code is None and run.ended <= heard_until:
                waited = run.ended - self._first_cause_to_stop(position)
                if waited < 0:
                    yield Invariant.JUSTIFIED_STOP, f"{name} was killed, and nothing asked for it"
                elif waited < self._spec.kill_timeout:
                    yield Invariant.KILL_GRACE, f"{name} was killed before its kill_timeout"

    def misreports(self, events: Events, asked: float, is_dead: bool) -> Problems:
        """`events` is its whole history, as shown in a status that was asked for at `asked`."""
        kinds = [event["Type"] for event in events]
        for event in events:
            if event["Type"] in _START_FAILURES:
                why = event["DisplayMessage"]
                yield Invariant.START_COMPLETES, f"{self._name} failed to start: {why}"
        told, accounted = exit_codes(events), self.accounted_for(events)
        if not accounted or (is_dead and max(accounted) < sum(r.began < asked for r in self.runs)):
            real = ", ".join(map(_end_of, self.runs))
            message = f"the runs of {self._name} ended with [{real}], and its history has {told}"
            yield Invariant.TRUE_EXIT_STATUS, message
        if EventType.NOT_RESTARTING in kinds and len(told) <= self._spec.restart.attempts:
            yield Invariant.RESTART_POLICY, f"{self._name} was given up with attempts left"
        for verb, kind in _EVENT_OF.items():
            granted = [c for c in self._granted(verb, asked) if c.task]
            if kinds.count(kind) < len(granted):
                message = f"{len(granted)} of {verb} for {self._name} were acknowledged"
                yield COMMANDS_KEPT, f"{message}, and its history has {kinds.count(kind)} {kind}"

    def unanswered(self, since: float) -> Problems:
        """Acknowledged commands that a living run has yet to feel."""
        for run in filter(lambda each: each.is_alive, self.runs):
            name = f"{self._name} (PID {run.pid})"
            if any(run.began < c.sent for c in self._granted(Verb.ALLOC_RESTART, since)):
                yield COMMANDS_KEPT, f"a restart was acknowledged, and {name} runs on"
            last = max((at for at, what in run.signals if what == ASKED_SIGNAL), default=run.began)
            if any(last < c.sent for c in self._granted(Verb.ALLOC_SIGNAL, since)):
                yield COMMANDS_KEPT, f"a signal was acknowledged, and {name} has not got it"

    def accounted_for(self, events: Events) -> set[int]:
        """How many of the runs the recorded exits can stand for. Empty if they are false.

        A stop can end a run before it has said a word, and that exit stands for none.
        """
        counts = {0}
        for code in exit_codes(events):
            silent = {n for n in counts if self._may_end_with(code, n, None)}
            heard = (n for n in counts if n < len(self.runs))
            counts = silent | {n + 1 for n in heard if self._may_end_with(code, n, self.runs[n])}
        return counts

    def _may_end_with(self, code: int, position: int, run: Lifetime | None) -> bool:
        may_be_stopped = self._first_cause_to_stop(position) < math.inf
        if run.is_alive if run else not may_be_stopped:
            return False
        if code == UNKNOWN_EXIT_CODE:
            return self._lost_its_keeper(position, math.inf)
        if run is None:
            return code in (_KILLED, _TERMINATED)
        # SIGKILL can come between its last word and its exit.
        return code == run.code or (code == _KILLED and (run.code is None or may_be_stopped))

    def _finished_for_certain(self, position: int, by: float) -> bool:
        is_success = self._spec.one_shot and self.runs[position].code == 0
        return is_success and not self._lost_its_keeper(position, by)

    def _lost_its_keeper(self, position: int, by: float) -> bool:
        """Whether one was killed since a time at which this run cannot have begun yet."""
        submitted = self._ledger.commands[self._truth.job.name][0].sent
        since = self.runs[position - 1].began if position else submitted
        return any(since <= at <= by for at in reversed(self._ledger.keeper_kills))

    def _is_called_for(self, signal: str, position: int, at: float) -> bool:
        if signal == ASKED_SIGNAL:
            return any(c.sent <= at for c in self._aimed_at(position, Verb.ALLOC_SIGNAL))
        return signal == KILL_SIGNAL and self._first_cause_to_stop(position) <= at

    def _first_cause_to_stop(self, position: int) -> float:
        """The earliest time from which the agent may have had a reason to end this run."""
        times = [command.sent for command in self._aimed_at(position, Verb.ALLOC_RESTART)]
        if self._spec.role is not Role.POSTSTOP:
            times += [command.sent for command in self._commands(*STOPS)]
            times += self._ends_of_group()
        return min(times, default=math.inf)

    def _ends_of_group(self) -> Iterator[float]:
        """A sibling's end may take the group with it. The rig cannot tell how early that was."""
        for name, task in self._truth.job.tasks.items():
            ends_work = self._spec.sidecar and task.spec.role is Role.MAIN and task.spec.batch
            runs = self._truth.runs.get(name, []) if name != self._name else []
            last_chances = runs[0 if ends_work else task.spec.restart.attempts :]
            if any(not run.is_alive for run in last_chances):
                yield self._ledger.commands[self._truth.job.name][0].sent

    def _aimed_at(self, position: int, verb: Verb) -> Iterator[SentCommand]:
        """Those that may have arrived while this run was the task's current one."""
        after = self.runs[position - 1].ended if position else -math.inf
        for command in self._commands(verb):
            is_over = position < len(self.runs) and self.runs[position].ended < command.sent
            if after <= command.answered and not is_over:
                yield command

    def _granted(self, verb: Verb, before: float) -> list[SentCommand]:
        commands = self._commands(verb)
        return [c for c in commands if c.delivery is Delivery.ACKNOWLEDGED and c.answered <= before]

    def _commands(self, *verbs: Verb) -> list[SentCommand]:
        return self._ledger.commands_for(self._alloc, self._name, *verbs)


def exit_codes(events: Events) -> list[int]:
    return [event["ExitCode"] for event in events if event["Type"] == EventType.TERMINATED]


def _end_of(run: Lifetime) -> str:
    return "no end yet" if run.is_alive else "SIGKILL" if run.code is None else str(run.code)
