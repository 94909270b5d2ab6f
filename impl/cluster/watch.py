"""Following the servers' list of this node's allocations. What to believe is the model's call."""

import asyncio
import time
from collections.abc import Callable, Collection

from ...formats.job_parts import SECOND
from ...model.cluster import clears_successor
from .answers import AllocationCopies, AllocationIndexes, OneAllocation
from .membership import OutOfStep
from .servers import CALL_SECONDS, CallFailed, Servers
from .shapes import head_of, shown_status
from .wire import Message

POLL_SECONDS = 10  # A fall of the index wakes no poll, so it shows only when one times out.
RESYNC_SECONDS = 600  # A later write hides the fall that a restored snapshot causes.
FETCH_BATCH = 50
RETRY_SECONDS = 0.5


class Watch:
    """Lasts until the connection or the servers' history breaks. A new one fetches all again."""

    def __init__(
        self,
        servers: Servers,
        node_id: str,
        secret: str,
        offer: Callable[[list[Message]], None],
        listed: Callable[[int, Collection[str]], None],
    ) -> None:
        self._servers, self._offer, self._listed = servers, offer, listed
        self._node = {"NodeID": node_id, "SecretID": secret}
        self._offered: dict[str, int] = {}
        self._index = 0

    async def poll(self) -> None:
        """Wait for a change, and pass on the copies that differ and then the list."""
        answer = await _query(self._servers, "Node.GetClientAllocs", self._index, **self._node)
        listed = AllocationIndexes.model_validate(answer)
        index, indexes = listed.index, listed.allocs
        if index < self._index:
            raise OutOfStep  # After a collection or a restored snapshot: we cannot tell which.
        changed = [key for key, at in indexes.items() if self._offered.get(key) != at]
        for start in range(0, len(changed), FETCH_BATCH):
            await self._fetch({key: indexes[key] for key in changed[start : start + FETCH_BATCH]})
        self._offered = {key: at for key, at in self._offered.items() if key in indexes}
        self._listed(index, indexes)
        if all(self._offered.get(key, 0) >= indexes[key] for key in changed):
            self._index = index
        else:  # One was collected meanwhile, which voids its whole batch, or a copy was old.
            self._index = 0
            await asyncio.sleep(RETRY_SECONDS)

    async def keep_polling(self) -> None:
        until = time.monotonic() + RESYNC_SECONDS
        while time.monotonic() < until:
            await self.poll()
        raise OutOfStep

    async def _fetch(self, indexes: dict[str, int]) -> None:
        answer = await self._servers.call("Alloc.GetAllocs", AllocIDs=list(indexes))
        copies = AllocationCopies.model_validate(answer).allocs
        self._offer(copies)
        self._offered |= {head.id: head.alloc_modify_index for head in map(head_of, copies)}


async def until_cleared(servers: Servers, alloc_id: str) -> None:
    """Return once this allocation, of any node, lets its replacement start."""
    index = 0
    while True:
        try:
            answer = await _query(servers, "Alloc.GetAlloc", index, AllocID=alloc_id)
        except CallFailed:
            index = 0
            await asyncio.sleep(RETRY_SECONDS)
            continue
        found = OneAllocation.model_validate(answer)
        if clears_successor(shown_status(head_of(found.alloc)) if found.alloc else None):
            return
        index = found.index


async def _query(servers: Servers, method: str, after: int, **arguments: str) -> Message:
    """A blocking query. Without `AllowStale`, only a leader that has caught up answers it."""
    return await servers.call(
        method,
        POLL_SECONDS + CALL_SECONDS,
        MinQueryIndex=after,
        MaxQueryTime=POLL_SECONDS * SECOND,
        **arguments,
    )
