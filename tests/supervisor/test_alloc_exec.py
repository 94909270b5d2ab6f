"""`alloc exec` on a lone node, with each driver."""

import contextlib
import os
import signal
from pathlib import Path

import pytest

from allocward.impl.control.client import conversation
from allocward.impl.host.exec_sessions import MAX_SESSIONS
from allocward.properties.lab import namespaces
from allocward.properties.lab.engine import BUSYBOX_IMAGE, LabEngine
from support.exec_sessions import SH, Caller, expect, sleeping, works_in_every_way
from support.needs import need, need_program
from support.networks import own_machine
from support.supervised import ALLOCWARD, PATIENCE, Node, event_types, job, until

__all__ = ["own_machine"]
pytestmark = [pytest.mark.isolated, pytest.mark.slow]


@pytest.fixture(autouse=True)
def busybox():
    need_program("busybox")


def sleeper(driver="raw_exec", name="main", **fields):
    config = {"command": SH[0], "args": [*SH[1:], "exec /bin/busybox sleep 7000"]}
    config |= {"image": BUSYBOX_IMAGE} if driver == "docker" else {}
    template = {"EmbeddedTmpl": "RENDERED=yes", "DestPath": "secrets/env", "Envvars": True}
    fields |= {"Env": {"STATED": "yes"}, "Templates": [template], "KillTimeout": 10**8}
    return {"Name": name, "Driver": driver, "Config": config, **fields}


def caller_in(node, *tasks, **group):
    node.submit(job("web", *tasks, group=group))
    [alloc] = node.wait_for("running")
    until(lambda: sleeping(7000))
    return Caller([ALLOCWARD, "alloc", "exec", alloc["ID"][:8]], node.env)


def ends_with_the_task(node, caller):
    with caller.started("trap '' HUP INT TERM; exec /bin/busybox sleep 7003") as process:
        until(lambda: sleeping(7003))
        node.cli("job", "stop", "web")
        assert process.wait(PATIENCE) == 137
    [alloc] = node.wait_for("complete")
    assert not sleeping(7003)
    assert [event_types(alloc).count(kind) for kind in ("Started", "Terminated")] == [1, 1]
    assert caller.run("true") == (2, b"", b"allocward: task 'main' is not running\n")


@pytest.mark.parametrize(
    ("driver", "mode"), [("raw_exec", "bridge"), ("exec", "bridge"), ("docker", "host")]
)
def test_a_command_runs_in_the_task_and_ends_with_it(own_machine, tmp_path, driver, mode):
    need(namespaces.is_real_root(), "root")
    with contextlib.ExitStack() as stack:
        node = Node(tmp_path, Path("/run/data"))  # where another user can pass through
        if driver == "docker":
            node.env["DOCKER_HOST"] = stack.enter_context(LabEngine(tmp_path / "engine")).endpoint
        stack.enter_context(contextlib.closing(node)).start()
        caller = caller_in(node, sleeper(driver, User="nobody"), Networks=[{"Mode": mode}])
        assert caller.output("echo $STATED $RENDERED >/dev/stdout; busybox id -u") == (
            "yes yes\n65534\n"
        )
        works_in_every_way(caller, *sleeping(7000), is_sized_late=driver == "docker")
        ends_with_the_task(node, caller)


@pytest.mark.parametrize("has_cgroups", [True, False])
def test_nothing_outlives_the_task_when_the_agent_is_killed(idle_node, has_cgroups):
    if not has_cgroups:
        namespaces.make_cgroups_read_only()
    node = idle_node.start()
    caller = caller_in(node, sleeper())
    [task_pid] = sleeping(7000)
    assert caller.output("/bin/busybox sleep 7004 & echo left") == "left\n"
    until(lambda: bool(sleeping(7004)) == has_cgroups, "only what a sweep would find to stay")
    with caller.started("trap '' HUP; exec /bin/busybox sleep 7005") as process:
        until(lambda: sleeping(7005))
        node.crash()
        assert process.wait(PATIENCE) == 3
        assert b"exit status is unknown" in process.stderr.read()
    until(lambda: not sleeping(7005), "the command to end with no agent")
    node.start()
    until(lambda: caller.run("true")[0] == 0, "a command in the adopted task")
    assert sleeping(7000) == [task_pid]
    ends_with_the_task(node, caller)
    assert not sleeping(7004)


def test_a_command_ends_with_its_task_while_the_agent_is_stopped(node):
    with caller_in(node, sleeper()).started("exec /bin/busybox sleep 7006") as process:
        until(lambda: sleeping(7006))
        node.process.send_signal(signal.SIGSTOP)
        try:
            os.kill(*sleeping(7000), signal.SIGKILL)
            until(lambda: not sleeping(7006))
        finally:
            node.process.send_signal(signal.SIGCONT)
        assert process.wait(PATIENCE) == 137


def test_flags_refusals_and_limits(node):
    caller = caller_in(node, sleeper(name="a"), sleeper(name="b"))
    until(lambda: len(sleeping(7000)) == 2)
    alloc = caller.words[-1]

    def run(*words, **options):
        return node.cli("alloc", "exec", *words, **{"input": "typed"} | options)

    assert "name one of the allocation's tasks: a, b" in run(alloc, "true", status=2)
    assert "has no task 'c'" in run("-task", "c", alloc, "true", status=2)
    assert "name a command" in run("-task", "a", alloc, status=2)
    assert "a terminal needs input" in run("-t", "-i=false", alloc, "true", status=2)
    assert "no job with an allocation matches 'db'" in run("-job", "db", "true", status=2)
    assert run("-job", "-task=b", "we", "--", "printenv", "NOMAD_TASK_NAME") == "b\n"
    assert run("-i", "-t=false", alloc, "-task", "a", "cat") == "typed"
    assert run("-i=false", "-task", "a", alloc, "cat") == ""
    assert "/dev/pts/" in run("-t", "-task", "a", alloc, "tty")
    assert "all ended" in run("-t", "-task", "a", alloc, *SH, "cat; cat; cat; echo all ended")
    assert "Permission denied" in run("-task", "a", alloc, "/etc/passwd", status=126)

    caller.words += ["-task", "a"]
    assert caller.run("printf", os.fsdecode(b"\xff"))[1] == b"\xff"
    with caller.at_terminal("echo ready; exec /bin/busybox sleep 7007") as (process, master):
        expect(master, b"ready")
        os.write(master, b"\r~.")
        assert process.wait(PATIENCE) == 130
    until(lambda: not sleeping(7007))

    request = {"alloc": alloc, "task": "a", "tty": False, "size": None}
    held = len(os.listdir(f"/proc/{node.process.pid}/fd"))
    with contextlib.ExitStack() as stack:
        for argv in [["yes"], *[["cat"]] * (MAX_SESSIONS - 1)]:  # Nobody reads the first.
            stack.enter_context(
                conversation(str(node.data_dir), "alloc_exec", request | {"argv": argv})
            )
        assert b"already runs 64 commands" in caller.run("true")[2]
        assert node.allocations("running")
    until(lambda: len(os.listdir(f"/proc/{node.process.pid}/fd")) <= held, "descriptors")
    children = Path(f"/proc/{node.process.pid}/task/{node.process.pid}/children")
    until(lambda: not children.read_text(), "the commands' parents to be reaped")
    assert caller.run("true")[0] == 0
