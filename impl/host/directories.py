"""The acts on an allocation's directory as a whole. One that raises is answered."""

import asyncio
import logging
from pathlib import Path

from ...formats.assignment import Assignment
from ...model.events import Event, EventType, Notice, On
from ..ports import Post
from ..prepare.errors import reason
from ..prepare.layout import alloc_dir
from ..prepare.migration import mark_for_removal, move_data
from ..prepare.removal import remove_alloc_dir
from ..retries import pause_after
from ..threads import Background, in_thread_or_here

MAX_REMOVALS = 4

log = logging.getLogger("allocward")


class Directories:
    def __init__(self, post: Post, data_dir: Path, jobs: Background) -> None:
        self.removal_failures: dict[str, str] = {}
        self._post, self._data_dir, self._jobs = post, data_dir, jobs
        self._removals = asyncio.Semaphore(MAX_REMOVALS)
        self._failed_migrations: dict[str, int] = {}

    def migrate(self, assignment: Assignment) -> None:
        self._jobs.start(self._migrate(assignment))

    def remove(self, alloc_id: str) -> None:
        self.removal_failures.pop(alloc_id, None)
        self._failed_migrations.pop(alloc_id, None)
        self._jobs.start(self._remove(alloc_id))

    async def _migrate(self, assignment: Assignment) -> None:
        previous = assignment.previous_id
        if not previous:
            self._post(assignment.id, Event(On.MIGRATED))
            return
        if failures := self._failed_migrations.pop(assignment.id, 0):
            await asyncio.sleep(pause_after(failures))
        source, target = (alloc_dir(self._data_dir, each) for each in (previous, assignment.id))
        tasks = [task.name for task in assignment.group.tasks]
        what = f"The data of allocation {previous[:8]}"
        try:
            came = await in_thread_or_here(lambda: move_data(source, target, tasks))
        except Exception as error:
            self._failed_migrations[assignment.id] = failures + 1
            why = f"{what} cannot be moved here yet: {reason(error)}"
            # Repeats would push out the history.
            answer = Event(On.MIGRATION_FAILED, notice=None if failures else _notice(why))
        else:
            why = f"{what} did not come: it ran on another node, or has been collected"
            answer = Event(On.MIGRATED, notice=None if came else _notice(why))
        self._post(assignment.id, answer)

    async def _remove(self, alloc_id: str) -> None:
        directory = alloc_dir(self._data_dir, alloc_id)
        try:
            mark_for_removal(directory)  # before the job of any later migration can start
            async with self._removals:
                await in_thread_or_here(lambda: remove_alloc_dir(directory))
        except Exception as error:
            log.warning("allocation %s is not collected: %s", alloc_id[:8], reason(error))
            self.removal_failures[alloc_id] = reason(error)
            self._post(alloc_id, Event(On.REMOVAL_FAILED))
        else:
            self._post(alloc_id, Event(On.REMOVED))


def _notice(message: str) -> Notice:
    return Notice(EventType.HOOK_MESSAGE, message)
