"""The agent and the engine die, and answers are lost. No task runs twice, and none is left."""

import pytest

from allocward.properties.lab.engine import PAUSE_IMAGE
from support.docker import SERVES, EngineProxy, container
from support.supervised import SECOND, event_types, terminated, until

pytestmark = [pytest.mark.slow, pytest.mark.docker]

COUNTS = """trap 'echo $i > /alloc/data/last; exit 0' TERM; i=0
while :; do i=$((i+1)); echo $i; echo $i >&2; sleep 0.05; done"""
WHEN_TOLD = "echo up; until [ -e /local/go ]; do sleep 0.1; done; echo bye; exit 5"
NOTES_ITS_RUN = "echo ran >> /alloc/data/runs; "
ONCE_MORE = {"RestartPolicy": {"Attempts": 1, "Delay": SECOND // 100, "Mode": "fail"}}


def container_of(engine, node, name):
    """None once it has been removed."""
    wanted = [f"/main-{node.allocation(name)['ID']}"]
    return next((each for each in engine.containers() if each["Names"] == wanted), None)


def codes(node, name):
    return [event["ExitCode"] for event in terminated(node.ended(name))]


def runs(node, name):
    return (node.directory(name) / "alloc/data/runs").read_text().count("ran")


def test_the_agent_is_killed(engine, docker_node):
    node = docker_node.start()
    node.run("counts", container(COUNTS))
    node.run("ends", container(WHEN_TOLD))
    node.run("again", container(SERVES))
    node.run("replaced", container(SERVES), group=ONCE_MORE)
    for name in ("ends", "again", "replaced"):
        node.await_output(name, "up")
    go = node.directory("ends") / "main/local/go"
    ends, again, ours = (container_of(engine, node, n) for n in ("ends", "again", "replaced"))

    node.crash()
    go.touch()
    engine.api("POST", f"/containers/{ends['Id']}/wait")
    engine.api("POST", f"/containers/{again['Id']}/restart")
    engine.api("DELETE", f"/containers/{ours['Id']}", force=1)
    alike = {"Image": PAUSE_IMAGE, "Labels": ours["Labels"] | {"allocward.run": "other"}}
    stranger = engine.api("POST", "/containers/create", alike, name=ours["Names"][0])["Id"]
    engine.api("POST", f"/containers/{stranger}/start")
    node.start()

    assert codes(node, "ends") == [5] and node.output("ends") == "up\nbye\n"
    node.allocation("again", "failed")
    until(lambda: node.output("replaced") == "up\nup\n", "a second run beside the stranger")
    for _ in range(2):
        node.crash()
        node.start()
        so_far = node.output("counts")
        until(lambda so_far=so_far: node.output("counts") != so_far)
    node.stop("counts")
    node.stop("replaced")
    assert event_types(node.ended("counts")).count("Started") == 1
    last = int((node.directory("counts") / "alloc/data/last").read_text())
    for stream in ("stdout", "stderr"):
        lines = node.output("counts", stream).split()
        assert lines == [str(i + 1) for i in range(len(lines))] and len(lines) >= last - 1

    node.ended("replaced")
    assert [(each["Id"], each["State"]) for each in engine.containers()] == [(stranger, "running")]
    engine.api("DELETE", f"/containers/{stranger}", force=1)


def test_the_engine_is_killed(engine, docker_node):
    node = docker_node.start()
    node.run("counts", container(COUNTS))
    node.run("ends", container(WHEN_TOLD))
    node.run("stopped", container(SERVES, KillTimeout=60 * SECOND))
    node.await_output("counts", "1")
    for name in ("ends", "stopped"):
        node.await_output(name, "up")

    engine.kill()
    for name in ("counts", "ends", "stopped"):
        until(lambda name=name: "waiting to learn" in str(node.messages(name, "Driver")))
    (node.directory("ends") / "main/local/go").touch()
    node.stop("stopped")
    node.crash()
    node.start()
    assert len(node.allocations("running")) == 3
    so_far = node.output("counts")
    engine.start()
    assert (codes(node, "ends"), codes(node, "stopped")) == ([5], [0])
    until(lambda: node.output("counts") != so_far)
    assert not terminated(node.allocation("counts", "running"))
    lines = [int(line) for line in node.output("counts").split()]
    assert lines == sorted(set(lines))

    engine.kill()
    engine.live_restore = False
    engine.start()
    assert len(codes(node, "counts")) == 1 and not engine.containers()


def test_answers_are_lost_and_requests_refused(engine, docker_node, tmp_path):
    node, proxy = docker_node, EngineProxy("/run/proxy.sock")
    node.env["DOCKER_HOST"] = proxy.endpoint
    node.start()

    proxy.spoil("/create", "lose")
    node.run("create", container(NOTES_ITS_RUN), group=ONCE_MORE)
    assert codes(node, "create") == [0] and runs(node, "create") == 1
    assert "does not answer" in node.messages("create", "Driver Failure")[0]
    assert not engine.containers()

    proxy.spoil("/start", "lose")
    proxy.spoil("DELETE", "lose")
    node.run("start", container(NOTES_ITS_RUN + "exit 6"))
    assert codes(node, "start") == [6] and runs(node, "start") == 1
    assert proxy.count("/start") == 2

    proxy.spoil("/start", "drop")
    proxy.spoil("/wait", "drop")
    proxy.spoil("/kill", "refuse", times=3)
    proxy.spoil("/kill", "drop")
    proxy.spoil("DELETE", "refuse", times=2)
    node.run("kill", container(NOTES_ITS_RUN + SERVES, KillTimeout=60 * SECOND))
    node.await_output("kill", "up")
    node.stop("kill")
    assert codes(node, "kill") == [0] and runs(node, "kill") == 1
    assert node.messages("kill", "Driver").count("cannot send SIGTERM: not now") == 1
    assert proxy.count("/kill") >= 5 and not engine.containers()


@pytest.mark.parametrize("mode", ["host", "bridge"])
def test_a_container_that_is_made_late_is_removed(engine, docker_node, tmp_path, mode):
    """In bridge mode it is the pause container."""
    node, proxy = docker_node, EngineProxy("/run/proxy.sock")
    node.env["DOCKER_HOST"] = proxy.endpoint
    config = tmp_path / "agent.hcl"
    config.write_text(f'plugin "docker" {{ config {{ infra_image = "{PAUSE_IMAGE}" }} }}')
    node.start("--config", config)
    proxy.spoil("/create", "delay", times=2)
    for name in ("first", "second"):
        node.run(name, container("true"), group={"Networks": [{"Mode": mode}]})
    for name in ("first", "second"):
        node.allocation(name, "failed")

    def looked_for():
        return len(list(node.data_dir.glob("late-containers/*")))

    proxy.deliver()
    until(lambda: not engine.containers() and looked_for() == 1)
    node.crash()
    proxy.deliver()
    assert [each["State"] for each in engine.containers()] == ["created"]
    node.start("--config", config)
    until(lambda: not engine.containers() and not looked_for())
