"""Regular expressions that are compiled when first used.

Replay has hundreds, one input needs few of them, and to compile all takes longer than to judge it.
"""

import re
from dataclasses import dataclass
from typing import Any, cast


@dataclass(unsafe_hash=True)
class LazyPattern:
    pattern: str
    given_flags: int

    def __getattr__(self, name: str) -> Any:
        found = getattr(re.compile(self.pattern, self.given_flags), name)
        setattr(self, name, found)
        return found

    def __reduce__(self) -> tuple[Any, ...]:
        return lazy, (self.pattern, self.given_flags)

    def __deepcopy__(self, _: object) -> "LazyPattern":
        return self


def lazy(pattern: str, flags: int = 0) -> re.Pattern[str]:
    return cast(re.Pattern[str], LazyPattern(pattern, flags))
