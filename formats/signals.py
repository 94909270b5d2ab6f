"""Signals' names, as an operator types them."""

import signal

from .errors import InputError


def signal_name(given: str) -> str:
    """`hup`, `HUP` and `sighup` all give SIGHUP."""
    name = "SIG" + given.upper().removeprefix("SIG")
    if name not in signal.Signals.__members__:
        raise InputError(f"there is no signal {given!r}; write a name such as SIGHUP")
    return name
