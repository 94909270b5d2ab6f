"""What can be wrong with a task that runs."""

from ..histories.history import History
from ..readers.observations import Problem, ProblemKind
from .explanation import Cause, Rank, Ranked, Trouble, quoting
from .failures import check_cause, kernel_cause
from .logged import blocks_start, logged_cause, telling
from .progress import TaskProgress
from .surroundings import SETTLED, Surroundings, is_after

RESTARTS_IN_A_ROW = 3


def present_trouble(
    progress: TaskProgress, history: History, around: Surroundings
) -> Ranked | None:
    def of_this_run(kind: ProblemKind) -> list[Problem]:
        lines, started = around.problems(history, kind, progress.task.name), progress.started
        return [line for line in lines if not started or is_after(line, started.seen)]

    checks = of_this_run(ProblemKind.CHECK)
    kills = [kill for kill in of_this_run(ProblemKind.KERNEL_OOM) if kill not in around.used]
    around.used.update(checks, kills)
    if kills:
        return Rank.FAILING, kernel_cause(kills[-1], "It still runs, but the kernel killed")
    if checks:
        is_old = around.time_after(checks[-1]) > SETTLED and not progress.unhealthy
        cause = check_cause(checks)
        cause = cause._replace(lines=(*cause.lines, progress.unhealthy))
        # Consul takes every check for critical until its first result.
        is_lone = checks[-1].level and not checks[-1].alloc and sum(c.count for c in checks) == 1
        if is_lone and not (is_old or progress.unhealthy):
            return Rank.UNCLEAR, cause
        return Rank.RECOVERED if is_old else Rank.FAILING, cause
    if warning := warned(progress):
        # A deployment also marks the tasks that are in order, when another is not.
        return Rank.FAILING if progress.warning else Rank.UNSTATED, warning
    if rerendered := _rerendered(progress, history, around):
        return Rank.FAILING, rerendered
    logged = telling(of_this_run(ProblemKind.LOGGED))
    errors = [line for line in logged if blocks_start(line) and not line.is_waiting]
    return (Rank.UNCLEAR, logged_cause(errors[-1], "It runs")) if errors else None


def lost_disk(history: History) -> Ranked | None:
    """A failed migration does not hold up the start, but the task misses its data."""
    errors = [p for p in history.problems if "migrat" in p.subject and not p.is_waiting]
    errors = [error for error in errors if "migrat" in error.text]
    if not errors:
        return None
    return Rank.RECOVERED, logged_cause(errors[-1], "It started without the data of its last disk")


def _rerendered(progress: TaskProgress, history: History, around: Surroundings) -> Cause | None:
    """Such restarts use no attempt, so they can go on for ever."""
    requests = progress.requests[-RESTARTS_IN_A_ROW:]
    if len(requests) < RESTARTS_IN_A_ROW or around.age(history, requests[0].seen) > SETTLED:
        return None
    lead, text = f"It was restarted {len(progress.requests):,} times", requests[-1].seen.text
    return Cause(Trouble.RERENDERED, quoting(lead, text), text, tuple(reversed(requests)))


def warned(progress: TaskProgress) -> Cause | None:
    if step := progress.warning:
        sentence = quoting(f'It got the event "{step.what}"', step.seen.text)
        return Cause(Trouble.UNHEALTHY, sentence, step.seen.text, (step, progress.unhealthy))
    if step := progress.unhealthy:
        sentence = quoting("Its deployment marked the allocation unhealthy", step.seen.text)
        return Cause(Trouble.UNHEALTHY, sentence, step.seen.text, (step,))
    return None
