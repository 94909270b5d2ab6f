"""One life of N copies of `sleep` under one supervisor. Run it in namespaces of its own."""

import os
import signal
import statistics
import subprocess
import time

from allocward.impl.keeper.kernel import raise_descriptor_limit
from allocward.properties.lab.engine import LabEngine

from . import census

ENGINE = ("dockerd", "containerd", "containerd-shim")
SAMPLES = 5  # of the figures that take milliseconds; a life yields their median


def live(kind, count, idle_seconds, folder):
    """The figures of one life, by name."""
    raise_descriptor_limit()
    with kind(folder, count) as subject:
        os.sync()  # or a subject that syncs would pay for what the one before it wrote
        figures = {"start": _timed(subject, subject.submit, census.have_started(count))}
        time.sleep(idle_seconds / 2)
        own = census.pids() - _tasks(count) - {1, os.getpid(), *subject.uncounted}
        figures["idle"] = _idle_percent(own, idle_seconds)
        figures["memory"] = census.pss_mib(own)
        if subject.status:
            times = (_timed(subject, subject.status) for _ in range(SAMPLES))
            figures["status"] = statistics.median(times)
        victims = sorted(_tasks(count))[:: -(-count // SAMPLES)]
        figures["replace"] = statistics.median(map(_replacement, victims))
        running = _tasks(count)
        if subject.restart:
            figures["readopt"] = _readoption(subject)
            time.sleep(idle_seconds / 2)
            if _tasks(count) != running:
                raise RuntimeError(f"{subject.name} replaced tasks instead of re-adopting them")
        figures["stop"] = _timed(subject, subject.stop, census.have_ended(running))
    return figures


def live_in_containers(kind, count, idle_seconds, folder):
    """The start of a life on a new engine, whose share is counted apart."""
    with LabEngine(folder / "engine") as engine, kind(folder, count, engine) as subject:
        os.sync()
        figures = {"start": _timed(subject, subject.submit, census.have_started(count))}
        time.sleep(idle_seconds)
        others = census.pids() - _tasks(count) - {1, os.getpid(), *subject.uncounted}
        engines = {pid for pid in others if census.name_of(pid) in ENGINE}
        figures["memory"] = census.pss_mib(others - engines)
        figures["engine"] = census.pss_mib(engines)
    return figures


def _tasks(count):
    found = census.tasks()
    if len(found) != count:
        raise RuntimeError(f"{len(found)} tasks are running, not {count}")
    return found


def _timed(subject, command, outcome=None):
    """Seconds from before the command starts until its outcome, or else until it exits."""
    with (subject.folder / "command.log").open("w+") as log:
        began = time.perf_counter()
        process = subprocess.Popen(command, env=subject.environment, stdout=log, stderr=log)
        if outcome:
            census.until(lambda: process.poll() or outcome(), f"the outcome of {command}")
        else:
            process.wait()
        seconds = time.perf_counter() - began
        if process.wait():
            log.seek(0)
            raise RuntimeError(f"{command[0]} exited with {process.returncode}:\n{log.read()}")
    return seconds


def _idle_percent(own, seconds):
    began, before = time.perf_counter(), census.cpu_seconds(own)
    time.sleep(seconds)
    elapsed, after = time.perf_counter() - began, census.cpu_seconds(own)
    return 100 * sum(after[pid] - before[pid] for pid in after) / elapsed


def _replacement(victim):
    newest, began = census.newest_pid(), time.perf_counter()
    os.kill(victim, signal.SIGKILL)
    census.await_task_after(newest)
    seconds = time.perf_counter() - began
    time.sleep(0.2)  # for the supervisor to finish recording it
    return seconds


def _readoption(subject):
    subject.crash()
    subject.restart()
    began = time.perf_counter()
    census.until(subject.has_readopted, "every task to be re-adopted")
    return time.perf_counter() - began
