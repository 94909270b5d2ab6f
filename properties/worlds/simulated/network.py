"""An allocation's own network in the simulated world. It is held in the group's place."""

from ....model.events import Event, EventType, Notice, On
from ....model.invariants import facts as f
from ....model.invariants.facts import Fact
from .kernel import DOWNLOADING, HostTask, NetworkState, told

SETUP_ERROR = Notice(EventType.SETUP_FAILURE, "the network could not be made")
GONE = Notice(EventType.DRIVER_FAILURE, "the allocation's network is gone", recoverable=True)


def exists(place: HostTask) -> bool:
    return place.network not in (None, NetworkState.NONE)


def set_up(place: HostTask, is_blocked: bool, facts: list[Fact]) -> HostTask:
    place = told(place._replace(network=NetworkState.UP), Event(On.SET_UP))
    return fail_setup(place, facts) if is_blocked else place


def fail_setup(place: HostTask, facts: list[Fact]) -> HostTask:
    facts.append(f.SetupFailed())
    return _instead_of_success(place, Event(On.SETUP_FAILED, notice=SETUP_ERROR))


def hang_setup(place: HostTask) -> HostTask:
    return _instead_of_success(place, Event(On.NOTICE, notice=DOWNLOADING))


def _instead_of_success(place: HostTask, event: Event) -> HostTask:
    return place._replace(inbox=(*place.inbox[:-1], event), network=NetworkState.PARTIAL)


def tear_down(place: HostTask, facts: list[Fact]) -> HostTask:
    if place.teardown_fails:
        return told(place._replace(teardown_fails=False), Event(On.TEARDOWN_FAILED))
    facts.append(f.NetworkRemoved())
    return told(place._replace(network=place.network and NetworkState.NONE), Event(On.TORN_DOWN))
