"""A template's `change_mode`, `change_signal` and `splay`, from a job file to the machine."""

import json

import pytest

from allocward.formats.group_spec import group_spec
from allocward.formats.job import Job
from allocward.impl.embedded.edits import REPLACEMENT, edits_of
from allocward.model.specs import ChangeRule
from support.embedded import Bench
from support.jobs import load_text

READS = 'data = "{{ nomadVar `a` }}"'
SCRIPT = 'change_mode = "script"\nchange_script {\ncommand = "x"\n}'


def loaded(folder, settings):
    task = 'driver = "raw_exec"\nconfig {\ncommand = "true"\n}'
    block = f'template {{\ndestination = "out"\n{settings}\n}}'
    return load_text(
        folder, f'job "j" {{\ntype = "batch"\ntask "t" {{\n{task}\n{block}\n}}\n}}'
    ).job


def rules(job):
    return group_spec(job, job.groups[0]).tasks[0].templates


@pytest.mark.parametrize(
    ("settings", "rule"),
    [
        (READS, ("restart", "", 5)),
        (f'{READS}\nchange_mode = "signal"\nsplay = "0s"', ("signal", "SIGHUP", 0)),
        (f'{READS}\nchange_mode = "signal"\nchange_signal = "sigusr1"', ("signal", "SIGUSR1", 5)),
        ('source = "in"\nchange_mode = "noop"\nchange_signal = "x"', ("noop", "", 5)),
        (f"{READS}\nonce = true\n{SCRIPT}", None),
        (f'data = "{{{{ 1 }}}}"\n{SCRIPT}', None),
        (f'data = "nomadVar"\n{SCRIPT}', ("noop", "", 5)),
    ],
)
def test_the_machine_gets_the_rule_of_each_template_that_may_follow_data(tmp_path, settings, rule):
    job = Job.from_json(loaded(tmp_path, settings).to_json())
    assert rules(job) == ((ChangeRule(*rule),) if rule else ())


def test_a_splay_that_the_servers_leave_out_is_zero():
    task = {"Name": "t", "Templates": [{"SourcePath": "in", "ChangeMode": "restart"}]}
    job = Job.from_servers({"ID": "j", "TaskGroups": [{"Name": "g", "Tasks": [task]}]})
    assert rules(job) == (ChangeRule("restart", "", 0),)


def test_a_job_that_was_stored_without_them_is_unchanged_by_its_own_file(tmp_path):
    job = loaded(tmp_path, 'source = "in"\nchange_mode = "signal"\nsplay = "1s"')
    stored = json.loads(job.to_json())
    for key in ("ChangeMode", "ChangeSignal", "Splay", "Once"):
        del stored["TaskGroups"][0]["Tasks"][0]["Templates"][0][key]
    old = Job.from_json(Job.from_json(json.dumps(stored)).to_json())
    bench = Bench(tmp_path, 1_798_230_323)
    try:
        bench.restart()
        bench.plane.submit(old)
        assert not bench.plane.submit(job).changed
    finally:
        bench.dispose()
    assert edits_of(old, job, "t") == []
    for before, settings in ((old, 'source = "other"'), (job, 'source = "in"')):
        assert [edit.takes for edit in edits_of(before, loaded(tmp_path, settings), "t")] == [
            REPLACEMENT
        ]
