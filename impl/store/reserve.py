"""Disk space set aside, so that a full disk still lets the agent re-adopt, stop and collect."""

import contextlib
import os
from pathlib import Path

RESERVE_BYTES = 8 << 20
_STEP = 128 << 10  # Given up a little at a time, or whatever filled the disk would take it all.


class Reserve:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._whole = False

    def refill(self) -> None:
        """Take back what was spent, but never more than a quarter of the room that there is."""
        if self._whole:
            return
        with contextlib.suppress(OSError), open(self._open(), "wb") as file:
            disk, size = os.fstatvfs(file.fileno()), os.fstat(file.fileno()).st_size
            wanted = min(RESERVE_BYTES, (disk.f_bavail * disk.f_frsize + size) // 4)
            if wanted >= size + _STEP:
                os.posix_fallocate(file.fileno(), 0, wanted)
            self._whole = max(size, wanted) > RESERVE_BYTES - _STEP

    def is_all_that_is_left(self) -> bool:
        """Whether the disk has no room to speak of besides."""
        try:
            disk = os.statvfs(self._path.parent)
        except OSError:
            return False
        blocks = disk.f_bfree if os.geteuid() == 0 else disk.f_bavail
        return disk.f_blocks > 0 and blocks * disk.f_frsize <= _STEP

    def spend(self) -> bool:
        """Free some of it. False if there was none left."""
        self._whole = False
        with contextlib.suppress(OSError), open(self._open(), "wb") as file:
            size = os.fstat(file.fileno()).st_size
            file.truncate(max(0, size - _STEP))
            return size > 0
        return False

    def _open(self) -> int:
        return os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
