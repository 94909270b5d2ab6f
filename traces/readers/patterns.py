"""Regular expressions that are compiled when first used.

Replay has hundreds, one input needs few of them, and to compile all takes longer than to judge it.
"""

import re
from typing import Any, cast


class LazyPattern:
    def __init__(self, pattern: str, flags: int) -> None:
        self.pattern, self._flags = pattern, flags

    def __getattr__(self, name: str) -> Any:
        found = getattr(re.compile(self.pattern, self._flags), name)
        setattr(self, name, found)
        return found


def lazy(pattern: str, flags: int = 0) -> re.Pattern[str]:
    return cast(re.Pattern[str], LazyPattern(pattern, flags))
