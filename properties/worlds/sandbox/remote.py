"""A world that lives in namespaces of its own, and is driven from outside them."""

import contextlib
import gc
import signal
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import NamedTuple

from ....formats.errors import Inconclusive, InputError
from ....impl.linux.cgroup_layout import Cgroup
from ....model.invariants.facts import Fact
from ....model.invariants.monitors import Violation
from ...lab import namespaces
from ...lab.cgroups import end_isolated
from ...steps import PROGRESS, Do, Placement, Step
from ..protocol import Listener, World
from . import cgroups, sandbox

OpenInside = Callable[[Sequence[Placement], Listener | None, Cgroup], World]
"""Called within the namespaces, with the cgroup of the run."""

_ALL_OPTIONS, _CLOSE = "all options", "close"


class _WorldUpdate(NamedTuple):
    """What is most often asked before the next step, so that a step takes one exchange."""

    taken: bool
    facts: list[tuple[str, Fact]]
    violations: list[Violation]
    hazards: Counter[str]
    faults: Counter[str]
    options: dict[Do, list[Step]]
    obligations: frozenset[Violation]


_OVER = _WorldUpdate(False, [], [], Counter(), Counter(), {}, frozenset())


class RemoteWorld:
    """Given a list for `errors`, it keeps there what cuts the run short, and does not raise it."""

    def __init__(
        self,
        open_inside: OpenInside,
        placements: Sequence[Placement],
        listener: Listener | None,
        *,
        errors: list[Exception] | None = None,
    ) -> None:
        if reason := namespaces.why_unavailable():
            raise Inconclusive(f"the Linux world needs private namespaces, and {reason}")
        self.violations: list[Violation] = []
        self.hazards: Counter[str] = Counter()
        self.faults: Counter[str] = Counter()
        self._listener, self._errors = listener, errors
        self._update = _OVER
        self._link, theirs = Pipe()
        with contextlib.ExitStack() as stack:
            stack.callback(self._link.close)
            cgroup = stack.enter_context(cgroups.for_one_run())
            with theirs:
                outer_pid = namespaces.fork_isolated(
                    lambda: _serve(theirs, open_inside, placements, listener is not None, cgroup)
                )
            stack.callback(end_isolated, outer_pid)
            self._cleanup = stack.pop_all()
        self._ask(None)

    def options(self, do: Do) -> list[Step]:
        if do not in self._update.options:
            self._ask(_ALL_OPTIONS)
        return self._update.options.get(do, [])

    def take(self, step: Step) -> bool:
        self._ask(step)
        return self._update.taken

    def situation(self) -> None:
        """Real processes hold more than can be seen."""

    def obligations(self) -> frozenset[Violation]:
        return self._update.obligations

    def close(self) -> None:
        with self._cleanup:
            self._ask(_CLOSE)

    def _ask(self, question: Step | str | None) -> None:
        self._update = _OVER
        if self._link.closed:
            return
        try:
            if question:
                self._link.send(question)
            self._receive()
        except BaseException as error:
            self._cleanup.close()
            if self._errors is None or not isinstance(error, Inconclusive | InputError):
                raise
            self._errors.append(error)

    def _receive(self) -> None:
        try:
            update: _WorldUpdate | Exception = self._link.recv()
        except (EOFError, ConnectionError):
            raise Inconclusive("the rig was killed in the middle of a run") from None
        if isinstance(update, Exception):
            raise update
        self._update, self.hazards, self.faults = update, update.hazards, update.faults
        self.violations += update.violations
        if self._listener:
            for alloc, fact in update.facts:
                self._listener(alloc, fact)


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
        link.send(Inconclusive(str(error)))
    except InputError as error:
        link.send(InputError(str(error)))
    except Exception:
        link.send(RuntimeError(f"the rig failed:\n{traceback.format_exc()}"))
    while True:
        signal.pause()


def _answer_steps(link: Connection, world: World, facts: list[tuple[str, Fact]]) -> None:
    sent = 0

    def send_update(taken: bool, kinds: Iterable[Do] = PROGRESS) -> None:
        nonlocal sent
        fresh, sent = world.violations[sent:], len(world.violations)
        options = {do: world.options(do) for do in kinds}
        link.send(
            _WorldUpdate(
                taken, facts, fresh, world.hazards, world.faults, options, world.obligations()
            )
        )
        facts.clear()

    send_update(True)
    while (question := link.recv()) != _CLOSE:
        send_update(True, Do) if question == _ALL_OPTIONS else send_update(world.take(question))
    world.close()
    send_update(True)
