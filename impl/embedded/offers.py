"""Hands the agent its copies. A crowd of new ones goes in a batch at a time.

The first tasks of a large job then start while the agent has yet to store the last.
"""

import asyncio
import itertools

from ...formats.assignment import Assignment
from ...formats.group_spec import group_spec
from ...formats.job import Job
from ...model.events import Copy
from ...model.specs import GroupSpec
from ..plane import Site

BATCH = 32


class Offers:
    def __init__(self, site: Site) -> None:
        self._agent, self._host = site.agent, site.host
        self._waiting: dict[str, Assignment] = {}
        self._room = BATCH  # until the host is next free
        self._last_spec: tuple[Job, str, GroupSpec] | None = None

    def make(self, assignment: Assignment, *, wanted: bool) -> None:
        if not wanted or assignment.id in self._agent.held:
            if assignment.group.ephemeral_disk.keeps_data and assignment.id not in self._agent.held:
                self._offer(assignment, wanted=True)  # It runs nothing, but hands the data on.
            self._offer(assignment, wanted)
        elif self._room:
            if self._room == BATCH:
                self._host.when_free(self._next_batch)
            self._room -= 1
            self._offer(assignment, wanted)
        else:
            self._waiting[assignment.id] = assignment

    async def catch_up(self) -> None:
        """Until the agent has had a turn with every offer that was made."""
        for assignment in list(self._waiting.values()):
            self._offer(assignment, wanted=True)
        await asyncio.sleep(0)

    def _next_batch(self) -> None:
        self._room = BATCH
        for assignment in list(itertools.islice(self._waiting.values(), BATCH)):
            self.make(assignment, wanted=True)

    def _offer(self, assignment: Assignment, wanted: bool) -> None:
        self._waiting.pop(assignment.id, None)
        spec = self._spec(assignment.job, assignment.group_name)
        index = assignment.job.version + 1  # Only an update in place changes an allocation's job.
        self._agent.offer(assignment.id, Copy(spec, index, wanted), assignment)

    def _spec(self, job: Job, group: str) -> GroupSpec:
        last = self._last_spec
        if last is None or last[0] is not job or last[1] != group:
            last = self._last_spec = job, group, group_spec(job, job.group(group))
        return last[2]
