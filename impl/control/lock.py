"""The lock that allows one agent in a data directory, and tells commands where it listens.

A stranger may have taken the last agent's socket, and is left alone, so sockets are numbered. The
number is given by the length of the locked range: that needs no room on the disk, and it is gone
the moment the agent is.
"""

import os
import struct
import sys

from ...formats.errors import InputError

if sys.platform == "linux":  # `job validate` runs anywhere, and shares its module with `job run`.
    import fcntl

STARTING = 0
"""In place of a socket's number, while the agent has none."""

_FILE_NAME = "agent.lock"
_FLOCK = struct.Struct("hhqqi0q")  # type, whence, start, length, pid


class AlreadyRunning(InputError):
    pass


def socket_name(number: int) -> str:
    return f"agent.{number}.sock"


def _range(length: int) -> bytes:
    return _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, 0, length, 0)


class AgentLock:
    def __init__(self, data_dir: str | os.PathLike[str]) -> None:
        self.path = os.path.join(data_dir, _FILE_NAME)
        self.number = STARTING
        self._is_new = not os.path.lexists(self.path)
        self._file = os.open(self.path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        try:
            self.announce(STARTING)
        except BlockingIOError:
            self.close()
            raise AlreadyRunning(f"another agent is already running in {data_dir}") from None

    def announce(self, number: int) -> None:
        fcntl.fcntl(self._file, fcntl.F_OFD_SETLK, _range(number + 1))
        self.number = number

    def remove_if_new(self) -> None:
        """For a directory that is refused. Whoever has opened the file meanwhile is refused too."""
        if self._is_new:
            os.unlink(self.path)

    def close(self) -> None:
        os.close(self._file)


def announced(data_dir: str) -> int | None:
    """The number of the running agent's socket, or None if no agent runs."""
    try:
        file = os.open(os.path.join(data_dir, _FILE_NAME), os.O_RDONLY)
    except (FileNotFoundError, NotADirectoryError):
        return None
    try:
        kind, _, _, length, _ = _FLOCK.unpack(fcntl.fcntl(file, fcntl.F_OFD_GETLK, _range(1)))
    finally:
        os.close(file)
    return None if kind == fcntl.F_UNLCK else length - 1
