"""The benchmark still runs, at toy sizes, and reports truly. Nothing here asserts on speed."""

import os
import subprocess
import sys
from argparse import Namespace

import pytest
from bench import engines, report, trials

from support.isolation import need_namespaces
from support.needs import ROOT, need_program
from support.rig import need_driver

TOY = "-n 1 --tasks 2 4 --containers 2 --idle 0.1 --megabytes 0.1 0.2 --managers 3 --examples 2"
TOY += " --configuration group-check --several group-check"
TOY += " --dense 0.1 0.2"
SIZES = Namespace(
    tasks=(100, 1000),
    containers=20,
    megabytes=(100, 1000),
    dense=(10, 100),
    managers=8,
    configuration="service",
    several="all-roles",
)


def bench(words):
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    done = subprocess.run(
        [sys.executable, "-m", "bench", *words.split(), *TOY.split()],
        env=os.environ | {"PYTHONPATH": str(ROOT / "tests"), "PATH": path},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_every_target_gets_a_line():
    need_namespaces()
    output = bench("tasks replay search simulator --without nomad supervisord spin")
    verdicts = [line for line in output.splitlines() if ", wanted " in line]
    assert len(verdicts) == len(list(report.targets(SIZES)))
    assert "skipped 2 tasks start / Nomad" in output
    assert "Nomad is skipped: left out" in output


@pytest.mark.slow
def test_containers_are_measured_on_both():
    need_driver("docker")
    need_program("nomad")
    lines = bench("containers").splitlines()
    for title in ("submit to all running (ms)", "memory (MiB)", "memory of the engine (MiB)"):
        at = lines.index(f"2 containers: {title}")
        rows = [line.split() for line in lines[at + 1 : at + 3]]
        assert [row[0] for row in rows] == ["allocward", "Nomad"]
        assert all(float(row[1].replace(",", "")) > 0 for row in rows)


@pytest.mark.slow
def test_spin_searches_the_same_model(tmp_path):
    need_program("spin")
    need_program("gcc")
    ours, theirs = engines.two_phase(3, tmp_path), engines.spin(3, tmp_path)
    assert ours["states"] == theirs["states"] == 288
    assert ours["edges"] == theirs["edges"]


def test_targets_are_judged_by_medians():
    figures = {
        ("allocward", "few", "start"): [1, 1, 50],
        ("Nomad", "few", "start"): [20, 20, 1],
        ("allocward", "many", "start"): [11],
    }
    assert list(report.target_lines(figures, report.work_titles(SIZES), report.targets(SIZES))) == [
        "met     100 tasks start / Nomad: 0.05, wanted <= 0.1",
        "skipped 100 tasks start / supervisord: ?, wanted <= 1",
        "skipped 1,000 tasks start / supervisord: ?, wanted <= 0.8",
        "skipped 1,000 tasks start / s6: ?, wanted <= 1.2",
        "MISSED  1,000 tasks start / 100 tasks: 11, wanted <= 10",
    ]


def test_a_missing_peer_is_named():
    assert "`no-such-peer`" in trials.Trial("peer", "few", ("no-such-peer",), print).lacks()


def test_a_run_that_fails_yields_no_figures(capfd):
    assert trials.perform(trials.Trial("peer", "few", (), lambda _: {"start": 1})) == {"start": 1}
    assert trials.perform(trials.Trial("peer", "few", (), lambda _: {"start": 1 / 0})) is None
    assert "ZeroDivisionError" in capfd.readouterr().err
