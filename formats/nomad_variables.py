"""What Nomad allows a variable to be. No message holds a value."""

import re
from collections.abc import Mapping

from .errors import InputError

MAX_VARIABLE_BYTES = 64 * 1024


def check_place(namespace: str, path: str) -> None:
    if not re.fullmatch(r"[a-zA-Z0-9-]{1,128}", namespace):
        raise InputError(
            "a variable belongs to one namespace, whose name takes up to 128 letters, digits "
            "and dashes"
        )
    # The path is not shown: it may be a KEY=VALUE that was given in its place.
    if not re.fullmatch(r"[a-zA-Z0-9_~/-]{1,128}", path):
        raise InputError("a variable needs a path of up to 128 letters, digits and - _ ~ /")


def check_variable(namespace: str, path: str, items: Mapping[str, str]) -> None:
    check_place(namespace, path)
    if re.match(r"nomad(?!/jobs(/|$)|/job-templates/[^/]*$)(/|$)", path):
        raise InputError(
            f'the path "{path}" is reserved: beneath "nomad", use "nomad/jobs" or a path below it'
        )
    if not items:
        raise InputError("a variable needs at least one item, such as KEY=VALUE")
    try:
        size = sum(len(f"{key}{value}".encode()) for key, value in items.items())
    except UnicodeError:
        raise InputError("a variable's keys and values must be UTF-8 text") from None
    if size > MAX_VARIABLE_BYTES:
        limit = f"{MAX_VARIABLE_BYTES >> 10} KiB"
        raise InputError(f"a variable's keys and values may take up to {limit} together")
