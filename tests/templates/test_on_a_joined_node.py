"""Templates that read real servers, under ACLs."""

import asyncio
import subprocess
from types import SimpleNamespace

import pytest

from allocward.formats.templates.queries import DataQuery
from allocward.impl.cluster.servers import CallRefused
from allocward.impl.cluster.template_data import ServersData
from allocward.impl.templates.data import TaskReader
from allocward.properties.lab.nomad import NomadAgent, wait_for
from support.cluster import ALLOCWARD, Node, allocations, wait_allocations, wait_node
from support.following import reporting, template, text_of, value_of
from support.host_bench import TASK, held_for
from support.supervised import job, task

EVERYTHING = (
    '{{ range nomadService "app" }}{{ .Name }}:{{ .Port }}{{ .Tags }}{{ end }} '
    "{{ range nomadServices }}{{ .Name }}{{ end }} "
    '{{ nomadVarList "nomad" }} {{ nomadVarExists "nomad/jobs" }} '
)
SMALL = {"CPU": 5, "MemoryMB": 64}


@pytest.mark.slow
@pytest.mark.nomad
def test_a_task_reads_what_its_identity_may_and_outlasts_the_servers(tmp_path):
    with NomadAgent(tmp_path / "server", server=True, acl=True) as nomad:
        node = Node(tmp_path, "ward", [nomad]).start()
        wait_node(nomad, node)

        def put(path, value):
            nomad.api(f"/v1/var/{path}", {"Items": {"v": value}})

        def run(spec):
            nomad.api("/v1/jobs", {"Job": spec})
            return wait_for(lambda: allocations(nomad, spec["ID"]), "an allocation")[0]["ID"]

        def said(alloc_id):
            return text_of(node.data_dir / "alloc" / alloc_id / "main/local/said").splitlines()

        def await_last(alloc_id, line):
            wait_for(lambda: said(alloc_id)[-1:] == [line], f"{line!r}, after {said(alloc_id)}")

        def messages(alloc_id):
            states = nomad.api(f"/v1/allocation/{alloc_id}").get("TaskStates") or {}
            return [each["DisplayMessage"] for each in states.get("main", {}).get("Events", ())]

        own = value_of("nomad/jobs/web")
        web = run(reporting("web", template(EVERYTHING + own, "signal"), Resources=SMALL))
        missing = "Missing: nomad.var.block(nomad/jobs/web@default.global)"
        wait_for(lambda: missing in messages(web), "the task to say what it waits for")
        put("nomad/jobs/web", "hunter2")
        put("nomad/jobs/other", "not for web")
        await_last(web, "start   [nomad/jobs/web] false hunter2")

        # The same query as one that is being answered, by a task that has no right to it.
        other = run(reporting("other", template(own), Resources=SMALL))
        refused = f"{missing} (the servers refuse: Permission denied)"
        wait_for(lambda: refused in messages(other), "the refusal")
        rules = 'namespace "default" { variables { path "*" { capabilities = ["read"] } } }'
        nomad.cli(
            "acl", "policy", "apply", "-namespace=default", "-job=other", "p", "-", stdin=rules
        )
        await_last(other, "start hunter2")

        service = {"Name": "app", "Provider": "nomad", "PortLabel": "http", "Tags": ["a"]}
        network = {"ReservedPorts": [{"Label": "http", "Value": 8080}]}
        server = task("exec sleep 600", Services=[service], Resources=SMALL)
        run(job("app", server, group={"Networks": [network]}))
        whole = "app:8080[a] app [nomad/jobs/web] false"
        await_last(web, f"HUP {whole} hunter2")
        wait_allocations(nomad, "app", "running")

        # With no servers and a new agent, a restart still has its file, and nothing else happens.
        before = said(web)
        nomad.kill()
        node.kill()
        node.start()
        wait_for(lambda: node_command(node, "alloc", "restart", other), "the restart")
        wait_for(lambda: said(other) == ["start hunter2"] * 2, "a start without servers")
        nomad.start()
        nomad.wait_ready()
        put("nomad/jobs/web", "2")
        await_last(web, f"HUP {whole} 2")
        await_last(other, "start 2")
        assert [line for line in said(web)[len(before) :] if line != before[-1]] == [
            f"HUP {whole} 2"
        ]

        nomad.cli("job", "stop", "-detach", "app")
        await_last(web, "HUP   [nomad/jobs/web] false 2")
        after = task("true", "post", Lifecycle={"Hook": "poststop"}, Templates=[template(own)])
        run(job("ends", task("true", Resources=SMALL), after, kind="batch"))
        [ended] = wait_allocations(nomad, "ends", "failed")
        assert refused in [each["DisplayMessage"] for each in ended["TaskStates"]["post"]["Events"]]
        assert "use `nomad var`" in node_command(node, "var", "list", status=2)
        assert "hunter2" not in node.log.read_text()
        assert "Traceback" not in node.log.read_text()


def node_command(node, *words, status=0):
    """What it printed, if it ended so."""
    command = [*ALLOCWARD, *words, "--data-dir", node.data_dir]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return done.returncode == status and done.stdout + done.stderr


class OneAnswer:
    """Servers that answer each query once and then block, and refuse the token `ended`."""

    cluster = SimpleNamespace(region="global")

    def __init__(self):
        self.answered = []

    async def call(self, method, timeout, **sent):
        if sent["AuthToken"] == "ended":
            raise CallRefused("Permission denied")
        if sent["MinQueryIndex"]:
            await asyncio.Event().wait()
        self.answered.append((method, sent["AuthToken"]))
        return {"Index": 7}


def test_equal_queries_are_shared_under_an_identity_that_still_holds():
    queries, servers = [DataQuery("service", "app"), DataQuery("variable", "a")], OneAnswer()

    async def follow():
        data, woken = ServersData(servers), asyncio.Event()
        names = ("first", "second", "ended")
        readers = [TaskReader(held_for(n, ["true"]).assignment, TASK, woken.set) for n in names]
        for name, reader in zip(names, readers, strict=True):
            data.take_identities({"ID": name, "SignedIdentities": {TASK: name}})
            data.follow(reader, queries)
        while any(data.answer(r, query).rows is None for r in readers for query in queries):
            await woken.wait()
            woken.clear()
        for reader in readers:
            data.follow(reader, [])
        await asyncio.sleep(0)
        assert asyncio.all_tasks() == {asyncio.current_task()}

    asyncio.run(follow())
    methods = ("ServiceRegistration.GetService", "Variables.Read")
    assert sorted(servers.answered) == [(method, "second") for method in methods]
