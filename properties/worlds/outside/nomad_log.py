"""The JSON log of a Nomad client, read as it grows."""

import json
import re
from datetime import datetime
from pathlib import Path
from typing import Any

# An entry and its line break are written apart, so other text can come between them.
_ENTRY = re.compile(rb'\{"@level":"\w+","@message":"Task event",.*?,"type":"[^"]*"\}')


class ClientLog:
    """It begins at the file's present end."""

    def __init__(self, path: Path) -> None:
        self.latest_events: dict[tuple[str, str], tuple[str, float]] = {}  # the type, and when
        self.lists_applied = self.lines_on_allocations = 0
        self._path = path
        self._read_to = path.stat().st_size if path.exists() else 0

    def read(self) -> "ClientLog":
        if self._path.exists():
            with self._path.open("rb") as file:
                file.seek(self._read_to)
                lines = [line for line in file if line.endswith(b"\n")]
            self._read_to += sum(map(len, lines))
            for line in lines:
                self.lists_applied += b"allocation updates applied" in line
                self.lines_on_allocations += b'"alloc_id"' in line
                for entry in _ENTRY.findall(line):
                    self._take_event(json.loads(entry))
        return self

    def _take_event(self, entry: dict[str, Any]) -> None:
        if entry["type"] != "Received":  # On a restore, that is logged and never reported.
            at = datetime.fromisoformat(entry["@timestamp"]).timestamp()
            self.latest_events[entry["alloc_id"], entry["task"]] = entry["type"], at
