"""What the rig needs of a supervisor that it can only watch from outside."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, Protocol

from ...steps import Do
from ..sandbox.jobs import Json


class Subject(Protocol):
    """It is made inside the run's namespaces, and all that it starts dies with them.

    Each job has one allocation, so a job's ID names that too.
    """

    def start(self) -> int:
        """Start the agent, on its old data if there is any. Returns its PID once it is at work."""

    def elsewhere(self) -> Collection[int]:
        """Processes that stand for other machines, such as servers. A reboot spares them."""

    def run(self, job: Json) -> None:
        """Have this job run. It is in the JSON of Nomad's API, and the agent is up."""

    def ask(self, request: Do, job: str, task: str | None) -> bool:
        """STOP, RESTART, RESTART_ALL, SIGNAL (with SIGHUP) or COLLECT. False if it is refused."""

    def status(self, job: str) -> dict[str, Any] | None:
        """`ClientStatus` and `TaskStates` as in Nomad's API, or None while out of date."""


OpenSubject = Callable[[Path], Subject]
"""Given an empty folder for its files."""
