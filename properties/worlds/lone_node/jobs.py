"""The jobs that are run on the lone node: one group of one task, with durations in seconds."""

from functools import lru_cache
from typing import NamedTuple

from ....formats.job import Job
from ....formats.job_parts import SECOND
from ....impl.embedded.records import JobKey

TASK = "main"
MAX_COUNT = 3


class SmallPolicy(NamedTuple):
    attempts: int | None  # None: unlimited
    interval: int = 0
    delay: int = 0
    function: str = "constant"
    max_delay: int = 0

    def __str__(self) -> str:
        if self.attempts == 0:
            return "never rescheduled"
        limit = f"at most {self.attempts} in {self.interval}s" if self.attempts else "unlimited"
        cap = f" up to {self.max_delay}s" if self.max_delay else ""
        return f"rescheduled after {self.delay}s ({self.function}{cap}; {limit})"


class SmallJob(NamedTuple):
    key: JobKey
    reschedule: SmallPolicy
    copies: int = 1  # its `count`
    batch: bool = False
    command: int = 1
    port: int = 0  # static, if any
    kill_timeout: int = 2
    restarts: int = 0
    periodic: bool = False  # Its schedule is far off, so only force launches it.

    def __str__(self) -> str:
        return (
            f"{'periodic ' * self.periodic}{'batch' if self.batch else 'service'} "
            f"job {self.key}: count {self.copies}, "
            f"command {self.command}, {f'static port {self.port}, ' if self.port else ''}"
            f"kill_timeout {self.kill_timeout}s, restart attempts {self.restarts}, "
            f"{self.reschedule}"
        )

    def launched(self, second: int) -> "SmallJob":
        """The child of a periodic job."""
        key = JobKey(self.key.namespace, f"{self.key.id}/periodic-{second}")
        return self._replace(key=key, periodic=False)

    def replaces(self, old: "SmallJob") -> bool:
        """Whether its task is started with something else."""
        return (self.batch, self.command, self.port) != (old.batch, old.command, old.port)

    def edits(self, old: "SmallJob") -> bool:
        """Whether more than the count differs."""
        return self != old._replace(copies=self.copies)


@lru_cache(1024)
def full_job(job: SmallJob) -> Job:
    policy = job.reschedule
    task = {
        "Name": TASK,
        "Driver": "raw_exec",
        "Config": {"command": f"/bin/command-{job.command}"},
        "KillTimeout": job.kill_timeout * SECOND,
    }
    group = {
        "Name": "group",
        "Count": job.copies,
        "Tasks": [task],
        "Networks": [{"ReservedPorts": [{"Label": "http", "Value": job.port}]}] if job.port else [],
        "RestartPolicy": {"Attempts": job.restarts, "Delay": SECOND, "Mode": "fail"},
        "ReschedulePolicy": {
            "Attempts": policy.attempts or 0,
            "Unlimited": policy.attempts is None,
            "Interval": policy.interval * SECOND,
            "Delay": policy.delay * SECOND,
            "DelayFunction": policy.function,
            "MaxDelay": policy.max_delay * SECOND,
        },
    }
    kind = "batch" if job.batch else "service"
    names = {"ID": job.key.id, "Namespace": job.key.namespace}
    schedule = {"Spec": "@yearly"} if job.periodic else None
    return Job.model_validate(names | {"Type": kind, "Periodic": schedule, "TaskGroups": [group]})
