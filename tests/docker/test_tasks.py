"""Docker tasks on a real engine. Each test runs many side by side, since an engine is dear."""

import base64
import contextlib
import json
import socket
import subprocess
import sys
import urllib.request

import pytest

from allocward.properties.lab.engine import BUSYBOX_IMAGE
from allocward.properties.lab.nomad import wait_for
from support.docker import SERVES, DockerNode, container
from support.needs import ROOT, need_program
from support.supervised import SECOND, event_types, job, task, terminated, until

PASSWORD = "hunter2-secret"
HASHED = "$2b$04$TRZd1PACmJnbwqa2an1M8Okyx7O93sg1s.z9CvKnakS8ZIIG.sWd6"  # by bcrypt
SMALL = {"MemoryMB": 32}
HOG = "tail /dev/zero"


def inspected(engine, node, name):
    return engine.api("GET", f"/containers/main-{node.allocation(name, 'running')['ID']}/json")


def ending(node, name):
    [event] = terminated(node.ended(name))
    return event["ExitCode"], event["Details"]["oom_killed"]


@pytest.mark.slow
@pytest.mark.docker
def test_exits_output_and_signals(engine, docker_node):
    node = docker_node.start()
    base = engine.api("POST", "/containers/create", {"Image": BUSYBOX_IMAGE})["Id"]
    quits = {"image": "127.0.0.1:5000/quits:1"}
    engine.api("POST", "/commit", {"StopSignal": "SIGQUIT"}, container=base, repo=quits["image"])
    traps = f"trap 'exit 3' QUIT; trap 'exit 4' USR1; trap 'echo hup' HUP; {SERVES}"
    long_line = "head -c 40000 /dev/zero | tr '\\0' x; echo; "
    chatty = f"seq 60000; {long_line} echo é >&2; printf end; exit 7"
    rotated = {"MaxFiles": 2, "MaxFileSizeMB": 1}
    node.run("code", container(chatty))
    node.run("tty", container(f"{long_line} echo two >&2; printf end", config={"tty": True}))
    node.run("rotated", container("yes $(seq -s, 250) | head -n 3000 | cat -n", LogConfig=rotated))
    # A child goes first, since a busy engine may hear of an exit before it hears of its cause.
    node.run("oom", container(f"{HOG}; sleep 1; exec {HOG}", Resources=SMALL))
    node.run("child", container(f"{HOG}; sleep 1", Resources=SMALL))
    node.run("missing", container("", config={"command": "/nowhere"}))
    node.run("plain", container(traps))
    node.run("images", container(traps, config=quits))
    node.run("stated", container(traps, config=quits, KillSignal="SIGUSR1"))
    node.run("deaf", container("echo up; sleep 999", KillTimeout=SECOND))

    node.await_output("plain", "up")
    node.cli("alloc", "signal", "-s", "SIGHUP", node.allocation("plain")["ID"])
    node.await_output("plain", "hup")
    stops = {"plain": 0, "images": 3, "stated": 4, "deaf": 137}
    for name in stops:
        node.await_output(name, "up")
        node.stop(name)
    assert {name: ending(node, name) for name in stops} == {
        name: (code, "false") for name, code in stops.items()
    }

    assert ending(node, "code") == (7, "false")
    numbers = "".join(f"{number}\n" for number in range(1, 60001))
    assert node.logs(node.ended("code")) == f"{numbers}{'x' * 40000}\nend"
    assert node.output("code", "stderr") == "é\n"
    node.ended("tty")
    assert node.output("tty") == f"{'x' * 40000}\r\ntwo\r\nend"
    node.ended("rotated")
    files = sorted(node.directory("rotated").glob("alloc/logs/main.stdout.*"))
    assert [file.suffix for file in files] == [".1", ".2"]
    kept = [int(number) for number in node.output("rotated").split()[::2]]
    assert kept == list(range(kept[0], 3001))
    assert (ending(node, "oom"), ending(node, "child")) == ((137, "true"), (0, "false"))
    assert "Started" not in event_types(node.ended("missing"))
    assert "/nowhere" in node.messages("missing", "Driver Failure")[0]


@pytest.mark.slow
@pytest.mark.docker
def test_config_reaches_the_container(engine, docker_node, tmp_path):
    node = docker_node.start()
    config = {
        "entrypoint": ["sh", "-c"],
        "command": None,
        "args": [f"id -un; hostname; pwd; env; cat /in/a /bound/a /etc/resolv.conf; {SERVES}"],
        "hostname": "h-${NOMAD_ALLOC_INDEX}",
        "work_dir": "/secrets",
        "volumes": ["local:/in:ro"],
        "mount": [{"type": "bind", "source": "local", "target": "/bound"}],
        "mounts": [{"type": "tmpfs", "target": "/t", "tmpfs_options": {"size": 4096}}],
        "dns_servers": ["127.0.0.53"],
        "dns_search_domains": ["example.test"],
        "extra_hosts": ["db:127.0.0.9"],
        "labels": [{"mine": "yes"}],
        "port_map": [{"old": 81}],
        "cap_drop": ["mknod"],
        "ulimit": [{"nofile": "100:200"}],
        "sysctl": [{"net.core.somaxconn": 99}],
        "security_opt": ["no-new-privileges:true"],
        "memory_hard_limit": 64,
        "readonly_rootfs": True,
        "interactive": True,
        "runtime": "runc",
    }
    resources = {"CPU": 250, "MemoryMB": 32, "Networks": [{"DynamicPorts": [{"Label": "old"}]}]}
    files = [{"DestPath": "local/a", "EmbeddedTmpl": "rendered\n"}]
    fields = {"User": "nobody", "Env": {"A": "b"}, "Resources": resources, "Templates": files}
    node.run("all", container("", config=config, **fields))
    node.cli("job", "run", "-var", f"image={BUSYBOX_IMAGE}", ROOT / "examples/docker.nomad.hcl")
    # What a job file shows plainly is refused before it is placed.
    hidden = {"YES": "true", "CAP": "net_admin", "DIR": str(tmp_path)}
    refused = {
        "allow_privileged": {"privileged": "${YES}"},
        "allow_caps": {"cap_add": ["${CAP}"]},
        "enabled": {"volumes": ["${DIR}:/host"]},
        "check network block": {"ports": ["absent"]},
    }
    for number, wish in enumerate(refused.values()):
        node.run(f"refused{number}", container("true", config=wish, Env=hidden))
    linking = f"ln -s {tmp_path} /alloc/data/out; ! mv /alloc/logs /alloc/old"
    first = container(linking, "first", Lifecycle={"Hook": "prestart"})
    own_logs = {"volumes": ["../alloc/logs:/alloc/logs/:ro"]}
    node.run(
        "logs", container("! touch /alloc/logs/a && ! mv /alloc/logs /alloc/b", config=own_logs)
    )
    node.run("link", first, container("true", config={"volumes": ["../alloc/data/out:/host"]}))

    node.await_output("all", "up")
    lines = node.output("all").splitlines()
    assert lines[:3] == ["nobody", "h-0", "/secrets"] and lines.count("rendered") == 2
    assert {"A=b", "NOMAD_TASK_DIR=/local", "NOMAD_PORT_old=81", "search example.test"} < {*lines}
    assert not [line for line in lines if line.startswith("ALLOCWARD_DATA_DIR")]
    shown = inspected(engine, node, "all")
    expected = {
        "Memory": 64 << 20,
        "MemorySwap": 64 << 20,
        "MemoryReservation": 32 << 20,
        "CpuShares": 250,
        "SecurityOpt": ["no-new-privileges:true"],
        "CapDrop": ["MKNOD", "NET_RAW"],
        "Dns": ["127.0.0.53"],
        "ExtraHosts": ["db:127.0.0.9"],
        "Ulimits": [{"Name": "nofile", "Soft": 100, "Hard": 200}],
        "Sysctls": {"net.core.somaxconn": "99"},
        "ReadonlyRootfs": True,
    }
    assert {key: shown["HostConfig"][key] for key in expected} == expected
    assert set(shown["HostConfig"]["PortBindings"]) == {"81/tcp", "81/udp"}
    labels = shown["Config"]["Labels"]
    assert labels["mine"] == "yes"
    assert labels["com.hashicorp.nomad.alloc_id"] == node.allocation("all")["ID"]

    web = node.allocation("docker", "running")
    until(lambda: "response:200" in node.output("docker", "stderr", "server"), "its check")
    ports = engine.api("GET", f"/containers/server-{web['ID']}/json")["NetworkSettings"]["Ports"]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    page = direct.open("http://{HostIp}:{HostPort}/".format(**ports["8080/tcp"][0])).read()
    assert page == b"Hello from docker.web[0]\n"

    for number, said in enumerate(refused):
        node.ended(f"refused{number}")
        assert said in node.messages(f"refused{number}", "Driver Failure")[0]
    assert node.ended("logs")["ClientStatus"] == "complete"
    node.ended("link")
    assert 'the host path "../alloc/data/out"' in node.messages("link", "Driver Failure")[0]


@contextlib.contextmanager
def registry(folder):
    (folder / "passwords").write_text(f"me:{HASHED}\n")
    settings = {
        "version": "0.1",
        "storage": {"inmemory": {}},
        "http": {"addr": "127.0.0.1:5000"},
        "auth": {"htpasswd": {"realm": "test", "path": str(folder / "passwords")}},
    }
    (folder / "registry.yml").write_text(json.dumps(settings))
    command = [need_program("docker-registry"), "serve", folder / "registry.yml"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_for(lambda: socket.create_connection(("127.0.0.1", 5000)), "the registry").close()
            yield
        finally:
            server.kill()


@pytest.mark.slow
@pytest.mark.docker
def test_images(engine, docker_node, tmp_path):
    node, private = docker_node.start(), "127.0.0.1:5000/private:1"
    auth = {"username": "me", "password": PASSWORD}
    with registry(tmp_path), socket.create_server(("127.0.0.1", 5001)):
        silent = {"image": "127.0.0.1:5001/silent:1"}
        node.run("hung", container("true", config=silent | {"image_pull_timeout": "2s"}))
        node.run("stopped", container("true", config=silent))
        until(lambda: node.messages("stopped", "Driver") == ["Downloading image"])
        node.stop("stopped")
        assert "Driver Failure" not in event_types(node.allocation("stopped", "complete"))

        engine.add_image(private)
        token = base64.urlsafe_b64encode(json.dumps(auth).encode()).decode()
        assert b"error" not in engine.api("POST", f"/images/{private}/push", auth=token)
        engine.api("DELETE", f"/images/{private}")
        engine.add_image("127.0.0.1:5000/saved:1")
        (tmp_path / "image.tar").write_bytes(
            engine.api("GET", "/images/127.0.0.1:5000/saved:1/get")
        )
        engine.api("DELETE", "/images/127.0.0.1:5000/saved:1")
        engine.add_image("127.0.0.1:5000/unpinned")

        wrong = {"image": "127.0.0.1:5000/other:1", "auth": auth | {"username": "you"}}
        node.run("pulled", container("echo pulled", config={"image": private, "auth": [auth]}))
        node.run("wrong", container("true", config=wrong))
        node.run("forced", container("true", config={"force_pull": True}))
        node.run("latest", container("true", config={"image": "127.0.0.1:5000/unpinned"}))
        copy = f"mkdir -p ../main/local; cp {tmp_path}/image.tar ../main/local"
        first = task(copy, "first", Lifecycle={"Hook": "prestart"})
        saved = {"image": "127.0.0.1:5000/saved:1", "load": "image.tar"}
        node.run("loaded", first, container("echo loaded", config=saved))

        for name in ("pulled", "loaded"):
            node.allocation(name, "complete")
            assert node.output(name) == f"{name}\n"
        assert node.messages("pulled", "Driver") == ["Downloading image"]
        for name in ("wrong", "forced", "latest"):
            node.allocation(name, "failed")
            assert "Failed to pull" in node.messages(name, "Driver Failure")[0]
        assert "took more than 2s" in json.dumps(node.allocation("hung", "failed"))

    shown = [node.cli("status", "--json", name) for name in ("pulled", "wrong")]
    shown += [path.read_text() for path in (node.log, *node.data_dir.glob("events/*.log"))]
    assert not [text for text in shown if PASSWORD in text]


@pytest.mark.isolated
def test_a_node_without_an_engine_fails_the_task_and_says_why(tmp_path):
    endpoint = f"unix://{tmp_path}/absent.sock"
    with contextlib.closing(DockerNode(tmp_path, endpoint).start()) as node:
        once_more = {"RestartPolicy": {"Attempts": 1, "Delay": SECOND // 100, "Mode": "fail"}}
        node.submit(job("j", container("true"), kind="batch", group=once_more))
        node.allocation("j", "failed")
        first, second = node.messages("j", "Driver Failure")
    assert first == second and f"{endpoint} does not answer: No such file" in first


def test_the_supervisor_loads_no_docker_client():
    code = "import sys, allocward.impl.supervisor; sys.exit('aiohttp' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
