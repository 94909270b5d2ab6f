"""Runs `ip`, `iptables` and the plugins so that none outlives the call, or the agent.

One that did could add a rule after the teardown had looked for them.
"""

import asyncio
import contextlib
import os
import shutil
from asyncio.subprocess import PIPE

# A line on the lifeline, or its end when the agent dies, kills the program's process group.
_GUARD = '{ read -r _ <"/proc/self/fd/$0"; kill -KILL 0; } >&- 2>&- & exec "$@"'
_LOOKS, _LOOK_EVERY = 1000, 0.002


class NetworkError(OSError):
    pass


class ProgramFailed(NetworkError):
    def __init__(self, message: str, output: str) -> None:
        super().__init__(message)
        self.output = output


def is_installed(program: str) -> bool:
    return shutil.which(program, path=_search_path()) is not None


async def run(*command: str, given: str = "", **variables: str) -> str:
    """Returns what it printed. It has no timeout: the caller has a deadline, and cancels."""
    theirs, lifeline = os.pipe()
    try:
        try:
            process = await asyncio.create_subprocess_exec(
                *("/bin/sh", "-c", _GUARD, str(theirs), *command),
                stdin=PIPE,
                stdout=PIPE,
                stderr=PIPE,
                env=os.environ | variables | {"PATH": _search_path()},
                pass_fds=[theirs],
                start_new_session=True,
            )
        finally:
            os.close(theirs)
        printed = await process.communicate(given.encode())
    finally:
        await _end(lifeline)
    output, errors = (each.decode(errors="replace") for each in printed)
    if process.returncode:
        cause = " ".join(errors.split()) or f"exit status {process.returncode}"
        raise ProgramFailed(f"`{' '.join(command)}` failed: {cause}", output)
    return output


async def _end(lifeline: int) -> None:
    """Every process inherits the other end, so the pipe breaks once all are dead."""
    try:
        with contextlib.suppress(BrokenPipeError):
            for _ in range(_LOOKS):
                os.write(lifeline, b"\n")
                await asyncio.sleep(_LOOK_EVERY)
    finally:
        os.close(lifeline)


def _search_path() -> str:
    return f"{os.environ.get('PATH') or os.defpath}:/usr/sbin:/sbin"
