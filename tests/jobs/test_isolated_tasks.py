"""What is prepared for a task that has a root of its own, and the `config` of `exec`."""

import os
import stat

import pytest

from allocward.formats import exec_config
from allocward.formats.job import Job, TaskBlock
from allocward.formats.node_offers import DEFAULT_CAPABILITIES, ExecOptions
from allocward.impl.prepare.environment import core_ranges
from allocward.impl.prepare.task import task_environment
from support.jobs import Placed, job_text, refusal


def prepared(folder, driver, *others, **fields):
    user = str(os.geteuid()) if driver == "exec" else "known-only-to-the-image"
    config = {"command": "true"} if driver == "exec" else {"image": "app"}
    task = {"Name": "t", "Driver": driver, "User": user, "Config": config, **fields}
    groups = [{"Name": "g", "Tasks": [task, *others]}]
    return Placed(folder, Job.model_validate({"ID": "j", "TaskGroups": groups})).prepare()


@pytest.mark.parametrize("driver", ["exec", "docker"])
def test_variables_name_the_paths_inside_and_files_land_on_the_host(tmp_path, driver):
    templates = [
        {"EmbeddedTmpl": 'DIR={{ env "NOMAD_TASK_DIR" }}', "DestPath": "${DATA}/first"},
        {"SourcePath": "${DATA}/first", "DestPath": "${NOMAD_SECRETS_DIR}/second", "Envvars": True},
    ]
    here = prepared(tmp_path, driver, Env={"DATA": "${NOMAD_ALLOC_DIR}/data"}, Templates=templates)
    assert (here.alloc_dir / "alloc/data/first").read_text() == "DIR=/local"
    assert (here.home / "secrets/second").read_text() == "DIR=/local"
    variables = task_environment(here.assignment, here.task, here.node, here.alloc_dir).variables
    names = ("DATA", "DIR", "NOMAD_SECRETS_DIR")
    assert [variables[name] for name in names] == ["/alloc/data", "/local", "/secrets"]
    assert ("PATH" in variables) == (driver == "exec")


def test_a_containers_directories_are_open_within_and_closed_to_the_hosts_users(tmp_path):
    def modes(here):
        paths = (here.alloc_dir, here.home, here.home / "local", here.home / "secrets")
        return [stat.S_IMODE(path.stat().st_mode) for path in paths]

    assert modes(prepared(tmp_path / "alone", "docker")) == [0o700, 0o755, 0o777, 0o777]
    beside = {"Name": "raw", "Driver": "raw_exec"}
    assert modes(prepared(tmp_path / "mixed", "docker", beside)) == [0o711, 0o700, 0o777, 0o777]


def test_cores_are_written_as_a_cpuset():
    assert [core_ranges(cores) for cores in ([], [3], [5, 0, 1, 2, 7, 8])] == ["", "3", "0-2,5,7-8"]


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ("", 'exec needs a "command"'),
        ('command = "x"\nimage = "y"', 'exec option "image"'),
        ('command = "x"\npid_mode = "shared"', '"pid_mode" must be "private" or "host"'),
        ('command = "x"\nipc_mode = true', '"ipc_mode" must be "private" or "host"'),
        ('command = "x"\ncap_add = "net_raw"', '"cap_add" must be a list'),
        ('command = "x"\ncap_drop = ["flying"]', "Linux lacks: flying"),
        ('command = "x"\nwork_dir = "local"', '"work_dir" must be an absolute path'),
    ],
)
def test_a_bad_config_is_refused_by_name(tmp_path, config, named):
    assert named in refusal(tmp_path, job_text(config=config).replace("raw_exec", "exec"))


@pytest.mark.parametrize(
    ("config", "allowed", "expected"),
    [
        ({}, {"all"}, DEFAULT_CAPABILITIES),
        ({}, {"CAP_KILL", "net_raw"}, {"kill"}),
        ({"cap_drop": ["Chown"]}, DEFAULT_CAPABILITIES, DEFAULT_CAPABILITIES - {"chown"}),
        ({"cap_drop": ["all"], "cap_add": ["kill"]}, DEFAULT_CAPABILITIES, {"kill"}),
    ],
)
def test_capabilities_are_worked_out_as_in_nomad(config, allowed, expected):
    task = TaskBlock.model_validate({"Driver": "exec", "Config": config})
    assert exec_config.capabilities(task, ExecOptions(frozenset(allowed)), str) == expected
