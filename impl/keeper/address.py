"""Where the keeper listens, and how it is told from anyone else who might listen there.

The keeper holds a POSIX lock for as long as it lives, even while stopped, and the kernel names the
holder. Its socket is the highest-numbered `N.sock` in its directory.
"""

import contextlib
import errno
import fcntl
import os
import socket
import stat
import struct
from collections.abc import Iterator

ERRORS = "errors"
"""The file that takes the traceback if a keeper crashes."""

_LOCK = "lock"
_FLOCK = "hhqqi4x"
_SUFFIX = ".sock"

Directory = str | os.PathLike[str]


def is_lost(descriptor: int, name: str) -> bool:
    """Whether the open file is known to be no longer under its name."""
    try:
        return not os.path.samestat(os.fstat(descriptor), os.stat(name))
    except OSError as error:
        return isinstance(error, FileNotFoundError)


class KeeperLock:
    """Makes this process the keeper of the working directory, or raises BlockingIOError.

    A lock on the directory excludes others, since nobody can delete that from under it. A second
    one, on a file, is of the kind whose holder the kernel will name.
    """

    def __init__(self) -> None:
        fcntl.flock(os.open(".", os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
        self._file = self._lock_file()

    def is_lost(self) -> bool:
        return is_lost(self._file, _LOCK)

    def renew(self) -> None:
        if self.is_lost():
            lost, self._file = self._file, self._lock_file()
            os.close(lost)
            # If the file came back meanwhile, closing its old descriptor has released the new lock.
            fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def _lock_file(self) -> int:
        file = os.open(_LOCK, os.O_RDWR | os.O_CREAT, 0o600)
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return file


def keeper_pid(directory: Directory) -> int | None:
    """The keeper of this directory, if one lives. 0: it is in another PID namespace."""
    try:
        lock = os.open(os.path.join(directory, _LOCK), os.O_RDONLY)
    except FileNotFoundError:
        return None
    try:
        query = struct.pack(_FLOCK, fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
        kind, _, _, _, pid = struct.unpack(_FLOCK, fcntl.fcntl(lock, fcntl.F_GETLK, query))
    finally:
        os.close(lock)
    return None if kind == fcntl.F_UNLCK else max(pid, 0)


def saved_address(directory: Directory) -> str | None:
    """The name of the socket that the last keeper made."""
    numbers = _numbers(directory)
    return f"{max(numbers)}{_SUFFIX}" if numbers else None


def _numbers(directory: Directory) -> list[int]:
    stems = (name[: -len(_SUFFIX)] for name in os.listdir(directory) if name.endswith(_SUFFIX))
    return [int(stem) for stem in stems if stem.isdecimal() and stem == str(int(stem))]


@contextlib.contextmanager
def _short_path(directory: Directory, name: str) -> Iterator[str]:
    """A socket's path holds only 107 bytes."""
    descriptor = os.open(directory, os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{descriptor}/{name}"
    finally:
        os.close(descriptor)


def connect(directory: Directory, name: str) -> socket.socket | None:
    """Never waits. None if nobody listens; raises OSError if someone does but cannot be reached."""
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    try:
        with _short_path(directory, name) as path:
            connection.connect(path)
    except OSError as error:
        connection.close()
        if error.errno in (errno.ECONNREFUSED, errno.ENOENT):
            return None
        raise
    return connection


def peer_of(connection: socket.socket) -> tuple[int, int]:
    """The PID and user ID at the other end."""
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    pid, uid, _ = struct.unpack("iII", credentials)
    return pid, uid


class KeeperSocket:
    """A socket at a fresh address in the working directory. Only the lock's holder makes one."""

    def __init__(self) -> None:
        numbers = _numbers(".")
        self._name = f"{max(numbers, default=0) + 1}{_SUFFIX}"
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        os.fchmod(self.socket.fileno(), 0o600)
        self.socket.bind(self._name)
        self.socket.listen()
        self._inode = os.lstat(self._name).st_ino
        for number in numbers:
            _remove_if_abandoned(f"{number}{_SUFFIX}")

    def is_reachable(self) -> bool:
        """Whether the saved address still leads here."""
        try:
            return saved_address(".") == self._name and os.lstat(self._name).st_ino == self._inode
        except OSError:
            return False

    def close(self) -> None:
        if self.is_reachable():
            with contextlib.suppress(OSError):
                os.unlink(self._name)
        self.socket.close()


def _remove_if_abandoned(name: str) -> None:
    with contextlib.suppress(OSError):
        if stat.S_ISSOCK(os.lstat(name).st_mode):
            if connection := connect(".", name):
                connection.close()
            else:
                os.unlink(name)
