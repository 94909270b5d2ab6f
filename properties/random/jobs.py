"""The allocations of a random run, as Hypothesis or a plain generator draws them."""

import random
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, TypeVar

from hypothesis import strategies as st

from ...model.specs import ChangeMode, ChangeRule, GroupSpec, Mode, RestartPolicy, Role, TaskSpec
from ..steps import Placement

T = TypeVar("T")

PORT_POOL = 2

_POLICIES = (
    RestartPolicy(0, 6, 1, Mode.FAIL),
    RestartPolicy(1, 6, 1, Mode.FAIL),
    RestartPolicy(2, 4, 2, Mode.FAIL),
    RestartPolicy(1, 4, 1, Mode.DELAY),
    RestartPolicy(2, 5, 0, Mode.DELAY),
)
_STOPS = (("SIGINT", 2, 0), ("SIGINT", 1, 1), ("SIGTERM", 2, 2), ("SIGTERM", 1, 0))
_SETTINGS = tuple((policy, *stop) for policy in _POLICIES for stop in _STOPS)
_TIMINGS = ((0, None), (1, None), (0, 2), (2, 3))
_EXTRAS = (
    TaskSpec("worker"),
    TaskSpec("boss", leader=True),
    TaskSpec("init", Role.PRESTART),
    TaskSpec("proxy", Role.PRESTART, sidecar=True),
    TaskSpec("warmup", Role.POSTSTART),
    TaskSpec("logs", Role.POSTSTART, sidecar=True),
    TaskSpec("cleanup", Role.POSTSTOP),
)
_MOST_EXTRAS = 3
_SOME_EXTRAS = st.lists(st.sampled_from(_EXTRAS), max_size=_MOST_EXTRAS, unique=True)
_PULL_SECONDS = _SETUP_SECONDS = 2
_SIGNALS = ChangeRule(ChangeMode.SIGNAL, "SIGUSR1", splay=1)
_TEMPLATES = (
    (_SIGNALS,),
    (_SIGNALS._replace(splay=2), ChangeRule(ChangeMode.RESTART, splay=1)),
    (_SIGNALS, ChangeRule(ChangeMode.SIGNAL, "SIGUSR2", 0), ChangeRule(ChangeMode.NOOP)),
)


class Mix(NamedTuple):
    """What the jobs of a world are drawn from. Each run keeps to one of a world's mixes."""

    in_container: tuple[bool, ...] = (False,)
    has_network: tuple[bool, ...] = (False,)
    templates: tuple[tuple[ChangeRule, ...], ...] = ((),)
    is_sticky: tuple[bool, ...] = (False,)


PROCESSES = (Mix(),)
PROCESSES_WITH_DATA = (Mix(), Mix(templates=(*_TEMPLATES, ()), is_sticky=(True, False)))
CONTAINERS = (Mix((True,)),)
EVERYTHING = (
    Mix(),
    Mix((True, True, False), (False, True)),
    Mix((False, False, True), (False, False, True), _TEMPLATES, (True, False)),
)


_sampled_from = cache(st.sampled_from)  # A new strategy costs more than a draw.


class _HypothesisDraws(NamedTuple):
    draw: st.DrawFn

    def one_of(self, choices: tuple[T, ...]) -> T:
        strategy: st.SearchStrategy[T] = _sampled_from(choices)
        return self.draw(strategy)

    def between(self, least: int, most: int) -> int:
        return self.draw(st.integers(least, most))

    def boolean(self) -> bool:
        return self.draw(st.booleans())

    def extras(self) -> list[TaskSpec]:
        return self.draw(_SOME_EXTRAS)


class _PlainDraws(NamedTuple):
    dice: random.Random

    def one_of(self, choices: Sequence[T]) -> T:
        return self.dice.choice(choices)

    def between(self, least: int, most: int) -> int:
        return self.dice.randint(least, most)

    def boolean(self) -> bool:
        return self.one_of((False, True))

    def extras(self) -> list[TaskSpec]:
        return self.dice.sample(_EXTRAS, self.between(0, _MOST_EXTRAS))


def _drawn(draw: _HypothesisDraws | _PlainDraws, mixes: Sequence[Mix]) -> tuple[Placement, ...]:
    mix = draw.one_of(tuple(mixes))
    made: list[Placement] = []
    for alloc_id in "abc"[: draw.between(1, 3)]:
        batch = draw.boolean()
        extras = draw.extras()
        tasks = []
        for task in (TaskSpec("web"), *extras):
            restart, kill_signal, kill_timeout, shutdown_delay = draw.one_of(_SETTINGS)
            if draw.one_of(mix.in_container):
                task = task._replace(in_container=True, prepare_timeout=_PULL_SECONDS)
            task = task._replace(templates=draw.one_of(mix.templates))
            if task.templates and task.role is Role.POSTSTOP:
                task = task._replace(prepare_timeout=_PULL_SECONDS)
            stop = task._replace(kill_signal=kill_signal, kill_timeout=kill_timeout)
            tasks.append(stop._replace(batch=batch, restart=restart, shutdown_delay=shutdown_delay))
        group = GroupSpec(tuple(tasks), *draw.one_of(_TIMINGS))
        if draw.one_of(mix.has_network):
            group = group._replace(has_network=True, setup_timeout=_SETUP_SECONDS)
        port = draw.between(0, PORT_POOL)
        ports = (("web", port),) if port < PORT_POOL else ()
        if draw.one_of(mix.is_sticky):
            group = group._replace(is_sticky=True, setup_timeout=_SETUP_SECONDS)
        replaces = made and (group.is_sticky or draw.between(0, 3) == 3)
        previous = made[-1].id if replaces else None
        made.append(Placement(alloc_id, group, ports, previous))
    return tuple(made)


@st.composite
def placements(draw: st.DrawFn, mixes: Sequence[Mix]) -> tuple[Placement, ...]:
    return _drawn(_HypothesisDraws(draw), mixes)


def plain_placements(dice: random.Random, mixes: Sequence[Mix]) -> tuple[Placement, ...]:
    return _drawn(_PlainDraws(dice), mixes)


Jobs = st.SearchStrategy[tuple[Placement, ...]]
ANY_JOBS: Jobs = placements(EVERYTHING)
