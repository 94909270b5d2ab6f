"""Why a run ended or never began, and what Nomad then decided."""

import re

from ...model.events import EventType as T
from ..histories.history import History
from ..histories.timeline import TaskStep, at_most
from ..readers import messages
from ..readers.observations import LogSign, Problem, ProblemKind
from ..readers.patterns import lazy
from ..readers.times import span
from .explanation import Cause, Trouble, quoting
from .kernel_kills import is_named_after
from .logged import logged_cause, telling
from .progress import Failure, TaskProgress
from .surroundings import Surroundings, is_after

NEARBY = 30
"""A line this many seconds from a failure can be about it."""

ANSWERED = 5
"""An exit this many seconds after a signal is put down to it."""

_OOM = lazy(r"\bOOM|out of memory", re.IGNORECASE)
_NO_STATUS = lazy(r"error waiting on process|unable to get the exit|\bEOF\b|rpc error")
# Linux's numbers, whichever system replay runs on.
_SIGNALS = {1: "SIGHUP", 2: "SIGINT", 3: "SIGQUIT", 4: "SIGILL", 5: "SIGTRAP", 6: "SIGABRT",
            7: "SIGBUS", 8: "SIGFPE", 9: "SIGKILL", 11: "SIGSEGV", 13: "SIGPIPE", 14: "SIGALRM",
            15: "SIGTERM", 31: "SIGSYS"}  # fmt: skip
_BY_TYPE: dict[str, tuple[Trouble, str]] = {
    T.DRIVER_FAILURE: (Trouble.START, "Its driver could not start it"),
    T.FAILED_VALIDATION: (Trouble.START, "Its driver refused its config block"),
    T.DOWNLOAD_FAILED: (Trouble.START, "An artifact could not be downloaded"),
    T.HOOK_FAILED: (Trouble.START, "One of its hooks failed"),
    T.SETUP_FAILURE: (Trouble.SETUP, "The client could not set up its allocation"),
    T.KILLING: (Trouble.KILLED, "The client killed it"),
    T.RESTART_SIGNALED: (Trouble.CHECK, "A failing check had it restarted"),
}


def failure_cause(progress: TaskProgress, history: History, around: Surroundings) -> Cause:
    """That of its last failure."""
    failure, name = progress.failures[-1], progress.task.name
    step = failure.step
    logged = _near(telling(around.problems(history, ProblemKind.LOGGED, name)), step)
    checks = around.problems(history, ProblemKind.CHECK, name)
    if step.what == T.RESTART_SIGNALED:
        cause = _with_checks(_by_type(step), checks, around)
    elif step.what == T.TERMINATED:
        cause = _kernel_kill(progress, history, around) or _exit(
            failure, progress.task.known.one_shot
        )
    elif step.what == T.KILLING and failure.warning:
        cause = _warned(failure.warning, step)
    elif step is not failure.decision:
        cause = _by_type(step)
        of_hooks = [line for line in logged if "hook" in line.subject or not step.seen.text]
        cause = cause._replace(lines=(step, *of_hooks[-1:]))
        # A hook can log what a program or a service answered, and leave that out of the event.
        if of_hooks and of_hooks[-1].text.rpartition(": ")[2] not in step.seen.text:
            more = logged_cause(of_hooks[-1]).sentence
            cause = cause._replace(sentence=f"{cause.sentence} {more}")
    elif fired := _near(checks, step):
        kind, lead = _BY_TYPE[T.RESTART_SIGNALED]
        cause = _with_checks(Cause(kind, f"{lead}.", "", ()), fired, around)
    elif logged:
        sentence = quoting("It failed, and just before that the client logged", logged[-1].text)
        cause = Cause(Trouble.LOGGED, sentence, logged[-1].text, (logged[-1],))
    else:
        cause = Cause(Trouble.UNSTATED, "It failed, and the evidence does not show how.", "", ())
    return cause._replace(lines=(*cause.lines, failure.decision))


def aftermath(progress: TaskProgress) -> str:
    """How often it has failed, and what Nomad decided the last time."""
    *earlier, last = progress.failures
    said = []
    if earlier:
        alike = all(f.step.seen.text == last.step.seen.text for f in earlier)
        how = ", each in this way" * (alike and last.step is not last.decision)
        said.append(f"The evidence shows {len(earlier) + 1:,} failures{how}.")
    decision = last.decision
    if decision and decision.what in (T.NOT_RESTARTING, LogSign.NOT_RESTARTED):
        said.append(quoting("Nomad did not restart it", decision.seen.text))
    elif decision and progress.is_failing and (delay := messages.wait(decision.seen)):
        held = "Its attempts are used up, so " * messages.beyond_policy(decision.seen)
        said.append(f"{held}Nomad announced a restart in {span(delay)}.")
    return " ".join(said)


def check_cause(checks: list[Problem]) -> Cause:
    """The newest that gives the check's output, which no log does, or else the newest."""
    check = max(reversed(checks), key=lambda one: not one.level)
    name = f'The check "{check.subject}"' if check.subject else "A check"
    output = check.text if check.text != "failure" else ""
    message = f"{check.subject}: {check.text}"
    return Cause(Trouble.CHECK, quoting(f"{name} is failing", output), message, (check,))


def kernel_cause(kill: Problem, lead: str = "The kernel killed") -> Cause:
    victim = f'the process "{kill.subject}"' if kill.subject else "a process"
    words = kill.text.partition(" total-vm")[0]
    return Cause(Trouble.OOM, quoting(f"{lead} {victim} for lack of memory", words), words, (kill,))


def _near(problems: list[Problem], step: TaskStep) -> list[Problem]:
    recent = [problem for problem in problems if is_after(problem, step.seen, NEARBY)]
    return [problem for problem in recent if problem.time and problem.time <= step.time + 1]


def _by_type(step: TaskStep) -> Cause:
    kind, lead = _BY_TYPE.get(step.what, (Trouble.START, f'It got the event "{step.what}"'))
    return Cause(kind, quoting(lead, step.seen.text), step.seen.text, (step,))


def _warned(warning: TaskStep, kill: TaskStep) -> Cause:
    first = quoting(f'It got the event "{warning.what}"', warning.seen.text)
    sentence = f"{first} {quoting('The client then killed it', kill.seen.text)}"
    return Cause(Trouble.KILLED, sentence, f"{warning.seen.text} {kill.seen.text}", (warning, kill))


def _with_checks(cause: Cause, checks: list[Problem], around: Surroundings) -> Cause:
    """A check's own output says more than the restart that it caused."""
    if not checks:
        return cause
    around.used.update(checks)
    output = check_cause(checks)
    sentence = f"{cause.sentence} {output.sentence}"
    message = f"{cause.message} {output.message}"
    return Cause(Trouble.CHECK, sentence, message, (*cause.lines, *output.lines))


def _kernel_kill(progress: TaskProgress, history: History, around: Surroundings) -> Cause | None:
    own = around.problems(history, ProblemKind.KERNEL_OOM, progress.task.name)
    exits = [f.step for f in progress.failures if f.step.what == T.TERMINATED]
    kills = [around.kills.of(progress.task, step.seen, own) for step in exits]
    around.used.update(filter(None, kills))
    if not (kill := kills[-1]):
        return None
    cause, said = kernel_cause(kill), exits[-1].seen.text
    if kill.time or kill.alloc or is_named_after(kill, progress.task):
        then = "The task then exited" if kill.time else "That line has no time. The task exited"
        sentence = f"{cause.sentence} {quoting(then, said)}"
    else:
        doubt = "That line has no time and names no task, so it may be about something else."
        lead = "It was killed, perhaps for lack of memory"
        sentence = f"{quoting(lead, said)} {cause.sentence} {doubt}"
    return cause._replace(sentence=sentence, lines=(kill, exits[-1]))


def _exit(failure: Failure, one_shot: bool | None) -> Cause:
    seen = failure.step.seen
    code, signal = messages.exit_code(seen), messages.exit_signal(seen)
    ran = seen.time - failure.started.seen.time if failure.started else 0
    is_timed = failure.started and at_most(failure.started.seen, seen) < float("inf")
    after = (f" after {span(ran)}" if ran >= 1 else " at once") if is_timed else ""
    if _OOM.search(seen.text):
        kind, lead = Trouble.OOM, f"It ran out of memory and was killed{after}"
    elif _NO_STATUS.search(seen.text) and (code or 0) <= 0:
        kind, lead = Trouble.EXIT_UNKNOWN, "Its driver lost track of it, so its exit is not known"
    elif signal and "Signal" in seen.text:
        kind, lead = Trouble.SIGNAL, f"It was ended by {_SIGNALS.get(signal, 'a signal')}{after}"
    elif signal in _SIGNALS:
        kind, lead = Trouble.SIGNAL, f"It exited{after}, with the code for {_SIGNALS[signal]}"
    elif seen.text == "Exit Code: 0" and one_shot:
        kind, lead = Trouble.UNSTATED, f"It exited with 0{after}, which should have finished it"
    elif seen.text == "Exit Code: 0":
        kind, lead = Trouble.CLEAN_EXIT, f"It exited with 0{after}, which Nomad takes for a failure"
    else:
        kind, lead = Trouble.CRASH, f"It exited{after}"
    sentence, sent = quoting(lead, seen.text), failure.signal
    if sent and kind is not Trouble.OOM and at_most(sent.seen, seen) <= ANSWERED:
        sentence += f" {quoting('Just before, Nomad had sent it a signal', sent.seen.text)}"
        return Cause(Trouble.SIGNALLED, sentence, sent.seen.text, (failure.step, sent))
    return Cause(kind, sentence, seen.text, (failure.step,))
