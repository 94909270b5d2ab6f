"""Descriptors, processes and readers run out, and the agent goes on answering."""

import contextlib
import os
import resource
import select
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from allocward.impl.control.client import ask
from support.needs import need
from support.supervised import (
    ALLOCWARD,
    PATIENCE,
    SECOND,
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
TEMPLATE = {"DestPath": "local/x", "EmbeddedTmpl": "x"}
SIZES = [(128, 50), pytest.param(1024, 400, marks=pytest.mark.slow)]


def limit_descriptors(limit):
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))


def said(allocation):
    return " ".join(event["DisplayMessage"] for event in events(allocation))


@pytest.mark.parametrize("command", ["agent", "run"])
@pytest.mark.parametrize(("limit", "count"), SIZES)
def test_tasks_beyond_the_descriptor_limit_fail_with_the_cause(idle_node, command, limit, count):
    limit_descriptors(limit)
    node = idle_node
    main = task("echo up; exec sleep 3600", Templates=[TEMPLATE], Resources={"MemoryMB": 32})
    spec = job("many", main, group={"Count": count})
    if command == "run":
        node.launch("run", node.file(spec))
        node.await_socket()
    else:
        node.start("--max-finished", count).submit(spec)
    room = (limit * 3 // 4 - 32) // 3
    until(lambda: len(pids(*SLEEP)) == room and not node.allocations("pending"))
    failed = until(lambda: node.allocations("failed"))
    cause = f"too many open files: the agent's limit of {limit} allows {room} tasks"
    assert [each for each in failed if cause not in said(each)] == []
    running = node.wait_for("running", room)
    until(lambda: node.logs(running[-1]) == "up\n")
    os.kill(node.keeper(), signal.SIGKILL)  # The next one needs a pidfd for each task too.
    if command == "run":
        node.process.terminate()
        assert node.process.wait(PATIENCE) == 1
    else:
        node.cli("job", "stop", "many")
        node.wait_for("complete", room)
        lines = node.log.read_text().splitlines()
        assert sum("(many.g[" in line for line in lines) <= 30  # ten each of three kinds
        assert sum(len(line) for line in lines if "(many.g[" not in line) < 2000
    assert not pids(*SLEEP)


@pytest.mark.slow
def test_an_agent_with_a_lower_limit_readopts_and_stops_every_task(node):
    """The last jobs are beyond its share, and so get no descriptor at all."""
    node.submit(job("many", SLEEPER, group={"Count": 70}))
    node.wait_for("running", 70)
    node.submit(job("stopped", task("exec sleep 3601")))
    node.submit(job("killed", task("exec sleep 3602")))
    node.wait_for("running", 72)
    node.crash()
    limit_descriptors(128)
    node.start().cli("job", "stop", "stopped")
    assert terminated(node.wait_for("complete")[0])[0]["Signal"] == signal.SIGINT
    os.kill(*pids("sleep", "3602"), signal.SIGTERM)
    assert terminated(node.wait_for("failed")[0])[0]["Signal"] == signal.SIGTERM
    assert len(pids(*SLEEP)) == 70
    node.cli("job", "stop", "many")
    until(lambda: not node.allocations("running"))
    assert not pids(*SLEEP)


def test_checks_that_hang_leave_descriptors_for_commands(idle_node):
    with socket.create_server(("127.0.0.1", 0), backlog=1000) as deaf:
        limit_descriptors(128)
        node = idle_node.start()
        port = str(deaf.getsockname()[1])
        check = {
            "Type": "http",
            "PortLabel": port,
            "Interval": SECOND // 10,
            "Timeout": 90 * SECOND,
        }
        checks = [check | {"Name": str(n), "Path": f"/{n}"} for n in range(200)]
        service = {"Name": "s", "Provider": "nomad", "Checks": checks}
        node.submit(job("web", SLEEPER | {"Services": [service]}))
        until(lambda: len(os.listdir(f"/proc/{node.process.pid}/fd")) > 30)
        node.submit(job("once", task("sleep 0.3"), kind="batch"))
        node.wait_for("complete")
        assert len(os.listdir(f"/proc/{node.process.pid}/fd")) < 64


@contextlib.contextmanager
def no_more_processes(*members):
    """These stand in a pids cgroup that is full."""
    lines = Path("/proc/self/cgroup").read_text().split()
    own = [Path("/sys/fs/cgroup/pids" + line.split(":")[2]) for line in lines if ":pids:" in line]
    need(own and os.access(own[0], os.W_OK), "a writable v1 pids cgroup")
    full = own[0] / f"full-{os.urandom(6).hex()}"
    full.mkdir()
    try:
        for pid in members:
            (full / "cgroup.procs").write_text(str(pid))
        (full / "pids.max").write_text("1")
        yield
    finally:
        while left := (full / "cgroup.procs").read_text().split():
            (own[0] / "cgroup.procs").write_text(left[0])
        full.rmdir()


def test_without_threads_a_start_fails_and_is_tried_again_and_gc_works(node):
    node.submit(job("once", task("true"), kind="batch"))
    node.wait_for("complete")
    policy = {"RestartPolicy": {"Attempts": 10_000, "Delay": SECOND // 20}}
    with no_more_processes(node.process.pid):
        node.submit(job("web", SLEEPER | {"Templates": [TEMPLATE]}, group=policy))
        until(lambda: [each for each in node.allocations() if "new thread" in said(each)])
        assert "Collected 1" in node.cli("gc")
    node.wait_for("running")


def is_full(reader):
    with open(f"/proc/self/fd/{reader.fileno()}", "wb") as writer:
        return not select.select([], [writer], [], 0)[1]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_run_exits_on_a_signal_while_its_output_is_unread(idle_node, number):
    node = idle_node
    command = [ALLOCWARD, "run", node.file(job("chat", task("exec yes chat")))]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, env=node.env, **pipes) as process:
        until(lambda: is_full(process.stdout))
        os.kill(node.keeper(), signal.SIGKILL)  # so that it has a warning to write, too
        process.send_signal(number)
        assert process.wait(PATIENCE) == 0
    assert not pids("yes", "chat")


def test_an_agent_whose_log_is_unread_answers_and_exits(idle_node):
    node = idle_node
    reader, writer = os.pipe()
    os.write(writer, bytes(1 << 16))
    node.process = subprocess.Popen([ALLOCWARD, "agent"], stderr=writer, env=node.env)
    node.log.touch()
    node.await_socket()
    assert ask(str(node.data_dir), "gc")["collected"] == 0
    os.read(reader, 1 << 16)
    node.process.terminate()
    assert node.process.wait(PATIENCE) == 0
    assert b"agent stopped" in os.read(reader, 1 << 16)


def test_a_check_that_cannot_be_filled_in_does_not_end_the_agent(node):
    check = {"Type": "http", "PortLabel": "9", "Path": "${BIG}" * 3}
    check |= {"Interval": SECOND, "Timeout": SECOND}
    service = {"Name": "s", "Provider": "nomad", "Checks": [check]}
    node.submit(job("web", SLEEPER | {"Env": {"BIG": "x" * 60_000}, "Services": [service]}))
    node.wait_for("running")
    until(lambda: "gives more than" in node.log.read_text())
    node.cli("job", "stop", "web")
    node.wait_for("complete")
