"""The simulator's rules, as a Hypothesis state machine that a user can add to."""

import sys
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any, ClassVar

import hypothesis
from hypothesis import strategies as st
from hypothesis.stateful import invariant

from ..formats.errors import InputError
from ..properties.random.jobs import ANY_JOBS
from ..properties.random.rules import Rules
from ..properties.random.simulate import SHRINK_RUNS, shrunk
from ..properties.scenario import Scenario
from ..properties.steps import Do
from ._machines import Machine
from ._monitoring import Criteria
from ._runs import Run
from ._setups import OwnJob, Setup
from ._steps import chosen_step, step_arguments
from ._views import Allocation, view


class Simulator(Rules):
    """Every fault as a `@rule`, and every built-in invariant. Subclass it, and add your own.

    class Ours(api.Simulator):
        jobs = ["web.nomad.hcl"]

        @invariant()
        def dead_means_gone(self): ...

    TestOurs = Ours.TestCase
    """

    machine: ClassVar[Machine] = Machine()
    jobs: ClassVar[Iterable[OwnJob] | None] = None
    """As for `Machine.simulate`."""
    faults: ClassVar[Iterable[str] | None] = None
    """Likewise."""

    # Hypothesis does the shrinking and keeps the examples here, so it makes every choice.
    _any_dice = st.randoms(use_true_random=False)

    def __init__(self) -> None:
        self._setup = _setup_of(type(self))
        drawn = st.just(self._setup.jobs) if self._setup.jobs else ANY_JOBS
        super().__init__(self._setup.open_world, lambda *_: None, drawn)

    @property
    def allocations(self) -> Mapping[str, Allocation]:
        """By ID, as they stand now. There are none until the run has begun."""
        world = self._setup.latest if self._placements else None
        return {case.alloc: view(case) for case in world.state.cases()} if world else {}

    def options(self) -> list[dict[str, Any]]:
        """The steps that are possible now, each as keyword arguments for `step`."""
        return [
            step_arguments(step) for step in self._options(tuple(Do) if self._placements else ())
        ]

    def step(
        self,
        do: str,
        task: str | None = None,
        value: int | None = None,
        *,
        alloc: str | None = None,
        crash_after: int | None = None,
    ) -> None:
        """Take one step, as `Run.step` does."""
        if not self._placements:
            raise InputError("the run has not begun: take steps in a @rule, not in an @initialize")
        self._take(chosen_step(self._options(tuple(Do)), do, task, value, alloc, crash_after))

    @invariant()
    def built_in_invariants_hold(self) -> None:
        """After every rule. Those of liveness are judged when the run ends."""
        __tracebackhide__ = True  # for pytest
        if violations := self._world.violations:
            name, _, message = violations[0]
            hypothesis.note(_Story(lambda: self._shrunk(name)))
            raise AssertionError(f"{name} is broken: {message}")

    def teardown(self) -> None:
        """Mends what is down, and lets time pass. A subclass's own must call this."""
        __tracebackhide__ = True
        if not self._placements:
            return
        if sys.exception() is None:
            super().teardown()
            self.built_in_invariants_hold()
        elif isinstance(sys.exception(), Exception) and not self._world.violations:
            hypothesis.note(_Story(lambda: self._setup.run_of(self._scenario()), is_own=True))

    def _shrunk(self, name: str) -> Run:
        setup = self._setup
        found = shrunk(
            self._scenario(), name, setup.open_world, SHRINK_RUNS, keep_jobs=bool(setup.jobs)
        )
        return setup.run_of(found.scenario, name)

    def _scenario(self) -> Scenario:
        return Scenario(self._placements, tuple(self._steps))


class _Story:
    """Hypothesis prints a note only for its last example, so no other is ever shrunk or told."""

    def __init__(self, run: Callable[[], Run], *, is_own: bool = False) -> None:
        self._run, self._is_own = run, is_own

    def __repr__(self) -> str:
        title, _, steps = str(self._run()).partition("\n")
        return "\n".join(["These steps led to the failure." if self._is_own else title, steps])


@cache
def _setup_of(simulator: type[Simulator]) -> Setup:
    return Setup(simulator.machine._real, Criteria({}), simulator.jobs, simulator.faults)
