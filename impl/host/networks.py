"""The acts on an allocation's own network. A setup or a teardown that raises is answered."""

import asyncio
import contextlib
import weakref
from collections import Counter
from collections.abc import Iterator

from ...formats.assignment import Assignment, NodeInfo
from ...model.events import Event, EventType, Notice, On
from ..network.lifetime import NetworkMaker, WaitingFor
from ..network.programs import NetworkError
from ..ports import Post
from ..prepare.errors import reason
from ..retries import log_failure, pause_after
from ..threads import Background

SLOW_AFTER = 5.0  # A step that takes longer is named in an event.
TEARDOWN_PATIENCE = 120.0
MAX_TEARDOWNS = 8
FAILURES_PER_WARNING = 30  # about a minute


class Networks:
    def __init__(self, post: Post, maker: NetworkMaker) -> None:
        self.jobs = Background()
        self._post, self._maker = post, maker
        self._setups: dict[str, asyncio.Task[None]] = {}
        self._tearing_down: set[str] = set()
        self._failed_teardowns: Counter[str] = Counter()
        self._teardowns = asyncio.Semaphore(MAX_TEARDOWNS)
        self._locks = weakref.WeakValueDictionary[str, asyncio.Lock]()

    async def close(self) -> None:
        await self.jobs.close()
        await self._maker.close()

    def set_up(self, assignment: Assignment, node: NodeInfo) -> None:
        if assignment.id not in self._setups:
            job = self._setups[assignment.id] = self.jobs.start(self._set_up(assignment, node))
            job.add_done_callback(lambda _: self._setups.pop(assignment.id))

    def tear_down(self, assignment: Assignment) -> None:
        if setup := self._setups.get(assignment.id):
            setup.cancel()
        if assignment.id not in self._tearing_down:
            self._tearing_down.add(assignment.id)
            self.jobs.start(self._tear_down(assignment))

    async def mend(self, assignment: Assignment, node: NodeInfo) -> None:
        if await self._make(assignment, node):
            self._say(
                assignment.id,
                "The allocation's network was lost, and has been made again. "
                "A task that ran on meanwhile has no network until it is restarted",
            )

    async def _set_up(self, assignment: Assignment, node: NodeInfo) -> None:
        try:
            await self._make(assignment, node)
        except NetworkError as error:
            notice = Notice(EventType.SETUP_FAILURE, str(error))
            self._post(assignment.id, Event(On.SETUP_FAILED, notice=notice))
        else:
            self._post(assignment.id, Event(On.SET_UP))

    async def _make(self, assignment: Assignment, node: NodeInfo) -> bool:
        """Returns whether it had to be made."""
        try:
            async with self._lock(assignment.id):
                if self._maker.stands(assignment.id):
                    return False
                with self._naming_slow_steps(assignment.id) as waiting_for:
                    await self._maker.make(assignment, node, waiting_for)
                return True
        except Exception as error:
            if not isinstance(error, OSError):
                log_failure(f"allocation {assignment.id[:8]}: cannot make its network", error)
            raise NetworkError(f"cannot make the allocation's network: {reason(error)}") from None

    async def _tear_down(self, assignment: Assignment) -> None:
        if failures := self._failed_teardowns[assignment.id]:
            await asyncio.sleep(pause_after(failures))
        try:
            async with self._lock(assignment.id), self._teardowns:
                await self._remove(assignment)
        except Exception as error:
            if failures % FAILURES_PER_WARNING == 0:
                log_failure(f"allocation {assignment.id[:8]}: cannot remove its network yet", error)
            self._failed_teardowns[assignment.id] += 1
            answer = On.TEARDOWN_FAILED
        else:
            del self._failed_teardowns[assignment.id]
            answer = On.TORN_DOWN
        self._tearing_down.remove(assignment.id)
        self._post(assignment.id, Event(answer))

    async def _remove(self, assignment: Assignment) -> None:
        try:
            await asyncio.wait_for(self._maker.remove(assignment), TEARDOWN_PATIENCE)
        except TimeoutError:
            raise NetworkError("`ip`, `iptables` or the Docker engine does not answer") from None

    def _lock(self, alloc_id: str) -> asyncio.Lock:
        return self._locks.setdefault(alloc_id, asyncio.Lock())

    @contextlib.contextmanager
    def _naming_slow_steps(self, alloc_id: str) -> Iterator[WaitingFor]:
        with contextlib.ExitStack() as timer:

            def waiting_for(what: str) -> None:
                timer.close()
                message = f"Making the network: waiting for {what}"
                loop = asyncio.get_running_loop()
                timer.callback(loop.call_later(SLOW_AFTER, self._say, alloc_id, message).cancel)

            yield waiting_for

    def _say(self, alloc_id: str, message: str) -> None:
        self._post(alloc_id, Event(On.NOTICE, notice=Notice(EventType.DRIVER_MESSAGE, message)))
