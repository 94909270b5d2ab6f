"""The reports of docs/findings, and what replay makes of the evidence that their scripts left."""

import pytest

from allocward import api
from allocward.properties.reproduction import script
from allocward.traces.replay import replay_paths
from releases.findings import last_part
from releases.kept import FINDINGS, RECORDINGS, REPORTS

each_finding = pytest.mark.parametrize("kept", FINDINGS.values(), ids=FINDINGS)


@each_finding
def test_a_report_has_the_whole_script_of_its_scenario(kept):
    assert script.by_hand(kept.scenario, kept.task_driver) == []
    report = (REPORTS / f"{kept.name}.md").read_text()
    assert report.endswith(last_part(kept)), "run make findings"
    assert all(text in report for text in (kept.title, kept.expected, kept.observed, kept.near))


@each_finding
def test_replay_finds_it_and_names_its_report_first(kept):
    findings = replay_paths([RECORDINGS / kept.name]).findings
    firsts = {each.signature.slug: each.known_bugs[0].bug.url for each in findings}
    assert {slug: firsts.get(slug) for slug in kept.replay} == dict.fromkeys(
        kept.replay, f"docs/findings/{kept.name}.md"
    )
    assert firsts.keys() - {*kept.replay} <= {"false-exit"}  # which may come with any stop


def test_an_executor_that_the_agent_hung_up_on_is_not_said_to_have_been_killed():
    result = api.reproduce(RECORDINGS / "true-exit-status.adopted")
    assert (result.outcome, result.to_json()["explanations"]) == ("not testable", [])
