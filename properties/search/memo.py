"""Two tables that let a search work each thing out once, and then handle it as a small number."""

from collections.abc import Callable, Hashable
from typing import TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Memo(dict[K, V]):
    """A function's results. A hit runs no Python code, and builds no key as `lru_cache` does."""

    __slots__ = ("_work_out",)

    def __init__(self, work_out: Callable[[K], V]) -> None:
        self._work_out = work_out

    def __missing__(self, key: K) -> V:
        value = self[key] = self._work_out(key)
        return value


class Numbering(dict[K, int]):
    """Gives each new value the next number. `listed[number]` is the value."""

    __slots__ = ("listed",)

    def __init__(self) -> None:
        self.listed: list[K] = []

    def __missing__(self, value: K) -> int:
        number = self[value] = len(self.listed)
        self.listed.append(value)
        return number
