"""Cron expressions mean what they mean in Nomad."""

import json
from datetime import datetime

import pytest

from allocward.formats.cron import next_launch
from allocward.formats.job_parts import Periodic
from support.jobs import JOBS, job_text, load_text


def launches(cron, start, count, zone="UTC"):
    found, moment = [], datetime.fromisoformat(start)
    while len(found) < count and (
        moment := next_launch(Periodic(spec=cron, time_zone=zone), moment)
    ):
        found.append(moment)
    return found


@pytest.mark.parametrize(
    ("cron", "days"),
    [
        ("0 0 * * 1/2", [3, 5, 7, 10]),
        ("0 0 * * MON-SUN", [1, 3, 4, 5, 6, 7, 8, 10]),
        ("0 0 * * 5-7", [1, 7, 8, 14]),
        ("0 0 * * 7", [2, 9]),
        ("0 0 * * 01", [2, 9]),
        ("0 0 * * FRI-MON,3", [5, 12]),
        ("0 0 * * friL,MON#2", [10, 28]),
        ("0 0 1W,15W,LW * *", [3, 14, 28]),
    ],
)
def test_the_days_of_a_month_that_starts_on_saturday(cron, days):
    assert [launch.day for launch in launches(cron, "2030-05-31T12:00Z", len(days))] == days


def test_generated_expressions_have_nomads_launches():
    for cron, zone, start, expected in json.loads((JOBS / "schedules.json").read_text())["rows"]:
        try:
            found = [launch.timestamp() for launch in launches(cron, start, 3, zone)]
        except ValueError:
            found = None
        assert found == expected, cron


@pytest.mark.parametrize(
    ("cron", "start", "times"),
    [
        ("*/30 * * * *", "2030-10-27T00:15Z", ["00:30", "01:00", "01:30", "02:00"]),
        ("*/30 2,3 * * *", "2030-03-30T23:00Z", ["01:00", "01:30", "00:00"]),
        ("15,45 2 * * *", "2030-03-30T23:00Z", ["01:00", "00:15"]),
        ("15,45 2 * * *", "2030-10-26T23:00Z", ["00:15", "00:45", "01:15"]),
    ],
)
def test_only_a_fixed_time_ignores_a_change_of_clocks(cron, start, times):
    found = launches(cron, start, len(times), "Europe/Berlin")
    assert [f"{launch:%H:%M}" for launch in found] == times


@pytest.mark.parametrize(
    ("cron", "note"),
    [
        ("0 0 31 4 *", "this time never comes"),
        ("0 0 30,31 feb ?", "this time never comes"),
        ("0 22-2,5 * * *", '"22-2" matches nothing'),
        ("0 0 * * MON-SUN", '"mon-sun" runs up to Saturday'),
        ("0 0 * * 05", '"05" is Sunday'),
        ("*/60 * * * *", 'Nomad would refuse "*/60"'),
        ("0 0 1 sept *", 'Nomad would refuse "sept"'),
        ("@daily backup", "fields after the seventh are ignored"),
    ],
)
def test_a_schedule_that_may_surprise_is_accepted_with_a_note(tmp_path, cron, note):
    text = job_text(job=f'type = "batch" periodic {{ cron = "{cron}" }}')
    (said,) = load_text(tmp_path, text).notes
    assert "j.hcl:3: cron " in said
    assert note in said


@pytest.mark.parametrize("settings", ['cron = "0 9 15W * 1-5"', 'cron = "x" enabled = false'])
def test_a_plain_or_disabled_schedule_has_no_note(tmp_path, settings):
    text = job_text(job=f'type = "batch" periodic {{ {settings} }}')
    assert load_text(tmp_path, text).notes == ()
