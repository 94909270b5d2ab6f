"""Reports also come from Windows and macOS, so the tools that judge them must run there."""

import subprocess
import sys

import pytest

from allocward.cli.main import OF_THE_SUPERVISOR
from support.needs import ROOT

RECORDINGS = ROOT / "tests/data/recordings"
SCENARIO = ROOT / "properties/scenarios/pid-reuse.json"


def elsewhere(code, folder):
    argv = [sys.executable, "-P", ROOT / "tests/support/elsewhere.py", code]
    return subprocess.run(argv, cwd=folder, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        (["spec"], 0, "## The task machine"),
        (["replay", RECORDINGS, "--html", "page.html"], 1, "VIOLATED"),
        (["check", "--scope", "small", "--jobs", "2", "--max-states", "1"], 3, "cut short"),
        (["simulate", "--defect", "pid-reuse", "--scenario", SCENARIO], 1, "no-foreign-kill"),
        (["reproduce", RECORDINGS / "executor-killed-no-restart-1-11"], 1, "lost-executor"),
        (["simulate", "--seed", "1", "--examples", "3"], 0, "steps"),
        (["explore", "--edges", "50", "--html", "page.html"], 0, "Wrote page.html"),
        (["job", "validate", ROOT / "examples/docker.nomad.hcl"], 0, "is valid"),
        (["watch", "--help"], 0, "NOMAD_ADDR"),
    ],
    ids=["spec", "replay", "check", "scenario", "reproduce", "simulate", "explore", "job", "watch"],
)
def test_a_command_runs_without_linux(tmp_path, words, status, said):
    code = f"from allocward.cli.main import main; raise SystemExit(main({list(map(str, words))}))"
    done = elsewhere(code, tmp_path)
    assert (done.returncode, said in done.stdout) == (status, True), done.stderr
    assert "Traceback" not in done.stderr


def test_what_needs_a_supervisor_says_that_it_needs_linux(tmp_path):
    commands = [f"{name} run x" for name in OF_THE_SUPERVISOR]
    commands += (
        f"simulate --{x}" for x in ("world=linux", "driver=exec", "real-time", "subject=a:B")
    )
    code = f"from allocward.cli.main import main; print(*(main(c.split()) for c in {commands}))"
    done = elsewhere(code, tmp_path)
    assert done.stdout.split() == ["2"] * len(commands), done.stderr
    assert done.stderr.count("needs Linux") == len(commands)


def test_the_api_runs_without_linux(tmp_path):
    code = """
from allocward import api
print(api.report(10901).verdict)
print(api.Machine().check(time_limit=0.01).verdict)
print(api.Machine().start("web").step("place").step("settle").step("oom_kill").timeline().svg[:4])
"""
    done = elsewhere(code, tmp_path)
    assert done.stdout.split() == ["violated", "inconclusive", "<svg"], done.stderr


@pytest.mark.parametrize("code", ["import fcntl", "import os; os.fork", "open('/proc/stat')"])
def test_what_needs_linux_does_fail_there(tmp_path, code):
    assert "Error" in elsewhere(code, tmp_path).stderr
