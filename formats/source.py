"""A user's text file, and places in it for messages to point at."""

import difflib
import json
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from .errors import InputError

MAX_FILE_BYTES = 1024 * 1024
MAX_NESTING = 48
_PASSWORD = re.compile(r"""\bpassword"?\s*[=:][^"']*(.*)""")


@dataclass(frozen=True, slots=True)
class Source:
    name: str
    text: str


@dataclass(frozen=True, slots=True)
class Position:
    source: Source
    offset: int

    def __str__(self) -> str:
        line = self.source.text.count("\n", 0, self.offset) + 1
        return f"{self.source.name}:{line}"


class SourceError(InputError):
    def __init__(self, at: Position, message: str) -> None:
        super().__init__(f"{at}: {_without_password(at, message)}")


def _without_password(at: Position, message: str) -> str:
    """A message may quote a piece of its line, and that line may set a registry's password."""
    text = at.source.text
    start, end = text.rfind("\n", 0, at.offset) + 1, text.find("\n", at.offset)
    match = _PASSWORD.search(text, start, len(text) if end < 0 else end)
    words = set(re.findall(r"\w+", match[1])) if match else ()
    return re.sub(r"\w+", lambda word: "***" if word[0] in words else word[0], message)


def read_source(path: Path) -> Source:
    """`-` is standard input. Neither a byte order mark nor the kind of line ending matters."""
    name = "<stdin>" if str(path) == "-" else str(path)
    try:
        if name == "<stdin>":
            raw = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
        else:
            with path.open("rb") as file:
                raw = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from None
    if len(raw) > MAX_FILE_BYTES:
        raise InputError(f"{name}: larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    text = _decoded(name, raw).replace("\r\n", "\n")
    return Source(name, text if "\n" in text else text.replace("\r", "\n"))


def _decoded(name: str, raw: bytes) -> str:
    try:
        # This goes by the byte order mark, and the file need not be JSON.
        return raw.decode(json.detect_encoding(raw)).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}:{line}: not UTF-8 text; save the file as UTF-8") from None


def suggestion(word: str, known: Iterable[str], cutoff: float = 0.7) -> str:
    """The end of a message about a word that is not known."""
    by_lower_case = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), by_lower_case, n=1, cutoff=cutoff)
    return f'; did you mean "{by_lower_case[close[0]]}"?' if close else ""
