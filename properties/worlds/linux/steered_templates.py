"""The real host's templates, with variables that the rig sets, and no wait on the real clock."""

import asyncio
from collections.abc import Mapping

from ....impl.host.host import NodeHost
from ....impl.templates import follower
from ....impl.templates.local import LocalData
from ....impl.templates.variables import VariableStore
from ..sandbox.sandbox import ROOT

Variables = Mapping[str, Mapping[str, str]]  # the items of each path

_NAMESPACE = "default"


class SteeredTemplates:
    """For the agent's process. As with servers, the variables are not on the disk that fills."""

    def __init__(self, host: NodeHost) -> None:
        follower.FIRST_LOOK = follower.BETWEEN_LOOKS = 0
        self._store = VariableStore(ROOT)
        host.template_data = LocalData(host._catalogue, self._store, host.node.region)
        self._rendering = host.runs._followers._threads = asyncio.Semaphore(1)

    def is_idle(self) -> bool:
        return not self._rendering.locked()

    async def set_variables(self, wanted: Variables) -> None:
        for row in self._store.listed(_NAMESPACE, ""):
            if row["Path"] not in wanted:
                await self._store.purge(_NAMESPACE, row["Path"], None)
        for path, items in wanted.items():
            if (self._store.get(_NAMESPACE, path) or {}).get("Items") != items:
                await self._store.put(_NAMESPACE, path, items, None)
