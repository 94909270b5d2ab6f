"""Which paths are taken on Nomad, and in what order."""

import hashlib
import random
from collections.abc import Iterator
from itertools import chain, islice, takewhile, zip_longest
from typing import NamedTuple

from allocward.model.machine import SOUND
from allocward.properties.play import SETTLE, play
from allocward.properties.reports.recorder import Recording
from allocward.properties.scenario import Scenario
from allocward.properties.steps import Do, Step
from hunt.jobs import Jobs, jobs_for
from hunt.paths import AT_ONCE, Move, Path, paths

ROWS = {id(row): table.label(row) for table in SOUND.tables for row in table.rows}

_CUT_SHORT = (Do.PLACE, Do.EXIT, Do.STOP, Do.WAIT, Do.RESTART, Do.RESTART_ALL, Do.COLLECT)
_JOBS_FOR_CRASHES = ("reuse", "engine-faults", "service", "poststop", "network", "sticky")
_MOST_LINES = 24  # of Nomad's log in one move
_START_AGAIN = Move("down", (Step(Do.START_AGENT), SETTLE), (Step(Do.START_AGENT), SETTLE))
# Nomad keeps no tombstones, so a collected allocation is news to its next client.
_FINISHED_UNSEEN = Move(
    "empty",
    (Step(Do.PLACE_FINISHED, "a"), SETTLE),
    (*(Step(do, "a") for do in (Do.PLACE, Do.STOP, Do.COLLECT)), Step(Do.CRASH_AGENT)),
)


class Trial(NamedTuple):
    driver: str
    job: str
    jobs: Jobs
    path: Path

    @property
    def on_nomad(self) -> Scenario:
        return Scenario(self.jobs, tuple(step for move in self.path for step in move.on_nomad))

    @property
    def name(self) -> str:
        digest = hashlib.sha256(self.on_nomad.to_json().encode()).hexdigest()
        return f"{self.driver}.{self.job}.{digest[:8]}"

    def in_model(self) -> Recording:
        steps = tuple(step for move in self.path for step in move.in_model)
        return play(Scenario(self.jobs, steps), SOUND)

    def rows(self) -> list[set[str]]:
        """For each move, those that it fires."""
        results = iter(self.in_model().step_results)
        return [
            {ROWS[id(row)] for _ in move.in_model for row in next(results).fired}
            for move in self.path
        ]


def plan(driver: str, seed: int, most: int) -> list[Trial]:
    """First a path for each row. Then, in turn, other steps in other states, and crashes."""
    dice = random.Random(f"{driver} {seed}")
    trials = [
        Trial(driver, name, jobs, path) for name, jobs in jobs_for(driver) for path in paths(jobs)
    ]
    trials.sort(key=lambda trial: (_seconds(trial), len(trial.jobs[0].group.tasks)))
    firsts = list({(t.job, t.path[-1].state, t.path[-1].step): t for t in trials[::-1]}.values())
    firsts.reverse()
    calm = [t for t in firsts if t.job in _JOBS_FOR_CRASHES and _is_calm(t.path)]
    crashes = (each for trial in calm for each in _with_crashes(trial))
    firing = (trial for trial in trials if trial.path[-1].fires_a_new_row)
    for_rows = list(
        _with_new_rows(chain(firing, [trials[0]._replace(path=(_FINISHED_UNSEEN,))], crashes))
    )
    lines = range(1, _MOST_LINES)
    sweeps = [each for t in calm for n in lines for each in _cut_short(t, t.path[-1].in_model, n)]
    parts = _with_new_moves(firsts, dice), _shuffled(trials, dice), _shuffled(sweeps, dice)
    mixed = (trial for round in zip_longest(*parts) for trial in round if trial)
    by_name: dict[str, Trial] = {}
    for trial in chain(for_rows, islice(mixed, most)):
        by_name.setdefault(trial.name, trial)
    return list(by_name.values())


def _with_new_rows(trials: Iterator[Trial]) -> Iterator[Trial]:
    """Two for each row, from different jobs, since Nomad may part from the machine on the way."""
    jobs_of: dict[str, set[str]] = {row: set() for row in ROWS.values()}
    for trial in trials:
        rows = set().union(*trial.rows())
        if any(len(jobs_of[row]) < 2 and trial.job not in jobs_of[row] for row in rows):
            yield trial
            for row in rows:
                jobs_of[row].add(trial.job)


def _with_new_moves(trials: list[Trial], dice: random.Random) -> list[Trial]:
    taken, chosen = set(), []
    for trial in _shuffled(trials, dice):
        moves = {(trial.job, move.state, move.step) for move in trial.path}
        if not moves <= taken:
            taken |= moves
            chosen.append(trial)
    return chosen


def _shuffled(trials: list[Trial], dice: random.Random) -> list[Trial]:
    """Each job gets the same share, however many paths it has."""
    by_job: dict[str, list[Trial]] = {}
    for trial in dice.sample(trials, len(trials)):
        by_job.setdefault(trial.job, []).append(trial)
    return [trial for round in zip_longest(*by_job.values()) for trial in round if trial]


def _is_calm(path: Path) -> bool:
    """Short, with no fault, and with no request but in its last move."""
    kinds = [move.step.do for move in path]
    is_plain = set(kinds[:-1]) <= {Do.PLACE, Do.EXIT, Do.STOP, Do.WAIT}
    return len(path) <= 3 and is_plain and kinds[-1] in (*_CUT_SHORT, Do.FAIL_LAUNCH)


def _with_crashes(trial: Trial) -> Iterator[Trial]:
    """The machine dies between any two events of the last move, or among the acts that follow."""
    *before, last = trial.path
    steps = last.in_model[:-1]
    unsettled = trial._replace(path=(*before, last._replace(in_model=steps))).in_model()
    rest = unsettled.in_detail[1 + len(unsettled.scenario.steps) :]
    events = takewhile(lambda step: step and step.do in AT_ONCE, (r.step for r in rest if r.taken))
    for number, event in enumerate((None, *events)):
        steps += (event,) if event else ()
        yield from _cut_short(trial, (*steps, Step(Do.CRASH_AGENT)), 2 + 3 * number)
        if event:
            yield from _cut_short(
                trial, (*steps[:-1], event._replace(crash_after=0)), 1 + 3 * number
            )


def _cut_short(trial: Trial, in_model: tuple[Step, ...], lines: int) -> Iterator[Trial]:
    """Nomad's client is killed once it has logged so many lines of the last move.

    Before it starts again, the allocation may be stopped, or its first task may end.
    """
    *before, last = trial.path
    first = next(step for step in last.on_nomad if step.do is not Do.FAIL_LAUNCH)
    on_nomad = (
        step._replace(crash_after=lines) if step is first else step for step in last.on_nomad
    )
    path = *before, Move(last.state, in_model, tuple(on_nomad))
    yield trial._replace(path=(*path, _START_AGAIN))
    alloc = trial.jobs[-1] if first.alloc == trial.jobs[-1].id else trial.jobs[0]
    for step in Step(Do.STOP, alloc.id), Step(Do.EXIT, alloc.id, alloc.group.tasks[0].name, 0):
        if all(step != move.step for move in trial.path):
            yield trial._replace(path=(*path, Move("down", (step,), (step,)), _START_AGAIN))


def _seconds(trial: Trial) -> int:
    return sum(move.step.value if move.step.do is Do.WAIT else 1 for move in trial.path)
