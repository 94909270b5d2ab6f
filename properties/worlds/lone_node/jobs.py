"""The jobs that are run on the lone node: one group of one task, with durations in seconds."""

from enum import StrEnum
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


class SmallUpdate(NamedTuple):
    max_parallel: int = 1
    min_healthy_time: int = 2
    healthy_deadline: int = 6
    progress_deadline: int = 0
    auto_revert: bool = False
    by_checks: bool = True  # or else by task states

    def __str__(self) -> str:
        return (
            f"updated {self.max_parallel} at a time (healthy after {self.min_healthy_time}s of "
            f"{'checks' if self.by_checks else 'task states'}, within {self.healthy_deadline}s; "
            f"progress_deadline {self.progress_deadline}s{'; auto_revert' * self.auto_revert})"
        )


class Flaw(StrEnum):
    """What is wrong with a release. It is the argument of its command."""

    NONE = ""
    CRASHES = "crashes at its start"
    NEVER_PASSES = "never passes its check"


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
    update: SmallUpdate | None = None
    flaw: Flaw = Flaw.NONE
    sticky: bool = False

    def __str__(self) -> str:
        return (
            f"{'periodic ' * self.periodic}{'batch' if self.batch else 'service'} "
            f"job {self.key}: count {self.copies}, "
            f"command {self.command}{f' (which {self.flaw})' if self.flaw else ''}, "
            f"{f'static port {self.port}, ' if self.port else ''}{'sticky, ' * self.sticky}"
            f"kill_timeout {self.kill_timeout}s, restart attempts {self.restarts}, "
            f"{self.reschedule}{f', {self.update}' if self.update else ''}"
        )

    @property
    def rolling(self) -> SmallUpdate | None:
        """The rules of its deployment, if it gets one."""
        return self.update if self.update and self.update.max_parallel and not self.batch else None

    def launched(self, second: int) -> "SmallJob":
        """The child of a periodic job."""
        key = JobKey(self.key.namespace, f"{self.key.id}/periodic-{second}")
        return self._replace(key=key, periodic=False)

    def replaces(self, old: "SmallJob") -> bool:
        """Whether its task is started with something else."""
        parts = ("batch", "command", "flaw", "port", "sticky")
        return any(getattr(self, part) != getattr(old, part) for part in parts)

    def edits(self, old: "SmallJob") -> bool:
        """Whether more than the count differs."""
        return self != old._replace(copies=self.copies)


@lru_cache(1024)
def full_job(job: SmallJob) -> Job:
    policy = job.reschedule
    task = {
        "Name": TASK,
        "Driver": "raw_exec",
        "Config": {"command": f"/bin/command-{job.command}", "args": [job.flaw.value]},
        "Services": [{"Name": "web", "Provider": "nomad", "Checks": [{"Type": "tcp"}]}],
        "KillTimeout": job.kill_timeout * SECOND,
    }
    group = {
        "Name": "group",
        "Count": job.copies,
        "Tasks": [task],
        "Networks": [{"ReservedPorts": [{"Label": "http", "Value": job.port}]}] if job.port else [],
        "EphemeralDisk": {"Sticky": job.sticky},
        "Update": job.update and _update_block(job.update),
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


def flaw_of(job: Job) -> Flaw:
    return Flaw(job.groups[0].task(TASK).config["args"][0])


def _update_block(update: SmallUpdate) -> dict[str, object]:
    return {
        "MaxParallel": update.max_parallel,
        "HealthCheck": "checks" if update.by_checks else "task_states",
        "MinHealthyTime": update.min_healthy_time * SECOND,
        "HealthyDeadline": update.healthy_deadline * SECOND,
        "ProgressDeadline": update.progress_deadline * SECOND,
        "AutoRevert": update.auto_revert,
    }
