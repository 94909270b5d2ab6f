"""The hunt's paths can be taken, and a row counts only where Nomad was in the machine's state."""

import pytest

from allocward.properties.steps import Do
from hunt import paths as path_search
from hunt.jobs import jobs_for
from hunt.plan import Trial
from hunt.summary import summary
from hunt.trials import take


@pytest.fixture
def trials(monkeypatch):
    monkeypatch.setattr(path_search, "_MAX_STATES", 60)
    name, jobs = next(jobs_for("raw_exec"))
    found = [Trial("raw_exec", name, jobs, path) for path in path_search.paths.__wrapped__(jobs)]
    return {tuple(move.step.do for move in trial.path): trial for trial in reversed(found)}


def test_each_path_can_be_taken_in_the_simulator_and_breaks_nothing(trials):
    assert {Do.REBOOT, Do.FAIL_LAUNCH, Do.WAIT, Do.PURGE} <= {do for key in trials for do in key}
    for trial in trials.values():
        recording = trial.in_model()
        assert (recording.skipped, recording.violations) == ([], []), trial.path


@pytest.mark.slow
@pytest.mark.nomad_subject
def test_rows_count_only_until_nomad_parts_from_the_machine(trials, tmp_path):
    """The machine waits for the shutdown_delay before a restart, and Nomad does not."""
    trial = trials[Do.PLACE, Do.RESTART, Do.STOP]
    outcome = take(trial, tmp_path)
    placing, restarting, stopping = trial.rows()
    assert stopping - placing - restarting
    assert set(outcome.rows) == placing | restarting
    assert outcome.findings[0] == "kill-grace: T got SIGINT N s before its shutdown_delay ended"
    assert (tmp_path / trial.name / "scenario.json").exists()
    row = f"| raw_exec | 1 | 2 | {len(outcome.rows)} | 0 | 1 |"
    assert row in summary([outcome._replace(seconds=120)])
