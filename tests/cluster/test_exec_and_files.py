"""`nomad alloc exec` and `nomad alloc fs`, and the calls of Nomad's web page, on a joined node."""

import asyncio
import base64
import json
import subprocess
import urllib.error
import urllib.request

import aiohttp
import pytest

from allocward.properties.lab.namespaces import is_real_root
from allocward.properties.lab.nomad import PATIENCE, NomadAgent, wait_for
from support.cluster import Node, job, run, wait_allocations, wait_node
from support.exec_sessions import Caller, sleeping, works_in_every_way
from support.needs import need, need_program

pytestmark = [pytest.mark.nomad, pytest.mark.slow]

SLEEP = "exec /bin/busybox sleep 7000"


def token_with(nomad, *capabilities):
    name, listed = "-".join(capabilities), json.dumps(["read-job", "list-jobs", *capabilities])
    rules = f'namespace "default" {{ capabilities = {listed} }}'
    nomad.api(f"/v1/acl/policy/{name}", {"Name": name, "Rules": rules})
    return nomad.api("/v1/acl/token", {"Type": "client", "Policies": [name]})["SecretID"]


def started(nomad, name, script=SLEEP, driver="raw_exec"):
    text = job(name, script, task='kill_timeout = "100ms"').replace("raw_exec", driver)
    run(nomad, text.replace('"/bin/sh"', '"/bin/busybox"').replace('["-c"', '["sh", "-c"'))
    return wait_allocations(nomad, name, "running")[0]["ID"]


def caller_of(nomad, alloc, *capabilities):
    token = token_with(nomad, *capabilities)
    return Caller(["nomad", "alloc", "exec", alloc], nomad.environment() | {"NOMAD_TOKEN": token})


async def type_in_web_page(nomad, alloc):
    """It sends its token, its size and keys, and may leave without a word."""
    url = f"http://127.0.0.1:{nomad.http_port}/v1/client/allocation/{alloc}/exec"
    query = {"task": "main", "tty": "true", "ws_handshake": "true", "command": '["/bin/sh"]'}
    keys, shown = b"stty size; /bin/busybox sleep 7008\r", b""
    async with aiohttp.ClientSession() as http, http.ws_connect(url, params=query) as page:
        await page.send_json({"version": 1, "auth_token": nomad.token})
        await page.send_json({"tty_size": {"width": 88, "height": 22}})
        await page.send_json({})
        await page.send_json({"stdin": {"data": base64.b64encode(keys).decode()}})
        while b"22 88" not in shown or not sleeping(7008):
            frame = await page.receive_json()
            shown += base64.b64decode(frame.get("stdout", {}).get("data", ""))


def test_exec(tmp_path):
    need_program("busybox")
    need(is_real_root(), "root")
    with NomadAgent(tmp_path / "server", server=True, acl=True) as nomad:
        node = Node(tmp_path, "n", [nomad]).start()
        wait_node(nomad, node)
        alloc = started(nomad, "open")
        caller = caller_of(nomad, alloc, "alloc-exec", "alloc-node-exec")
        works_in_every_way(caller, *wait_for(lambda: sleeping(7000), "the task"))
        asyncio.run(asyncio.wait_for(type_in_web_page(nomad, alloc), PATIENCE))
        wait_for(lambda: not sleeping(7008), "the command to end with the page")

        code, _, errors = caller_of(nomad, alloc, "alloc-exec").run("true")
        assert code == 1 and b"alloc-node-exec" in errors
        isolated = started(nomad, "isolated", "exec /bin/busybox sleep 7009", "exec")
        assert caller_of(nomad, isolated, "alloc-exec").output("id -un") == "nobody\n"
        assert b"Permission denied" in caller_of(nomad, isolated, "read-fs").run("true")[2]

        with caller.started("exec /bin/busybox sleep 7003") as process:
            wait_for(lambda: sleeping(7003), "the command")
            nomad.cli("job", "stop", "-detach", "open")
            assert process.wait(PATIENCE) == 137
        # The node refuses, unless servers of a later release have heard of the end and do so first.
        refusal = caller.run("true")[2]
        assert b"is not running" in refusal or b"exec not possible" in refusal

        node.kill()
        (tmp_path / "client.hcl").write_text("client { disable_remote_exec = true }")
        node.flags += ["--config", str(tmp_path / "client.hcl")]
        node.start()
        caller = caller_of(nomad, isolated, "alloc-exec")
        wait_for(lambda: b"disable_remote_exec" in caller.run("true")[2], "the refusal")
        assert "Traceback" not in node.log.read_text()


def test_files(tmp_path):
    def fs(*words):
        done = nomad.cli("alloc", "fs", *words, check=False)
        return done.stdout + done.stderr

    def get(call, query):
        url = f"http://127.0.0.1:{nomad.http_port}/v1/client/fs/{call}/{alloc}?path={query}"
        request = urllib.request.Request(url, headers={"X-Nomad-Token": nomad.token})
        try:
            return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
        except urllib.error.HTTPError as error:
            return error

    need_program("busybox")
    with NomadAgent(tmp_path / "server", server=True, acl=True) as nomad:
        node = Node(tmp_path, "n", [nomad]).start()
        wait_node(nomad, node)
        script = "seq 200000 >local/n; echo hush >secrets/s; ln -s /etc local/out; mkfifo local/p"
        alloc = started(nomad, "web", f"{script}; {SLEEP}")
        wait_for(lambda: sleeping(7000), "the files")
        file = node.data_dir / "alloc" / alloc / "main/local/n"
        nomad.token = token_with(nomad, "read-fs")

        assert [line.split()[-1] for line in fs(alloc).splitlines()] == ["Name", "alloc/", "main/"]
        assert fs(alloc, "main/local/n") == file.read_text()
        assert fs("-tail", "-n", "2", "-job", "web", "main/local/n") == "199999\n200000\n"
        assert fs("-tail", "-c", "3", alloc, "main/local/n") == "00\n"
        assert f" {file.stat().st_size} " in fs("-stat", "-H", alloc, "main/local/n")
        assert "prohibited" in fs(alloc, "main/secrets/s")
        assert "escapes" in fs(alloc, "main/local/out/passwd")
        assert "it is a pipe" in fs(alloc, "main/local/p")

        listed = json.load(get("ls", "main/local"))
        assert [(e["Name"], e["FileMode"][0]) for e in listed] == [
            ("n", "-"),
            ("out", "L"),
            ("p", "p"),
        ]
        assert json.load(get("ls", "alloc/data")) == []
        assert json.load(get("stat", "main/local/n"))["ContentType"].startswith("text/plain")
        assert get("stat", "none").status == 404
        assert get("readat", "main/local/n&offset=2&limit=4").read() == b"2\n3\n"
        assert b"hush" not in get("cat", "main/secrets/s").read()
        with get("stream", "main/local/n&origin=end&offset=7") as stream:
            frames = filter(None, map(json.loads, stream))
            assert base64.b64decode(next(frames)["Data"]) == b"200000\n"
            file.write_text("anew\n")
            assert next(frames)["FileEvent"] == "file truncated"
            assert base64.b64decode(next(frames)["Data"]) == b"anew\n"
            command = ["nomad", "alloc", "fs", "-f", alloc, "main/local/n"]
            with subprocess.Popen(command, env=nomad.environment(), stdout=subprocess.PIPE) as tail:
                assert tail.stdout.readline() == b"anew\n"
                tail.kill()
            file.unlink()
            assert [frame["FileEvent"] for frame in frames] == ["file deleted"]
        assert "Traceback" not in node.log.read_text()
