"""On a joined node, a task has the resources that the servers allocated."""

import json

import pytest

from allocward.formats.assignment import Assignment, NodeInfo
from allocward.formats.job import Job
from allocward.impl.cluster.description import joined
from allocward.impl.cluster.shapes import assignment_of
from allocward.impl.prepare.environment import environment_of
from support.needs import ROOT


def sent(asked, memory):
    alloc = json.loads((ROOT / "tests/data/recordings/batch-success/alloc.json").read_text())
    alloc["Job"]["TaskGroups"][0]["Tasks"][0]["Resources"] |= asked
    (own,) = alloc["AllocatedResources"]["Tasks"].values()
    own |= {"Cpu": {"CpuShares": 77}, "Memory": memory}
    return alloc


def limits(assignment, folder):
    node, task = joined(NodeInfo("id", "name"), folder), assignment.group.tasks[0]
    variables = environment_of(assignment, task, node, folder).variables
    told = (variables.get(f"NOMAD_{name}_LIMIT") for name in ("CPU", "MEMORY", "MEMORY_MAX"))
    return *told, task.resources.memory_limit_mb


BOTH = {"MemoryMB": 32, "MemoryMaxMB": 64}


@pytest.mark.parametrize(
    ("asked", "allocated", "expected"),
    [
        (BOTH, BOTH, ("77", "32", "64", 64)),
        (BOTH, {"MemoryMB": 32, "MemoryMaxMB": 0}, ("77", "32", None, 32)),
        (BOTH, {"MemoryMB": 48}, ("77", "48", None, 48)),
        ({"SecretsMB": 7}, {"MemoryMB": 39, "MemoryMaxMB": 7}, ("77", "39", None, 39)),
        ({"MemoryMB": 300, "MemoryMaxMB": 600}, {"MemoryMB": 300}, ("77", "300", None, 300)),
        ({"MemoryMB": 300, "MemoryMaxMB": 0}, {"MemoryMB": 300}, ("77", "300", None, None)),
    ],
)
def test_what_a_task_is_told_and_held_to(tmp_path, asked, allocated, expected):
    assignment = assignment_of(sent(asked, allocated), {})
    stored = Assignment.from_json(assignment.to_json(), Job.from_json(assignment.job.to_json()))
    assert limits(assignment, tmp_path) == limits(stored, tmp_path) == expected


def test_allocations_share_a_job_only_if_they_were_allocated_the_same(tmp_path):
    jobs = {}
    first, second, third = (
        assignment_of(sent(BOTH, allocated), jobs) for allocated in (BOTH, {"MemoryMB": 32}, BOTH)
    )
    assert [limits(each, tmp_path)[-1] for each in (first, second, third)] == [64, 32, 64]
    assert first.job is third.job
