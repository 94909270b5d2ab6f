"""The job language's functions on paths and files."""

import itertools
import os
import re
from pathlib import Path

from ..source import MAX_FILE_BYTES
from .values import Set, to_set

MAX_FILE_SET = 10_000
MAX_ALTERNATIVES = 1000


def clean(path: str) -> str:
    """Python keeps two slashes at the start, and Go does not."""
    return os.path.normpath(re.sub("^/+", "/", path))


def expand_home(path: str) -> str:
    return clean(os.path.expanduser(path)) if path.startswith("~") else path


def read_file(path: Path) -> bytes:
    try:
        if path.exists() and not path.is_file():
            raise ValueError(f"{path} is not a plain file")
        with path.open("rb") as file:
            raw = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    if len(raw) > MAX_FILE_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    return raw


def file_set(directory: Path, pattern: str) -> Set:
    globs = (_python_glob(each) for each in _alternatives(pattern))
    found = (path for glob in globs if glob != "." for path in directory.glob(glob))
    paths = list(itertools.islice(found, MAX_FILE_SET + 1))
    if len(paths) > MAX_FILE_SET:
        raise ValueError(f"more than {MAX_FILE_SET} files match")
    return to_set([os.path.relpath(path, directory) for path in paths if path.is_file()])


def _alternatives(pattern: str) -> list[str]:
    """The patterns that one with `{a,b}` stands for."""
    waiting = [pattern]
    done: list[str] = []
    while waiting:
        if len(waiting) + len(done) > MAX_ALTERNATIVES:
            raise ValueError(f"the pattern has more than {MAX_ALTERNATIVES} alternatives")
        start, *rest = re.split(r"(?<!\\)\{([^{}]*)\}", waiting.pop(), maxsplit=1)
        if rest:
            waiting += [start + word + rest[1] for word in rest[0].split(",")]
        else:
            done.append(start)
    return done


def _python_glob(pattern: str) -> str:
    """Go negates a class with `^`, escapes with a backslash, and takes `a**` as `a*`."""
    pattern = re.sub(r"\[!([^]]*)\]", r"[\1!]", pattern).replace("[^", "[!")
    pattern = re.sub(r"\\(.)", lambda m: f"[{m[1]}]" if m[1] in "*?[" else m[1], pattern)
    names = clean(pattern.lstrip("/")).split("/")
    names = [name if name == "**" else re.sub(r"\*+", "*", name) for name in names]
    return "/".join([*names, "*"] if names[-1] == "**" else names)
