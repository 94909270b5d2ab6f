"""Find a task's program where Nomad looks for it."""

import contextlib
import os
import shutil
import stat

from .confined import Confined
from .errors import DRIVER_FAILURE, SHORTAGES, PrepareError, StepFailed


def find_program(command: str, files: Confined) -> str:
    """In `local/`, in the task's directory, by its absolute path, then on the agent's PATH."""
    home = f"{files.alloc_dir}/{files.task}"
    places = [f"{home}/local/{command}", f"{home}/{command}"]
    if command.startswith("/"):
        places.append(command)
    for place in places:
        if stat.S_ISREG(mode := _mode_of(place)):
            if not mode & 0o111:
                # If it cannot be done, the launch fails and says why.
                with contextlib.suppress(OSError):
                    _make_executable(place, files)
            return place if ".." in command else os.path.normpath(place)
    found = None if "/" in command else shutil.which(command)
    if found is None:
        message = f'failed to launch command with executor: binary "{command}" could not be found'
        raise PrepareError(message, False, DRIVER_FAILURE)
    return os.path.abspath(found)


def _mode_of(path: str) -> int:
    """0 if it is not there. A shortage is raised, or the task would fail for good."""
    try:
        return os.stat(path).st_mode
    except OSError as error:
        if error.errno in SHORTAGES:
            raise
        return 0


def _make_executable(path: str, files: Confined) -> None:
    """A download has no mode bits. Elsewhere, do only what the task's own user could do."""
    with contextlib.suppress(StepFailed):
        if path.startswith(f"{files.alloc_dir}/"):
            with files.open(files.locate(path)) as file:
                _add_bits(file.fileno())
            return
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_CLOEXEC)
    try:
        if files.owner is None or os.fstat(descriptor).st_uid == files.owner.uid:
            _add_bits(descriptor)
    finally:
        os.close(descriptor)


def _add_bits(descriptor: int) -> None:
    """Whoever may read the file may run it."""
    mode = stat.S_IMODE(os.fstat(descriptor).st_mode) & 0o777
    os.fchmod(descriptor, mode | (mode & 0o444) >> 2)
