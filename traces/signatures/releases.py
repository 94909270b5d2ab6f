"""Nomad's release numbers, in order."""

from functools import lru_cache
from typing import NamedTuple

from ..readers.patterns import lazy

Release = tuple[int, ...]

_VERSION = lazy(r"(\d+)\.(\d+)\.(\d+)(?:-(dev|beta|rc)\.?(\d*))?(?:\+ent)?")
_STAGES = ("dev", "beta", "rc", None)


@lru_cache(maxsize=1024)
def release(version: str) -> Release:
    """A prerelease comes before its release."""
    found = _VERSION.fullmatch(version)
    if not found:
        raise ValueError(f"{version!r} is no release of Nomad")
    return *map(int, found.group(1, 2, 3)), _STAGES.index(found[4]), int(found[5] or 0)


class Releases(NamedTuple):
    """From `first` up to, but not including, `end`."""

    first: Release = (0,)
    end: Release = (1000,)

    @classmethod
    def parse(cls, text: str) -> "Releases":
        """`1.3.0..1.5.0`, with either side left open. A bound stands for its prereleases too."""
        first, end = text.split("..")
        return cls(_bound(first) or cls().first, _bound(end) or cls().end)

    @classmethod
    def only(cls, version: str) -> "Releases":
        return cls(release(version), (*release(version), 1))

    @property
    def is_empty(self) -> bool:
        return self.first >= self.end

    def shared_with(self, other: "Releases") -> "Releases":
        return Releases(max(self.first, other.first), min(self.end, other.end))

    def overlaps(self, other: "Releases") -> bool:
        return not self.shared_with(other).is_empty


def _bound(version: str) -> Release:
    if not version:
        return ()
    return release(version) if "-" in version else release(version)[:3]


REWRITTEN = Releases.parse("0.9.0..")
"""The client was written anew for this release, and few older ones still run."""
