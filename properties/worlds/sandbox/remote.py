"""A world that lives in namespaces of its own, and is driven from outside them."""

import contextlib
import gc
import os
import signal
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import NamedTuple

from ....formats.errors import Inconclusive
from ....impl.linux.cgroup_layout import Cgroup
from ....model.invariants.facts import Fact
from ....model.invariants.monitors import Violation
from ...lab import namespaces
from ...steps import PROGRESS, Do, Placement, Step
from ..protocol import Listener, World
from . import cgroups, sandbox

OpenInside = Callable[[Sequence[Placement], Listener | None, Cgroup], World]
"""Called within the namespaces, with the cgroup of the run."""

_ALL_OPTIONS, _CLOSE = "all options", "close"


class _News(NamedTuple):
    """What is most often asked before the next step, so that a step takes one exchange."""

    taken: bool
    facts: list[tuple[str, Fact]]
    violations: list[Violation]
    hazards: Counter[str]
    faults: Counter[str]
    options: dict[Do, list[Step]]
    obligations: frozenset[Violation]


class RemoteWorld:
    _news: _News

    def __init__(
        self, open_inside: OpenInside, placements: Sequence[Placement], listener: Listener | None
    ) -> None:
        if reason := namespaces.why_unavailable():
            raise Inconclusive(f"the Linux world needs private namespaces, and {reason}")
        self.violations: list[Violation] = []
        self.hazards: Counter[str] = Counter()
        self.faults: Counter[str] = Counter()
        self._listener = listener
        self._link, theirs = Pipe()
        with contextlib.ExitStack() as stack:
            stack.callback(self._link.close)
            cgroup = stack.enter_context(cgroups.for_one_run())
            with theirs:
                warden = namespaces.fork_isolated(
                    lambda: _serve(theirs, open_inside, placements, listener is not None, cgroup)
                )
            stack.callback(_end, warden)
            self._hear()
            self._cleanup = stack.pop_all()

    def options(self, do: Do) -> list[Step]:
        if do not in self._news.options:
            self._ask(_ALL_OPTIONS)
        return self._news.options.get(do, [])

    def take(self, step: Step) -> bool:
        self._ask(step)
        return self._news.taken

    def situation(self) -> None:
        """Real processes hold more than can be seen."""

    def obligations(self) -> frozenset[Violation]:
        return self._news.obligations

    def close(self) -> None:
        with self._cleanup:
            self._ask(_CLOSE)

    def _ask(self, question: Step | str) -> None:
        if self._link.closed:
            self._news = self._news._replace(taken=False, options={}, obligations=frozenset())
            return
        try:
            self._link.send(question)
            self._hear()
        except BaseException:
            self._cleanup.close()
            raise

    def _hear(self) -> None:
        try:
            news: _News | Exception = self._link.recv()
        except (EOFError, ConnectionError):
            raise Inconclusive("the rig was killed in the middle of a run") from None
        if isinstance(news, Exception):
            raise news
        self._news, self.hazards, self.faults = news, news.hazards, news.faults
        self.violations += news.violations
        if self._listener:
            for alloc, fact in news.facts:
                self._listener(alloc, fact)


def _end(warden: int) -> None:
    """The warden passes the signal on, and returns only once the namespaces are empty."""
    os.kill(warden, signal.SIGTERM)
    os.waitpid(warden, 0)


def _serve(
    link: Connection,
    open_inside: OpenInside,
    placements: Sequence[Placement],
    with_facts: bool,
    cgroup: Cgroup,
) -> int:
    gc.freeze()  # Or a collection would copy every page of the process that was forked.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for the process outside.
    facts: list[tuple[str, Fact]] = []
    listener = (lambda alloc, fact: facts.append((alloc, fact))) if with_facts else None
    try:
        cgroups.enter(cgroup)
        sandbox.set_up()
        _answer_steps(link, open_inside(placements, listener, cgroup), facts)
    except Inconclusive as error:
        link.send(error)
    except Exception:
        link.send(RuntimeError(f"the rig failed:\n{traceback.format_exc()}"))
    while True:
        signal.pause()


def _answer_steps(link: Connection, world: World, facts: list[tuple[str, Fact]]) -> None:
    told = 0

    def tell(taken: bool, kinds: Iterable[Do] = PROGRESS) -> None:
        nonlocal told
        fresh, told = world.violations[told:], len(world.violations)
        options = {do: world.options(do) for do in kinds}
        link.send(
            _News(taken, facts, fresh, world.hazards, world.faults, options, world.obligations())
        )
        facts.clear()

    tell(True)
    while (question := link.recv()) != _CLOSE:
        tell(True, Do) if question == _ALL_OPTIONS else tell(world.take(question))
    world.close()
    tell(True)
