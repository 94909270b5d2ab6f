"""Replay against the labelled cases, the recordings of real Nomad and the five shipped reports."""

import json
import re
from importlib.resources import files

import pytest

from allocward.formats.errors import InputError
from allocward.properties.defects import DEFECTS
from allocward.traces.bug_threads import load_report, load_reports
from allocward.traces.replay import replay_paths
from support.pastes import CASES, RECORDINGS, labelled, outcome


def samples(*folders):
    return [
        pytest.param(folder / row["input"], row, id=row["input"])
        for folder in folders
        for row in labelled(folder)
    ]


def names(row, *columns):
    return {name for column in columns for name in row[column].split(",")} - {"-"}


def invariants(result, *levels):
    return {f.invariant for f in result.findings if f.level in (levels or (f.level,))}


@pytest.mark.parametrize(("path", "row"), samples(CASES, RECORDINGS))
def test_a_sample_gets_its_labels(path, row):
    result = replay_paths([path])
    assert result.observations
    assert invariants(result, "violated") >= names(row, "violated")
    assert invariants(result) >= names(row, "flagged")
    assert invariants(result) <= names(row, "violated", "flagged", "allowed")
    assert row["verdict"] in ("-", result.verdict)


@pytest.mark.parametrize(("path", "row"), samples(RECORDINGS))
def test_each_file_of_a_recording_stands_alone(path, row):
    proofs = row["why"].partition("Proof in the files:")[2].partition("hints only")[0]
    proofs = re.sub(r"\S+\.json against \S+\.json", "", proofs)  # Neither proves it alone.
    for file in path.iterdir():
        result = replay_paths([file])
        assert invariants(result) <= names(row, "violated", "flagged", "allowed"), file.name
        if f"{file.name} (" in proofs or f" {file.name};" in f"{proofs};":
            assert invariants(result) >= names(row, "violated", "flagged"), file.name


@pytest.mark.slow
def test_all_recordings_together_are_not_mixed_up():
    apart = [outcome(replay_paths([RECORDINGS / r["input"]]))[1] for r in labelled(RECORDINGS)]
    assert outcome(replay_paths([RECORDINGS]))[1] == set().union(*apart)


def test_a_debug_archive_is_read_in_place():
    result = replay_paths(RECORDINGS.glob("debug-bundle/*.tar.gz"))
    read = {one.file.rpartition("/")[2] for one in result.read if one.observations}
    assert read >= {"monitor.log", "eventstream.json", "allocations.json"}
    assert (result.verdict, result.versions) == ("holds", ["1.6.3"])


@pytest.mark.parametrize(("path", "row"), samples(CASES))
def test_a_finding_quotes_the_lines_that_it_names(path, row):
    lines = path.read_text().splitlines()
    findings = replay_paths([path]).findings
    assert bool(findings) == bool(names(row, "violated", "flagged"))
    for finding in findings:
        guilty = [cite for cite in finding.evidence if cite.guilty]
        assert guilty
        assert all(cite.quote in lines[cite.line - 1] for cite in guilty)
        assert row["source"].split()[0] in " ".join(
            m.bug.url for f in findings for m in f.known_bugs
        )


@pytest.mark.parametrize("report", load_reports(), ids=lambda report: report.number)
def test_a_report_is_confirmed_from_its_observations(report):
    assert report.evidence.count()
    assert report.is_confirmed_by(report.judge())
    assert all(DEFECTS[name].report == report.number for name in report.defects)


def test_the_reports_cover_every_defect_but_those_that_have_no_shipped_thread():
    covered = {name for report in load_reports() for name in report.defects}
    from_recordings = {"failed-reattach", "skipped-delay", "no-tombstone", "uncorrected-status"}
    assert (
        covered == set(DEFECTS) - {"engine-loss", "hung-pull", "template-signal"} - from_recordings
    )


def test_a_report_is_not_confirmed_by_another_verdict():
    assert not load_report(24630).is_confirmed_by(load_report(5395).judge())
    with pytest.raises(InputError, match="there are 5395, 5593"):
        load_report(1)


def test_reports_store_no_finding_and_no_address():
    for file in files("allocward.traces").joinpath("threads").iterdir():
        text = file.read_text()
        assert json.loads(text)["version"] == 1
        assert not re.search(r'"quote"|"findings"|\d+\.\d+\.\d+\.\d+|\.net\b', text)
