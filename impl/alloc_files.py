"""Reads an allocation's directory for `alloc fs`. It needs no agent.

A task may change any path meanwhile. So each is walked one descriptor at a time, the kernel follows
no link, and nothing is opened for reading until it is known to be a plain file.
"""

import contextlib
import errno
import io
import itertools
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..formats.errors import InputError
from ..formats.names import RECORDS_DIR, SHARED_DIR

MAX_PATH, MAX_DEPTH, MAX_LINKS, MAX_ENTRIES = 4096, 64, 40, 100_000

_CLOSED = ("secrets", "private")  # in a task's directory
_BINARY = "application/octet-stream"
_IMAGES = {b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif"}
_NOT_IN_TEXT = frozenset(range(32)) - set(b"\t\n\f\r\x1b")
_KINDS = {"d": "d", "l": "L", "b": "D", "p": "p", "s": "S", "c": "D"}
_LATEST = 253_402_000_000 * 10**9  # Go's JSON and Python's dates end with the year 9999.


class FileInfo(NamedTuple):
    name: str
    is_dir: bool
    size: int
    mode: str  # as Go prints it
    modified: int  # Unix nanoseconds
    content_type: str = ""


class _Found(NamedTuple):
    descriptor: int  # with O_PATH
    status: os.stat_result
    parts: list[str]  # where it really is


class AllocFiles:
    """Every method raises InputError. Paths begin at the allocation's directory."""

    def __init__(self, alloc_dir: Path) -> None:
        self._root = alloc_dir

    def stat(self, path: str) -> FileInfo:
        with self._find(path) as found:
            name = os.path.basename(os.path.normpath(f"{self._root.name}/{path}"))
            return _info(name, found.status)._replace(content_type=_content_type(found, name))

    def entries(self, path: str) -> list[FileInfo]:
        with self._find(path) as found:
            _refuse_closed([*found.parts, ""])
            with os.scandir(_reopened(found)) as listed:
                entries = list(itertools.islice(listed, MAX_ENTRIES + 1))
            if len(entries) > MAX_ENTRIES:
                raise OSError(errno.E2BIG, f"it has more than {MAX_ENTRIES:,} entries")
            infos = []
            for name in sorted(entry.name for entry in entries):
                with contextlib.suppress(FileNotFoundError):
                    if found.parts or name != RECORDS_DIR:
                        infos.append(_info(name, os.lstat(name, dir_fd=found.descriptor)))
            return infos

    def open(self, path: str) -> io.FileIO:
        with self._find(path) as found:
            return _open(found)

    @contextlib.contextmanager
    def _find(self, path: str) -> Iterator[_Found]:
        if "\0" in path or len(path) > MAX_PATH:
            raise InputError(f"a path has at most {MAX_PATH} characters, and no NUL")
        held: list[int] = []
        try:
            held.append(os.open(self._root, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW))
            parts = self._walk(path, held)
            yield _Found(held[-1], os.fstat(held[-1]), parts)
        except OSError as error:
            # Nomad answers 404 to "no such file or directory", in lower case.
            raise InputError(f"cannot read {path!r}: {str(error.strerror).lower()}") from None
        finally:
            for descriptor in held:
                os.close(descriptor)

    def _walk(self, path: str, held: list[int]) -> list[str]:
        """`held` gets a descriptor for each part, so that `..` never asks the kernel."""
        parts: list[str] = []
        ahead, links = path.split("/")[::-1], 0
        while ahead:
            if (name := ahead.pop()) in ("", "."):
                continue
            if name == "..":
                if not parts:
                    raise OSError(errno.EXDEV, "the path escapes the alloc directory")
                parts.pop()
                os.close(held.pop())
                continue
            _refuse_closed([*parts, name])
            if len(parts) == MAX_DEPTH:
                raise OSError(errno.ENAMETOOLONG, f"it lies more than {MAX_DEPTH} directories deep")
            held.append(os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=held[-1]))
            if not stat.S_ISLNK(os.fstat(held[-1]).st_mode):
                parts.append(name)
                continue
            _refuse_closed([*parts, name, ""])  # A task may have put a link in its place.
            if (links := links + 1) > MAX_LINKS:
                raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
            target = os.readlink("", dir_fd=held[-1])
            os.close(held.pop())
            if target.startswith("/"):
                target = "../" * len(parts) + self._from_root(target)
            ahead += target.split("/")[::-1]
        return parts

    def _from_root(self, target: str) -> str:
        for root in (str(self._root), os.path.realpath(self._root)):
            if f"{target}/".startswith(f"{root}/"):
                return target.removeprefix(root)
        return ".."


def _refuse_closed(parts: list[str]) -> None:
    """The agent's own records hold the variables that templates have set."""
    if parts[0] == RECORDS_DIR:
        raise OSError(errno.ENOENT, os.strerror(errno.ENOENT))
    if len(parts) > 2 and parts[0] != SHARED_DIR and parts[1] in _CLOSED:
        raise OSError(errno.EACCES, f"reading a task's {parts[1]} directory is prohibited")


def _reopened(found: _Found) -> str:
    return f"/proc/self/fd/{found.descriptor}"


def _open(found: _Found) -> io.FileIO:
    mode = found.status.st_mode
    if not stat.S_ISREG(mode):
        kind = "a directory" if stat.S_ISDIR(mode) else "a pipe, a socket or a device"
        raise OSError(errno.EINVAL, f"it is {kind}")
    if found.status.st_nlink > 1 and not mode & stat.S_IROTH:
        message = "not everyone may read it, and it has a hard link, which may lie outside"
        raise OSError(errno.EACCES, message)
    return io.FileIO(os.open(_reopened(found), os.O_RDONLY | os.O_NONBLOCK))  # It may be leased.


def _info(name: str, status: os.stat_result) -> FileInfo:
    mode, modified = status.st_mode, min(max(status.st_mtime_ns, 0), _LATEST)
    flags = (mode & stat.S_ISUID, mode & stat.S_ISGID, stat.S_ISCHR(mode), mode & stat.S_ISVTX)
    letters = _KINDS.get(stat.filemode(mode)[0], "") + "".join(itertools.compress("ugct", flags))
    text = (letters or "-") + stat.filemode(mode & 0o777)[1:]
    return FileInfo(name, stat.S_ISDIR(mode), status.st_size, text, modified)


def _content_type(found: _Found, name: str) -> str:
    """Enough for Nomad's web page, which shows text, JSON and images."""
    if name.endswith(".json"):
        return "application/json"
    start = b""
    with contextlib.suppress(OSError), _open(found) as file:
        start = file.read(512)
    is_text = start and _NOT_IN_TEXT.isdisjoint(start)
    images = (kind for magic, kind in _IMAGES.items() if start.startswith(magic))
    return next(images, "text/plain; charset=utf-8" if is_text else _BINARY)


class FileReader:
    """A file that may grow, shrink or be deleted while it is read."""

    def __init__(self, file: io.FileIO) -> None:
        self._file, self.offset = file, 0

    def size(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    def is_deleted(self) -> bool:
        return not os.fstat(self._file.fileno()).st_nlink

    def read(self, limit: int = 1 << 16) -> bytes:
        data = os.pread(self._file.fileno(), limit, self.offset)
        self.offset += len(data)
        return data

    def rewind_if_truncated(self) -> bool:
        if is_truncated := self.size() < self.offset:
            self.offset = 0
        return is_truncated

    def seek_last_bytes(self, count: int) -> None:
        self.offset = max(self.size() - count, 0)

    def seek_last_lines(self, count: int) -> None:
        """A last line without a newline counts as one."""
        self.offset = self.size()
        end = self.offset - 1
        while count and end > 0:
            start = max(end - (1 << 16), 0)
            block = os.pread(self._file.fileno(), end - start, start)
            cut = len(block)
            while count and (cut := block.rfind(b"\n", 0, cut)) >= 0:
                count -= 1
            self.offset, end = start + cut + 1, start
        if count:
            self.offset = 0
