"""A job is its namespace and its ID."""

import json
import shutil
from types import SimpleNamespace

import pytest

from allocward.cli.main import main
from allocward.formats.errors import InputError
from allocward.impl.control.client import ask
from allocward.impl.control.commands import Commands
from allocward.impl.embedded.records import JobKey
from allocward.impl.plane import Site
from support.embedded import NODE, bench, periodic, static, web
from support.needs import ROOT
from support.supervised import job, pids, task, until

__all__ = ["bench"]

PROD, STAGING = (ROOT / f"tests/data/edits/ns-{name}.nomad.hcl" for name in ("prod", "staging"))


def wanted(bench):
    placed = [each for each in bench.starts if bench.plane.is_wanted(each.id)]
    return sorted(each.job.namespace for each in placed if each.id in bench.running)


def test_namesakes_are_run_changed_stopped_and_forgotten_apart(bench):
    bench.submit(web(Namespace="prod"))
    assert bench.submit(web(Namespace="staging")).version == 0
    bench.restart()
    assert wanted(bench) == ["prod", "staging"]
    assert bench.submit(web(script="b", Namespace="staging")).stopping == 1
    bench.stop_job("web", "staging")
    bench.end(130, bench.starts[1].id)
    bench.collect()
    bench.restart()
    assert wanted(bench) == ["prod"]
    assert list(bench.plane.registry.jobs) == [("prod", "web")]


def test_a_namesake_cannot_take_a_static_port(bench):
    bench.submit(web(group=static(8080), Namespace="prod"))
    with pytest.raises(InputError, match=r'allocation \w+ of job "web" in namespace "prod" has'):
        bench.submit(web(group=static(8080), Namespace="staging"))
    assert wanted(bench) == ["prod"]


def test_periodic_namesakes_launch_the_same_slot_and_do_not_overlap_each_other(bench):
    for namespace in ("prod", "staging"):
        bench.submit(periodic(ProhibitOverlap=True) | {"Namespace": namespace})
    bench.wait(10)
    assert wanted(bench) == ["prod", "staging"]
    bench.end(0, *(each.id for each in bench.starts if each.job.namespace == "prod"))
    bench.wait(10)
    assert [each.job.namespace for each in bench.starts[2:]] == ["prod"]


def test_a_dispatched_child_keeps_only_its_own_parent(bench):
    for namespace in ("prod", "staging"):
        bench.submit(web(kind="batch", ParameterizedJob={}, Namespace=namespace))
    child = bench.do(bench.plane.dispatch, JobKey("prod", "web"), {}, b"").job
    bench.stop_job("web", "prod")
    bench.stop_job("web", "staging")
    assert sorted(bench.plane.registry.jobs) == [("prod", "web"), ("prod", child)]


def test_status_tells_namesakes_apart_under_a_plane_that_keeps_no_jobs(bench):
    """As on a node that has joined a cluster."""
    for namespace in ("prod", "staging"):
        bench.submit(web(Namespace=namespace))
    site = Site(bench.agent, bench, NODE, bench.folder, bench.store, bench)
    commands = Commands(site, SimpleNamespace(is_wanted=lambda alloc_id: True))

    def shown(name, namespace):
        answer = bench.run_until_complete(commands.do_status(name, False, namespace))
        return [each["Namespace"] for each in answer["allocations"]]

    assert shown(None, None) == ["prod", "staging"]
    assert shown("we", "staging") == shown(None, "staging") == ["staging"]
    with pytest.raises(InputError, match='more than one namespace: "prod", "staging"'):
        shown("web", None)


@pytest.mark.parametrize(
    ("in_file", "flag", "variable", "outcome"),
    [
        (None, None, "", None),
        (None, None, "env", "env"),
        (None, "flag", "env", "flag"),
        (None, "", "env", "env"),
        ("file", "flag", "env", "file"),
        ("default", "flag", "", "default"),
        ("file", None, "*", "file"),
        (None, "*", "", InputError),
        (None, None, "*", InputError),
        ("*", None, "", InputError),
        (None, "a b", "", InputError),
    ],
)
def test_the_file_comes_before_the_flag_and_the_flag_before_the_variable(
    tmp_path, monkeypatch, capsys, in_file, flag, variable, outcome
):
    (file := tmp_path / "web.json").write_text(json.dumps({"Job": web(Namespace=in_file)}))
    monkeypatch.setenv("NOMAD_NAMESPACE", variable)
    flags = [] if flag is None else [f"-namespace={flag}"]
    status = main(["job", "validate", "-json", *flags, str(file)])
    out, err = capsys.readouterr()
    if outcome is InputError:
        assert (status, "namespace" in err) == (2, True)
    else:
        assert json.loads(out)["Job"]["Namespace"] == outcome


@pytest.mark.isolated
def test_commands_find_a_unique_name_and_refuse_an_ambiguous_one(node):
    node.cli("job", "run", PROD)
    [prod] = node.wait_for("running")
    assert "prod" in node.cli("status", "api")
    assert 'in namespace "staging"' in node.cli("job", "run", STAGING)
    node.wait_for("running", 2)
    before = until(lambda: len(found := pids(shutil.which("sleep"), "999")) == 2 and found)
    for words in (["job", "stop"], ["job", "dispatch"], ["status"], ["status", "-namespace=*"]):
        refusal = node.cli(*words, "api", status=2)
        assert all(word in refusal for word in ("prod", "staging", "-namespace"))
    assert "no job" in node.cli("job", "stop", "--namespace", "default", "api", status=2)
    for command in ("stop", "signal", "restart", "logs", "status"):
        refusal = node.cli("alloc", command, "-namespace", "staging", prod["ID"], status=2)
        assert 'in namespace "staging"' in refusal
    assert pids(shutil.which("sleep"), "999") == before
    node.env["NOMAD_NAMESPACE"] = "staging"
    shown = json.loads(node.cli("status", "-json"))
    assert [each["Namespace"] for each in shown["jobs"] + shown["allocations"]] == ["staging"] * 2
    assert "= prod" in node.cli("alloc", "status", "-namespace", "*", prod["ID"])
    assert json.loads(node.cli("job", "stop", "-json", "api"))["namespace"] == "staging"
    node.wait_for("complete")
    assert [each["ID"] for each in node.allocations("running")] == [prod["ID"]]
    node.cli("job", "stop", "-namespace", "prod", "api")


@pytest.mark.isolated
def test_run_follows_its_own_job_and_not_a_namesake(node):
    node.submit(job("web", task("exec sleep 3600"), Namespace="prod"))
    [pid] = until(lambda: pids("sleep", "3600"))
    node.crash()
    file = node.file(job("web", task("echo in $NOMAD_NAMESPACE"), kind="batch"))
    output = node.cli("run", "-namespace", "staging", file)
    assert "| in staging" in output
    assert "Also supervising 1 allocation" in output
    assert pids("sleep", "3600") == [pid]
    ask(str(node.start().data_dir), "job_stop", name="web", namespace="staging")
    node.cli("gc")
