"""From evidence to a run on real Nomad: by the rig, and by the report's own script."""

import re
import shutil
import subprocess

import pytest

from allocward import api
from allocward.properties.lab import namespaces
from allocward.properties.lab.program import nomad_release
from allocward.properties.worlds.outside.nomad_subject import NomadSubject
from allocward.traces.replay import replay_paths
from releases.kept import FINDINGS, REPORTS
from support.isolation import need_namespaces
from support.needs import ROOT, need, need_program
from support.pastes import RECORDINGS
from support.rig import need_driver
from support.scripts import run_script
from support.subjects import InstalledAgent

FIXED_IN = {23969: (1, 9), 5593: (1, 7), 10901: (99,), 24630: (1, 11)}
# What the script's output must show, for a maintainer to see the bug.
SHOWN = {
    23969: r"The stranger on PID \d+ was killed",
    5593: r'What still runs\n.*task\.sh task(?s:.*)is "dead"',
    10901: r"(?s)task \d+ ends\n.* task \d+ starts",
    24630: r"Killing .*\n.*Terminated +Exit Code: 0",
}
# Between them, these use every part of the script.
BY_SCRIPT = ("justified-stop.bridge", "no-phantom.exited-container", "no-phantom.missing-data")
pytestmark = pytest.mark.slow


@pytest.mark.nomad_subject
@pytest.mark.parametrize("number", FIXED_IN)
def test_a_thread_is_reproduced_on_the_releases_that_have_its_bug(number):
    need_namespaces()
    if nomad_release()[:2] not in [(1, 6), (1, 7), (1, 9), (1, 11)]:
        pytest.skip("it is not known which bugs this release of Nomad has")
    result = api.report(number).reproduce([f"nomad={shutil.which('nomad')}"])
    has_it = nomad_release() < FIXED_IN[number]
    assert result.outcome == ("reproduced" if has_it else "not reproduced"), result
    assert result.to_json()["runs"][1]["subject"].startswith("nomad 1.")


@pytest.mark.parametrize("number", SHOWN)
def test_the_reports_script_shows_the_bug_with_nomad_alone(number, tmp_path):
    need_namespaces()
    for program in ("nomad", "bash", "ip", "pgrep", "ps", "unshare"):
        need_program(program)
    need(namespaces.is_real_root(), "root")
    need(nomad_release()[:2] == (1, 6), "Nomad 1.6, which can run without cgroups")
    report = api.report(number).reproduce().report()
    for language, name in (("hcl", "job.nomad.hcl"), ("sh", "repro.sh")):
        (tmp_path / name).write_text(re.search(rf"(?s)```{language}\n(.*?)```", report)[1])
    command = ["bash", "repro.sh"]
    confined = namespaces.isolated(namespaces.with_read_only_cgroups(command))
    done = subprocess.run(confined, cwd=tmp_path, capture_output=True, text=True)
    assert re.search(SHOWN[number], done.stdout), done.stdout + done.stderr


@pytest.mark.nomad_subject
@pytest.mark.parametrize("name", BY_SCRIPT)
def test_a_findings_script_shows_it_and_replay_knows_what_that_leaves(name, tmp_path):
    kept = FINDINGS[name]
    need_driver("docker")
    (tmp_path / "client.log").write_text("the reader's own")
    output, evidence = run_script((REPORTS / f"{name}.md").read_text(), tmp_path)
    assert re.search(r"web \d+ starts(?s:.*)Client Status", output), output
    assert (tmp_path / "client.log").read_text() == "the reader's own"
    if nomad_release()[:2] == (1, 11):
        assert re.search(kept.shown, output), output
        found = {each.signature.slug: each for each in replay_paths([evidence]).findings}
        # Two of these scenarios leave a phantom, and only the client's log tells them apart.
        assert {found[slug].known_bugs[0].bug.url for slug in kept.replay} == {
            f"docs/findings/{name}.md"
        }


@pytest.mark.nomad_subject
def test_evidence_from_docker_is_reproduced_with_docker():
    need_driver("docker")
    result = api.reproduce(RECORDINGS / "docker-engine-restart-leaks", subjects=["nomad"])
    assert (result.outcome, result.invariant) == ("reproduced", "no-leak"), result


def test_the_script_does_nothing_without_a_network_of_its_own():
    """It is PID 1 here, as in a container that shares its host's network."""
    need_namespaces()
    report = api.report(24630).reproduce().report()
    script = re.search(r"(?s)```sh\n(.*?)```", report)[1]
    command = ["unshare", "--pid", "--fork", "bash", "-c", script, "repro.sh", "inside"]
    done = subprocess.run(namespaces.isolated(command), capture_output=True, text=True)
    assert (done.returncode, "under its own unshare" in done.stdout) == (2, True)


def test_each_subject_gets_a_row_and_a_reason():
    need_namespaces()
    evidence = ROOT / "tests/data/recordings/stale-pending-reruns-failed-alloc"
    result = api.reproduce(evidence, subjects=["allocward", InstalledAgent])
    model, on_the_rig, from_outside = result.to_json()["runs"]
    assert (model["outcome"], on_the_rig["outcome"]) == ("reproduced", "not reproduced")
    assert "(stale-read) could not happen" in from_outside["reason"]
    assert result.outcome == from_outside["outcome"] == "not testable"


@pytest.mark.nomad_subject
def test_a_step_waits_until_its_precondition_is_true(tmp_path):
    """The checker's own counterexample collects in the turn after the task has died."""
    need_namespaces()
    steps = api.Machine("gc-kills-dead").check().counterexample("no-ghost-events")
    result = api.Rig(NomadSubject, artifacts=tmp_path).play(steps)
    assert "no-ghost-events" not in result.untested
    assert ("no-ghost-events" in result.broken) == (nomad_release() < (1, 11))
