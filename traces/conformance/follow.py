"""Follow each task through the automaton, and note the states that can explain each step."""

from bisect import insort
from collections.abc import Iterator
from functools import lru_cache

from ...model.events import EventType as T
from ..histories.history import ENDED, History, Timeline
from ..histories.nodes import first_between
from ..histories.timeline import TaskStep, elapsed
from ..readers import messages
from ..readers.observations import LogSign, Observation
from .automaton import Automaton, Letter

START_FAILURES = (T.DRIVER_FAILURE, T.FAILED_VALIDATION, T.DOWNLOAD_FAILED, T.HOOK_FAILED)
DEATHS = (T.TERMINATED, T.KILLED, T.NOT_RESTARTING, LogSign.NOT_RESTARTED, LogSign.LOOP_ENDED)
SEALS = (LogSign.LOOP_ENDED, LogSign.MARKED, LogSign.SHOWN_FINISHED)
"""After these the task has ended for good: not even a restart of all tasks brings it back."""

DROP_TO_COLLECTION = 2
"""An allocation that the servers drop is marked and collected within this time, dead or not."""

_SHOWN = (LogSign.SHOWN_DEAD, LogSign.SHOWN_FINISHED)
_JUST_AFTER = 5e-7


def follow(history: History, automaton: Automaton) -> None:
    marks = finishing_marks(history)
    for task in history.tasks:
        for step in [*_shown_dead(task), *_marked(task, marks, alone=len(history.tasks) == 1)]:
            insort(task.steps, step, key=lambda step: step.time)
        _follow(task, automaton)


def finishing_marks(history: History) -> list[Observation]:
    """The marks for collection that mean an end, and not that the servers dropped it."""
    forced = [sign for sign in history.all(LogSign.COLLECTING) if messages.is_forced(sign)]
    marks, near = history.all(LogSign.MARKED), DROP_TO_COLLECTION
    return [mark for mark in marks if not first_between(forced, mark.time - near, mark.time + near)]


def _shown_dead(task: Timeline) -> Iterator[TaskStep]:
    """A snapshot in which the task is dead says so of the moment of its newest event."""
    times = {}
    for snapshot, record in task.shown:
        if record.state == "dead" and record.has_newest and record.events:
            ended = snapshot.client in ENDED
            last = record.events[-1]
            what = LogSign.SHOWN_FINISHED if ended else LogSign.SHOWN_DEAD
            place = snapshot if ended else record
            seen = Observation(what, last.time, last.source, place.line, quote=place.quote)
            near = [s.time for s in task.all(last.what) if abs(s.time - last.time) < 1.5]
            times[what, max(near, default=last.time) + _JUST_AFTER] = seen
    return (TaskStep(seen, time) for (_, time), seen in times.items())


def _marked(task: Timeline, marks: list[Observation], alone: bool) -> Iterator[TaskStep]:
    """A failed allocation is marked while its poststop tasks are still to run."""
    ends = task.all(T.STARTED, LogSign.STARTING, T.RESTARTING, *DEATHS) if marks else []
    for mark in marks[:2]:
        earlier = [step for step in ends if step.time <= mark.time]
        later = ends[len(earlier) :]
        has_died = bool(earlier) and earlier[-1].what in DEATHS
        still_alive = not has_died and later and later[0].what in (T.TERMINATED, T.KILLED)
        may_be_to_come = not alone and task.known.may_be_poststop
        if earlier and not still_alive and (has_died or not may_be_to_come):
            yield TaskStep(mark, mark.time)


def letters_of(seen: Observation, automaton: Automaton) -> tuple[str, ...]:
    """All that an observation may stand for. A notice stands for nothing."""
    if seen.what == T.TERMINATED:
        return _exit_letters(seen.text) if not messages.lost_executor(seen) else (Letter.CRASHED,)
    if seen.what == T.RESTARTING:
        later = bool(messages.wait(seen))
        return (Letter.RESTARTING_LATER,) + (() if later else (Letter.RESTARTING_NOW,))
    if seen.what == T.RESTART_SIGNALED and (not seen.text or messages.for_all_tasks(seen)):
        return seen.what, Letter.RESTART_ALL
    if seen.what in (T.HOOK_FAILED, T.SETUP_FAILURE):
        return Letter.START_FAILED, seen.what
    if seen.what in START_FAILURES:
        return (Letter.START_FAILED,)
    return (seen.what,) if seen.what in automaton.letters else ()


@lru_cache(maxsize=256)
def _exit_letters(text: str) -> tuple[str, ...]:
    if text == "Exit Code: 0":
        return (Letter.SUCCEEDED,)
    unclear = text.startswith("Exit Code: 0") or not text.startswith("Exit Code")
    return (Letter.SUCCEEDED, Letter.CRASHED) if unclear else (Letter.CRASHED,)


def _follow(task: Timeline, automaton: Automaton) -> None:
    anything = automaton.of_kind(task.known.one_shot)
    possible, sealed = automaton.possible(anything), False
    unbroken = False  # no event can hide between the last step and this one
    was_noise = False  # the last event was passed over, so following it proves nothing
    last: TaskStep | None = None
    for step in task.steps:
        step.letters = letters_of(step.seen, automaton)
        step.before, step.sealed = possible, sealed
        if step.is_event:
            step.follows &= not was_noise
            unbroken &= step.follows
        if step.letters:
            after_gap = not unbroken and step.what not in _SHOWN
            reached = automaton.after(possible.states, step.letters, after_gap)
            step.explained = bool(reached) and not (sealed and Letter.RESTART_ALL in step.letters)
            if step.explained:
                sealed |= step.what in SEALS or not reached & ~automaton.failed
            elif _runs_again(step, last):
                reached, sealed = automaton.after(anything, step.letters, True), False
            else:
                reached = 0
            if reached and step.what not in (T.RECEIVED, *_SHOWN):
                last = step
            if step.is_event:
                was_noise = not reached and not step.follows
            possible = automaton.possible(reached) if reached else possible
            unbroken = step.is_event or (unbroken and step.what in _SHOWN)
        step.after = possible


def _runs_again(step: TaskStep, last: TaskStep | None) -> bool:
    """Whether to go on from a step that nothing explains, or take it for noise around an end."""
    if step.what in (T.RESTART_SIGNALED, T.SIGNALING, T.SHUTDOWN_DELAY, *_SHOWN):
        return False
    return step.follows or last is None or elapsed(last.seen, step.seen) > 0
