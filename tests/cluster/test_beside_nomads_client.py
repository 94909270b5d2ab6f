"""What Nomad's own client does with checks, artifacts and a task's environment."""

import json
import os
import re

import pytest

from allocward.properties.lab import nomad as lab
from allocward.properties.lab.nomad import NomadAgent, wait_for
from allocward.properties.lab.program import nomad_release, nomad_version
from support import downloads, http_checks
from support.cluster import (
    NEVER_RESCHEDULE,
    NEVER_RESTART,
    Node,
    allocations,
    job,
    run,
    wait_allocations,
    wait_node,
)
from support.jobs import serving

pytestmark = [pytest.mark.nomad, pytest.mark.slow]

SECOND = 1_000_000_000
SHOW = "cat /proc/$$/environ"  # A shell passes on only the names that it can spell.


@pytest.fixture
def nomad(tmp_path, monkeypatch):
    given = {"PATH": os.environ["PATH"], "DOCKER_HOST": lab.DEAD_DOCKER_HOST, "LANG": "C.UTF-8"}
    given |= {"VAULT_TOKEN": "withheld", "NOMAD_REGION": "global", "INHERITED": "on ${NOMAD_DC}"}
    monkeypatch.setattr(lab, "_environment", lambda: given)
    with NomadAgent(tmp_path / "nomad", server=True, client=True) as agent:
        yield agent


def finished(nomad, name, count=1):
    def ended():
        found = [a for a in allocations(nomad, name) if a["ClientStatus"] in ("complete", "failed")]
        return len(found) == count and found

    return wait_for(ended, f"{name} to end")


def test_the_table_of_checks_is_nomads(tmp_path, monkeypatch):
    http_checks.start_servers()
    environment = lab._environment() | http_checks.PROXY_VARIABLES
    monkeypatch.setattr(lab, "_environment", lambda: environment)
    timing = {"Interval": 2 * SECOND, "Timeout": 30 * SECOND}
    checks = [{"Name": name} | timing | check for name, (check, _) in http_checks.CASES.items()]
    port = str(http_checks.PORT)
    plain = {"Type": "http", "Path": "/status/200"} | timing
    modes = [plain | {"Name": mode, "AddressMode": mode} for mode in ("host", "alloc")]
    services = [
        {"Name": "table", "PortLabel": "http", "Checks": checks},
        {"Name": "number", "PortLabel": port, "Checks": [plain | {"Name": "number"}]},
        {"Name": "modes", "PortLabel": "http", "Address": "127.0.0.1", "Checks": modes},
    ]
    with NomadAgent(tmp_path, server=True, client=True) as nomad:
        text = job("checked", group=f'network {{\nport "http" {{ static = {port} }}\n}}')
        parsed = json.loads(nomad.cli("job", "run", "-output", "-", stdin=text).stdout)
        parsed["Job"]["TaskGroups"][0]["Services"] = [s | {"Provider": "nomad"} for s in services]
        nomad.api("/v1/jobs", parsed)
        [alloc] = wait_allocations(nomad, "checked", "running")

        def results():
            found = nomad.api(f"/v1/client/allocation/{alloc['ID']}/checks").values()
            return all(each["Status"] != "pending" for each in found) and found

        seen = {
            each["Check"]: (each["Status"] == "success", each.get("StatusCode", 0), each["Output"])
            for each in wait_for(results, "every check to run")
        }
    assert [seen[name][0] for name in ("number", "host", "alloc")] == [True, False, False]
    expected = {name: given for name, (_, given) in http_checks.CASES.items()}
    if nomad_release() >= (1, 11):  # A row of docs/differences.md.
        expected["six early answers"] = expected["five early answers"]
    assert {
        n: seen[n] for n, given in expected.items() if not http_checks.agrees(given, *seen[n])
    } == {}


def test_the_table_of_artifacts_is_nomads(nomad):
    rules, made = NEVER_RESTART + NEVER_RESCHEDULE, []
    with serving(downloads.PAGES) as server:
        for number, (path, settings, _) in enumerate(downloads.CASES):
            artifact = downloads.artifact(server, path, settings)
            run(nomad, job(f"j{number}", "true", kind="batch", group=rules, task=artifact))
        for number, (path, settings, _) in enumerate(downloads.CASES):
            [alloc] = finished(nomad, f"j{number}")
            file = nomad.data_dir / "alloc" / alloc["ID"] / "main/local/f"
            content = file.read_bytes() if alloc["ClientStatus"] == "complete" else None
            made.append((path, settings, content))
    assert [case for case in made if case not in downloads.CASES] == []


def everywhere(name, top="", group="", task="", resources="memory = 64", script=SHOW):
    text = job(name, script, kind="sysbatch", top=top, group=NEVER_RESTART + group, task=task)
    return text.replace("memory = 64", resources)


OLD_PORTS = 'network {\nport "old-one" { static = 8003 }\n}'
SIBLING = f"""task "side-car" {{
    driver = "raw_exec"
    config {{ command = "/bin/true" }}
    resources {{\n{OLD_PORTS.replace("old-one", "db").replace("8003", "8004")}\n}}
}}"""
JOBS = {
    "defaults": {"resources": ""},
    "memory": {"resources": "memory = 32\nmemory_max = 64"},
    "ports": {
        "group": 'network {\nport "a-b" { static = 8001 }\nport "c" {\nstatic = 8002\nto = 80\n}\n}'
    },
    "task-ports": {"resources": OLD_PORTS, "group": SIBLING},
    "meta": {
        "top": 'meta = { "a.b-c" = "job", Over = "job", empty = "" }',
        "group": 'meta { Over = "${attr.nomad.version} ${NOMAD_DC} ${meta.none}" }',
        "task": 'env = { "x.y" = "${NOMAD_META_Over}", NOMAD_DC = "mine", "NOMAD_META_k-1" = "" }',
    },
    "node": {
        "script": "A=${attr.nomad.version} B=${node.attr.kernel.name} C=${node.region} env -0",
        "task": """env { D = "${attr.nomad.version} ${node.class} ${node.datacenter}" }
            template {
              data = "E={{ env \\"attr.nomad.version\\" }}"
              destination = "local/e"
              env = true
            }""",
    },
}
WITH_VERSION = {"NOMAD_META_Over", "NOMAD_META_OVER", "x.y", "A", "D", "E"}


def environment_in(nomad, alloc):
    """Without what tells two allocations apart."""
    assert alloc["ClientStatus"] == "complete", alloc["TaskStates"]
    shown = wait_for(lambda: nomad.cli("alloc", "logs", alloc["ID"], "main").stdout, "the log")
    shown = re.sub(rf"=[^=\0]*/alloc/{alloc['ID']}", "=DIR", shown)
    shown = shown.replace(alloc["ID"], "ID").replace(alloc["ID"][:8], "SHORT")
    variables = dict(entry.split("=", 1) for entry in shown.split("\0") if entry)
    variables.pop("NOMAD_PARENT_CGROUP", None)
    return variables


@pytest.mark.parametrize("oversubscribed", [False, True])
def test_a_task_has_the_same_environment_on_both(tmp_path, nomad, oversubscribed):
    node = Node(tmp_path, "ours", [nomad], environment=lab._environment()).start()
    wait_node(nomad, node)
    setting = f"-memory-oversubscription={str(oversubscribed).lower()}"
    nomad.cli("operator", "scheduler", "set-config", setting)
    seen = {}
    for name, parts in JOBS.items():
        run(nomad, everywhere(name, **parts))
        both = {a["NodeName"]: environment_in(nomad, a) for a in finished(nomad, name, 2)}
        if nomad_release() >= (1, 7):  # Rows of docs/differences.md.
            assert both[nomad.name].pop("NOMAD_CPU_CORES").strip() == "", name
            for key in both[nomad.name].keys() & WITH_VERSION:
                assert both[nomad.name][key].startswith(nomad_version())
                both[nomad.name][key] = both[nomad.name][key].replace(nomad_version(), "1.6.3")
        if nomad_release() >= (1, 9) and name == "task-ports":
            assert both[nomad.name].pop("NOMAD_IPv4_old-one") == "127.0.0.1"
        assert both["ours"] == both[nomad.name], name
        seen[name] = both["ours"]
    assert seen["memory"].get("NOMAD_MEMORY_MAX_LIMIT") == ("64" if oversubscribed else None)
    assert [seen["node"][name][:5] for name in "ADE"] == ["1.6.3"] * 3


def test_a_task_sees_all_that_the_servers_know_of_its_node(tmp_path):
    with NomadAgent(tmp_path / "nomad", server=True) as nomad:
        flags = ("--meta", "rack=r1", "--meta", "a.b-c=", "--node-class", "small")
        node = Node(tmp_path, "ours", [nomad], *flags).start()
        known = nomad.api(f"/v1/node/{wait_node(nomad, node)['ID']}")
        names = {f"attr.{key}": value for key, value in known["Attributes"].items()}
        names |= {f"meta.{key}": value for key, value in known["Meta"].items()}
        fields = {"unique.id": "ID", "unique.name": "Name", "datacenter": "Datacenter"}
        fields |= {"class": "NodeClass", "pool": "NodePool"}
        names |= {f"node.{key}": known[field] for key, field in fields.items()}
        references = "|".join(f"${{{name}}}" for name in names)
        calls = json.dumps("|".join(f'{{{{ env "{name}" }}}}' for name in names))
        task = f'env {{ ALL = "{references}" }}\ntemplate {{\ndata = {calls}\ndestination = "t"\n}}'
        script = f"echo '{references}'; echo \"$ALL\"; cat t"
        run(nomad, job("all", script, kind="batch", group=NEVER_RESCHEDULE, task=task))
        [alloc] = finished(nomad, "all")
        assert alloc["ClientStatus"] == "complete", alloc["TaskStates"]
        said = nomad.cli("alloc", "logs", alloc["ID"]).stdout
    assert {"attr.nomad.version", "attr.allocward.version"} < names.keys()
    assert said.splitlines() == ["|".join(names.values())] * 3
