"""A job's versions on a lone node: history, inspect, revert, forced launches and purging."""

import json
import shutil

import pytest

from allocward.cli.job_diff import diff
from allocward.formats.errors import InputError
from allocward.formats.job import Job
from allocward.formats.jobfile import load_job
from allocward.impl.control import views
from allocward.impl.embedded.records import JobKey, JobVersion, Registration, job_key
from allocward.impl.embedded.registry import Registry
from allocward.model.slots import SLOT
from support.embedded import MIDNIGHT, Bench, bench, periodic, web
from support.needs import ROOT
from support.supervised import SECOND, job, pids, task, until

__all__ = ["bench"]

WEB, TICK = JobKey("default", "web"), JobKey("default", "tick")
FILES = sorted(
    [*ROOT.glob("tests/data/jobs/accepted/*.hcl"), *ROOT.glob("examples/*.hcl")],
)


def script_of(spec):
    return spec.groups[0].tasks[0].config["args"][1]


def test_the_last_six_versions_outlast_the_agent_with_their_times(bench):
    for number in range(8):
        bench.submit(web(script=str(number)))
        bench.submit(web(script=str(number)))
        bench.now += 1
    bench.restart()
    kept = bench.plane.history(WEB)
    assert [(n, script_of(v.job), v.submitted // SECOND - MIDNIGHT) for n, v in kept.items()] == [
        (n, str(n), n) for n in range(2, 8)
    ]
    with pytest.raises(InputError, match="no version 1; its history has 2, 3, 4, 5, 6, 7"):
        bench.do(bench.plane.revert, WEB, 1)
    bench.stop_job("web")
    bench.end(130)
    bench.collect()
    assert bench.store.records() == {}


def test_the_one_version_of_an_old_store_joins_the_history(tmp_path):
    shutil.copy(ROOT / "tests/data/store-v1/state.db", tmp_path)
    old = Bench(tmp_path)
    key, first = next((k, r) for k, r in old.plane.registry.jobs.items() if not r.job.parent_id)
    assert list(old.plane.history(key)) == [first.job.version]
    old.do(old.plane.submit, first.job.model_copy(update={"meta": {"new": "1"}}))
    old.restart()
    earlier, _ = old.plane.history(key).values()
    assert (earlier.job, earlier.submitted) == (first.job, first.submitted)
    old.dispose()


def test_a_revert_is_a_new_version_and_starts_a_stopped_job_again(bench):
    bench.submit(web(script="good"))
    bench.submit(web(script="bad"))
    bench.end(130)
    with pytest.raises(InputError, match="at version 1 already"):
        bench.do(bench.plane.revert, WEB, 1)
    assert bench.do(bench.plane.revert, WEB, 0).version == 2
    bench.end(130)
    bench.stop_job("web")
    bench.end(130)
    bench.do(bench.plane.revert, WEB, 2)
    assert [script_of(each.job) for each in bench.starts] == ["good", "bad", "good", "good"]


@pytest.mark.parametrize("crash", [False, True])
def test_a_purged_job_goes_only_once_all_its_allocations_have_ended(bench, crash):
    bench.submit(web(group={"Count": 2}))
    bench.do(bench.plane.stop_job, WEB, purge=True, settle=not crash)
    if crash:
        bench.restart()
    bench.stop_job("web")  # takes nothing back
    bench.end(130, bench.starts[0].id)
    assert WEB in bench.plane.registry.jobs and len(bench.agent.held) == 2
    with pytest.raises(InputError, match="is purged"):
        bench.plane.history(WEB)
    bench.end(130)
    assert (bench.agent.held, bench.store.records()) == ({}, {})


def test_a_job_that_is_run_during_its_purge_begins_anew_and_stays(bench):
    bench.submit(web(Meta={"a": "b"}))
    bench.submit(web())
    bench.do(bench.plane.stop_job, WEB, purge=True)
    assert bench.submit(web(script="new")).version == 0
    bench.end(130)
    bench.restart()
    assert [script_of(each.job) for each in bench.plane.history(WEB).values()] == ["new"]
    assert [script_of(bench.agent.held[key].assignment.job) for key in bench.running] == ["new"]


def test_a_forced_launch_leaves_the_schedule_alone_and_outlasts_its_parent(bench):
    bench.submit(periodic())
    bench.wait(3)
    bench.do(bench.plane.force_launch, TICK)
    with pytest.raises(InputError, match="in this second already"):
        bench.do(bench.plane.force_launch, TICK)
    bench.wait(7)
    bench.do(bench.plane.stop_job, TICK, purge=True)
    bench.restart()
    children = [f"tick/periodic-{MIDNIGHT + second}" for second in (3, 10)]
    assert sorted(key.id for key in bench.plane.registry.jobs) == children
    assert len(bench.running) == 2


@pytest.mark.parametrize(
    ("spec", "refusal"),
    [
        (web("tick"), "is not launched periodically$"),
        (periodic(Enabled=False), "is not enabled"),
        (periodic() | {"ParameterizedJob": {}}, "`job dispatch` launches it"),
    ],
)
def test_only_a_job_with_a_schedule_is_forced(bench, spec, refusal):
    bench.submit(spec)
    with pytest.raises(InputError, match=refusal):
        bench.do(bench.plane.force_launch, TICK)


def inspected(spec):
    registry = Registry(SLOT)
    registry.put_job(job_key(spec), Registration(spec, {}, 1))
    return views.version(registry, JobVersion(spec, 1))


def read_back(spec, folder):
    (folder / "job.json").write_text(json.dumps({"Job": inspected(spec)}))
    return load_job(folder / "job.json")


@pytest.mark.parametrize(
    "file", [*FILES, ROOT / "tests/data/copies/full.nomad.hcl"], ids=lambda file: file.name
)
def test_what_inspect_prints_is_read_back_as_the_same_job(file, tmp_path):
    stored = Job.from_json(load_job(file).job.to_json())
    again = read_back(stored, tmp_path)
    assert Job.from_json(again.job.to_json()) == stored
    assert not [note for note in again.notes if "unknown key" in note]


def test_a_dispatched_job_is_read_back_unchanged_too(bench, tmp_path):
    bench.submit(web(kind="batch", ParameterizedJob={}))
    bench.do(bench.plane.dispatch, WEB, {}, b"payload")
    again = read_back(bench.starts[0].job, tmp_path).job
    assert not bench.do(bench.plane.submit, again).changed


def test_a_diff_names_what_changed_and_keeps_text_and_passwords_off_the_terminal():
    def version(password, text, **fields):
        main = task("a", Templates=[{"DestPath": "f", "EmbeddedTmpl": text}], **fields)
        main["Config"]["auth"] = [{"password": password}]
        return inspected(Job.model_validate(job("web", main)))

    old = version("hunter2", "1\n2\n3\n4")
    new = version("hunter3", "1\n2\n3\n\x1b[2J", KillTimeout=90 * SECOND, Env={"Delay": "1"})
    assert diff(old, old) == []
    assert diff(old, new) == [
        '+/- Job: "web"',
        '  +/- Task Group: "g"',
        '    +/- Task: "main"',
        '      +/- KillTimeout: "5s" => "1m30s"',
        '      +/- Template: "f"',
        "        +/- EmbeddedTmpl:",
        "            @@ -3,2 +3,2 @@",
        "             3",
        "            -4",
        "            +\\x1b[2J",
        "      + Env",
        '        + Delay: "1"',
    ]


@pytest.mark.isolated
def test_from_the_command_line(node):
    for seconds in (3600, 3601):
        node.submit(job("web", task(f"exec sleep {seconds}")))
        running = until(lambda seconds=seconds: pids("sleep", str(seconds)))
    assert "is unchanged" in node.cli("job", "run", "-", input=node.cli("job", "inspect", "web"))
    assert pids("sleep", "3601") == running
    history = node.cli("job", "history", "-p", "web")
    assert 'args: ["-c", "exec sleep 3600"] => ["-c", "exec sleep 3601"]' in history
    assert "reverted to version 0, as version 2" in node.cli("job", "revert", "web", 0)
    until(lambda: pids("sleep", "3600"))
    assert "is not launched periodically" in node.cli("job", "periodic", "force", "web", status=2)
    node.cli("job", "stop", "-purge", "web")
    node.crash()
    node.start()
    until(lambda: not node.status()["jobs"])
    assert not pids("sleep", "3600") and not list((node.data_dir / "alloc").iterdir())
