"""The node checks a caller's rights itself, with what real servers say of the token.

Servers turn most such callers away first, so these tests hand the requests straight to the node.
"""

import asyncio
import contextlib
import functools
import itertools
import threading
import uuid

import msgpack
import pytest

from allocward.formats.acl_policy import Grants, Right
from allocward.formats.errors import InputError
from allocward.impl.cluster.plane import ClusterPlane
from allocward.impl.cluster.rights import grants_of
from allocward.impl.cluster.secret import node_secret
from allocward.impl.cluster.servers import Servers
from allocward.impl.cluster.wire import CALL, STREAMING
from allocward.impl.supervisor import Settings, assemble
from allocward.properties.lab import namespaces
from allocward.properties.lab.certificates import Certificates
from allocward.properties.lab.nomad import PATIENCE, NomadAgent, NomadError, wait_for
from support.agent_flags import setup_of
from support.cluster import SLEEP, job, run

LOGS, FILE, EXEC = STREAMS = "FileSystem.Logs", "FileSystem.Stream", "Allocations.Exec"
NEEDS = {
    "ClientStats.Stats": ["node read", "node write"],
    "Allocations.Stats": ["read-job"],
    "Allocations.Checks": ["read-job"],
    LOGS: ["read-logs", "read-fs"],
    "FileSystem.List": ["read-fs"],
    "FileSystem.Stat": ["read-fs"],
    FILE: ["read-fs"],
    EXEC: ["alloc-exec"],
    "Allocations.Signal": ["alloc-lifecycle"],
    "Allocations.Restart": ["alloc-lifecycle"],
    "Allocations.GarbageCollect": ["submit-job"],
    "Allocations.GarbageCollectAll": ["node write"],
}
ON_HOST = "alloc-node-exec"  # needed as well, since the task is of raw_exec
ALL_RIGHTS = sorted({right for rights in NEEDS.values() for right in rights} | {ON_HOST})


class OneRequest:
    """Stands in for the stream on which a server would pass a request on."""

    peer_finished = False

    def __init__(self, method, request):
        first, header = (STREAMING, "Method") if method in STREAMS else (CALL, "ServiceMethod")
        self._unread = first + msgpack.packb({header: method}) + msgpack.packb(request)
        self._stays_open = method == EXEC
        self.answers = msgpack.Unpacker()

    async def read(self):
        data, self._unread = self._unread, b""
        if not data and self._stays_open:
            await asyncio.Event().wait()
        return data

    async def write(self, data):
        self.answers.feed(data)


class RunningNode:
    """A joined supervisor in a thread of the test, which runs one allocation in `team`."""

    def __init__(self, folder, nomad, flags):
        self.nomad, self._folder, self._flags = nomad, folder, flags

    @contextlib.contextmanager
    def running(self):
        namespaces.make_cgroups_read_only()
        thread = threading.Thread(target=lambda: asyncio.run(self._supervise()), daemon=True)
        thread.start()
        self.nomad.cli("namespace", "apply", "team")
        run(self.nomad, job("web", f"echo up; {SLEEP}", top='namespace = "team"'))
        self.alloc_id = wait_for(lambda: self.shown("ID"), "the allocation")
        wait_for(lambda: self.shown("ClientStatus") == "running", "the task")
        try:
            yield self
        finally:
            self._loop.call_soon_threadsafe(self.supervisor.stop)
            thread.join(PATIENCE)

    def shown(self, key):
        return next((a[key] for a in self.nomad.api("/v1/allocations?namespace=team")), None)

    def wait(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(PATIENCE)

    def ask(self, method, token, **more):
        """The error, and whatever else the node answers."""
        request = {"AuthToken": token, "AllocID": self.alloc_id, "Namespace": "other"}
        request |= {"Task": "main", "Signal": "SIGCONT", "LogType": "stdout", "PlainText": True}
        request |= {"Cmd": ["true"], "Path": "alloc/logs/main.stdout.0" * (method == FILE)}
        stream = OneRequest(method, request | more)
        self.wait(self.supervisor.plane._serve(stream))
        header, body, *_ = stream.answers
        if method in STREAMS:
            return body.pop("Error", {}).get("Message", ""), body
        return header["Error"], body

    def refuses(self, method, token):
        error, body = self.ask(method, token)
        return error.endswith("Permission denied") and not body

    async def _supervise(self):
        self._loop = asyncio.get_running_loop()
        cluster = setup_of("--servers", self.nomad.rpc_address, *self._flags).cluster
        join = functools.partial(ClusterPlane, cluster=cluster)
        async with assemble(Settings(self._folder), make_plane=join) as self.supervisor:
            self.secret = node_secret(self._folder, self.supervisor.node.id)
            await self.supervisor.run()


def policy(nomad, rules, name=None, **more):
    name = name or str(uuid.uuid4())
    nomad.api(f"/v1/acl/policy/{name}", {"Name": name, "Rules": rules} | more)
    return name


def token_of(nomad, *policies, **more):
    return nomad.api("/v1/acl/token", {"Type": "client", "Policies": policies} | more)["SecretID"]


def granting(nomad, rights, namespace="team"):
    return [
        policy(nomad, f'node {{ policy = "{right[5:]}" }}')
        if right.startswith("node ")
        else policy(nomad, f'namespace "{namespace}" {{ capabilities = ["{right}"] }}')
        for right in rights
    ]


def events(node):
    return [event["Type"] for event in node.shown("TaskStates")["main"]["Events"]]


@pytest.mark.nomad
@pytest.mark.slow
def test_each_request_takes_its_right(tmp_path):
    tls = Certificates(tmp_path / "tls").create()
    with (
        NomadAgent(tmp_path / "server", server=True, acl=True, tls=tls) as nomad,
        RunningNode(tmp_path / "node", nomad, tls.node_flags()).running() as node,
    ):
        requests = node.supervisor.plane._requests
        assert {*requests.calls, *requests.streams} == set(NEEDS)
        elsewhere = granting(nomad, [r for r in ALL_RIGHTS if "node " not in r], "other")
        for method, enough in NEEDS.items():
            callers = {
                "no token": "",
                "too few rights": token_of(nomad, *granting(nomad, set(ALL_RIGHTS) - set(enough))),
                "another namespace": token_of(nomad, *elsewhere),
                "a node's secret": node.secret,
                "an unknown token": str(uuid.uuid4()),
                "no token's form": "ACL support disabled",
            }
            for caller, token in callers.items():
                assert node.refuses(method, token), (method, caller)

        assert node.refuses(EXEC, token_of(nomad, *granting(nomad, set(ALL_RIGHTS) - {ON_HOST})))

        # The servers do pass this one on.
        assert "Permission denied" in signalled(nomad, node, node.secret)
        assert signalled(nomad, node, token_of(nomad, *granting(nomad, ["alloc-lifecycle"]))) == ""
        wait_for(lambda: "Signaling" in events(node), "the one signal that was allowed")
        assert events(node) == ["Received", "Task Setup", "Started", "Signaling"]

        for method, enough in NEEDS.items():
            more = granting(nomad, [ON_HOST] * (method == EXEC))
            tokens = [token_of(nomad, each, *more) for each in granting(nomad, enough)]
            for token in (nomad.token, *tokens):
                error, body = node.ask(method, token)
                # It runs, so it cannot be collected, nor restarted while it restarts.
                assert "Permission denied" not in error, method
                assert body or method.split(".")[1].startswith(("Sig", "Res", "Garbage")), method
        assert node.ask(LOGS, nomad.token)[1]["Payload"].startswith(b"up\n")
        wait_for(lambda: "Restart Signaled" in events(node), "the restart")

        each_kind_of_caller_is_known(nomad, node)

        sufficient = token_of(nomad, *granting(nomad, ALL_RIGHTS))
        nomad.kill()
        for method in NEEDS:
            assert node.refuses(method, sufficient), method
            assert "cannot learn the token's rights" in node.ask(method, sufficient)[0]


def signalled(nomad, node, token):
    """Through the servers. Returns the error."""
    own, nomad.token = nomad.token, token
    try:
        nomad.api(f"/v1/client/allocation/{node.alloc_id}/signal", {"Signal": "SIGCONT"})
    except NomadError as error:
        return str(error)
    finally:
        nomad.token = own
    return ""


def each_kind_of_caller_is_known(nomad, node):
    rules = 'namespace "team" { capabilities = ["read-logs"] }'
    name = policy(nomad, rules)
    role = nomad.api("/v1/acl/role", {"Name": "readers", "Policies": [{"Name": name}]})
    by_role = token_of(nomad, Roles=[{"ID": role["ID"]}])
    assert not node.refuses(LOGS, by_role)
    nomad.api(f"/v1/acl/policy/{name}", method="DELETE")
    assert node.refuses(LOGS, by_role)

    fetch = node.supervisor.plane.servers.call("Alloc.GetAllocs", AllocIDs=[node.alloc_id])
    identity = node.wait(fetch)["Allocs"][0]["SignedIdentities"]["main"]
    assert node.refuses(LOGS, identity)
    policy(nomad, rules, JobACL={"Namespace": "team", "JobID": "web"})
    assert not node.refuses(LOGS, identity)
    assert node.refuses("Allocations.Signal", identity)

    policy(nomad, rules, "anonymous")
    assert not node.refuses(LOGS, "")
    assert node.refuses(LOGS, node.secret)
    assert node.refuses("Allocations.Signal", "")


@pytest.mark.nomad
@pytest.mark.slow
def test_without_acls_every_request_is_served_until_that_cannot_be_learnt(tmp_path):
    with (
        NomadAgent(tmp_path / "server", server=True) as nomad,
        RunningNode(tmp_path / "node", nomad, []).running() as node,
    ):
        for method, token in itertools.product(NEEDS, ("", "left over")):
            assert "Permission denied" not in node.ask(method, token)[0], method
        assert node.ask(LOGS, "")[1]["Payload"].startswith(b"up\n")
        nomad.kill()
        assert all(node.refuses(method, "") for method in NEEDS)


POLICIES = [
    'namespace "team" { policy = "read" }',
    'namespace "team" { policy = "deny" }',
    'namespace "team" { policy = "scale" }',
    'namespace "*" { policy = "write" }',
    'namespace "t*" { capabilities = ["read-logs"] }',
    'namespace "*m" { policy = "read" }',
    'namespace "te*" { capabilities = ["read-job", "deny"] }',
    'namespace "*a*" { capabilities = ["read-fs",] }\nnode { policy = "deny" }',
    'Namespace team { Capabilities = ["read-job"], capabilities = ["read-fs"] } # remark',
    'namespace "team" {\n policy = "deny"\n policy = "write"\n}\nnode { policy = "write" }',
    'namespace "team" {\n variables { path "*" { capabilities = ["read"] } }\n}',
    '{"namespace": {"team-*": {"policy": "write",}}, "node": {"policy": "read"}}',
]


@pytest.mark.nomad
@pytest.mark.slow
def test_policies_are_read_as_the_servers_read_them(tmp_path):
    def servers_allow(token, path):
        own, nomad.token = nomad.token, token
        try:
            nomad.api(path)
        except NomadError as error:
            return "answered 403" not in str(error)
        finally:
            nomad.token = own
        return True

    async def learnt(token):
        servers = Servers(setup_of("--servers", nomad.rpc_address).cluster, "unused", None)
        await servers.connect()
        with contextlib.closing(servers):
            return await grants_of(servers, token)

    verdicts = set()
    with NomadAgent(tmp_path, server=True, acl=True) as nomad:
        texts = {policy(nomad, rules): rules for rules in POLICIES}
        for names in itertools.combinations_with_replacement(texts, 2):
            role = nomad.api(
                "/v1/acl/role", {"Name": str(uuid.uuid4()), "Policies": [{"Name": names[1]}]}
            )
            token = token_of(nomad, names[0], Roles=[{"ID": role["ID"]}])
            grants = asyncio.run(learnt(token))
            questions = {"/v1/nodes": (Right(("read", "write"), in_namespace=False), "")}
            for space in ("team", "team-a", "tm", "default"):
                questions[f"/v1/job/none/evaluations?namespace={space}"] = (
                    Right(("read-job",)),
                    space,
                )
            for path, question in questions.items():
                verdicts.add(allowed := servers_allow(token, path))
                assert grants.allow(*question) == allowed, (path, [texts[n] for n in names])
    assert verdicts == {True, False}


@pytest.mark.parametrize(
    ("rules", "allowed"),
    [
        ('namespace "team" { policy = "read" }', {"read-job"}),
        ('namespace "team" { policy = "write" }', {r for r in ALL_RIGHTS if "node" not in r}),
        ('namespace "team" { policy = "from-a-later-release" }', set()),
        ('namespace "*" { policy = "write" }\nnamespace "team" { policy = "deny" }', set()),
        ("", set()),
    ],
)
def test_what_a_policys_short_form_allows(rules, allowed):
    grants = Grants.of_policies({"p": rules})
    assert {name for name in ALL_RIGHTS if grants.allow(Right((name,)), "team")} == allowed


def test_a_policy_that_cannot_be_read_is_not_left_out():
    """It might be the one that denies."""
    with pytest.raises(InputError, match="policy b:1"):
        Grants.of_policies({"a": 'namespace "*" { policy = "write" }', "b": "namespace {"})
