"""A subject that gives no status for a finished job may have forgotten it, or may be late."""

import subprocess
import time

import pytest

from allocward import api
from support import toy_subjects as toys
from support.isolation import need_namespaces
from support.toy_scenarios import scenario

pytestmark = pytest.mark.slow


class Forgets(toys.Toy):
    """Nothing is left of a job that was collected."""

    lacks = ("roles", "restarts", "shutdown-delay")

    def __init__(self, folder):
        super().__init__(folder)
        self.collected = set()

    def start(self):
        return subprocess.Popen(["sleep", "1000"]).pid

    def ask(self, request, job, task):
        if request != "collect":
            return super().ask(request, job, task)
        self.collected.add(job)
        return True

    def status(self, job):
        return None if job in self.collected else super().status(job)


def play(subject, folder, *steps):
    need_namespaces()
    return api.Rig(subject, artifacts=folder).play(scenario(*steps))


def test_a_finished_job_may_have_no_status(tmp_path):
    play(Forgets, tmp_path, "exit", "collect", "wait").assert_holds()


@pytest.mark.parametrize(
    ("steps", "causes"),
    [
        (["collect"], 1),
        (["collect", "signal"], 2),
        (["crash_agent", "start_agent"], 1),
        (["collect", "collect"], 2),
        (["collect", "crash_agent", "start_agent"], 2),
    ],
)
def test_a_late_event_on_a_finished_job_is_waited_for(steps, causes, tmp_path):
    class ReportsLate(Forgets):
        """The last request or new agent records an event, which is shown four seconds later."""

        tolerance, times = 7, ()

        def start(self):
            self.times += (time.time_ns(),) if self.tasks else ()
            return super().start()

        def ask(self, request, job, task):
            self.times += (time.time_ns(),)
            return True

        def status(self, job):
            if not self.times:
                return super().status(job)
            if len(self.times) < causes or time.time_ns() < self.times[-1] + 4e9:
                return None
            state = {"State": "dead", "Events": [{"Type": "Killing", "Time": self.times[-1]}]}
            return super().status(job) | {"TaskStates": {"web": state}}

    result = play(ReportsLate, tmp_path, "exit", *steps)
    assert result.broken == ("no-ghost-events",), str(result)


def test_another_job_may_finish_and_be_forgotten_during_that_wait(tmp_path):
    class ForgetsBoth(Forgets):
        """It shows the end of b only once, and only after a was collected."""

        tolerance = 2

        def status(self, job):
            status = super().status(job)
            if job == "b" and status and "a" in self.collected:
                self.children[job].kill()
                if status["ClientStatus"] == "failed":
                    self.collected.add(job)
            return status

    result = play(ForgetsBoth, tmp_path, ("place", "b"), "exit", "collect")
    # Its kill of b is judged, where the step would otherwise be given up.
    assert result.broken == ("justified-stop",), str(result)


def test_that_wait_does_not_count_against_the_step_limit(tmp_path):
    class CollectsSlowly(Forgets):
        step_limit, tolerance = 4, 6

        def ask(self, request, job, task):
            time.sleep(4.5)
            return super().ask(request, job, task)

    play(CollectsSlowly, tmp_path, "exit", "collect").assert_holds()


def test_a_job_that_was_shown_finished_only_briefly_must_still_have_a_status(tmp_path):
    class ShowsItDeadOnce(Forgets):
        step_limit, tolerance, was_shown = 3, 1, False

        def status(self, job):
            if self.was_shown:
                return super().status(job)
            self.was_shown = True
            return {"ClientStatus": "complete", "TaskStates": {"web": {"State": "dead"}}}

        def ask(self, request, job, task):
            self.collected.add(job)
            return False

    result = play(ShowsItDeadOnce, tmp_path, "signal")
    assert "ShowsItDeadOnce.status() kept giving None" in str(result)


def test_a_finished_job_need_not_have_a_status_when_another_has_one(tmp_path):
    class AnswersInTurn(Forgets):
        step_limit, turn = 5, 0

        def status(self, job):
            jobs = list(self.tasks)
            self.turn += job == jobs[0]
            return super().status(job) if job == jobs[self.turn % len(jobs)] else None

    play(AnswersInTurn, tmp_path, "exit", ("place", "b")).assert_holds()
