"""A task's templates in the simulated world. It is used as `kernel` is."""

from ....model.effects import Act
from ....model.events import Event, EventType, Notice, On
from ....model.invariants import facts as f
from ....model.invariants.facts import Fact
from ....model.specs import ChangeRule
from .kernel import HostTask, Rendering, stalled, told

MISSING = Notice(EventType.TEMPLATE, "Missing: nomad.var.block(nomad/jobs/web)")


def render(place: HostTask, is_missing: bool, facts: list[Fact]) -> HostTask:
    if is_missing:
        return told(stalled(place, True, facts), Event(On.DATA_MISSING, place.name, notice=MISSING))
    facts.append(f.Rendered(place.task))
    place = stalled(place._replace(rendering=Rendering()), False, facts)
    return told(place, Event(On.PREPARED, place.name))


def await_data(place: HostTask, act: Act, is_missing: bool) -> HostTask:
    if is_missing:
        return place._replace(waiting=act)
    return told(place, Event(On.DATA_ARRIVED, place.name))


def change_data(place: HostTask, rule: ChangeRule, facts: list[Fact]) -> HostTask:
    facts.append(f.DataChanged(place.task, rule))
    now = place.rendering or Rendering()
    if not now.watched:
        return place._replace(rendering=now._replace(stale=now.stale | {rule}))
    return _tell(place._replace(rendering=now._replace(pending=now.pending | {rule})), {rule})


def watch(place: HostTask) -> HostTask:
    now = place.rendering or Rendering()
    pending = now.pending | now.stale
    return _tell(place._replace(rendering=Rendering(pending=pending, watched=True)), {*pending})


def _tell(place: HostTask, rules: set[ChangeRule]) -> HostTask:
    event = Event(On.TEMPLATE_CHANGED, place.name, changes=tuple(sorted(rules)))
    return told(place, event) if rules else place


def signal_sent(place: HostTask, signal: str) -> HostTask:
    """An engine that refused it, or lost its answer, has left the task stalled."""
    now = place.rendering
    if now is None or place.stalled:
        return place
    pending = frozenset(rule for rule in now.pending if rule.signal != signal)
    return place._replace(rendering=now._replace(pending=pending))


def unwatch(place: HostTask) -> HostTask:
    now = place.rendering
    return place._replace(rendering=now._replace(watched=False)) if now else place
