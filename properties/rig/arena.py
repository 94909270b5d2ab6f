"""allocward on a real kernel, as an arena for the rules and for scenarios."""

from collections import Counter
from collections.abc import Sequence
from functools import cache, partial

from ...formats.job import Job
from ...impl import fingerprint
from ...impl.linux.cgroup_layout import Cgroup
from ...model.machine import SOUND, Machine
from ..arena import Listener, OpenArena
from ..judging.court import Violation
from ..sim import options
from ..sim.happenings import happen
from ..sim.kernel import Life
from ..steps import FAULTS, TURNS, Do, Placement, Step
from . import box, cgroups
from .agent_process import DATA_DIR
from .conformance import CONFORMANCE, Difference, Twin
from .log_check import replay_findings
from .physical import Physical
from .processes import Stuck
from .remote import RemoteArena
from .steered import Blow
from .world import LinuxWorld

_AS_SIMULATED = Blow()


def on_linux(
    machine: Machine = SOUND, *, blow: Blow = _AS_SIMULATED, model: Machine | None = None
) -> OpenArena:
    """`model` is what the agent must conform to: by default the sound machine, if it runs that."""
    if model is None and machine is SOUND and blow == _AS_SIMULATED:
        model = SOUND
    _warm_up()
    return partial(RemoteArena, partial(LinuxArena, machine, blow, model))


def limits() -> list[str]:
    """What cannot be tried on this machine."""
    own = cgroups.own()
    return [
        *["no cgroup can be made, so children stay in their task's process group"]
        * (not own.directories),
        *["there is no memory cgroup to use, so OOM kills were not tried"] * (not own.memory),
    ]


@cache
def _warm_up() -> None:
    """Every agent is a fork of this process. What is done here, none of them has to do."""
    Job.from_json(Job.model_validate({"ID": "warm"}).to_json())
    fingerprint.attributes()


class LinuxArena:
    """This lives inside the namespaces."""

    def __init__(
        self,
        machine: Machine,
        blow: Blow,
        model: Machine | None,
        placements: Sequence[Placement],
        listener: Listener | None,
        cgroup: Cgroup,
    ) -> None:
        self._world = world = LinuxWorld(placements, machine, blow)
        self._physical = Physical(world, cgroup)
        world.listener, world.overrides = listener, self._physical.happenings()
        self.violations, self.hazards = world.violations, world.hazards
        self.faults: Counter[str] = Counter()
        self._twin = Twin(world, model) if model else None
        self._replays = machine is SOUND or machine is model
        self._blow, self._has_memory = blow, bool(cgroup.memory)
        self._stuck = False
        world.supervisor.start()

    def options(self, do: Do) -> list[Step]:
        return options.options(self._world, do) if self._can(do) else []

    def take(self, step: Step) -> bool:
        world = self._world
        if not (self._can(step.do) and options.is_possible(world, step)):
            return False
        world.struck = self._physical.missed = False
        try:
            with box.next_pid(self._chosen_pid(step)):
                happen(world, step)
            if self._twin:
                self._twin.follow(step)
        except Difference as difference:
            self.violations.append(Violation(CONFORMANCE, difference.alloc, str(difference)))
            self._twin = None
        except Stuck as error:
            world.judge()
            self.violations.append(Violation(CONFORMANCE, step.alloc or "", str(error)))
            self._stuck = True
        if step.do in FAULTS and not self._physical.missed:
            self.faults[FAULTS[step.do]] += 1
        if world.struck:
            self.faults[FAULTS[Do.CRASH_KEEPER if self._blow.keeper else Do.CRASH_AGENT]] += 1
        return True

    def situation(self) -> None:
        """Real processes hold more than can be seen."""

    def debts(self) -> frozenset[Violation]:
        return frozenset() if self._stuck else self._world.debts()

    def close(self) -> None:
        if self._replays and not self._stuck:
            self.violations += replay_findings(DATA_DIR / "events")

    def _can(self, do: Do) -> bool:
        return not self._stuck and (self._has_memory or do is not Do.OOM_KILL)

    def _chosen_pid(self, step: Step) -> int | None:
        """A simulated task's usual PID is the number of its place. Here that is its latest PID."""
        if step.pid is None or step.do not in TURNS or step.do is Do.START_AGENT:
            return None
        place = self._world.places[step.pid % len(self._world.places)]
        return place.child.pid if place.child and place.life is Life.GONE else None
