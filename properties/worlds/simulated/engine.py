"""The simulated container engine and its driver, for one task. It is used as `kernel` is."""

from typing import Any

from ....model import containers
from ....model import effects as fx
from ....model.containers import ContainerState, Inspection
from ....model.events import Container, Event, EventType, Exit, Notice, On
from ....model.invariants import facts as f
from ....model.invariants.facts import Fact
from . import kernel
from .kernel import EngineTask, HostTask, Life, stalled, told

NO_ANSWER = Notice(EventType.DRIVER_FAILURE, "the engine did not answer", recoverable=True)
IN_DOUBT = Notice(EventType.DRIVER_MESSAGE, "the engine refused a request, or did not answer")
KILLED = Exit(containers.KILLED)

# A task has one container at a time, so only its start and the boot tell two runs apart.
_CREATED = Container("boot of the create", "container")
_FIRST_START, _LATER_START = "first", "later"


def part(place: HostTask) -> EngineTask:
    assert place.engine, "the task does not run in a container"
    return place.engine


def changed(place: HostTask, **fields: Any) -> HostTask:
    return place._replace(engine=part(place)._replace(**fields))


def has_exited(place: HostTask) -> bool:
    found = place.engine and place.engine.found
    return bool(found and found.state is ContainerState.EXITED)


def create(place: HostTask, is_away: bool, facts: list[Fact]) -> HostTask:
    if is_away:
        return kernel.fail_start(changed(place, asked=True), NO_ANSWER, facts)
    engine = part(place)
    place = place._replace(
        life=Life.GATED,
        cgroup=True,
        forgotten=place.forgotten + (place.life is Life.RUNNING),
        dying_of=0,
        stubborn=False,
        engine=EngineTask(
            True, Inspection(ContainerState.CREATED), refuses_kill=engine.refuses_kill
        ),
    )
    if engine.loses_answer:
        return kernel.fail_start(place, NO_ANSWER, facts)
    return told(place, Event(On.SPAWNED, place.name, process=_CREATED))


def start(
    place: HostTask, is_away: bool, port_busy: bool, started: f.Started, facts: list[Fact]
) -> HostTask:
    """As in Docker, it runs an exited container again."""
    engine = part(place)
    if is_away or engine.found is None:
        return lose_sight(place, facts)
    place = changed(place, loses_answer=False)
    if place.unlaunchable:
        place = place._replace(unlaunchable=False, launch_error=kernel.LAUNCH_ERROR)
        if engine.loses_answer:
            facts.append(f.StartFailed(place.task, recoverable=False))
            return lose_sight(place, facts)
        return kernel.fail_start(place, kernel.LAUNCH_ERROR, facts)
    found = engine.found
    if found.state is not ContainerState.RUNNING:
        facts.append(started)
        found = Inspection(ContainerState.RUNNING, _LATER_START if found.started else _FIRST_START)
    run = _CREATED._replace(started=found.started)
    place = changed(place._replace(life=Life.RUNNING), found=found, watched=run)
    if engine.loses_answer:
        place = lose_sight(place, facts)
    else:
        place = told(place, Event(On.LAUNCHED, place.name, process=run))
    return end(place, Exit(1), False, facts) if port_busy else place


def end(place: HostTask, status: Exit, is_away: bool, facts: list[Fact]) -> HostTask:
    """An engine has no signal numbers, and does not see an OOM kill while it is down."""
    if status.oom and is_away:
        facts.append(f.StatusLost(place.task, only_oom=True))
    facts.append(f.Exited(place.task, status._replace(signal=0)))
    place = _exited(place, status.code or 0, status.oom and not is_away)
    return _announce_exit(place._replace(life=Life.GONE, dying_of=0, stubborn=False))


def _exited(place: HostTask, code: int, oom: bool = False) -> HostTask:
    found = part(place).found
    assert found, "only a container can exit"
    exited = Inspection(ContainerState.EXITED, found.started, code, found.oom_killed or oom)
    return changed(place._replace(descendants=False), found=exited)


def _boot(place: HostTask) -> str:
    return "a later boot" if part(place).rebooted else _CREATED.boot


def _announce_exit(place: HostTask) -> HostTask:
    engine = part(place)
    if engine.watched is None:
        return place
    ending = containers.ending(engine.watched, engine.found, _boot(place))
    return told(changed(place, watched=None), Event(On.EXITED, place.name, exit=ending))


def lose_sight(place: HostTask, facts: list[Fact]) -> HostTask:
    place = stalled(changed(place, watched=None, probed=None), True, facts)
    return told(place, Event(On.CANNOT_TELL, place.name, notice=IN_DOUBT))


def wait_for_engine(place: HostTask, act: fx.Act, facts: list[Fact]) -> HostTask:
    return stalled(place._replace(waiting=act), True, facts)


def probe(place: HostTask, saved: Container, facts: list[Fact]) -> HostTask:
    found, boot = part(place).found, _boot(place)
    seen, ending = containers.living(saved, found, boot), containers.ending(saved, found, boot)
    if seen and place.life is not Life.RUNNING:
        facts.append(f.StrangerMet(place.task))
    place = stalled(changed(place, probed=seen, watched=None), False, facts)
    notice = place.launch_error  # An engine remembers why it could not start a container.
    return told(place, Event(On.PROBED, place.name, process=seen, exit=ending, notice=notice))


def adopt(place: HostTask, is_away: bool, facts: list[Fact]) -> HostTask:
    probed, found = part(place).probed, part(place).found
    if probed is None:
        return place
    if is_away:
        return lose_sight(place, facts)
    place = changed(place, watched=probed, probed=None)
    is_unchanged = containers.living(probed, found, _boot(place)) == probed
    return place if is_unchanged else _announce_exit(place)


def kill(place: HostTask, act: fx.Signal, facts: list[Fact]) -> HostTask:
    engine = part(place)
    if engine.watched is None:
        return place
    if engine.refuses_kill:
        return lose_sight(changed(place, refuses_kill=False), facts)
    if place.life is Life.RUNNING:
        place = kernel.signal(place, act.name, True, facts)
    else:
        facts.append(f.Signalled(place.task, act.name, foreign=True))
    if engine.loses_answer:
        return lose_sight(changed(place, loses_answer=False), facts)
    return told(place, Event(On.SIGNAL_SENT, place.name)) if act.confirm else place


def remove(place: HostTask, facts: list[Fact]) -> HostTask:
    engine, failure = part(place), Event(On.SWEEP_FAILED, place.name, notice=kernel.SWEEP_ERROR)
    place = stalled(changed(place, watched=None, probed=None), False, facts)
    if place.cleanup_fails:
        return told(place._replace(cleanup_fails=False), failure)
    for _ in range(place.forgotten + (place.life is Life.RUNNING)):
        facts += f.Signalled(place.task, "SIGKILL"), f.Exited(place.task, KILLED)
    gone = HostTask(place.name, place.inbox, checking=place.checking, engine=EngineTask())
    if engine.loses_answer and engine.found:
        return told(changed(gone, asked=True), failure)
    return told(changed(gone, loses_answer=engine.loses_answer), Event(On.SWEPT, place.name))


def oom_kill_child(place: HostTask, facts: list[Fact]) -> HostTask:
    facts.append(f.StatusLost(place.task, only_oom=True))
    found = part(place).found
    return changed(place, found=found and found._replace(oom_killed=True))


def start_by_another(place: HostTask, facts: list[Fact]) -> HostTask:
    """That run is not the task's, and counts as something that the task has left behind."""
    facts.append(f.StatusLost(place.task))
    again = Inspection(ContainerState.RUNNING, _LATER_START)
    return changed(place._replace(descendants=True), found=again)


def remove_by_another(place: HostTask, facts: list[Fact]) -> HostTask:
    facts.append(f.StatusLost(place.task))
    return changed(place._replace(cgroup=False), found=None)


def go_away(place: HostTask, facts: list[Fact]) -> HostTask:
    return lose_sight(place, facts) if part(place).watched else place


def kill_at_restart(place: HostTask, facts: list[Fact]) -> HostTask:
    if place.life is Life.RUNNING:
        return end(place, KILLED, True, facts)
    return _exited(place, containers.KILLED) if place.descendants else place


def lose_agent(place: HostTask) -> HostTask:
    """A container that was only created stays so."""
    place = place._replace(inbox=(), checking=False, stalled=False, waiting=None)
    return changed(place, watched=None, probed=None)


def reboot(place: HostTask, facts: list[Fact]) -> HostTask:
    place = changed(lose_agent(place), rebooted=part(place).asked)
    for _ in range(place.forgotten + (place.life is Life.RUNNING)):
        facts += f.StatusLost(place.task), f.Exited(place.task, KILLED)
    if place.life is Life.RUNNING or place.descendants:
        place = _exited(place._replace(life=Life.GONE), containers.LOST_WITH_THE_MACHINE)
    return place._replace(forgotten=0, dying_of=0, stubborn=False)
