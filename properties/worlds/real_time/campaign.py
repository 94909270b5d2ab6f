"""Rounds, each in namespaces and a cgroup of its own, until the time is up or one fails."""

import asyncio
import contextlib
import signal
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import NamedTuple

from ....formats.errors import Inconclusive, InputError
from ....impl.linux.cgroup_layout import Cgroup
from ....model.invariants import Invariant
from ....model.invariants.monitors import Violation
from ...lab import namespaces
from ...lab.cgroups import end_isolated
from ..linux.drivers import require
from ..sandbox import cgroups
from .faults import FAULT_KINDS
from .ledger import CLEAN_REPLAY, COMMANDS_KEPT, NO_CRASH
from .remains import EVENT_LOG, KEEPER_ERRORS
from .round import Round, RoundPlan, RoundResult
from .targets import AGENT_LOG

ROUND_SECONDS = 30
CHECKS = (*map(str, Invariant), COMMANDS_KEPT, NO_CRASH, CLEAN_REPLAY)


class FailedRound(NamedTuple):
    violations: list[Violation]
    folder: Path
    command: str


@dataclass
class RealTimeResult:
    rounds: int = 0
    counts: Counter[str] = field(default_factory=Counter)
    hazards: Counter[str] = field(default_factory=Counter)
    failure: FailedRound | None = None
    interrupted: bool = False

    @property
    def untested(self) -> list[str]:
        return [name for name in CHECKS if not self.hazards[name]]

    @property
    def doubts(self) -> list[str]:
        if self.interrupted:
            return ["the run was interrupted, and a round in progress counts as no test"]
        missed = [kind for kind in FAULT_KINDS if not self.counts[kind]]
        return [
            *["no task started"] * (not self.counts["task_starts"]),
            *[f"these faults never landed: {', '.join(missed)}"] * bool(missed),
        ]


def run_campaign(
    plan: RoundPlan,
    jobs: int,
    artifacts: Path,
    on_progress: Callable[[Counter[str]], None] = lambda _: None,
) -> RealTimeResult:
    """`plan` has the time of the whole campaign, and the seed of its first round."""
    if reason := namespaces.why_unavailable():
        raise Inconclusive(f"a run in real time needs private namespaces, and {reason}")
    require(plan.driver)
    result, end = RealTimeResult(), time.monotonic() + plan.seconds
    running: dict[Connection, _IsolatedRound] = {}
    try:
        while not result.failure:
            while len(running) < jobs:
                left = end - time.monotonic()
                if left < 1 and result.rounds >= jobs:
                    break
                seconds = min(max(left, 1), ROUND_SECONDS)
                new = _IsolatedRound(plan._replace(seed=plan.seed + result.rounds, seconds=seconds))
                running[new.link] = new
                result.rounds += 1
            if not running:
                break
            ready = wait(list(running))
            link = next(each for each in running if each in ready)
            if ended := running[link].receive(result.counts):
                result.hazards.update(ended.hazards)
                if ended.violations:
                    result.failure = running[link].save(ended, artifacts)
                running.pop(link).close()
            on_progress(result.counts)
    except KeyboardInterrupt:
        result.interrupted = True
    finally:
        for each in running.values():
            each.close()
    return result


class _IsolatedRound:
    def __init__(self, plan: RoundPlan) -> None:
        self._plan, self._counted = plan, Counter[str]()
        self.link, theirs = Pipe(duplex=False)
        with contextlib.ExitStack() as stack, theirs:
            stack.callback(self.link.close)
            # On a disk, since the time that a sync takes is where many races are.
            temporary = tempfile.TemporaryDirectory(prefix="allocward-real-time-")
            self._folder = folder = Path(stack.enter_context(temporary))
            cgroup = stack.enter_context(cgroups.for_one_run())
            pid = namespaces.fork_isolated(lambda: _serve(theirs, plan, folder, cgroup))
            stack.callback(end_isolated, pid)
            self.close = stack.pop_all().close

    def receive(self, totals: Counter[str]) -> RoundResult | None:
        """Add what it has counted since its last message. Returns its result, once it has one."""
        try:
            message: Counter[str] | RoundResult | Exception = self.link.recv()
        except EOFError:
            raise Inconclusive("the rig was killed in the middle of a round") from None
        if isinstance(message, Exception):
            raise message
        counts = message.counts if isinstance(message, RoundResult) else message
        totals.update(counts - self._counted)
        self._counted = counts
        return message if isinstance(message, RoundResult) else None

    def save(self, result: RoundResult, artifacts: Path) -> FailedRound:
        plan = self._plan
        command = f"allocward simulate --real-time --driver {plan.driver} --seed {plan.seed}"
        try:
            artifacts.mkdir(parents=True, exist_ok=True)
            folder = Path(tempfile.mkdtemp(prefix=f"real-time-{plan.seed}-", dir=artifacts))
            folder.chmod(0o755)
            (folder / "story.txt").write_text(result.story)
            (folder / "command.txt").write_text(f"{command}\n")
            events = sorted(self._folder.glob(f"{EVENT_LOG}/*.log"))
            for name, sources in {
                AGENT_LOG: self._folder.glob(AGENT_LOG),
                "keeper-errors.txt": self._folder.glob(KEEPER_ERRORS),
                "events.log": events,
            }.items():
                (folder / name).write_bytes(b"".join(path.read_bytes() for path in sources))
        except OSError as error:
            broken = ", ".join(dict.fromkeys(each.invariant for each in result.violations))
            message = f"{broken} was violated, and the story cannot be saved in {artifacts}"
            raise InputError(f"{message}: {error.strerror}") from None
        return FailedRound(result.violations, folder, command)


def _serve(link: Connection, plan: RoundPlan, folder: Path, cgroup: Cgroup) -> int:
    async def play() -> None:
        link.send(await Round(plan, folder, cgroup).run(link.send))

    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for the process outside.
    try:
        cgroups.enter(cgroup)
        asyncio.run(play())
    except Exception:
        link.send(RuntimeError(f"the rig failed:\n{traceback.format_exc()}"))
    while True:
        signal.pause()
