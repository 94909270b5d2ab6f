"""The commands, as a user types them."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from allocward.formats.errors import InputError
from allocward.impl.control.client import ask
from support.jobs import job_text
from support.needs import need
from support.supervised import (
    ALLOCWARD,
    SECOND,
    Node,
    event_types,
    events,
    job,
    pids,
    task,
    terminated,
    until,
)

pytestmark = pytest.mark.isolated

SLEEP = ("sleep", "3600")
SLEEPER = task("exec sleep 3600")


def test_with_no_agent_commands_say_how_to_start_one(tmp_path):
    node = Node(tmp_path)
    for words in (["status"], ["gc"], ["job", "stop", "x"], ["alloc", "logs", "x"]):
        assert f"allocward agent --data-dir {node.data_dir}" in node.cli(*words, status=2)
    assert not node.data_dir.exists()


def test_a_second_agent_is_refused_and_the_first_goes_on(node):
    assert "already running" in node.cli("agent", status=2)
    assert "allocward job run" in node.cli("run", node.file(job("web", SLEEPER)), status=2)
    assert node.cli("status") == "No jobs.\n"


def test_a_directory_of_the_embedded_plane_is_not_given_to_servers(node):
    node.crash()
    refusal = node.cli("agent", "--servers", "127.0.0.1:4647", status=2)
    assert "made for the embedded control plane" in refusal


def test_every_allocation_of_a_large_job_shows_at_once(node):
    data_dir, spec = (
        str(node.data_dir),
        job("many", task("true"), kind="batch", group={"Count": 90}),
    )
    placed = ask(data_dir, "job_run", job=json.dumps(spec))["placed"]
    shown = ask(data_dir, "status", name=None, whole=False)["allocations"]
    assert [allocation["ID"] for allocation in shown] == placed


def test_a_long_and_odd_path_works_with_no_tcp_listener(tmp_path):
    with contextlib.closing(Node(tmp_path, tmp_path / ("x" * 200) / "a b?c#d%41é")) as node:
        node.start().submit(job("once", task("echo hello"), kind="batch"))
        assert node.logs(node.wait_for("complete")[0]) == "hello\n"
        assert len(Path("/proc/net/tcp").read_text().splitlines()) == 1


def test_only_the_owner_and_root_reach_the_agent(tmp_path):
    need("4294967295" in Path("/proc/self/uid_map").read_text(), "other users, as root has")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        with contextlib.closing(Node(tmp_path, Path(folder) / "data")) as node:
            node.start()
            mine = [node.data_dir / name for name in ("agent.1.sock", "state.db", "state.db-wal")]
            assert [path.stat().st_mode & 0o777 for path in mine] == [0o600] * 3
            mine[0].chmod(0o666)  # Even if its mode is loosened.
            os.seteuid(65534)
            try:
                with pytest.raises(InputError, match="only its own user and root"):
                    node.status()
                connection = socket.socket(socket.AF_UNIX)
                connection.connect(str(mine[0]))
            finally:
                os.seteuid(0)
            assert connection.recv(1) == b""


def test_bad_requests_get_errors_and_hold_up_nobody(node):
    def send(line):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(address)
            connection.sendall(line + b"\n")
            return json.loads(connection.makefile().readline())["error"]

    address = f"/proc/self/fd/{os.open(node.data_dir, os.O_PATH)}/agent.1.sock"
    with socket.socket(socket.AF_UNIX) as silent:
        silent.connect(address)
        assert "not JSON" in send(b"\xff{")
        assert "not JSON" in send(b"[" * 100_000)
        assert "another version" in send(b'{"protocol": 2}')
        assert "no command" in send(b'{"command": "dance", "arguments": {}}')
        assert "bad status request" in send(b'{"command": "status", "arguments": {"name": 3}}')
        with pytest.raises(InputError, match="bad job_run request"):
            ask(str(node.data_dir), "job_run", job="{}")
        assert "no job or allocation" in node.cli("status", "\udcff", status=2)


def test_status_shows_jobs_allocations_and_events(node):
    node.submit(job("web", SLEEPER, group={"Count": 2}))
    node.submit(job("weekly", task("exit 3"), kind="batch"))
    [failed] = node.wait_for("failed")
    running = node.wait_for("running", 2)
    overview = node.cli("status")
    assert all(each["ID"][:8] in overview for each in (failed, *running))
    assert max(map(len, overview.splitlines())) <= 80
    assert json.loads(node.cli("status", "--json", "web"))["allocations"] == running
    assert (failed["JobID"], failed["DesiredStatus"]) == ("weekly", "run")
    detail = node.cli("status", failed["ID"][:12])
    assert 'Task "main" is "dead"' in detail
    assert "Exit Code: 3" in detail
    assert "more than one" in node.cli("status", "we", status=2)


def test_status_imports_nothing_heavy(node):
    code = "import sys; from allocward.cli.main import main; main(['status']); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code], env=node.env, text=True)
    assert "No jobs." in output
    heavy = {"asyncio", "allocward.formats.hcl", "pydantic", "rich", "sqlite3", "transitions"}
    assert not heavy & set(output.split())


def test_the_agent_judges_a_job_file_so_that_job_run_need_not_load_the_model(node, tmp_path):
    path = tmp_path / "j.hcl"
    path.write_text(job_text(job='region = "eu"', group="volume a {}"))
    notes = node.cli("job", "validate", path).splitlines()[:-1]
    code = f"from allocward.cli.main import main; main(['job', 'run', '{path}']); import sys"
    command = [sys.executable, "-c", f"{code}; print(*sys.modules)"]
    done = subprocess.run(command, env=node.env, text=True, capture_output=True, check=True)
    assert (len(notes), done.stderr.splitlines()) == (2, notes)
    assert "is registered" in done.stdout
    assert not {"asyncio", "lark", "pydantic", "rich"} & set(done.stdout.split())


@pytest.mark.parametrize("fault", ["count = -1", "cuont = 1", "cuont = 1\ncount = -1"])
def test_job_run_names_each_fault_as_validate_does_and_runs_nothing(node, tmp_path, fault):
    path = tmp_path / "j.hcl"
    path.write_text(job_text(group=fault))
    assert node.cli("job", "run", path, status=2) == node.cli("job", "validate", path, status=2)
    assert node.status()["jobs"] == []


def test_a_job_that_the_agent_refuses_still_gets_its_notes(node, tmp_path):
    path = tmp_path / "j.hcl"
    volume = 'volume a {\ntype = "host"\nsource = "b"\n}'
    path.write_text(job_text(job='region = "eu"', group=volume))
    note, refusal = node.cli("job", "run", path, status=2).splitlines()
    assert ("region has no effect" in note, "--host-volume" in refusal) == (True, True)


def test_logs_by_stream_task_and_tail_and_followed_to_the_end(node, tmp_path):
    go = tmp_path / "go"
    script = f"seq 20; echo oops >&2; until [ -e {go} ]; do sleep 0.02; done; printf last"
    node.submit(job("two", task(script), task("echo other", "side"), kind="batch"))
    [running] = node.wait_for("running")
    assert "main, side" in node.cli("alloc", "logs", running["ID"], status=2)
    assert "no task 'x'" in node.cli("alloc", "logs", running["ID"], "x", status=2)
    until(lambda: node.logs(running, "-task", "main", "-stderr") == "oops\n")
    assert node.logs(running, "-task", "main", "-tail", "-n", "2") == "19\n20\n"
    assert node.logs(running, "-task", "main", "-c", "3") == "20\n"
    command = [ALLOCWARD, "alloc", "logs", "-f", running["ID"], "-stdout", "main"]
    follower = subprocess.Popen(command, stdout=subprocess.PIPE, env=node.env, text=True)
    assert follower.stdout.readline() == "1\n"
    go.touch()
    assert follower.stdout.read().endswith("20\nlast")
    assert follower.wait() == 0


def test_signal_restart_and_stop_an_allocation(node, tmp_path):
    runs = tmp_path / "runs"
    main = task("trap 'echo hup' HUP; trap exit INT; echo up; while :; do sleep 0.02; done")
    setup = task(f"echo >> {runs}", "setup", Lifecycle={"Hook": "prestart"})
    node.submit(job("web", main, setup))

    def started(times):
        return until(lambda: event_types(node.allocations()[0]).count("Started") == times)

    [first] = node.wait_for("running")
    alloc = first["ID"][:8]
    until(lambda: node.logs(first, "-task", "main") == "up\n")
    node.cli("alloc", "signal", "-s", "hup", alloc, "main")
    until(lambda: node.logs(first, "-task", "main") == "up\nhup\n")
    assert "no signal 'NOPE'" in node.cli("alloc", "signal", "-s", "NOPE", alloc, status=2)
    assert "not running" in node.cli("alloc", "signal", alloc, "setup", status=2)
    node.cli("alloc", "restart", alloc)
    started(2)
    assert runs.read_text() == "\n"
    node.cli("alloc", "restart", "-all-tasks", alloc)
    started(3)
    assert runs.read_text() == "\n\n"
    node.cli("alloc", "stop", alloc)
    [old], [new] = node.wait_for("complete"), node.wait_for("running")
    assert (old["DesiredStatus"], new["PreviousAllocation"]) == ("stop", first["ID"])
    assert "finished" in node.cli("alloc", "restart", alloc, status=2)
    assert "finished" in node.cli("alloc", "stop", alloc, status=2)


def test_a_changed_job_is_stopped_then_replaced_and_an_unchanged_one_is_left(node):
    node.submit(job("web", SLEEPER))
    [pid] = until(lambda: pids(*SLEEP))
    node.crash()
    assert "unchanged" in node.start().submit(job("web", SLEEPER))
    assert pids(*SLEEP) == [pid]
    node.submit(job("web", task("exec sleep 3601")))
    [old], [new] = node.wait_for("complete"), node.wait_for("running")
    assert events(old)[-1]["Time"] <= events(new)[0]["Time"]
    assert (new["JobVersion"], pids(*SLEEP)) == (1, [])


def test_collection_is_immediate_and_adds_no_event(idle_node):
    node = idle_node.start("--max-finished", "3")
    node.submit(job("web", SLEEPER))
    slow_to_stop = task("true", ShutdownDelay=3600 * SECOND)
    node.submit(job("many", slow_to_stop, kind="batch", group={"Count": 5}))
    log = node.data_dir / "events" / "000001.log"
    until(lambda: log.read_text().count("alloc garbage collected") == 2)
    finished = node.wait_for("complete", 3)
    [web] = node.wait_for("running")
    task_events = log.read_text().count("Task event")
    assert "Collected 3" in node.cli("gc")
    assert os.listdir(node.data_dir / "alloc") == [web["ID"]]
    assert log.read_text().count("Task event") == task_events
    assert [each["ID"] for each in node.status()["jobs"]] == ["web"]
    [tombstone] = node.status(finished[0]["ID"][:8])["allocations"]
    assert (tombstone["ClientStatus"], events(tombstone)) == ("complete", events(finished[0])[-3:])
    assert "Collected" in node.cli("status", tombstone["ID"])
    assert "collected" in node.cli("alloc", "logs", tombstone["ID"], status=2)


def test_run_exits_by_the_jobs_fate_and_runs_a_finished_job_again(idle_node):
    good = idle_node.file(job("good", task(r"printf 'hello\033]0;x\007'"), kind="batch"))
    for _ in range(2):
        output = idle_node.cli("run", good)
        assert output.count(r"main | hello\x1b]0;x\x07") == output.count("Started") == 1
    restart = {"RestartPolicy": {"Attempts": 2, "Delay": 0, "Mode": "fail"}}
    bad = idle_node.file(job("bad", task("echo no >&2; exit 3"), group=restart))
    output = idle_node.cli("run", bad, status=1)
    assert output.count("Exit Code: 3") == output.count("main | no") == 3


@pytest.mark.slow
def test_run_says_when_it_waits_to_reschedule_and_fails_if_stopped_then(idle_node):
    file = idle_node.file(job("web", task("exit 3"), group={"ReschedulePolicy": {}}))
    process = idle_node.launch("run", file)
    until(lambda: "a new one takes its place in" in idle_node.log.read_text())
    process.terminate()
    assert process.wait(60) == 1


def test_run_re_adopts_after_kill_9_and_stops_a_deaf_task_on_ctrl_c(idle_node):
    node = idle_node
    file = node.file(job("deaf", task("trap '' INT; exec sleep 3600", KillTimeout=SECOND // 2)))
    node.launch("run", file)
    [pid] = until(lambda: pids(*SLEEP))
    node.crash()
    node.launch("run", file)
    until(lambda: "Re-adopting" in node.log.read_text())
    node.wait_for("running")
    assert pids(*SLEEP) == [pid]
    node.process.send_signal(signal.SIGINT)
    assert node.process.wait(60) == 0
    assert not pids(*SLEEP)
    [stopped] = node.start().allocations()
    assert terminated(stopped)[0]["Signal"] == signal.SIGKILL


@pytest.mark.slow
def test_run_stops_its_job_when_nobody_reads_its_output(idle_node):
    file = idle_node.file(job("chat", task("exec yes chat")))
    command = [ALLOCWARD, "run", file]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, env=idle_node.env)
    until(lambda: b"| chat" in process.stdout.readline())
    assert idle_node.wait_for("running")  # The agent answers while the pipe is full.
    process.stdout.close()
    assert process.wait(60) == 0
    assert not pids("yes", "chat")
