"""allocward on a real kernel, as a world for the rules and for scenarios."""

import importlib
from collections import Counter
from collections.abc import Sequence
from functools import cache, partial

from ....formats.job import Job
from ....impl import fingerprint
from ....impl.linux.cgroup_layout import Cgroup
from ....model.invariants.monitors import Violation
from ....model.machine import SOUND, Machine
from ...steps import FAULTS, SETTINGS, TURNS, Do, Placement, Step
from ..protocol import Listener, OpenWorld, World
from ..sandbox import sandbox
from ..sandbox.processes import Stuck
from ..sandbox.remote import RemoteWorld
from ..simulated import enabled
from ..simulated.apply_step import apply_step
from ..simulated.kernel import Life
from .agent_control import CrashMode
from .agent_process import DATA_DIR
from .conformance import CONFORMANCE, Difference, ReferenceRun
from .docker_state import DockerState
from .drivers import as_run_by, require
from .engine_steps import EngineSteps
from .log_check import replay_findings
from .real_steps import RealSteps
from .state import LinuxState

_AS_SIMULATED = CrashMode()


def on_linux(
    machine: Machine = SOUND,
    *,
    driver: str = "raw_exec",
    crash_mode: CrashMode = _AS_SIMULATED,
    model: Machine | None = None,
) -> OpenWorld:
    """`model` is what the agent must conform to: by default the sound machine, if it runs that."""
    if model is None and machine is SOUND and crash_mode == _AS_SIMULATED:
        model = SOUND
    require(driver)
    _warm_up(driver)
    inside = partial(LinuxWorld, machine, driver, crash_mode, model)

    def open_world(placements: Sequence[Placement], listener: Listener | None) -> World:
        return RemoteWorld(inside, as_run_by(driver, placements), listener)

    return open_world


@cache
def _warm_up(driver: str) -> None:
    """Every agent is a fork of this process. What is done here, none of them has to do."""
    Job.from_json(Job.model_validate({"ID": "warm"}).to_json())
    fingerprint.attributes()
    if driver == "docker":
        importlib.import_module("aiodocker")


class LinuxWorld:
    """This lives inside the namespaces."""

    def __init__(
        self,
        machine: Machine,
        driver: str,
        crash_mode: CrashMode,
        model: Machine | None,
        placements: Sequence[Placement],
        listener: Listener | None,
        cgroup: Cgroup,
    ) -> None:
        has_engine = driver == "docker"
        state = (DockerState if has_engine else LinuxState)(placements, machine, crash_mode, driver)
        self._state = state
        self._real_steps = (EngineSteps if has_engine else RealSteps)(state, cgroup)
        state.listener, state.overrides = listener, self._real_steps.by_kind()
        self.violations, self.hazards = state.violations, state.hazards
        self.faults: Counter[str] = Counter()
        self._reference = ReferenceRun(state, model) if model else None
        self._replays = machine is SOUND or machine is model
        self._crash_mode, self._has_memory = crash_mode, bool(cgroup.memory)
        self._stuck = False
        state.supervisor.start()

    def options(self, do: Do) -> list[Step]:
        return enabled.options(self._state, do) if self._can(do) else []

    def take(self, step: Step) -> bool:
        state = self._state
        if not (self._can(step.do) and enabled.is_possible(state, step)):
            return False
        state.crashed = self._real_steps.missed = False
        try:
            with sandbox.next_pid(self._chosen_pid(step)):
                apply_step(state, step)
            if self._reference:
                self._reference.follow(step)
        except Difference as difference:
            self.violations.append(Violation(CONFORMANCE, difference.alloc, str(difference)))
            self._reference = None
        except Stuck as error:
            state.check_facts()
            self.violations.append(Violation(CONFORMANCE, step.alloc or "", str(error)))
            self._stuck = True
        if step.do in FAULTS and not self._real_steps.missed:
            self.faults[FAULTS[step.do]] += 1
        if state.crashed:
            self.faults[FAULTS[self._crash_mode.victim]] += 1
        return True

    def situation(self) -> None:
        """Real processes hold more than can be seen."""

    def obligations(self) -> frozenset[Violation]:
        return frozenset() if self._stuck else self._state.obligations()

    def close(self) -> None:
        if self._replays and not self._stuck:
            self.violations += replay_findings(DATA_DIR / "events")

    def _can(self, do: Do) -> bool:
        if do in (*SETTINGS, Do.OOM_AT_GATE) or not self._state.templates.allows(do):
            return False
        return not self._stuck and (self._has_memory or do not in (Do.OOM_KILL, Do.OOM_KILL_CHILD))

    def _chosen_pid(self, step: Step) -> int | None:
        """A simulated task's usual PID is the number of its place. Here that is its latest PID."""
        if step.pid is None or step.do not in TURNS or step.do is Do.START_AGENT:
            return None
        place = self._state.places[step.pid % len(self._state.places)]
        return place.child.pid if place.child and place.life is Life.GONE else None
