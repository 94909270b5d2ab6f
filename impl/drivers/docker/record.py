"""What a later agent needs to clear a run away. It exists from just before the create is sent."""

import os
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from ...prepare.layout import records_dir


class _Stored(BaseModel):
    model_config = ConfigDict(defer_build=True)


class StreamMark(_Stored):
    """How far one stream has been copied."""

    timestamp: str = ""  # of the last message
    count: int = 0  # of the messages that had this timestamp
    index: int  # of the log file, which then had this size
    size: int


class ContainerRecord(_Stored):
    version: int = 1
    run: str  # a label that no other container was given
    tty: bool
    log_limits: tuple[int, int] | None  # files, and bytes in each. None: logs are disabled.
    marks: dict[str, StreamMark] = {}


class RecordFile:
    def __init__(self, alloc_dir: Path, task: str) -> None:
        self._path = records_dir(alloc_dir) / f"{task}.docker"

    def load(self) -> ContainerRecord | None:
        """None also for one that a power cut has emptied."""
        try:
            return ContainerRecord.model_validate_json(self._path.read_bytes())
        except (FileNotFoundError, NotADirectoryError, ValidationError):
            return None

    def save(self, record: ContainerRecord) -> None:
        self._path.parent.mkdir(mode=0o700, exist_ok=True)
        partial = self._path.with_suffix(".partial")
        partial.write_text(record.model_dump_json())
        os.replace(partial, self._path)

    def delete(self) -> None:
        self._path.unlink(missing_ok=True)
