"""The Hypothesis state machine. It draws the rules, and a seed for the choices within them."""

import random
from collections.abc import Callable

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from ....formats.job_parts import SECOND
from ....impl.embedded.records import JobKey
from .jobs import MAX_COUNT, Flaw, SmallJob, SmallPolicy, SmallUpdate
from .run import NodeRun
from .steps import NodeAction as Do
from .steps import NodeStep, SlotName

_KEYS = (JobKey("default", "web"), JobKey("prod", "web"), JobKey("default", "report"))
_PERIODIC = JobKey("default", "backup")
_PORT = 8080
_POLICIES = (
    SmallPolicy(0),
    SmallPolicy(1, 8, 2),
    SmallPolicy(2, 12, 1),
    SmallPolicy(3, 40, 1, "exponential", 6),
    SmallPolicy(None, 0, 1, "exponential", 5),
    SmallPolicy(None, 0, 1, "fibonacci", 6),
)


class LoneNodeRules(RuleBasedStateMachine):
    def __init__(self, run: NodeRun, report: Callable[[NodeRun], None], salt: str) -> None:
        super().__init__()
        self._run, self._report, self._salt = run, report, salt
        self._jobs: dict[JobKey, SmallJob] = {}  # as last written by the operator

    @initialize(seed=st.integers(0, 2**32))
    def first_job(self, seed: int) -> None:
        # Most of Hypothesis's runs are small changes to the one before. The salt sets them apart.
        self._random = random.Random(f"{seed} {self._salt}")
        self.run_new_job()
        # It also leaves out whole rules for many runs on end, and these reach the rarest hazards.
        self._random.choice((self.edit_policy_during_a_wait, self.task_exits))()
        rare = (self.roll_out, self.roll_out, self.release_is_slow, self.edit_in_place_and_kill)
        self._random.choice((*rare, self.task_keeps_failing))()

    def teardown(self) -> None:
        self._report(self._run)

    @rule()
    def run_new_job(self) -> None:
        choose = self._random.choice
        port = choose((0, 0, _PORT))
        job = SmallJob(choose(_KEYS), choose(_POLICIES), 1 if port else choose((1, 1, 2)))
        job = job._replace(batch=choose((False, True)), port=port, restarts=choose((0, 0, 1)))
        update = choose((None, None, None, self._update()))
        self._submit(job._replace(update=update, sticky=choose((False, False, True))))

    @rule()
    def roll_out(self) -> None:
        """A service gets time to become stable, and then a release."""
        choose = self._random.choice
        job = self._job()._replace(batch=False, port=0, copies=choose((2, 3, 3)), flaw=Flaw.NONE)
        self._submit(job := job._replace(update=choose((None, self._update(), self._update()))))
        self._act(Do.WAIT, value=choose((1, 4, 9)))
        self._release(job._replace(update=job.update or self._update()))
        if self._random.random() < 0.5:
            self._release(self._jobs[job.key])

    @rule()
    def release_again(self) -> None:
        job = self._random.choice([j for j in self._jobs.values() if j.update] or [self._job()])
        if self._random.random() < 0.3:
            self._submit(job)
        else:
            self._release(job._replace(update=self._random.choice((job.update, self._update()))))

    @rule()
    def release_is_slow(self) -> None:
        """A slow stop uses up the progress_deadline. The agent may die as the deployment fails."""
        job = self._job()._replace(batch=False, port=0, flaw=Flaw.NONE, update=None, kill_timeout=3)
        self._submit(job := job._replace(copies=job.copies or 1))
        for number in range(job.copies):
            self._take(Do.IGNORE_SIGNALS, SlotName(job.key, number))
        update = self._update()._replace(
            min_healthy_time=3, healthy_deadline=4, progress_deadline=5
        )
        self._submit(job._replace(command=job.command + 1, update=update))
        self._act(Do.WAIT, value=4)
        self._take(Do.KILL_LATER, value=self._random.choice((1, 1, 9)))
        self._act(Do.WAIT, value=1)

    @rule()
    def give_up_port_in_a_bad_release(self) -> None:
        """Another job has taken the port by the time that the old version is to come back."""
        key, other = self._random.sample(_KEYS, 2)
        holder = next(
            (job for job in self._jobs.values() if job.port), self._job()._replace(key=key)
        )
        job = holder._replace(batch=False, port=_PORT, copies=1, flaw=Flaw.NONE, update=None)
        self._submit(job)
        update = SmallUpdate(healthy_deadline=3, auto_revert=True)
        self._submit(job._replace(port=0, flaw=Flaw.NEVER_PASSES, update=update))
        self._submit(job._replace(key=key if job.key == other else other))
        self._act(Do.WAIT, value=3)

    @rule()
    def run_unchanged_or_scaled(self) -> None:
        job = self._job()
        self._submit(job._replace(copies=self._random.choice((job.copies, *range(MAX_COUNT + 1)))))

    @rule()
    def edit_in_place(self) -> None:
        job, choose = self._job(), self._random.choice
        slower = job._replace(kill_timeout=job.kill_timeout % 3 + 1)
        self._submit(choose((slower, job._replace(reschedule=choose(_POLICIES)))))

    @rule()
    def edit_in_place_and_kill(self) -> None:
        job = self._jobs[self._slot().job]
        self._take(Do.KILL_LATER, value=self._random.randint(1, 2))
        self._submit(job._replace(kill_timeout=job.kill_timeout % 3 + 1))

    @rule()
    def edit_policy_during_a_wait(self) -> None:
        slot = self._slot()
        self._act(Do.EXIT, slot, 1)
        policy = self._random.choice((SmallPolicy(0), self._random.choice(_POLICIES)))
        self._submit(self._jobs[slot.job]._replace(reschedule=policy))

    @rule()
    def edit_to_replace(self) -> None:
        job = self._job()
        other_port = job._replace(port=_PORT - job.port, copies=1)
        self._submit(self._random.choice((job._replace(command=job.command + 1), other_port)))

    @rule()
    def stop_job(self) -> None:
        job = self._job()
        self._act(self._random.choice((Do.STOP_JOB, Do.STOP_JOB, Do.PURGE_JOB)), job.key)
        if self._random.random() < 0.4:
            self._submit(job)

    @rule()
    def revert_job(self) -> None:
        self._act(Do.REVERT_JOB, self._job().key, self._random.choice((0, 1, 1, 2, 5)))

    @rule()
    def force_launch(self) -> None:
        parent = self._job()._replace(key=_PERIODIC, batch=True, periodic=True)
        self._act(Do.RUN_JOB, parent)
        for _ in range(self._random.randint(1, 2)):
            self._act(Do.FORCE_LAUNCH, parent.key)
            if self._random.random() < 0.6:
                child = parent.launched(self._run.node.clock.time_ns() // SECOND)
                self._act(Do.EXIT, SlotName(child.key, 0), self._random.choice((0, 0, 1)))
        self._act(self._random.choice((Do.STOP_JOB, Do.PURGE_JOB)), parent.key)

    @rule()
    def hand_over_port(self) -> None:
        """A job is run while the one that has its port is slow to stop."""
        holders = [job for job in self._jobs.values() if job.port]
        job = self._random.choice(holders or [self._job()])._replace(port=_PORT, copies=1)
        self._submit(job)
        self._take(Do.IGNORE_SIGNALS, SlotName(job.key, 0))
        self._act(Do.STOP_JOB, job.key)
        self._submit(job._replace(key=self._random.choice(_KEYS)))

    @rule()
    def stop_allocation(self) -> None:
        self._act(Do.STOP_ALLOC, self._slot())

    @rule()
    def collect(self) -> None:
        self._act(Do.GC)

    @rule()
    def task_exits(self) -> None:
        slot = self._slot()
        self._act(Do.EXIT, slot, self._random.choice((0, 0, 1)))
        if self._random.random() < 0.3:
            self._submit(self._jobs[slot.job])

    @rule()
    def task_keeps_failing(self) -> None:
        slot = self._slot()
        for _ in range(self._random.randint(1, 5)):
            self._act(Do.EXIT, slot, 1)
            self._act(Do.WAIT, value=self._random.choice((1, 2, 3, 5)))

    @rule()
    def start_fails(self) -> None:
        self._take(Do.FAIL_START)

    @rule()
    def stop_is_slow(self) -> None:
        self._take(Do.IGNORE_SIGNALS, self._slot())

    @rule()
    def time_passes(self) -> None:
        do = self._random.choice((Do.WAIT, Do.WAIT, Do.STALL))
        self._act(do, value=self._random.choice((1, 2, 4, 9)))

    @rule()
    def disk_fills(self) -> None:
        self._take(Do.FILL_DISK, value=self._random.randrange(5))

    @rule()
    def agent_is_killed(self) -> None:
        self._take(Do.KILL)

    @rule()
    def machine_reboots(self) -> None:
        self._take(Do.REBOOT, value=self._random.randrange(4))

    def _update(self) -> SmallUpdate:
        choose = self._random.choice
        return SmallUpdate(
            max_parallel=choose((1, 1, 1, 2, 2, 0)),
            min_healthy_time=choose((1, 2, 3)),
            healthy_deadline=(deadline := choose((4, 6))),
            progress_deadline=choose((0, deadline + 1, deadline + 1, 20)),
            auto_revert=choose((False, True, True)),
            by_checks=choose((False, True, True, True)),
        )

    def _release(self, job: SmallJob) -> None:
        """Run it with another command, and disturb what follows."""
        choose = self._random.choice
        job = job._replace(command=job.command + 1, flaw=choose((Flaw.NONE, *Flaw)))
        if self._random.random() < 0.4:
            for number in range(job.copies):
                self._take(Do.IGNORE_SIGNALS, SlotName(job.key, number))
        self._submit(job._replace(sticky=job.sticky ^ (self._random.random() < 0.15)))
        for _ in range(self._random.randrange(4)):
            slot = SlotName(job.key, self._random.randrange(job.copies or 1))
            if self._random.random() < 0.2:
                self._take(Do.FILL_DISK, value=self._random.randrange(5))
            if do := choose((None, Do.EXIT, Do.FLIP_CHECK, Do.STOP_ALLOC, Do.GC)):
                self._act(do, slot, 1)
            self._act(choose((Do.WAIT, Do.WAIT, Do.WAIT, Do.STALL)), value=choose((1, 2, 4)))

    def _job(self) -> SmallJob:
        return self._random.choice(list(self._jobs.values()))

    def _slot(self) -> SlotName:
        """Not of a launched job, which has no file to edit."""
        running = [slot for slot in self._run.node.host.running() if slot.job in self._jobs]
        return self._random.choice(running or [SlotName(self._job().key, 0)])

    def _submit(self, job: SmallJob) -> None:
        self._jobs[job.key] = job
        self._act(Do.RUN_JOB, job)

    def _act(self, do: Do, on: SmallJob | JobKey | SlotName | None = None, value: int = 0) -> None:
        """Take a step, between what may be mended before it and what may follow from it."""
        node, chance, below = self._run.node, self._random.random, self._random.randrange
        if not node.is_up and chance() < 0.85:
            if chance() < 0.4:
                self._take(Do.STALL, value=self._random.choice((1, 3, 9)))
            self._take(Do.START_AGENT)
            if chance() < 0.6:
                self._take(Do.SETTLE)
        if node.store.room == 0 and chance() < 0.5:
            self._take(Do.FREE_DISK)
        if chance() < 0.2:
            self._take(Do.KILL_LATER, value=below(8))
        self._take(do, on, value)
        if chance() < 0.7:
            self._take(Do.SETTLE)
        else:
            for _ in range(below(4)):
                self._take(Do.DELIVER, value=below(4))
        if chance() < 0.04:
            self._take(Do.REBOOT, value=1 + below(3))

    def _take(self, do: Do, on: SmallJob | JobKey | SlotName | None = None, value: int = 0) -> None:
        self._run.take(NodeStep(do, on, value))
