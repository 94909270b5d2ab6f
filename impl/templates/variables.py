"""A lone node's variables, in one file that only the agent's user can read."""

import asyncio
import json
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ...formats.errors import InputError
from ...formats.nomad_variables import check_place, check_variable
from ..private_files import read_private, write_private
from ..threads import in_thread_or_here

FILE_NAME = "variables.json"
VERSION = 1
MAX_FILE_BYTES = 16 << 20

VariableRow = dict[str, Any]  # under Nomad's keys
_STAMPS = ("CreateIndex", "ModifyIndex", "CreateTime", "ModifyTime")


class VariableStore:
    """Every method raises InputError, whose message holds no value."""

    def __init__(self, data_dir: Path) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self._path, self._writing = data_dir / FILE_NAME, asyncio.Lock()
        self._loaded: dict[tuple[str, str], VariableRow] | None = None
        self._index = 0

    def get(self, namespace: str, path: str) -> VariableRow | None:
        return self._rows().get((namespace, path))

    def listed(self, namespace: str, prefix: str) -> list[VariableRow]:
        """Without their items. The namespace may be `*`."""
        return [
            {key: value for key, value in row.items() if key != "Items"}
            for (own, path), row in sorted(self._rows().items())
            if namespace in ("*", own) and path.startswith(prefix)
        ]

    async def put(
        self, namespace: str, path: str, items: Mapping[str, str], check_index: int | None
    ) -> VariableRow:
        """A `check_index` of 0 asks that there be none yet."""
        check_variable(namespace, path, items)
        async with self._writing:
            old = self._checked(namespace, path, check_index)
            index, now = self._index + 1, time.time_ns()
            row: VariableRow = {"Namespace": namespace, "Path": path}
            row |= old or dict(zip(_STAMPS, (index, index, now, now), strict=True))
            row |= {"ModifyIndex": index, "ModifyTime": now, "Items": dict(sorted(items.items()))}
            await self._save(self._rows() | {(namespace, path): row}, MAX_FILE_BYTES)
        return row

    async def purge(self, namespace: str, path: str, check_index: int | None) -> None:
        check_place(namespace, path)
        async with self._writing:
            if self.get(namespace, path):
                gone = self._checked(namespace, path, check_index)
                await self._save({key: r for key, r in self._rows().items() if r is not gone})

    def _checked(self, namespace: str, path: str, check_index: int | None) -> VariableRow | None:
        row = self.get(namespace, path)
        index = row["ModifyIndex"] if row else 0
        if check_index in (None, index):
            return row
        state = f"has the modify index {index}" if row else "does not exist"
        force = "" if check_index else "-force or "
        raise InputError(
            f'check-and-set conflict: the variable "{path}" {state}, so nothing was changed. '
            f"To go ahead, give {force}-check-index={index}"
        )

    def _rows(self) -> dict[tuple[str, str], VariableRow]:
        if self._loaded is None:
            self._index, rows = _read(self._path)
            self._loaded = {(row["Namespace"], row["Path"]): row for row in rows}
        return self._loaded

    async def _save(self, rows: dict[tuple[str, str], VariableRow], limit: int = 0) -> None:
        whole = {"version": VERSION, "index": self._index + 1, "variables": list(rows.values())}
        try:
            await in_thread_or_here(lambda: _write(self._path, whole, limit))
        except OSError as error:
            raise InputError(f"cannot write {self._path}: {error.strerror}") from None
        self._loaded, self._index = rows, self._index + 1
        self.on_change()


def _read(path: Path) -> tuple[int, list[VariableRow]]:
    try:
        saved = read_private(path, VERSION)
        for row in saved["variables"]:
            texts = (row["Namespace"], row["Path"], *row["Items"].values())
            if set(map(type, texts)) != {str} or {type(row[key]) for key in _STAMPS} != {int}:
                raise ValueError
        return int(saved["index"]), saved["variables"]
    except FileNotFoundError:
        return 0, []
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise InputError(f"{path} is damaged. Restore it, or remove it to start anew") from None


def _write(path: Path, whole: object, limit: int) -> None:
    content = json.dumps(whole, ensure_ascii=False).encode()
    if limit and len(content) > limit:
        raise InputError(f"a node's variables may take up to {limit >> 20} MiB in all: purge some")
    write_private(path, content)
