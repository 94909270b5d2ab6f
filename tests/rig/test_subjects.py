"""Supervisors that are watched from outside: real Nomad, and the installed `allocward agent`."""

import contextlib
import json
import subprocess
from importlib.resources import files

import pytest

from allocward.formats.errors import InputError
from allocward.formats.job import Job
from allocward.impl.control.client import ask
from allocward.properties.play import play
from allocward.properties.random.simulate import simulate
from allocward.properties.scenario import load_scenario
from allocward.properties.steps import ASKED_SIGNAL, Do
from allocward.properties.worlds.linux.world import on_linux
from allocward.properties.worlds.outside.nomad_subject import NomadSubject
from allocward.properties.worlds.outside.world import from_outside
from support.isolation import need_namespaces
from support.needs import need_program
from support.supervised import ALLOCWARD, Node

SCENARIOS = files("allocward.properties.worlds.outside") / "scenarios"
BROKEN_IN_NOMAD = ("no-foreign-kill", "no-leak", "no-ghost-events")


class InstalledAgent:
    """A whole subject: `allocward agent` as users run it, on the real clock."""

    def __init__(self, folder):
        self._node, self._ids = Node(folder), {}

    def start(self):
        return self._node.start().process.pid

    def elsewhere(self):
        return ()

    def run(self, job):
        self._ask("job_run", job=Job.model_validate(job).to_json())
        self._ids[job["ID"]] = self._node.status(job["ID"])["allocations"][0]["ID"]

    def ask(self, request, job, task):
        target = {"alloc": self._ids[job], "task": task}
        try:
            if request is Do.STOP:
                self._ask("job_stop", name=job)
            elif request is Do.COLLECT:
                self._ask("gc")
            elif request is Do.SIGNAL:
                self._ask("alloc_signal", name=ASKED_SIGNAL, **target)
            else:
                self._ask("alloc_restart", all_tasks=request is Do.RESTART_ALL, **target)
        except InputError:
            return False
        return True

    def status(self, job):
        return self._node.status(self._ids[job])["allocations"][0]

    def _ask(self, command, **arguments):
        ask(str(self._node.data_dir), command, **arguments)


@pytest.fixture(autouse=True)
def _namespaces():
    need_namespaces()


@pytest.fixture
def nomad():
    need_program("nomad")


def kept(invariant):
    return SCENARIOS / f"nomad.{invariant}.json"


@pytest.mark.slow
@pytest.mark.parametrize("invariant", BROKEN_IN_NOMAD)
def test_a_kept_scenario_still_breaks_nomad(invariant, nomad):
    command = [ALLOCWARD, "simulate", "--subject", "nomad", "--scenario", kept(invariant), "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    assert [each["invariant"] for each in json.loads(done.stdout)["violations"]] == [invariant]


@pytest.mark.parametrize("invariant", BROKEN_IN_NOMAD)
def test_a_kept_scenario_reaches_its_hazard_and_holds_on_allocward(invariant):
    result = play(load_scenario(kept(invariant)), on_linux())
    assert result.violations == []
    assert all(step_result.taken for step_result in result.step_results)
    assert result.hazards["justified-stop" if invariant == "no-leak" else invariant]


@pytest.mark.slow
@pytest.mark.parametrize("invariant", BROKEN_IN_NOMAD)
def test_a_kept_scenario_holds_on_the_installed_agent(invariant):
    result = play(load_scenario(kept(invariant)), from_outside(InstalledAgent))
    assert result.violations == []
    assert all(step_result.taken for step_result in result.step_results)


class Found(BaseException):
    pass


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_the_rules_find_nomads_bugs_by_themselves(nomad):
    found = set()

    def stop_once_found(campaign):
        found.update(campaign.failures)
        print(campaign.runs, sorted(found))
        if found >= set(BROKEN_IN_NOMAD):
            raise Found

    with contextlib.suppress(Found):
        world = from_outside(NomadSubject)
        simulate(
            world,
            seed=1,
            examples=60,
            steps=20,
            shrink_runs=0,
            each_new=True,
            on_run=stop_once_found,
        )
    # A lost executor leaves its task running, so the restart is a second copy.
    assert found - {"single-instance"} == set(BROKEN_IN_NOMAD)
