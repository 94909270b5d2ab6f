"""What the rig asks of Nomad beyond what it asks of any subject. This is not public."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from .subject import Subject


class ClusterSubject(Subject):
    """Its servers take jobs, stops and variables while the agent is down, too."""

    driver: ClassVar[str] = "raw_exec"

    @abstractmethod
    def replace(self, job: dict[str, Any], previous: str) -> None:
        """Have this job's allocation take the place of another's, which is stopped."""

    @abstractmethod
    def update(self, job: dict[str, Any]) -> None:
        """Change a job in a way that keeps its allocation."""

    @abstractmethod
    def purge(self, job: str) -> None:
        """Have the servers forget a job and its allocation, which may still run."""

    @abstractmethod
    def set_variable(self, path: str, items: Mapping[str, str] | None) -> None:
        """Without `items`, it is deleted."""

    @abstractmethod
    def act_counter(self) -> Callable[[], int]:
        """Tells how many things the agent has done from now on. Another thread calls it."""
