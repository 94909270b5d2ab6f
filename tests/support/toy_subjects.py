"""Small supervisors for the rig, each wrong in one way. The class itself does the supervising."""

import signal
import subprocess
import time

from allocward import api


class Toy(api.Subject):
    """It is right, as long as its agent lives. A new agent starts every job again."""

    lacks = ("roles", "restarts", "shutdown-delay", "collection")

    def __init__(self, folder):
        super().__init__(folder)
        self.tasks, self.children, self.stopped = {}, {}, set()

    def start(self):
        print("a new <b>agent</b>")
        for job in self.tasks:
            self.spawn(job)
        return subprocess.Popen(["sleep", "1000"]).pid

    def run(self, job):
        (self.tasks[job["ID"]],) = job["TaskGroups"][0]["Tasks"]
        self.spawn(job["ID"])

    def spawn(self, job):
        config = self.tasks[job]["Config"]
        self.children[job] = subprocess.Popen([config["command"], *config["args"]])
        with (self.folder / "toy.log").open("a") as log:
            print("started", job, file=log)

    def ask(self, request, job, task):
        if request != "stop":
            return False
        spec, child = self.tasks[job], self.children[job]
        self.stopped.add(job)
        child.send_signal(signal.Signals[spec["KillSignal"]])
        try:
            child.wait(spec["KillTimeout"] / 1e9)
        except subprocess.TimeoutExpired:
            child.kill()
        return True

    def status(self, job):
        is_running = self.children[job].poll() is None
        ended = "complete" if job in self.stopped or not self.children[job].returncode else "failed"
        state = {"State": "running" if is_running else "dead"}
        return {
            "ClientStatus": "running" if is_running else ended,
            "TaskStates": {self.tasks[job]["Name"]: state},
        }


class KnowsItsFault(Toy):
    known_faults = {"single-instance": "It forgets its tasks."}  # noqa: RUF012


class BelievesOldLists(Toy):
    """A new agent keeps the tasks of the jobs that its servers list, and kills the others."""

    def __init__(self, folder):
        super().__init__(folder)
        self.server, self.listed = subprocess.Popen(["sleep", "1000"]), self.tasks

    def start(self):
        for job in set(self.children) - set(self.listed):
            self.children[job].kill()
        return subprocess.Popen(["sleep", "1000"]).pid

    def elsewhere(self):
        return [self.server.pid]

    def roll_back(self, job, placed):
        self.listed = [job] * placed

    def roll_forward(self):
        self.listed = self.tasks


class Idle(Toy):
    tolerance = 0.1

    def spawn(self, job): ...

    def status(self, job):
        return {"ClientStatus": "pending", "TaskStates": None}

    def ask(self, request, job, task):
        return False


class Hangs(Toy):
    step_limit, tolerance = 2, 1

    def run(self, job):
        while True:
            try:
                time.sleep(1)
            except Exception:
                continue


class Lags(Toy):
    step_limit, tolerance = 2, 1

    def status(self, job):
        return None


class Raises(Toy):
    def run(self, job):
        raise KeyError("no such \x1b[31mkey")


class AgentEnds(Toy):
    def start(self):
        return subprocess.Popen(["sleep", "0.2"]).pid


class CrashLoops(Toy):
    """It kills its task again and again, and starts the next at once."""

    def spawn(self, job):
        config = self.tasks[job]["Config"]
        loop = 'while :; do "$@" & sleep 0.2; kill -9 $!; wait; done'
        command = ["sh", "-c", loop, "sh", config["command"], *config["args"]]
        self.children[job] = subprocess.Popen(command)


class BadState(Toy):
    def status(self, job):
        return {"ClientStatus": "running", "TaskStates": {"web": {"State": "RUNNING"}}}


class BadTask(Toy):
    def status(self, job):
        return {"ClientStatus": "running", "TaskStates": {job: {"State": "running"}}}


class NoStatusKey(Toy):
    def status(self, job):
        return {"TaskStates": {}}


class TimesInSeconds(Toy):
    def status(self, job):
        events = [{"Type": "Started", "Time": int(time.time())}]
        return {
            "ClientStatus": "running",
            "TaskStates": {"web": {"State": "running", "Events": events}},
        }


class NoPid(Toy):
    def start(self):
        return None
