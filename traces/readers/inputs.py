"""Paths to streams of text: folders, archives, compression and encodings, within limits.

Nothing is ever unpacked to disk.
"""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from ...formats.errors import InputError

MAX_LINE = 32 << 20
MAX_NESTING = 4
MAX_MEMBERS = 50_000
MAX_EXPANSION = 250
"""Real logs shrink about 30 times. The first `_FREE_EXPANSION` bytes are not counted."""

_FREE_EXPANSION = 4 << 20
_BLOCK = 1 << 20
_SNIFF = 4096
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_CONTROLS = bytes(set(range(32)) - set(b"\t\n\r\f\b\x1b"))
_BROKEN = (OSError, EOFError, UnicodeError, zlib.error, lzma.LZMAError, tarfile.TarError,
           zipfile.BadZipFile)  # fmt: skip
_COMPRESSIONS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh9": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
}


class Unreadable(Exception):
    """The rest of a file cannot be read. What came before it stands."""


class Document(NamedTuple):
    name: str
    blocks: Iterator[str]  # of whole lines, each ending in a newline; may raise Unreadable


class Skipped(NamedTuple):
    name: str
    why: str
    harmless: bool  # it was only found in a folder or archive, and cannot have been evidence


def documents(paths: Iterable[str | Path]) -> Iterator[Document | Skipped]:
    """Each must be read to its end before the next is asked for."""
    for path in dict.fromkeys(map(str, paths)):
        if path == "-":
            yield from _unpack("<stdin>", sys.stdin.buffer)
        elif os.path.isdir(path):
            yield from _folder(path)
        else:
            try:
                file = open(path, "rb")  # noqa: SIM115
            except OSError as error:
                raise InputError(f"{path}: {error.strerror}") from None
            with file:
                yield from _unpack(path, file)


def text_document(name: str, text: str) -> Iterator[Document | Skipped]:
    return _unpack(name, io.BytesIO(text.encode(errors="replace")))


def json_document(name: str, lines: Iterable[str]) -> Document:
    """Each item is one line from `json.dumps`, so there is no need to unpack or to decode it."""
    return Document(name, iter(["".join(f"{line}\n" for line in lines)]))


def _folder(folder: str) -> Iterator[Document | Skipped]:
    errors: list[OSError] = []
    for parent, folders, files in os.walk(folder, onerror=errors.append):
        folders[:] = sorted(name for name in folders if name != ".git")
        for path in (os.path.join(parent, name) for name in sorted(files)):
            if not os.path.isfile(path):
                yield Skipped(path, "not a regular file", harmless=True)
                continue
            try:
                with open(path, "rb") as file:
                    yield from _unpack(path, file, found=True)
            except OSError as error:
                errors.append(error)
    for failure in errors:
        yield Skipped(str(failure.filename), str(failure.strerror), harmless=False)


class _Expansion:
    """Counts the bytes of one outermost file, to see how far its contents expand."""

    def __init__(self) -> None:
        self.members = 0
        self.sizes = [0] * (MAX_NESTING + 2)  # by depth; the first is that of the file itself

    def add(self, depth: int, size: int) -> None:
        self.sizes[depth] += size
        if self.sizes[depth] > _FREE_EXPANSION + MAX_EXPANSION * self.sizes[0]:
            raise Unreadable(f"it expands to over {MAX_EXPANSION} times its size; unpack it first")


class _CountedStream(io.RawIOBase):
    """A stream whose first bytes are known in advance, and whose every byte is counted."""

    def __init__(self, stream: IO[bytes], expansion: _Expansion, depth: int) -> None:
        self._expansion, self._depth = expansion, depth
        self.head = self._unread = self._count(stream.read(_SNIFF))
        # A decompressor that fills a whole block loses all of it if the file is cut short.
        self._read_some: Callable[[int], bytes] = getattr(stream, "read1", stream.read)

    def read(self, size: int = -1, /) -> bytes:
        if not self._unread:
            return self._count(self._read_some(size))
        data, self._unread = self._unread[:size], self._unread[size:]
        return data

    def _count(self, data: bytes) -> bytes:
        self._expansion.add(self._depth, len(data))
        return data


def _unpack(
    name: str, raw: IO[bytes], outer: _Expansion | None = None, depth: int = 0, found: bool = False
) -> Iterator[Document | Skipped]:
    expansion = outer or _Expansion()
    try:
        if depth > MAX_NESTING:
            raise Unreadable(f"archives are nested more than {MAX_NESTING} deep")
        stream: Any = _CountedStream(raw, expansion, depth)
        head = stream.head
        # A power cut leaves a run of zeros in a log, which is text all the same.
        sample = re.sub(rb"\0{8,}", b"", head)
        opener = next((o for magic, o in _COMPRESSIONS.items() if head.startswith(magic)), None)
        if opener:
            yield from _unpack(name, opener(stream), expansion, depth + 1, found)
        elif head[257:262] == b"ustar":
            yield from _members(name, _tar_members(stream), expansion, depth)
        elif head.startswith(b"PK\3\4") and depth == 0 and raw.seekable():
            expansion.sizes[0] = raw.seek(0, os.SEEK_END)
            yield from _members(name, _zip_members(raw), expansion, depth)
        elif not head:
            yield Skipped(name, "empty", harmless=True)
        elif _is_text(sample.decode(encoding := _encoding(sample), "replace")):
            yield Document(name, _blocks(stream, encoding))
        else:
            yield Skipped(name, "binary, not text (screenshots cannot be read)", harmless=found)
    except Unreadable as error:
        if depth:
            raise
        yield Skipped(name, str(error), harmless=False)
    except _BROKEN as error:
        yield Skipped(name, _cut_short(error), harmless=False)


def _cut_short(error: Exception) -> str:
    return f"cut short or corrupt ({error})"


def _tar_members(stream: IO[bytes]) -> Iterator[tuple[str, IO[bytes] | None]]:
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in archive:
            yield member.name, archive.extractfile(member) if member.isfile() else None


def _zip_members(stream: IO[bytes]) -> Iterator[tuple[str, IO[bytes] | None]]:
    try:
        with zipfile.ZipFile(stream) as archive:
            for member in archive.infolist():
                yield member.filename, None if member.is_dir() else archive.open(member)
    except (RuntimeError, ValueError) as error:  # a password, an unknown method, a bad offset
        raise Unreadable(f"this zip archive cannot be opened ({error})") from None


def _members(
    name: str, members: Iterator[tuple[str, IO[bytes] | None]], expansion: _Expansion, depth: int
) -> Iterator[Document | Skipped]:
    for inner, stream in members:
        expansion.members += 1
        if expansion.members > MAX_MEMBERS:
            raise Unreadable(f"it holds over {MAX_MEMBERS:,} files")
        path = PurePosixPath(inner.replace("\\", "/"))
        if path.is_absolute() or ".." in path.parts:
            raise InputError(f"{name}: the archive names a path outside itself: {inner[:200]}")
        if stream:
            yield from _unpack(f"{name}/{path}", stream, expansion, depth + 1, found=True)


def _encoding(head: bytes) -> str:
    import chardet  # Slow to import, and `watch` and `status` never come here.

    found = chardet.detect(
        head, include_encodings=_ENCODINGS, no_match_encoding="utf-8", empty_input_encoding="utf-8"
    )
    return found["encoding"] or "utf-8"  # It has no answer for a log in colour.


def _is_text(sample: str) -> bool:
    plain = sample.encode("ascii", "ignore")
    return len(plain) - len(plain.translate(None, _CONTROLS)) < len(sample) * 0.02


def _blocks(stream: IO[bytes], encoding: str) -> Iterator[str]:
    decoder = codecs.getincrementaldecoder(encoding)("replace")
    partial: list[str] = []
    waiting = 0
    try:
        while data := stream.read(_BLOCK):
            text = decoder.decode(data)
            if "\n" not in text:
                text = text[:-1].replace("\r", "\n") + text[-1:]
            whole, newline, rest = text.rpartition("\n")
            if newline:
                yield "".join([*partial, whole, newline])
                partial, waiting = [], 0
            partial.append(rest)
            waiting += len(rest)
            if waiting > MAX_LINE:
                raise Unreadable(f"it has a line of over {MAX_LINE >> 20} MB")
    except _BROKEN as error:
        raise Unreadable(_cut_short(error)) from None
    if waiting:
        yield "".join([*partial, "\n"])
