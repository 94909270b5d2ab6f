"""What the simulated kernel, keeper and host hold for one task, and how that changes.

Every function takes a `HostTask` and returns the next, adding what really happened to `facts`.
"""

from enum import StrEnum, auto
from typing import NamedTuple

from ....model.containers import Inspection
from ....model.effects import Act
from ....model.events import Answer, Container, Event, EventType, Exit, Identity, Notice, On
from ....model.invariants import facts as f
from ....model.invariants.facts import Fact
from ....model.specs import ChangeRule
from ....model.tuples import often_replaced

SIGNAL_NUMBERS = {"SIGINT": 2, "SIGQUIT": 3, "SIGKILL": 9, "SIGTERM": 15}
SIGKILL = SIGNAL_NUMBERS["SIGKILL"]

NEVER_RAN = Exit(ran=False)
UNKNOWN = Exit()
LAUNCH_ERROR = Notice(EventType.DRIVER_FAILURE, "the program cannot be executed")
PREPARATION_ERROR = Notice(EventType.DOWNLOAD_FAILED, "the download failed", recoverable=True)
DOWNLOADING = Notice(EventType.DRIVER_MESSAGE, "Downloading image")
NO_DATA = Notice(EventType.HOOK_MESSAGE, "the data did not come")
SWEEP_ERROR = Notice(EventType.DRIVER_MESSAGE, "what the task left behind cannot be ended")


class Life(StrEnum):
    GONE = auto()
    GATED = auto()
    RUNNING = auto()


class NetworkState(StrEnum):
    """An allocation's own."""

    NONE = auto()
    PARTIAL = auto()
    UP = auto()
    LOST = auto()  # to a reboot or with its pause container. Its address is still taken.


class EngineTask(NamedTuple):
    """What the engine and its driver hold for a task that runs in a container."""

    asked: bool = False  # A create was sent, and no removal has been confirmed.
    found: Inspection | None = None
    rebooted: bool = False  # since the create
    start_is_stored: bool = False
    probed: Container | None = None
    watched: Container | None = None
    loses_answer: bool = False
    refuses_kill: bool = False


class Rendering(NamedTuple):
    """What the host holds of a run's templates, from its preparation to its sweep."""

    stale: frozenset[ChangeRule] = frozenset()  # The data has changed, and the file has not.
    pending: frozenset[ChangeRule] = frozenset()  # on disk: the run has not been told
    watched: bool = False


@often_replaced
class HostTask(NamedTuple):
    """One task on the host. A group has a place too, for its inbox and its checks."""

    name: str | None
    inbox: tuple[Event, ...] = ()  # on their way to the agent
    child: Identity | None = None  # the latest, alive or not
    life: Life = Life.GONE
    dying_of: int = 0  # a signal that it will obey
    stubborn: bool = False
    orphan: bool = False  # its keeper has died
    descendants: bool = False
    cgroup: bool = False
    forgotten: int = 0  # earlier copies that are still running
    unlaunchable: bool = False
    record: Exit = NEVER_RAN  # in the keeper's journal
    launch_error: Notice | None = None  # likewise
    probed: Identity | None = None  # whose pidfds the agent has open
    held: Identity | None = None
    checking: bool = False
    cleanup_fails: bool = False  # the task's next sweep, or the group's next removal
    stalled: bool = False  # on an engine, a download or data
    waiting: Act | None = None  # for the engine or the data to come back
    engine: EngineTask | None = None  # of a task in a container, for which `cgroup` then stands
    network: NetworkState | None = None  # of a group that has its own
    teardown_fails: bool = False
    rendering: Rendering | None = None
    has_directory: bool = False  # of a group; kept only if a sticky allocation replaces it

    @property
    def task(self) -> str:
        return self.name or ""


def killed_by(signal: int, oom: bool = False) -> Exit:
    return Exit(128 + signal, signal, oom)


def told(place: HostTask, event: Event) -> HostTask:
    return place._replace(inbox=(*place.inbox, event))


def spawn(place: HostTask, child: Identity) -> HostTask:
    return HostTask(
        place.name,
        (*place.inbox, Event(On.SPAWNED, place.name, process=child)),
        child,
        Life.GATED,
        descendants=place.descendants,
        cgroup=True,
        forgotten=place.forgotten + (place.life is Life.RUNNING),
        held=child,
        checking=place.checking,
        cleanup_fails=place.cleanup_fails,
        rendering=place.rendering,
    )


def release(place: HostTask, port_busy: bool, start: f.Started, facts: list[Fact]) -> HostTask:
    if place.life is not Life.GATED:
        return place
    if place.unlaunchable:
        facts.append(f.StartFailed(place.task, recoverable=False))
        failed = place._replace(
            life=Life.GONE, unlaunchable=False, record=UNKNOWN, launch_error=LAUNCH_ERROR
        )
        return told(failed, Event(On.START_FAILED, place.name, notice=LAUNCH_ERROR))
    facts.append(start)
    place = told(place._replace(life=Life.RUNNING, record=UNKNOWN), Event(On.LAUNCHED, place.name))
    return end(place, Exit(1), facts) if port_busy else place


def end(place: HostTask, status: Exit, facts: list[Fact]) -> HostTask:
    """The program exits. Only a living parent learns how."""
    facts.append(f.Exited(place.task, status, place.descendants))
    record = UNKNOWN if place.orphan else status
    gone = place._replace(life=Life.GONE, dying_of=0, stubborn=False, orphan=False, record=record)
    return _announce_exit(gone) if place.held == place.child else gone


def oom_at_gate(place: HostTask, facts: list[Fact]) -> HostTask:
    facts.append(f.StartFailed(place.task, recoverable=True))
    gone = place._replace(life=Life.GONE, unlaunchable=False)
    return told(gone, Event(On.EXITED, place.name, exit=Exit(oom=True, ran=False)))


def _announce_exit(place: HostTask) -> HostTask:
    return told(place, Event(On.EXITED, place.name, exit=place.record))


def probe(
    place: HostTask, saved: Identity, occupant: Identity | None, answer: Answer, facts: list[Fact]
) -> HostTask:
    if occupant and occupant != saved:
        facts.append(f.StrangerMet(place.task))
    known = saved == place.child
    event = Event(
        On.PROBED,
        place.name,
        process=occupant,
        exit=place.record if known else NEVER_RAN,
        notice=place.launch_error if known else None,
        answer=answer,
    )
    return told(place._replace(probed=occupant), event)


def adopt(place: HostTask) -> HostTask:
    if place.probed is None:
        return place
    place = place._replace(held=place.probed, probed=None)
    return _announce_exit(place) if place.held == place.child and place.life is Life.GONE else place


def signal(place: HostTask, name: str, holder_lives: bool, facts: list[Fact]) -> HostTask:
    """A pidfd never follows its number: it reaches the process it was opened on, or nobody."""
    if not holder_lives:
        return place
    foreign = place.held != place.child
    facts.append(f.Signalled(place.task, name, foreign))
    number = SIGNAL_NUMBERS.get(name, 0)
    obeys = number == SIGKILL or not (place.stubborn or place.dying_of)
    return place._replace(dying_of=number) if obeys and not foreign else place


def sweep(place: HostTask, facts: list[Fact]) -> HostTask:
    place = stalled(place, False, facts)
    if place.cleanup_fails:
        return _fail_sweep(place)
    for _ in range(place.forgotten + (place.life is Life.RUNNING)):
        facts += f.Signalled(place.task, "SIGKILL"), f.Exited(place.task, killed_by(SIGKILL))
    if place.descendants:
        facts.append(f.ChildrenKilled(place.task))
    inbox = (*place.inbox, Event(On.SWEPT, place.name))
    return HostTask(place.name, inbox, place.child, checking=place.checking)


def _fail_sweep(place: HostTask) -> HostTask:
    """Only a child at its gate goes, since the keeper ends that."""
    life = Life.GONE if place.life is Life.GATED else place.life
    place = place._replace(life=life, unlaunchable=False, cleanup_fails=False)
    return told(place, Event(On.SWEEP_FAILED, place.name, notice=SWEEP_ERROR))


def remove(place: HostTask, facts: list[Fact]) -> HostTask:
    facts.append(f.Removed())
    answer = On.REMOVAL_FAILED if place.cleanup_fails else On.REMOVED
    return told(place._replace(cleanup_fails=False, has_directory=False), Event(answer))


def fail_preparation(place: HostTask, facts: list[Fact]) -> HostTask:
    return fail_start(place._replace(inbox=place.inbox[:-1]), PREPARATION_ERROR, facts)


def fail_start(place: HostTask, notice: Notice, facts: list[Fact]) -> HostTask:
    facts.append(f.StartFailed(place.task, notice.recoverable))
    return told(place, Event(On.START_FAILED, place.name, notice=notice))


def hang_preparation(place: HostTask, facts: list[Fact]) -> HostTask:
    waits = Event(On.NOTICE, place.name, notice=DOWNLOADING)
    return stalled(place._replace(inbox=(*place.inbox[:-1], waits)), True, facts)


def stalled(place: HostTask, is_stalled: bool, facts: list[Fact]) -> HostTask:
    if place.stalled == is_stalled:
        return place
    facts.append(f.Stalled(place.task, is_stalled))
    return place._replace(stalled=is_stalled)


def lose_agent(place: HostTask) -> HostTask:
    """Its pidfds, checks and unread events go with it, and the keeper shuts every gate."""
    life = Life.GONE if place.life is Life.GATED else place.life
    return place._replace(
        inbox=(), life=life, unlaunchable=False, probed=None, held=None, checking=False,
        stalled=False, waiting=None,
    )  # fmt: skip


def lose_keeper(place: HostTask) -> HostTask:
    """Gated children die with it, and so does any word of a launch that it had not yet sent."""
    if place.life is Life.GATED:
        return _announce_exit(place._replace(life=Life.GONE, unlaunchable=False))
    if place.inbox and place.inbox[-1].kind is On.EXITED:
        inbox = tuple(event for event in place.inbox if event.kind is not On.LAUNCHED)
        return place._replace(inbox=inbox)
    return place._replace(orphan=True) if place.life is Life.RUNNING else place


def reboot(place: HostTask, facts: list[Fact]) -> HostTask:
    """Only what the keeper has synced is left: that a child was released, but not its end."""
    for _ in range(place.forgotten + (place.life is Life.RUNNING)):
        facts.append(f.Exited(place.task, killed_by(SIGKILL)))
    record = UNKNOWN if place.record.ran else NEVER_RAN
    network = NetworkState.LOST if place.network is NetworkState.UP else place.network
    return HostTask(
        place.name,
        child=place.child,
        record=record,
        launch_error=place.launch_error,
        network=network,
        has_directory=place.has_directory,
    )
