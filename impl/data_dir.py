"""The data directory as a whole: whose it is, who may enter it, and whether it is still there."""

import asyncio
import contextlib
import logging
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from ..formats.errors import InputError
from .prepare.layout import TRAVERSE_ONLY
from .store.database import FILE_NAME, is_sqlite

LOOK_EVERY = 2.0
REMIND_EVERY = 600.0

_FOLDERS = ("alloc", "events", "keeper")
_OF_NOMAD = (
    *("client/client-id", "client/secret-id", "client/state.db", "server/node-id", "server/raft"),
    *("client-id", "raft/raft.db"),  # in its client/ and its server/
)

log = logging.getLogger("allocward")


def refuse_nomads(data_dir: Path) -> None:
    """Raises InputError, having changed nothing."""
    if is_sqlite(data_dir / FILE_NAME):
        return
    places = (data_dir, data_dir.parent) if data_dir.name == "alloc" else (data_dir,)
    for path in (place / name for place in places for name in _OF_NOMAD):
        if os.path.lexists(path):
            raise InputError(
                f"{data_dir} is Nomad's data directory, or a part of it: {path} is Nomad's. "
                "allocward cannot take over Nomad's state or tasks, and has changed nothing. "
                "Give it a --data-dir of its own"
            )


def make(data_dir: Path) -> None:
    """A task of another user must be able to pass through what is made here, and no more."""
    for directory in reversed((data_dir, *data_dir.parents)):
        if not directory.exists():
            directory.mkdir(TRAVERSE_ONLY if directory == data_dir else 0o755, exist_ok=True)


def close_allocations_to_others(data_dir: Path) -> None:
    """Whoever can list the allocations' IDs can read their logs, templates and payloads."""
    with contextlib.suppress(OSError):  # The disk may be full. The first task then makes it.
        (data_dir / "alloc").mkdir(exist_ok=True)
    with contextlib.suppress(FileNotFoundError):
        (data_dir / "alloc").chmod(TRAVERSE_ONLY)


class LossWatch:
    """Notices that the agent's files were deleted or replaced, which no write to them would."""

    def __init__(self, data_dir: Path, pids: Callable[[], list[int]]) -> None:
        self._data_dir, self._pids = data_dir, pids
        self._stored = _identities(data_dir, data_dir / FILE_NAME, data_dir / f"{FILE_NAME}-wal")
        self._control_files: dict[str, os.stat_result] = {}
        self._folders: dict[str, os.stat_result] = {}
        self._said = "", 0.0

    def lost_store(self) -> str | None:
        """A task that started now would be known to no later agent."""
        return self._first_lost(self._stored)

    @contextlib.contextmanager
    def watching(self, *control_files: Path) -> Iterator[None]:
        """Commands find the agent through `control_files`."""
        self._control_files = _identities(*control_files)
        self._look()
        try:
            yield
        finally:
            self._timer.cancel()

    def _first_lost(self, identities: dict[str, os.stat_result]) -> str | None:
        for path, status in identities.items():
            if _is_lost(path, status):
                what = "the data directory " * (path == str(self._data_dir))
                return f"{what}{path} has been deleted, moved or replaced"
        return None

    def _look(self) -> None:
        loop = asyncio.get_running_loop()
        self._timer = loop.call_later(LOOK_EVERY, self._look)
        store = self.lost_store()
        if not store:  # These are made again when they are next needed.
            for path, status in self._folders.items():
                if loss := self._first_lost({path: status}):
                    log.error("%s. Tasks run on, but the files in it are lost to this agent", loss)
            with contextlib.suppress(OSError):
                self._folders = _identities(*(self._data_dir / name for name in _FOLDERS))
        loss, (said, when) = store or self._first_lost(self._control_files) or "", self._said
        if loss == said and loop.time() < when + REMIND_EVERY:
            return
        self._said = loss, loop.time()
        if store:
            log.error(
                "%s. Until it is moved back no task starts or restarts, and no later agent will "
                "know of the tasks that run. Their PIDs: %s",
                loss,
                " ".join(map(str, self._pids())) or "none",
            )
        elif loss:
            log.error("%s, so no command can reach this agent. Restart it; tasks run on", loss)
        elif said:
            log.warning("the data directory %s is whole again", self._data_dir)


def _identities(*paths: Path) -> dict[str, os.stat_result]:
    return {str(path): path.stat() for path in paths if path.exists()}


def _is_lost(path: str, status: os.stat_result) -> bool:
    try:
        return not os.path.samestat(os.stat(path), status)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
