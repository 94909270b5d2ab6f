"""The settings that a fault kept from being read. A rule that needs one of them says nothing."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..job_support import Where
from .schema import Located

_OWNERS = ("TaskGroups", "Tasks")


class Unread:
    def __init__(self, job: Located) -> None:
        self._paths = set(_paths(job, ()))
        # For each part of the job: the unread settings within it, and the key that leads to each.
        self._within: dict[Where, set[tuple[str | None, Where]]] = {}
        for path in self._paths:
            for depth, step in enumerate(path):
                key = step if isinstance(step, str) else None
                self._within.setdefault(path[:depth], set()).add((key, _keys(path)))

    def explains(self, where: Where, needs: Sequence[str]) -> bool:
        """Whether a fault at `where` may be false.

        `needs` names the other settings that its rule looks at. Each is a path of keys from the
        job, a group or a task, such as `RestartPolicy.Delay`, or `*` for all within `where`.
        """
        if where in self._paths or ("*" in needs and where in self._within):
            return True
        near = {keys for _, keys in self._within.get(where, ())}
        for depth, step in enumerate(where):
            if where[:depth] in self._paths:
                # The members of a list that could be read are judged, even if another could not.
                if isinstance(step, str):
                    return True
                near.add(_keys(where[:depth]))
            # Nothing reaches from one group, task or other member of a list to its neighbour.
            beside = self._within.get(where[:depth], ())
            near.update(keys for key, keys in beside if key not in (None, step))
        return any(_overlap(keys, tuple(need.split("."))) for keys in near for need in needs)


def _paths(value: Any, where: Where) -> Iterator[Where]:
    if isinstance(value, Located):
        yield from ((*where, key) for key in value.unread)
        for key, item in value.items():
            yield from _paths(item, (*where, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _paths(item, (*where, index))


def _keys(path: Where) -> Where:
    keys = [step for step in path if isinstance(step, str)]
    while len(keys) > 1 and keys[0] in _OWNERS:
        del keys[0]
    return tuple(keys)


def _overlap(first: Where, second: Where) -> bool:
    return first[: len(second)] == second[: len(first)]
