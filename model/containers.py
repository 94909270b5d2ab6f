"""What an engine's account of a container proves. Drivers and the simulator both ask here."""

from enum import StrEnum, auto
from typing import NamedTuple

from .events import Container, Exit

KILLED = 137
LOST_WITH_THE_MACHINE = 255
"""The code that an engine makes up for a container that was running when the machine went down."""


class ContainerState(StrEnum):
    CREATED = auto()
    RUNNING = auto()  # or paused
    EXITED = auto()


class Inspection(NamedTuple):
    state: ContainerState
    started: str | None = None
    code: int = 0
    oom_killed: bool = False  # true also if the kernel killed only a child
    finished: int | None = None  # Unix nanoseconds


def living(saved: Container, found: Inspection | None, boot: str) -> Container | None:
    """The run that the container has now. `found` is None if there is no such container."""
    if found and found.state is ContainerState.RUNNING:
        return Container(boot, saved.id, found.started)
    return None


def ending(saved: Container, found: Inspection | None, boot: str) -> Exit:
    """How the saved run ended. Of one that was removed or started again, nothing is known."""
    if found and found.state is ContainerState.CREATED:
        return Exit(ran=False)
    if not found or found.state is ContainerState.RUNNING:
        return Exit()
    if saved.started not in (None, found.started):
        return Exit()
    if found.code == LOST_WITH_THE_MACHINE and boot != saved.boot:
        return Exit()
    return Exit(found.code, oom=found.oom_killed and found.code == KILLED, at=found.finished)
