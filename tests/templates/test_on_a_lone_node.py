"""Real tasks whose templates follow a lone node's variables and services."""

import subprocess
import sys

import pytest

from allocward.impl.control.client import ask
from allocward.properties.lab.namespaces import is_real_root
from support.docker import EngineProxy, container
from support.following import REPORTS, Followed, put, reporting, start, template, value_of
from support.needs import need
from support.supervised import SECOND, event_types, job, kill, pids, task, until

pytestmark = pytest.mark.isolated

SECRET = "hunter2"
KEPT = "Task hook message"
PORTS = '{{ range nomadService "app" }}{{ .Port }};{{ end }}'


def purge(node, path):
    ask(str(node.data_dir), "var_purge", namespace="default", path=path, check_index=None)


def test_a_task_waits_for_its_data_and_then_follows_it_by_its_mode(node):
    text = value_of("a")
    restarts = start(node, reporting("restarts", template(text)))
    signals = start(node, reporting("signals", template(text, "signal")))
    ignores = start(node, reporting("ignores", template(text, "noop")))
    once = start(node, reporting("once", template(text, Once=True)))
    in_env = template(f"FROM_ENV={text}", name="env", Envvars=True)
    env = start(node, reporting("env", template("="), in_env))
    both = start(node, reporting("both", template(text + value_of("b"))))
    stopped = start(node, reporting("stopped", template(value_of("never"))))
    a, b = (f"nomad.var.block({path}@default.global)" for path in "ab")
    assert until(lambda: restarts.messages("Template")) == [f"Missing: {a}"]
    until(lambda: both.messages("Template") and stopped.messages("Template"))
    assert restarts.allocation()["ClientStatus"] == "pending"

    put(node, "a", "1")
    for each in (restarts, signals, ignores, once):
        each.await_said("start 1")
    until(lambda: len(both.messages("Template")) > 1)
    assert both.messages("Template") == [f"Missing: {a}, {b}", f"Missing: {b}"]
    env.await_said("start =1")
    node.cli("job", "stop", "stopped")
    until(lambda: stopped.allocation()["ClientStatus"] == "complete")
    assert stopped.said() == []

    put(node, "a", "2")
    restarts.await_said("start 1", "start 2")  # It has no attempt to use.
    signals.await_said("start 1", "HUP 2")
    env.await_said("start =1", "start =2")
    until(lambda: ignores.read() == "2" and not signals.is_pending())
    assert (ignores.said(), once.said(), once.read()) == (["start 1"], ["start 1"], "1")
    assert restarts.messages("Restart Signaled") == [
        "Template with change_mode restart re-rendered"
    ]
    assert signals.messages("Signaling") == ["Template re-rendered"]


@pytest.mark.slow
def test_a_template_that_fails_keeps_its_file_and_shows_no_value(node):
    put(node, "a", "1")
    number = '{{ with nomadVar "a" }}{{ parseInt .v.Value }}{{ end }}'
    app = start(node, reporting("app", template(number, "signal")))
    app.await_said("start 1")
    put(node, "a", SECRET)
    [message] = until(lambda: app.messages(KEPT))
    assert message.startswith('template "local/out" keeps its old file: line 1: parseInt failed')

    late = start(node, reporting("late", template(number)))
    named = '{{ with nomadVar "a" }}{{ nomadVar .v.Value }}{{ end }}{{ nomadVar (print "x" 1) }}'
    chained = start(node, reporting("chained", template(named)))
    assert "parseInt failed" in until(lambda: late.messages("Task hook failed"))[0]
    [missing] = until(lambda: chained.messages("Template"))
    assert "a variable whose name is left out" in missing and "block(x1@" in missing

    purge(node, "a")
    until(lambda: any("Missing: nomad.var.block(a@" in each for each in app.messages(KEPT)))
    node.cli("alloc", "restart", app.id)
    app.await_said("start 1", "start 1")
    put(node, "a", "3")
    until(lambda: app.said()[-1] == "HUP 3")
    written = [node.log, *(node.data_dir / "events").iterdir(), *node.data_dir.glob("state.db*")]
    assert [path for path in written if SECRET.encode() in path.read_bytes()] == []


@pytest.mark.slow
def test_a_source_is_followed_even_if_it_is_its_own_destination(node):
    writes = f"echo '{value_of('a')}' > ../main/local/out"
    first = task(f"mkdir -p ../main/local; {writes}", "first", Lifecycle={"Hook": "prestart"})
    source = template("", "signal", SourcePath="local/out")
    scripted = source | {"ChangeMode": "script"}
    put(node, "a", "1")
    app = start(node, job("app", first, task(REPORTS, Templates=[source])))
    refused = start(node, job("refused", first, task(REPORTS, Templates=[scripted])))
    app.await_said("start 1")
    put(node, "a", "2")
    app.await_said("start 1", "HUP 2")
    assert 'change_mode = "script"' in until(lambda: refused.messages("Task hook failed"))[0]


def serving(count, **fields):
    service = {"Name": "app", "Provider": "nomad", "PortLabel": "http"}
    group = {"Count": count, "Networks": [{"DynamicPorts": [{"Label": "http"}]}]}
    return job("app", task("exec sleep 600", Services=[service], **fields), group=group)


def end_servers():
    for pid in pids("sleep", "600"):
        kill(pid)


@pytest.mark.slow
def test_services_come_and_go_and_a_crash_of_the_agent_changes_nothing(node, request):
    request.addfinalizer(end_servers)  # Nothing else cuts their shutdown_delay short.
    stamped = template(PORTS + '{{ timestamp "05.000000" }}', "signal", "stamped")
    proxy = start(node, reporting("proxy", template(PORTS, "signal"), stamped))
    proxy.await_said("start ")
    node.submit(serving(3, ShutdownDelay=3600 * SECOND))
    until(lambda: proxy.said()[-1].count(";") == 3)
    node.submit(serving(2, ShutdownDelay=3600 * SECOND))
    until(lambda: proxy.said()[-1].count(";") == 2 and not proxy.is_pending())
    assert len(node.allocations("running")) == 4  # The third is within its shutdown_delay.

    put(node, "a", "1")
    witness = start(node, reporting("witness", template(PORTS + value_of("a"), "noop")))
    before = until(witness.said) and (proxy.said(), proxy.read("stamped"))
    node.crash()
    node.start()
    put(node, "a", "changed")
    until(lambda: witness.read() == proxy.read() + "changed")
    put(node, "a", "again")
    until(lambda: witness.read().endswith("again"))
    assert (proxy.said(), proxy.read("stamped")) == before
    assert len(node.allocations("running")) == 5
    end_servers()
    until(lambda: proxy.said()[-1] == "HUP ")


STOPS = {
    "at once": {},
    "slowly": {"Config": task(REPORTS.replace("'exit 0'", "'sleep 0.5; exit 0'"))["Config"]},
    "after a shutdown_delay": {"ShutdownDelay": 500_000_000},
}


@pytest.mark.slow
@pytest.mark.parametrize("stops", STOPS)
def test_a_task_that_reads_its_own_service_restarts_only_once(node, stops):
    service = {"Name": "app", "Provider": "nomad", "PortLabel": "7"}
    probe = template(value_of("a"), "signal", "probe", ChangeSignal="SIGUSR1")
    put(node, "a", "1")
    app = start(node, reporting("app", template(PORTS), probe, Services=[service], **STOPS[stops]))
    app.await_said("start ", "start 7;")
    put(node, "a", "2")
    app.await_said("start ", "start 7;", "USR1 7;")


DYING_AGENT = """
import os, sys
from allocward.cli.main import main
from allocward.impl.drivers.raw_exec.run import ProcessRun
from allocward.impl.templates import files

part, name, when = sys.argv[1:]
owner = {"files": files, "run": ProcessRun, "record": files.TemplateFiles}[part]
real = getattr(owner, name)

def dying(*arguments, **named):
    if when == "after":
        real(*arguments, **named)
    os.kill(os.getpid(), 9)

setattr(owner, name, dying)
main(["agent"])
"""
STEPS = [
    ("files", "write_template", "before"),
    ("files", "write_template", "after"),
    ("record", "replace", "after"),
    ("run", "send_signal", "before"),
    ("run", "send_signal", "after"),
]


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["signal", "restart"])
def test_a_change_outlasts_a_crash_at_each_step_and_is_not_repeated_for_ever(node, mode):
    put(node, "a", "0")
    app = start(node, reporting("app", template(value_of("a"), mode)))
    app.await_said("start 0")
    word = "HUP" if mode == "signal" else "start"
    for number, step in enumerate(STEPS, 1):
        node.crash()
        command = [sys.executable, "-c", DYING_AGENT, *step]
        node.process = subprocess.Popen(command, env=node.env, stderr=subprocess.DEVNULL)
        node.await_socket()
        put(node, "a", str(number))
        assert node.process.wait(60) == -9
        node.start()
        until(lambda n=number: app.said()[-1] == f"{word} {n}" and not app.is_pending(), step)
    # Only a signal that left just before the crash can come twice.
    expected = ["start 0", *(f"{word} {n}" for n in range(1, len(STEPS) + 1))]
    assert app.said() in (expected, expected + expected[-1:] * (mode == "signal"))
    assert "Not Restarting" not in event_types(app.allocation())


@pytest.mark.slow
def test_a_crash_in_the_wait_for_data_loses_nothing(node):
    app = start(node, reporting("app", template(value_of("a"))))
    until(lambda: app.messages("Template"))
    node.crash()
    (node.data_dir / "variables.json").write_text("{")
    node.start()
    until(lambda: "variables.json is damaged" in app.messages("Template")[-1])
    assert "is damaged" in node.cli("var", "put", "a", "v=1", status=2)
    (node.data_dir / "variables.json").unlink()
    put(node, "a", "1")
    app.await_said("start 1")


@pytest.mark.slow
def test_a_file_that_cannot_be_replaced_is_tried_again(node):
    put(node, "a", "1")
    app = start(node, reporting("app", template(value_of("a"), "signal")))
    app.await_said("start 1")
    (blocker := app.directory / "main/local/.main.partial").mkdir()
    put(node, "a", "2")
    assert "keeps its old file: Is a directory" in until(lambda: app.messages(KEPT))[0]
    blocker.rmdir()
    app.await_said("start 1", "HUP 2")
    assert len(app.messages(KEPT)) == 1


@pytest.mark.slow
def test_an_exec_task_sees_each_new_file_even_over_the_hosts_paths(node):
    need(is_real_root(), "root")
    put(node, "a", "long")
    paths = ("local/out", "etc/app/out", "out")
    script = REPORTS.replace('"$NOMAD_TASK_DIR/out"', " ".join(f"/{path}" for path in paths))
    templates = [template(value_of("a") + ";", "signal", DestPath=path) for path in paths]
    app = start(node, job("app", task(script, Driver="exec", Templates=templates)))
    app.await_said("start long;long;long;")
    with (app.directory / "main/local/out").open() as replaced:
        put(node, "a", "2")
        app.await_said("start long;long;long;", "HUP 2;2;2;")
        assert replaced.read() == "long;"


@pytest.mark.slow
@pytest.mark.docker
def test_a_container_sees_the_new_file_though_the_engine_refuses_a_signal(docker_node, tmp_path):
    node, proxy = docker_node, EngineProxy(tmp_path / "proxy.sock")
    node.env["DOCKER_HOST"] = proxy.endpoint
    node.start()
    templates = [template(value_of("a"), "signal")]
    node.submit(job("app", container(REPORTS, Templates=templates)))
    app = Followed(node, "app")
    until(lambda: app.messages("Template"))
    put(node, "a", "1")
    app.await_said("start 1")
    proxy.spoil("/kill", "refuse")
    put(node, "a", "2")
    app.await_said("start 1", "HUP 2")
    until(lambda: not app.is_pending())
    assert proxy.count("/kill") == 2
