"""Restarts, held against the policy and against the delays that Nomad itself announced."""

from itertools import pairwise

from ...model.events import EventType as T
from ...model.invariants import Invariant
from ..histories.history import History, Timeline
from ..histories.nodes import first_between
from ..histories.timeline import TaskStep, at_most, elapsed
from ..readers import messages
from ..readers.observations import LogSign
from ..readers.times import FINE, span
from .automaton import Letter
from .findings import AllocFindings, Citable
from .follow import START_FAILURES
from .kinds import Signature

_AT_ONCE = 2
_CUT = 10
_TURNS = (T.RESTARTING, T.RESTART_SIGNALED, T.RECEIVED, T.STARTED, T.TERMINATED, LogSign.STARTING)


def check(history: History, findings: AllocFindings) -> None:
    for task in history.tasks:
        if any(step.what == T.RESTARTING for step in task.steps):
            findings.tested(Invariant.RESTART_POLICY)
            _delays(history, task, findings)
            for restarts, opened in _agent_runs(history, task):
                _attempts(task, restarts, opened, findings)


def _delays(history: History, task: Timeline, findings: AllocFindings) -> None:
    early = []
    requests = [step.seen for step in task.steps if Letter.RESTART_ALL in step.letters]
    for restart, start in pairwise(task.all(*_TURNS, *START_FAILURES)):
        delay = messages.wait(restart.seen) if restart.what == T.RESTARTING else None
        if not delay or start.what not in (T.STARTED, LogSign.STARTING):
            continue
        ended_for_a_reason = history.node.start_between(restart.time, start.time + 1) or (
            first_between(requests, restart.time - 1, start.time + 1)
        )
        # One agent writes the lines of one task in order, however close they are.
        in_one_log = start.seen.source == restart.seen.source and not start.stored
        is_next = (
            elapsed(restart.seen, start.seen) > 0
            or (in_one_log and start.time > restart.time)
            or (start.follows and not task.is_logged)
        )
        # The web page rounds the delay.
        is_early = at_most(restart.seen, start.seen) < delay * 0.6 - 1
        if is_next and is_early and not ended_for_a_reason:
            early.append((restart, start, delay))
    for restart, start, delay in early:
        waited = max(start.time - restart.time, 0)
        # An agent start ends the delay, which only a log shows; a log can have lost a few lines.
        is_plain = delay - waited > _CUT if task.is_logged else start.follows and waited <= _AT_ONCE
        if len(early) > 1 or is_plain:
            how_soon = f"after {span(waited)}" if waited > FINE else "at once"
            sentence = f"was to restart in {span(delay)}, but started {how_soon}."
            source = restart.seen.source
            proved = source.agent_pid is not None and source == start.seen.source
            proved &= waited <= _AT_ONCE  # too short for a request and a whole run to be left out
            findings.add(Signature.RESTARTED_EARLY, task.name, sentence, start, [restart], proved)


def _agent_runs(history: History, task: Timeline) -> list[tuple[list[TaskStep], TaskStep | None]]:
    """The restarts by policy within each run of the agent, and the step that opened the window."""
    runs: list[tuple[list[TaskStep], TaskStep | None]] = [([], None)]
    last: TaskStep | None = None
    for step, following in zip(task.steps, [*task.steps[1:], None], strict=True):
        if step.what == T.RECEIVED:
            is_new = last is None and following is not None and following.what == T.TASK_SETUP
            runs.append(([], step if is_new and task.is_logged else None))
        elif step.what == T.RESTART_SIGNALED and Letter.RESTART_ALL in step.letters:
            runs.append(([], None))
        elif step.letters == (Letter.RESTARTING_LATER,):
            if last and history.node.start_between(last.time, step.time):
                runs.append(([], None))
            runs[-1][0].append(step)
        else:
            continue
        last = step
    return runs


def _attempts(
    task: Timeline, restarts: list[TaskStep], opened: TaskStep | None, findings: AllocFindings
) -> None:
    allowed, interval = task.known.facts.attempts, task.known.facts.interval
    if allowed is None or allowed < 0 or (allowed and interval is None):
        return
    # Nomad once took an interval of 0, and then never gave up.
    window = interval or float("inf")
    granted = [step for step in restarts if not messages.beyond_policy(step.seen)]
    # A window is fixed, not sliding: a stretch of its length can touch two of them.
    crowds = (granted[at : at + 2 * allowed + 1] for at in range(len(granted) - 2 * allowed))
    crowd = next((c for c in crowds if at_most(c[0].seen, c[-1].seen) <= window), [])
    for start in _window_starts(restarts, opened):
        later = [step for step in granted if start + 1e-3 < step.time + step.seen.source.resolution]
        within = later[: allowed + 1]
        if len(within) > allowed and within[-1].time + 1 < start + window:
            crowd = crowd or within
    if crowd:
        policy = f"{allowed} in {span(interval)}" if allowed and interval else str(allowed)
        took = f" within {span(crowd[-1].time - crowd[0].time)}" if len(crowd) > 1 else ""
        sentence = (
            f"was granted {len(crowd)} restart{'s' * (len(crowd) > 1)}{took}, "
            f"where its policy allows {policy}."
        )
        context: list[Citable] = [*crowd[-5:], task.known.origin["attempts"]]
        findings.add(Signature.TOO_MANY_RESTARTS, task.name, sentence, crowd[-1], context)


def _window_starts(restarts: list[TaskStep], opened: TaskStep | None) -> list[float]:
    """A window opens when the task arrives, and no sooner than a held task is let go."""
    held = [step for step in restarts if messages.beyond_policy(step.seen)][:50]
    starts = [step.time + (messages.wait(step.seen) or 0) for step in held]
    return [opened.time, *starts] if opened else starts
