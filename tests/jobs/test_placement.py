"""Constraints, the node's fingerprint, and cron schedules."""

import os
from datetime import datetime

import pytest

from allocward.formats import patterns
from allocward.formats.assignment import NodeInfo
from allocward.formats.constraints import distinct_limit, misfit
from allocward.formats.cron import next_launch
from allocward.formats.job_parts import Periodic
from allocward.impl import fingerprint
from support.jobs import NODE, job_text, load_text


def job_with(folder, settings, part="job"):
    return load_text(folder, job_text(**{part: f"constraint {{ {settings} }}"})).job


@pytest.mark.parametrize(
    ("have", "operator", "value", "fits"),
    [
        ("a", "=", "a", True),
        (None, "is", "a", False),
        (None, "!=", "a", True),
        ("a", "not", "a", False),
        ("10", ">", "9", True),
        ("1.5", "<=", "1.25", False),
        ("b", ">=", "ab", True),
        (None, "<", "1", False),
        ("web-12", "regexp", "[[:digit:]]+$", True),
        ("web", "regexp", "^e", False),
        ("a, b,c", "set_contains", "c,b", True),
        ("a", "set_contains_all", "a,b", False),
        ("a", "set_contains_any", "a,b", True),
        ("1.10.0", "version", ">= 1.9, < 2", True),
        ("1.3", "version", "~> 1.2", True),
        ("1.3.0", "version", "~> 1.2.0", False),
        ("2.0.0-beta", "version", ">= 1.0", False),
        ("2.0.0-beta", "semver", ">= 1.0.0", True),
        ("2.0.0-rc.10", "semver", "> 2.0.0-rc.9", True),
        ("none", "version", "> 1", False),
        ("", "is_set", "", True),
        ("a", "is_not_set", "", False),
        (None, "distinct_property", "", False),
        ("anvil", "=", "${node.unique.name}", True),
    ],
)
def test_operators(tmp_path, have, operator, value, fits):
    job = job_with(tmp_path, f'attribute = "${{meta.k}}" operator = "{operator}" value = "{value}"')
    node = NodeInfo("id", "anvil", meta={} if have is None else {"k": have})
    assert (misfit(job, job.groups[0], node) is None) == fits


@pytest.mark.parametrize("part", ["job", "group", "task"])
def test_a_misfit_names_its_constraint(tmp_path, part):
    job = job_with(tmp_path, 'attribute = node.unique.name value = "forge"', part)
    said = 'constraint "${node.unique.name} = forge" is not met: this node has "anvil"'
    assert misfit(job, job.groups[0], NODE) == said


@pytest.mark.parametrize(
    ("settings", "limit"),
    [
        ("distinct_hosts = true", 1),
        ("distinct_hosts = false", None),
        ("distinct_property = meta.rack value = 3", 3),
    ],
)
def test_distinct_constraints_limit_one_node(tmp_path, settings, limit):
    job = job_with(tmp_path, settings)
    assert distinct_limit(job, job.groups[0]) == limit


def test_a_pattern_that_backtracks_is_stopped(monkeypatch):
    monkeypatch.setattr(patterns, "MAX_SECONDS", 0.05)
    with pytest.raises(ValueError, match="took more than"):
        patterns.search("^(a|aa)+$", "a" * 99 + "b")


def test_the_fingerprint_describes_this_machine(tmp_path):
    attributes, resources = fingerprint.attributes(), fingerprint.resources(tmp_path)
    assert attributes["unique.hostname"] == os.uname().nodename
    assert "SIGTERM" in attributes["os.signals"].split(",")
    assert int(attributes["memory.totalbytes"]) >> 20 == resources.memory_mb
    assert resources.cpu_mhz > resources.cores > 0


@pytest.mark.isolated
def test_without_a_route_the_address_is_loopback():
    assert fingerprint.network() == fingerprint.HostNetwork("lo", "127.0.0.1", "127.0.0.1/32")


@pytest.mark.parametrize(
    ("cron", "zone", "after", "launch"),
    [
        ("17 */6 * * *", "Pacific/Auckland", "2030-01-01T00:00", "2030-01-01T05:17"),
        ("@daily", "UTC", "2030-01-01T00:00", "2030-01-02T00:00"),
        ("*/15 * * * * *", "UTC", "2030-01-01T00:00", "2030-01-01T00:15"),
        ("*/15 * * * * * *", "UTC", "2030-01-01T00:00:14.9", "2030-01-01T00:00:15"),
        ("0 0 1 1 ? 2040-2050/5", "UTC", "2040-06-01T00:00", "2045-01-01T00:00"),
        ("0 0 L february *", "UTC", "2031-03-01T00:00", "2032-02-29T00:00"),
        ("0 0 */20 * MON", "UTC", "2030-01-01T00:00", "2030-01-07T00:00"),
        ("0 0 * * * 2001", "UTC", "2030-01-01T00:00", None),
        ("0 0 31 2 *", "UTC", "2030-01-01T00:00", None),
        # The clocks skip 02:30 in March and repeat it in October: one launch each time.
        ("30 2 * * *", "Europe/Berlin", "2030-03-30T12:00", "2030-03-31T01:00"),
        ("30 2 * * *", "Europe/Berlin", "2030-10-27T00:30", "2030-10-28T01:30"),
        ("30 2 * * *", "Europe/Berlin", "2030-10-27T01:10", "2030-10-28T01:30"),
        ("*/30 * * * *", "Europe/Berlin", "2030-10-27T01:10", "2030-10-27T01:30"),
    ],
)
def test_the_next_launch(cron, zone, after, launch):
    found = next_launch(Periodic(spec=cron, time_zone=zone), datetime.fromisoformat(f"{after}Z"))
    assert found == (launch and datetime.fromisoformat(f"{launch}Z"))


def test_of_several_schedules_the_earliest_counts():
    start = datetime.fromisoformat("2030-01-01T00:00Z")
    assert next_launch(Periodic(specs=("@daily", "5 * * * *")), start) == start.replace(minute=5)
