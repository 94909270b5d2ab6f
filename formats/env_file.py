"""The `KEY=value` lines that a template with `env = true` renders."""

import json
import re

_LINE = re.compile(r"(?:export\s+)?([A-Za-z_][\w./]*)\s*=\s*(.*)", re.ASCII)
_PART = re.compile(r"""("(?:[^"\\]|\\.)*")|'([^']*)'|(\s*#.*)|([^"'#\s]+|\s+)|.""")


def parse_env(text: str) -> dict[str, str]:
    """Raises ValueError. The message gives the line's number only: a value may be a secret."""
    variables = {}
    for number, line in enumerate(map(str.strip, text.removeprefix("\ufeff").split("\n")), 1):
        if not line or line.startswith("#"):
            continue
        if not (match := _LINE.fullmatch(line)):
            raise ValueError(f"line {number} is not of the form KEY=value")
        try:
            variables[match[1]] = _PART.sub(_unquoted, match[2])
        except ValueError:
            raise ValueError(f"line {number} has an open quote or a bad escape") from None
    return variables


def _unquoted(part: re.Match[str]) -> str:
    double, single, comment, bare = part.groups()
    if double:
        return str(json.loads(double, strict=False))
    if single is None and comment is None and bare is None:
        raise ValueError
    return single or bare or ""
