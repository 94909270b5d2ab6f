"""Unpack an archive or a compressed file into a task's directories, within limits."""

import bz2
import contextlib
import ctypes
import fnmatch
import functools
import gzip
import lzma
import os
import stat
import sys
import tarfile
import threading
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, Any, Literal

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

from ...formats.artifact_source import ARCHIVES
from .confined import Confined, Parts
from .errors import StepFailed, stop_if

MAX_UNPACKED_BYTES = 4 << 30
MAX_ENTRIES = 100_000
MAX_PATH_DEPTH = 64

_CHUNK_BYTES = 256 * 1024
_MAX_HEADER_BYTES = 1 << 20
_DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    "gz": gzip.open,
    "bz2": bz2.open,
    "xz": lzma.open,
    "zst": zstd.open,
}
_DAMAGED = (
    *(tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, zstd.ZstdError),
    *(EOFError, ValueError, RuntimeError),  # the last: encrypted, or an unknown method
)


@dataclass(frozen=True, slots=True)
class _Entry:
    name: str
    kind: Literal["file", "directory", "symlink", "hardlink", "special"]
    mode: int
    content: Callable[[], IO[bytes] | None]
    target: str = ""


class Unpacker:
    """For one artifact: the limits count all that comes out of it."""

    def __init__(self, files: Confined, cancelled: threading.Event) -> None:
        self._files = files
        self._cancelled = cancelled
        self._bytes = 0

    def one_file(self, packed: IO[bytes], packing: str, destination: Parts) -> None:
        with damage_refused(packing):
            if packing in ("", *_DECOMPRESSORS):
                self._files.write(destination, self._chunks(decompressed(packed, packing)), 0o644)
                return
            files = (entry for entry in self._entries(packed, packing) if entry.kind == "file")
            if entry := next(files, None):
                self._files.write(destination, self._chunks(entry.content()), entry.mode)
            if not entry or next(files, None):
                raise StepFailed('mode = "file" needs an archive that holds exactly one file')

    def tree(self, packed: IO[bytes], packing: str, destination: Parts, subdirectory: str) -> None:
        placed = 0
        with damage_refused(packing):
            for entry in self._entries(packed, packing):
                if parts := self._located(entry.name, destination, subdirectory):
                    self._place(entry, parts, destination, subdirectory)
                    placed += 1
        if not placed:
            raise StepFailed(f'the archive holds nothing under "{subdirectory or "."}"')
        _flush_to_disk(packed)

    def _place(self, entry: _Entry, parts: Parts, destination: Parts, subdirectory: str) -> None:
        if entry.kind == "directory":
            self._files.make_directory(parts)
        elif entry.kind == "file":
            self._files.write(parts, self._chunks(entry.content()), entry.mode, sync=False)
        elif entry.kind == "symlink":
            self._files.link(parts, entry.target)
        elif entry.kind == "hardlink":
            original = self._located(entry.target, destination, subdirectory)
            if not original:
                raise StepFailed(f'"{entry.name}" is a link to a file that is not unpacked')
            with self._files.open(original) as content:
                self._files.write(parts, self._chunks(content), entry.mode, sync=False)
        else:
            raise StepFailed(f'"{entry.name}" in the archive is a device or a pipe')

    def _located(self, name: str, destination: Parts, subdirectory: str) -> Parts | None:
        """None for an entry outside the subdirectory that was asked for."""
        parts = [part for part in name.split("/") if part not in ("", ".")]
        if ".." in parts or name.startswith("/"):
            raise StepFailed(f'"{name}" in the archive leads out of its destination')
        if len(parts) > MAX_PATH_DEPTH:
            raise StepFailed(f"a path in the archive is deeper than {MAX_PATH_DEPTH} directories")
        wanted = subdirectory.split("/") if subdirectory else []
        if len(parts) < len(wanted) or not all(map(fnmatch.fnmatchcase, parts, wanted)):
            return None
        return self._files.checked("/".join(("..", *destination, *parts[len(wanted) :])), name)

    def _entries(self, packed: IO[bytes], packing: str) -> Iterator[_Entry]:
        entries = _in_zip(packed) if packing == "zip" else _in_tar(decompressed(packed, packing))
        for count, entry in enumerate(entries, 1):
            stop_if(self._cancelled)
            if count > MAX_ENTRIES:
                raise StepFailed(f"the archive has more than {MAX_ENTRIES} entries")
            yield entry

    def _chunks(self, content: IO[bytes] | None) -> Iterator[bytes]:
        while content and (chunk := content.read(_CHUNK_BYTES)):
            stop_if(self._cancelled)
            self._bytes += len(chunk)
            _check_size(self._bytes)
            yield chunk


def _check_size(size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise StepFailed(f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES} bytes")


def decompressed(packed: IO[bytes], packing: str) -> IO[bytes]:
    decompress = next((f for end, f in _DECOMPRESSORS.items() if packing.endswith(end)), None)
    return decompress(packed) if decompress else packed


class _BoundedHeader(tarfile.TarInfo):
    """The library reads a long name or an extended header into memory whole."""

    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        if self.size > _MAX_HEADER_BYTES and not self.isreg():
            raise StepFailed("a header in the archive is too large")
        return vars(tarfile.TarInfo)["_proc_member"](self, archive)


def _in_tar(stream: IO[bytes]) -> Iterator[_Entry]:
    with tarfile.open(fileobj=stream, mode="r|", tarinfo=_BoundedHeader) as archive:
        for member in archive:
            _check_size(member.offset + member.size)
            content = functools.partial(archive.extractfile, member)
            if member.issym() or member.islnk():
                link: Literal["symlink", "hardlink"] = "symlink" if member.issym() else "hardlink"
                yield _Entry(member.name, link, member.mode, content, member.linkname)
            elif member.isdir():
                yield _Entry(member.name, "directory", member.mode, content)
            else:
                kind: Literal["file", "special"] = "file" if member.isreg() else "special"
                yield _Entry(member.name, kind, member.mode, content)


def _in_zip(packed: IO[bytes]) -> Iterator[_Entry]:
    with zipfile.ZipFile(packed) as archive:
        _check_size(sum(member.file_size for member in archive.infolist()))
        for member in archive.infolist():
            mode = member.external_attr >> 16
            content = functools.partial(archive.open, member)
            if member.is_dir():
                yield _Entry(member.filename, "directory", mode, content)
            elif stat.S_ISLNK(mode):
                target = os.fsdecode(content().read(4096))
                yield _Entry(member.filename, "symlink", mode, content, target)
            else:
                yield _Entry(member.filename, "file", mode & 0o777 or 0o644, content)


@contextlib.contextmanager
def damage_refused(packing: str) -> Iterator[None]:
    try:
        yield
    except gzip.BadGzipFile as error:
        advice = (
            "; if the server sends it with Content-Encoding: gzip, it is decoded on the way, "
            'so set the option archive = "tar"'
        )
        advice = advice if packing in ARCHIVES else ""
        raise StepFailed(f"cannot unpack it as {packing}: {error}{advice}") from None
    except _DAMAGED as error:
        raise StepFailed(f"cannot unpack it as {packing}: {error}") from None


def _flush_to_disk(neighbour: IO[bytes]) -> None:
    """One flush of the file system costs far less than one for each of many small files."""
    if ctypes.CDLL(None, use_errno=True).syncfs(neighbour.fileno()):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
