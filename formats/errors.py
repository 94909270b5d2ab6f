"""The errors that reach a user as a message instead of a traceback."""

import sys


class InputError(Exception):
    """Bad usage or input. The message names the cause, and the file and line if there is one."""


class Inconclusive(Exception):
    """The question cannot be answered here. The message says what is missing."""


def require_linux(what: str) -> None:
    if sys.platform != "linux":
        raise InputError(f"{what} needs Linux, and cannot run on this system")
