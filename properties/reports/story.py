"""A run told in plain sentences: each step, and what came of it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ...formats.phrases import counted, printable
from ...model.events import EventType
from ...model.invariants import facts as f
from ...model.invariants.monitors import Violation
from ...model.specs import Role, TaskSpec
from ...model.task_notes import exit_message
from ..steps import Do, Placement, Step, View
from .recorder import Recording, StepResult

_STEPS = {
    Do.PLACE: "The servers place allocation {alloc} on the node.",
    Do.PLACE_FINISHED: "The servers list allocation {alloc} as having run to its end on the node.",
    Do.UPDATE: "The servers change the kill_signal of allocation {alloc} to SIGQUIT, in place.",
    Do.STOP: "The servers want allocation {alloc} stopped.",
    Do.STOP_ROLLED_BACK: "Rolled-back servers want allocation {alloc} stopped.",
    Do.MARK_UNKNOWN: "The servers mark allocation {alloc} as unknown.",
    Do.MARK_LOST: "The servers give allocation {alloc} up as lost.",
    Do.PURGE: "The servers forget allocation {alloc}.",
    Do.RESTART: "An operator restarts {who}.",
    Do.RESTART_ALL: "An operator restarts all tasks of allocation {alloc}.",
    Do.SIGNAL: "An operator sends SIGHUP to {who}.",
    Do.COLLECT: "An operator asks to collect allocation {alloc}.",
    Do.EXIT: "The process of {who} exits with code {value}.",
    Do.SYNC: "The agent hears what the servers now want of allocation {alloc}.",
    Do.DELIVER: "The agent gets its next event about {who}.",
    Do.FIRE: "The agent deals with what is due.",
    Do.DIE: "The process of {who} obeys its signal.",
    Do.WAIT: "Time passes ({value} s).",
    Do.SETTLE: "Things take their course.",
    Do.START_AGENT: "The agent starts again.",
    Do.FREE_DISK: "The disk has room again.",
    Do.SERVERS_BACK: "The servers can be reached again.",
    Do.REBOOT: "The machine reboots.",
    Do.REUSE_PID: "A stranger gets the PID that {who} had.",
    Do.REUSE_ADDRESS: "A stranger listens on the keeper's saved address.",
    Do.TAKE_PORT: "A stranger listens on the port of {who}.",
    Do.STALE_READ: "A lagging server shows allocation {alloc} as {view} (index {value}).",
    Do.OOM_KILL: "The kernel kills {who} for lack of memory.",
    Do.OOM_AT_GATE: "The kernel kills the child of {who} at its gate, for lack of memory.",
    Do.HIDE_INODES: "From now on processes get no inode of their own, as before Linux 6.9.",
    Do.SET_JITTER: "From now on, restart delays get {value}% of their greatest jitter.",
    Do.SET_MAX_FINISHED: "The agent runs with --max-finished {value}.",
    Do.CRASH_AGENT: "The agent is killed.",
    Do.CRASH_KEEPER: "The keeper is killed.",
    Do.IGNORE_SIGNALS: "The process of {who} begins to ignore its kill_signal.",
    Do.LEAVE_CHILD: "The process of {who} forks a child that can outlive it.",
    Do.FAIL_CHECK: "A check of {who} fails often enough for check_restart.",
    Do.FAIL_PREPARATION: "A download for {who} fails.",
    Do.FAIL_LAUNCH: "The program of {who} goes missing.",
    Do.FAIL_SWEEP: "The next attempt to clean up after {who} will fail.",
    Do.FAIL_REMOVAL: "The next attempt to delete the directory of allocation {alloc} will fail.",
    Do.SERVERS_AWAY: "The servers cannot be reached.",
    Do.FILL_DISK: "The disk is full.",
    Do.HANG_PREPARATION: "A download for {who} never answers.",
    Do.FAIL_TEARDOWN: "The next attempt to remove the network of allocation {alloc} will fail.",
    Do.FAIL_MIGRATION: "Moving the sticky data to allocation {alloc} fails.",
    Do.CHANGE_DATA: "The data of a template of {who} changes.",
    Do.REMOVE_DATA: "The data that templates read is deleted.",
    Do.DATA_BACK: "The data that templates read is there again.",
    Do.ENGINE_AWAY: "The container engine dies. Its containers run on.",
    Do.ENGINE_BACK: "The container engine is back.",
    Do.RESTART_ENGINE: "The container engine starts anew, and kills its containers.",
    Do.LOSE_ANSWER: "The engine will do the next request for {who}, but its answer will be lost.",
    Do.REFUSE_KILL: "The engine will refuse the next signal for {who}.",
    Do.OOM_KILL_CHILD: "The kernel kills a child in the container of {who} for lack of memory.",
    Do.START_CONTAINER: "Somebody starts the exited container of {who} again.",
    Do.REMOVE_CONTAINER: "Somebody removes the exited container of {who}.",
}
_VIEWS = {
    View.UNPLACED: "not yet placed",
    View.PLACED: "pending",
    View.UPDATED: "pending",
    View.UNKNOWN: "pending",
    View.STOPPED: "to be stopped",
    View.PURGED: "gone",
}
_ROUTINE = (EventType.RECEIVED, EventType.TASK_SETUP, EventType.DOWNLOADING)
NOT_POSSIBLE = "This cannot happen here."
_SETTLING = "From here on nothing more goes wrong, and time passes."
_EVERYDAY = (Do.DELIVER, Do.SYNC, Do.FIRE, Do.SETTLE, Do.DIE)
_LOOP = "Steps {} to {} are a loop, which repeats for ever."


class Paragraph(NamedTuple):
    number: int | None  # of the step in the scenario, from 1; None for what follows the last
    sentence: str
    consequences: list[str]
    violations: list[Violation]
    result: StepResult
    routine: bool  # it shows nothing that a story needs

    @property
    def label(self) -> str:
        return f"{self.number}." if self.number else "..."


def describe_owner(alloc: str | None, task: str | None) -> str:
    return f"{alloc}/{task}" if task else f"allocation {alloc}"


def describe_step(step: Step) -> str:
    who = describe_owner(step.alloc, step.task)
    view = _VIEWS.get(step.value or 0)
    sentence = _STEPS[step.do].format(alloc=step.alloc, who=who, value=step.value or 0, view=view)
    if step.crash_after is not None:
        sentence += f" The agent is killed after its commit and {step.crash_after} of its acts."
    return sentence


def describe_placement(placement: Placement) -> str:
    tasks = ", ".join(map(_describe_task, placement.group.tasks))
    replaces = f" replaces {placement.previous} and" if placement.previous else ""
    network = ", in a network of its own" * placement.group.has_network
    sticky = ", with sticky data" * placement.group.is_sticky
    return f"Allocation {placement.id}{replaces} has {tasks}{network}{sticky}."


def _describe_task(task: TaskSpec) -> str:
    traits = [
        "batch" * (task.batch and task.role is Role.MAIN),
        task.role * (task.role is not Role.MAIN),
        "sidecar" * task.sidecar,
        "leader" * task.leader,
        "in a container" * task.in_container,
        *(f"template: {rule.signal or rule.mode}" for rule in task.templates),
        f"attempts = {task.restart.attempts}",
    ]
    return f"{task.name} ({', '.join(filter(None, traits))})"


def describe_later(invariants: Sequence[str]) -> str:
    return f"Broken with it or after it: {', '.join(invariants)}." if invariants else ""


def doubts_about_changes(untried: Iterable[str], unfired: Iterable[str]) -> list[str]:
    doubts = [f"the change at {row} made no difference to any step" for row in untried]
    return doubts + [f"the new {row} never fired" for row in unfired]


def describe_exception(waived: Sequence[str]) -> str:
    """The end of a sentence which says that all invariants hold."""
    return f", but for the waived {', '.join(waived)}" if waived else ""


def describe_waiver(invariant: str, steps: int | None = None) -> str:
    """`steps` is the length of a run that breaks it, or 0 if none was found."""
    outcome = f", and a run of {steps} steps breaks it" if steps else ", though no run broke it"
    return f"{invariant} is waived{outcome * (steps is not None)}."


def describe_endings(count: int, states: int, cut_short: str | None) -> str:
    ways = counted(count, "way")
    if cut_short:
        return f"Inconclusive: {ways} to end in {states:,} states, but {cut_short}."
    return f"This run can end in {ways} ({states:,} states)."


def ending_text(number: int, summary: str, recording: Recording, given: int) -> str:
    """Without the `given` steps, which every ending shares."""
    told = [each for each in tell(recording)[given:] if not each.routine]
    kept = [each for each in told if each.number or each.violations]
    return as_text(f"Ending {number}: {summary}", [], kept)


def tell(recording: Recording, only: str | None = None) -> list[Paragraph]:
    """One paragraph for each step, and one for the end.

    Without `only`, they have each violation of the first invariant to break, and one of each other.
    """
    firsts = {violation.invariant: violation for violation in reversed(recording.violations)}
    in_full = [only] if only else recording.broken[:1]
    in_brief = () if only else firsts.values()
    loop_from = recording.scenario.loop_from
    paragraphs = []
    for number, result in enumerate(recording.step_results, 1):
        step, sentence = result.step, _SETTLING
        if step:
            sentence = describe_step(step)
        elif loop_from is not None and result.violations and not result.facts:
            sentence = _LOOP.format(loop_from + 1, number - 1)
        said = list(dict.fromkeys(filter(None, (describe_fact(*each) for each in result.facts))))
        broken = [v for v in result.violations if v.invariant in in_full or v in in_brief]
        routine = bool(step and _is_plumbing(step)) and not said and not result.violations
        paragraphs.append(
            Paragraph(number if step else None, sentence, said, broken, result, routine)
        )
    return paragraphs


def shown(recording: Recording, about: str | None) -> list[Paragraph]:
    """A counterexample shows its own invariant alone, and ends where that is broken."""
    told = [each for each in tell(recording, about) if not each.routine]
    ends = (n for n, each in enumerate(told, 1) if each.violations and about)
    return told[: next(ends, None)]


def as_text(title: str, notes: Sequence[str], paragraphs: Sequence[Paragraph]) -> str:
    lines = [title, *(f"  {line}" for line in notes)]
    for told in paragraphs:
        remark = "" if told.result.taken else f" {NOT_POSSIBLE}"
        lines.append(f"{told.label:>5} {told.sentence}{remark}")
        lines += (f"        {consequence}" for consequence in told.consequences)
        lines += (f"      ! {one.invariant}: {one.message}" for one in told.violations)
    return "\n".join(lines)


def outline(recording: Recording) -> tuple[str, ...]:
    """The steps without the agent's everyday turns, but with the starts that come of them."""
    told = []
    for result in recording.step_results:
        step, facts = result.step, result.facts
        if step and (step.do not in _EVERYDAY or step.crash_after is not None):
            told.append(describe_step(step))
        told += [f"{a}/{fact.task} runs." for a, fact in facts if isinstance(fact, f.Started)]
    return tuple(told)


def _is_plumbing(step: Step) -> bool:
    return step.do in (Do.DELIVER, Do.FIRE, Do.SETTLE) and step.crash_after is None


def describe_fact(alloc: str, fact: f.Fact) -> str | None:
    """None for what a reader has no need of."""
    who = f"{alloc}/{getattr(fact, 'task', '')}"
    match fact:
        case f.Recorded(type=EventType.STARTED):
            return None
        case f.Recorded() if fact.type not in _ROUTINE:
            return f"{who} records {fact.type}: {printable(fact.message)}".removesuffix(": ")
        case f.Started():
            return f"{who} starts to run"
        case f.Exited():
            return f"{who} really ends ({exit_message(fact.exit)})"
        case f.Signalled():
            return f"{'a stranger' if fact.foreign else who} gets {fact.name}"
        case f.TurnEnded(refused=True):
            return "the request is refused"
        case f.Migrated():
            return f"the sticky data is moved to allocation {alloc}"
        case f.NetworkRemoved():
            return f"the network of allocation {alloc} is removed"
        case f.Removed():
            return f"allocation {alloc} is collected"
        case f.RemovalFailed():
            return f"files of allocation {alloc} are left"
        case f.Reported() if fact.status.is_terminal:
            return f"allocation {alloc} is reported {fact.status}"
    return None
