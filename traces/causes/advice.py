"""What to do about a cause. The words are data, in `advice.toml`."""

import re
import tomllib
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ..readers.patterns import lazy
from .commands import commands
from .explanation import Explanation, Trouble

# An image or a program can be called anything, so its name must not choose the advice.
_NAMES = lazy(r"`[^`]*`|(?<![^\s(\"])(?:[^\s(\"/]*+/[^\s)\"]*+|[\w.-]++(?<=\.io))")
_OF_THE_HOST = lazy(r"\.sock\b|/sys/fs/cgroup|^/v1/|^http://(?:unix|d)\b")


class Advice(NamedTuple):
    kinds: frozenset[Trouble]
    pattern: re.Pattern[str]
    say: str
    run: tuple[str, ...]


@cache
def catalogue() -> tuple[Advice, ...]:
    table = tomllib.loads(Path(__file__).with_name("advice.toml").read_text("utf-8"))
    return tuple(
        Advice(
            frozenset(map(Trouble, row["for"])),
            lazy(row.get("match", ""), re.IGNORECASE),
            " ".join(row["say"].split()),
            tuple(row.get("run", ())),
        )
        for row in table["advice"]
    )


def advice_for(kind: Trouble, message: str) -> Advice:
    words = _NAMES.sub(lambda name: name[0] if _OF_THE_HOST.search(name[0]) else "NAME", message)
    return next(row for row in catalogue() if kind in row.kinds and row.pattern.search(words))


def advise(one: Explanation) -> None:
    row = advice_for(one.kind, one.message)
    about = one.target._replace(task=one.culprit or one.target.task)
    one.advice, one.commands = row.say, commands(row.run, about)
