"""Real bugs of Nomad's, each put back by replacing a few rows of the sound machine."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from importlib import resources

from ..model import allocation_rules, node_rules
from ..model import task_actions as a
from ..model import task_guards as g
from ..model import task_notes as n
from ..model.allocation_rules import AllocationTurn
from ..model.effects import Bury, Note
from ..model.events import Answer, ClientStatus, EventType, Exit, On
from ..model.invariants import Invariant
from ..model.machine import SOUND, Machine
from ..model.node_rules import NodeTurn
from ..model.states import Entry, Phase, Stage, Standing, Wish
from ..model.table import STAY, Row, move
from ..model.task import WITH_PROCESS
from ..model.task_guards import TaskTurn
from .scenario import Scenario, parse_scenario


@dataclass(frozen=True)
class Defect:
    name: str
    report: int | None  # the number of the issue in Nomad's tracker
    summary: str
    breaks: Invariant
    build: Callable[[], Machine]
    also: tuple[Invariant, ...] = ()  # under which the evidence may show it

    @cached_property
    def machine(self) -> Machine:
        return self.build()

    @property
    def scenario(self) -> Scenario:
        """A shrunk run, found by the simulator, in which this defect breaks its invariant."""
        file = resources.files(__package__) / "scenarios" / f"{self.name}.json"
        return parse_scenario(file.read_bytes(), file.name)


def pid_is_taken(t: TaskTurn) -> bool:
    return t.event.process is not None


def _kills_saved_pid(when: Callable[[TaskTurn], bool], why: str) -> Machine:
    gone = SOUND.task.find(Phase.PROBING, On.PROBED, uses="cancel_deadlines")
    kills = gone.but(when=[when], do=[a.adopt, a.send_sigkill, *gone.do], why=why)
    return SOUND.replacing(gone, kills, gone.but(unless=[*gone.unless, when]))


def pid_taken_and_address_silent(t: TaskTurn) -> bool:
    return pid_is_taken(t) and t.event.answer is Answer.NOBODY


def pid_taken_and_handshake_fails(t: TaskTurn) -> bool:
    return pid_is_taken(t) and t.event.answer is Answer.STRANGER


def _pid_reuse() -> Machine:
    return _kills_saved_pid(pid_taken_and_address_silent, "It does not answer, so it must be hung.")


def _port_reuse() -> Machine:
    why = "It answers with nonsense, so it must be broken."
    return _kills_saved_pid(pid_taken_and_handshake_fails, why)


def assume_exit(t: TaskTurn) -> None:
    t.event = t.event._replace(exit=Exit(0))
    for action in (n.note_terminated, a.keep_exit, a.cancel_deadlines, a.deregister):
        action(t)


def _as_after_an_exit(row: Row, why: str) -> list[Row]:
    """In place of the row, the task is taken to have exited with 0."""
    end = [a.forget_run, a.close_window]
    retry = [a.open_window, a.use_attempt, n.note_backoff, a.arm_backoff, a.forget_run]
    # fmt: off
    return [
        row.but(to=Phase.DEAD, when=[*row.when, g.ending],
                do=[assume_exit, n.note_killed_if_stopped, *end], why=why),
        row.but(to=Phase.BACKOFF, when=[*row.when, g.has_attempts_left],
                unless=[g.ending], do=[assume_exit, *retry], why=why),
        row.but(to=Phase.DEAD, unless=[g.ending, g.has_attempts_left],
                do=[assume_exit, n.note_not_restarting, a.fail, *end], why=why),
    ]
    # fmt: on


def _taken_for_an_exit(event: On, why: str) -> Machine:
    lost = SOUND.task.find(Phase.RUNNING, event)
    started = _as_after_an_exit(lost.but(sources=WITH_PROCESS[1:]), why)
    return SOUND.replacing(lost, lost.but(sources=[Phase.RELEASING]), *started)


def keeper_is_gone(t: TaskTurn) -> bool:
    return t.event.answer is not Answer.KEEPER


def _failed_reattach() -> Machine:
    adopts = SOUND.task.find(Phase.PROBING, On.PROBED, uses="was_running")
    fails = adopts.but(when=[*adopts.when, keeper_is_gone])
    lost = _as_after_an_exit(fails, "Its parent does not answer, so it must be gone.")
    return SOUND.replacing(adopts, adopts.but(unless=[keeper_is_gone]), *lost)


def is_restarted(t: TaskTurn) -> bool:
    return t.state.wish in (Wish.RESTART, Wish.RERUN)


def _skipped_delay() -> Machine:
    waits = SOUND.task.find(Phase.RUNNING, On.REVIEW, to=Phase.DRAINING)
    signals = SOUND.task.find(Phase.RUNNING, On.REVIEW, to=Phase.SIGNALLED)
    why = "A restart kills the task directly, and only a stop waits."
    skips = signals.but(when=[*waits.when, is_restarted], unless=[], why=why)
    return SOUND.replacing(waits, waits.but(unless=[is_restarted]), skips)


def _lost_executor() -> Machine:
    return _taken_for_an_exit(On.KEEPER_LOST, "Its parent is gone, so it must be gone too.")


def _engine_loss() -> Machine:
    return _taken_for_an_exit(On.CANNOT_TELL, "The wait for it has ended, so it must have ended.")


def _hung_pull() -> Machine:
    timeout = SOUND.task.find(Phase.PREPARING, On.PREPARE_TIMEOUT)
    why = "Nothing ends a pull that has stopped answering."
    return SOUND.replacing(timeout, timeout.but(to=STAY, do=[], why=why))


def forget_run_but_not_changes(t: TaskTurn) -> None:
    changes, t.state = t.state.changes, t.state._replace(changes=())
    a.forget_run(t)
    t.state = t.state._replace(changes=changes)


def note_signal_failed(t: TaskTurn) -> None:
    signals = " ".join(g.change_signals(t.state))
    message = f"Template failed to send signals [{signals}]: Task not running"
    t.emit(Note(t.state.spec.name, type=EventType.KILLING, message=message, fails=True))


def only_signals_changed(t: TaskTurn) -> bool:
    return bool(t.state.changes) and not g.change_restarts(t)


def _template_signal() -> Machine:
    backoff = SOUND.task.find(Phase.SWEEPING, On.SWEPT, to=Phase.BACKOFF)
    keeps = backoff.but(
        when=[*backoff.when, only_signals_changed],
        do=[*backoff.do[:-1], forget_run_but_not_changes],
        why="The template runner knows nothing of the task's runs.",
    )
    fails = move(
        Phase.BACKOFF,
        On.SPLAY_OVER,
        Phase.DEAD,
        do=[note_signal_failed, a.fail, a.cancel_backoff, a.forget_run, a.close_window],
        why="A signal that cannot be sent is an error, and any error fails the task.",
    )
    machine = SOUND.replacing(backoff, keeps, backoff.but(unless=[only_signals_changed]), fails)
    for event in (On.BACKOFF_OVER, On.END, On.RESTART_ALL):
        leaves = SOUND.task.find(Phase.BACKOFF, event)
        machine = machine.replacing(leaves, leaves.but(do=[*leaves.do, a.forget_changes]))
    return machine


def killed_from_outside(t: TaskTurn) -> bool:
    return t.event.exit.oom


def _missed_oom() -> Machine:
    exited = SOUND.task.find(Phase.RUNNING, On.EXITED)
    why = "Only an exit that the task made itself is noticed."
    return SOUND.replacing(exited, exited.but(unless=[killed_from_outside], why=why))


WATCHER_QUEUE_CAPACITY = 1


def overfills_watcher_queue(t: AllocationTurn) -> bool:
    """Each task that the check watcher restarts puts a message on the watcher's own queue."""
    return sum(map(g.is_serving, t.state.tasks)) > WATCHER_QUEUE_CAPACITY


def _check_deadlock() -> Machine:
    unhealthy = SOUND.allocation.find(Stage.UP, On.UNHEALTHY)
    restore = SOUND.allocation.find(Stage.UP, On.RESTORE)
    blocks = unhealthy.but(
        to="blocked",
        when=[overfills_watcher_queue],
        do=[allocation_rules.deregister_group],
        why="The watcher waits for room on a queue that only it drains. No stop gets past it.",
    )
    keeper_lost = move("blocked", On.KEEPER_LOST, STAY, why="It is blocked.")
    revived = restore.but(sources=["blocked"], to=Stage.PRESTART, why="Only a new agent helps.")
    sound = unhealthy.but(unless=[overfills_watcher_queue])
    return SOUND.replacing(unhealthy, sound, blocks, keeper_lost, revived)


def forget_index(t: NodeTurn) -> None:
    t.state = t.state._replace(modify_index=0)


def index_forgotten(t: NodeTurn) -> bool:
    return t.state.modify_index == 0


def take_for_unplaced(t: NodeTurn) -> None:
    t.state = t.state._replace(final=ClientStatus.PENDING)


def taken_for_unplaced(t: NodeTurn) -> bool:
    return t.state.final is ClientStatus.PENDING


def forget_allocation(t: NodeTurn) -> None:
    t.state = Entry()
    t.emit(Bury())


def _stale_read() -> Machine:
    restore = SOUND.node.find(Standing.FINISHED, On.RESTORE)
    absent = SOUND.node.find(Standing.FINISHED, On.ABSENT)
    removed = SOUND.node.find(Standing.COLLECTING, On.REMOVED)
    restores = restore.but(do=[forget_index, *restore.do], why="The index was only in memory.")
    believes = absent.but(
        when=[index_forgotten],
        do=[take_for_unplaced, *absent.do],
        why="The first list after a restart is believed, however old it is.",
    )
    forgets = removed.but(
        to=Standing.UNKNOWN,
        when=[taken_for_unplaced],
        do=[forget_allocation],
        why="Nothing remembers that it ran.",
    )
    return (
        SOUND.replacing(restore, restores)
        .replacing(absent, absent.but(unless=[index_forgotten]), believes)
        .replacing(removed, removed.but(unless=[taken_for_unplaced]), forgets)
    )


def _no_tombstone() -> Machine:
    removed = SOUND.node.find(Standing.COLLECTING, On.REMOVED)
    why = "Nothing remembers that it ran."
    return SOUND.replacing(
        removed, removed.but(to=Standing.UNKNOWN, do=[forget_allocation], why=why)
    )


def _uncorrected_status() -> Machine:
    corrects = SOUND.node.find(Standing.FINISHED, On.COPY)
    why = "Its end was reported once, and that report was acknowledged."
    return SOUND.replacing(corrects, corrects.but(do=[], why=why))


def kill_every_task(t: NodeTurn) -> None:
    for task in t.state.allocation.tasks if t.state.allocation else ():
        turn = TaskTurn(task, t.event)
        n.note_killing(turn)
        t.emit(*turn.effects)


def _gc_kills_dead() -> Machine:
    collect = SOUND.node.find(Standing.FINISHED, On.COLLECT)
    why = "Collection begins with the stop sequence, whatever state the tasks are in."
    return SOUND.replacing(collect, collect.but(do=[kill_every_task, node_rules.remove], why=why))


_OF_A_FALSE_END = Invariant.SINGLE_INSTANCE, Invariant.TRUE_EXIT_STATUS

# fmt: off
DEFECTS = {defect.name: defect for defect in (
    Defect("pid-reuse", 23969,
           "Trusts a saved PID, and kills it when nothing answers at the saved address.",
           Invariant.NO_FOREIGN_KILL, _pid_reuse),
    Defect("port-reuse", 23969,
           "Kills a saved PID when something answers at the saved address with no handshake.",
           Invariant.NO_FOREIGN_KILL, _port_reuse),
    Defect("lost-executor", 5593,
           "Takes the death of the task's parent for the death of the task.",
           Invariant.NO_LEAK, _lost_executor, _OF_A_FALSE_END),
    Defect("missed-oom", 5395,
           "Does not notice a kill from outside.",
           Invariant.NO_PHANTOM, _missed_oom),
    Defect("check-deadlock", 5395,
           "A check restart blocks on a queue that only it drains.",
           Invariant.STOP_COMPLETES, _check_deadlock),
    Defect("stale-read", 10901,
           "Believes an old view after a restart: collects the failed allocation, then runs it.",
           Invariant.NO_RESURRECTION, _stale_read, (Invariant.NO_STALE_VIEW,)),
    Defect("gc-kills-dead", 24630,
           "Collection runs the stop sequence on a finished allocation.",
           Invariant.NO_GHOST_EVENTS, _gc_kills_dead),
    Defect("engine-loss", None,
           "Takes the death of the container engine for the death of the task, as 1.6.3 does.",
           Invariant.NO_LEAK, _engine_loss, _OF_A_FALSE_END),
    Defect("hung-pull", 24955,
           "A pull that never answers keeps the task pending for ever.",
           Invariant.START_COMPLETES, _hung_pull),
    Defect("template-signal", 5459,
           "A template's change_signal fails a task that is waiting for its restart.",
           Invariant.JUSTIFIED_STOP, _template_signal),
    Defect("failed-reattach", None,
           "A new agent takes a task for gone if its parent has died in the meantime.",
           Invariant.NO_LEAK, _failed_reattach, _OF_A_FALSE_END),
    Defect("skipped-delay", 25289,
           "A restart sends the kill_signal without waiting for the task's shutdown_delay.",
           Invariant.KILL_GRACE, _skipped_delay),
    Defect("no-tombstone", None,
           "Forgets a collected allocation, and runs it again when a server shows it as pending.",
           Invariant.NO_RESURRECTION, _no_tombstone),
    Defect("uncorrected-status", None,
           "Never tells servers that have lost its report that an allocation has ended.",
           Invariant.NO_PHANTOM, _uncorrected_status),
)}
# fmt: on
