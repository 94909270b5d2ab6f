"""Real Nomad is the reference for what a job file means."""

import gzip
import json
import subprocess
from datetime import datetime

import pytest

from allocward.formats.assignment import NodeInfo, Port
from allocward.formats.cron import next_launch
from allocward.formats.errors import InputError
from allocward.formats.job import Job
from allocward.formats.job_parts import Periodic
from allocward.formats.jobfile import load_job
from allocward.impl import fingerprint
from allocward.impl.prepare.interfaces import interface_addresses
from allocward.properties.lab.nomad import NomadAgent, wait_for
from allocward.properties.lab.program import nomad_release
from support.jobs import (
    ALLOC_ID,
    JOBS,
    Placed,
    assert_parsed_alike,
    job_text,
    load_text,
    serving,
    tar_of,
    zip_of,
)
from support.needs import ROOT
from support.recorded_calls import CALLS, make_files, recorded
from support.templates import (
    DATE,
    DIFFERENT_TEMPLATES,
    TEMPLATE_BLOCKS,
    rendered,
    rendered_by,
    rendering_agent,
)

pytestmark = pytest.mark.nomad

FILES = sorted([*JOBS.glob("accepted/*.hcl"), *ROOT.glob("examples/**/*.nomad.hcl")])


def nomad_output(path, *options):
    command = ["nomad", "job", "run", "-output", *options, path.name]
    return json.loads(subprocess.check_output(command, cwd=path.parent))["Job"]


def test_files_parse_as_in_nomad():
    for path in FILES:
        assert_parsed_alike(load_job(path).api, nomad_output(path))


def test_variables_take_precedence_as_in_nomad(tmp_path, monkeypatch):
    declared = "".join(f'variable "{name}" {{ default = "default" }}\n' for name in "abcd")
    declared += 'variable "e" { type = list(number) }'
    task = "env { ALL = jsonencode([var.a, var.b, var.c, var.d, var.e]) }"
    (tmp_path / "vars.hcl").write_text('c = "file"\nd = "file"\n')
    environ = {f"NOMAD_VAR_{name}": "environment" for name in "bcd"}
    for name, value in environ.items():
        monkeypatch.setenv(name, value)
    loaded = load_text(
        tmp_path,
        job_text(top=declared, task=task),
        variables={"d": "option", "e": '[1, "2"]'},
        var_files=[tmp_path / "vars.hcl"],
        environ=environ,
    )
    options = ("-var=d=option", "-var-file=vars.hcl", '-var=e=[1, "2"]')
    assert_parsed_alike(loaded.api, nomad_output(tmp_path / "j.hcl", *options))


def test_recorded_values_of_expressions_are_nomads(tmp_path):
    rows = json.loads((JOBS / "expressions.json").read_text())["values"]
    listed = "".join(f"{expression}\n,\n" for expression, _ in rows)
    (tmp_path / "j.hcl").write_text(job_text(config=f"args = [{listed}]"))
    task = nomad_output(tmp_path / "j.hcl")["TaskGroups"][0]["Tasks"][0]
    assert task["Config"]["args"] == [value for _, value in rows]


def test_recorded_values_of_calls_are_nomads(tmp_path):
    make_files(tmp_path)
    listed = "".join(f"try(jsonencode([{text}]), false),\n" for text in CALLS)
    (tmp_path / "j.hcl").write_text(job_text(config=f"args = [{listed}]"))
    values = nomad_output(tmp_path / "j.hcl")["TaskGroups"][0]["Tasks"][0]["Config"]["args"]
    theirs = {text: value or None for text, value in zip(CALLS, values, strict=True)}
    assert theirs == recorded("functions.json", nomad_release())


@pytest.mark.slow
def test_recorded_templates_are_rendered_so_by_nomad(tmp_path):
    rows = recorded("templates.json", nomad_release())
    if nomad_release() < (1, 7):  # Later ones have a newer Go, which takes some of these.
        rows |= {text: theirs for text, theirs, _ in DIFFERENT_TEMPLATES}
    blocks = [{"EmbeddedTmpl": text} for text in rows] + [block for block, _ in TEMPLATE_BLOCKS]
    expected = [*rows.values(), *(text for _, text in TEMPLATE_BLOCKS)]
    with rendering_agent(tmp_path / "nomad") as nomad:
        texts = rendered_by(nomad, blocks, expected)
    assert [row for row in zip(blocks, texts, expected, strict=True) if row[1] != row[2]] == []


ADDRESSES = "10.1.2.3/24 172.16.0.9/12 192.168.7.7/32 11.0.0.1/8 169.254.1.1/16 fd00::5/64"
SOCKADDR = [
    *(f"Get{kind}{what}" for kind in ("Private", "Public") for what in ("IP", "IPs")),
    *(
        f'Get{kind}Interfaces | join "string" " "'
        for kind in ("All", "Default", "Private", "Public")
    ),
    *(f'GetInterface{what} "{name}"' for what in ("IP", "IPs") for name in ("l.", "none")),
    *(
        f'GetAllInterfaces | join "{attribute}" " "'
        for attribute in (
            "Address",
            "flags",
            "mask_bits",
            "name",
            "netmask",
            "network",
            "size",
            "type",
        )
    ),
    *(
        f'GetAllInterfaces | {step} | join "address" " "'
        for step in (
            'include "network" "10.0.0.0/8|fd00::/8"',
            'include "network" "10.1.2.3/32"',
            'exclude "network" "10.0.0.0/8|11.0.0.0/8"',
            'include "rfc" "1918|4193|3927|6598"',
            'exclude "rfc" "6890"',
            'include "type" "IPv6"',
            'exclude "type" "IPv4|IPv6"',
            'include "flags" "forwardable|up"',
            'include "flag" "link-local unicast"',
            'exclude "flag" "global unicast"',
            'include "flag" "up|broadcast"',
            'include "address" "/8$"',
            'exclude "name" "^lo"',
            'include "size" "24"',
            'sort "type,-address"',
            'sort "-type, +size,address"',
            'sort "default,name,type,private,address"',
            "offset 2 | limit 2",
            "offset -1",
            "offset 99",
            'unique "name"',
            'include "colour" "red"',
        )
    ),
    'GetPrivateInterfaces | include "name" "none" | attr "name"',
    'range . | limit 2 }}{{ attr "address" . }} {{ .Name }};{{ end',
    "GetNothing",
]


@pytest.mark.slow
def test_templates_see_the_node_as_nomads_do(tmp_path):
    for address in ADDRESSES.split():  # The test has a network namespace of its own.
        subprocess.check_call(["ip", "address", "add", address, "dev", "lo"])
    subprocess.check_call(["ip", "route", "add", "default", "via", "10.1.2.1", "dev", "lo"])
    texts = [f"{{{{ sockaddr `{text}` }}}}" for text in SOCKADDR]
    texts += ['{{ sockaddr "GetInterfaceIP" `"lo"` }}', DATE]
    ours = {text: rendered(text, interface_addresses) for text in texts}
    assert ours["{{ sockaddr `GetPrivateIP` }}"] == "172.16.0.9"
    if nomad_release() >= (1, 11):
        ours[DATE] = None  # It has no sprig_date.
    with rendering_agent(tmp_path / "nomad") as nomad:
        theirs = rendered_by(nomad, [{"EmbeddedTmpl": text} for text in texts], ours.values())
    assert ours == dict(zip(texts, theirs, strict=True))


@pytest.mark.slow
def test_servers_plan_the_launch_that_we_do(tmp_path):
    rows = json.loads((JOBS / "schedules.json").read_text())["rows"]
    job = load_text(tmp_path, job_text(job='type = "batch"')).api
    with NomadAgent(tmp_path / "nomad", server=True) as nomad:
        for cron, zone in ((row[0], row[1]) for row in rows if row[3]):
            periodic = {"Enabled": True, "Spec": cron, "SpecType": "cron", "TimeZone": zone}
            before = datetime.now().astimezone()
            plan = nomad.api("/v1/job/j/plan", {"Job": job | {"Periodic": periodic}})
            theirs = datetime.fromisoformat(plan["NextPeriodicLaunch"])
            # The server looked at its clock at some moment between our two looks.
            first, last = (
                next_launch(Periodic.model_validate(periodic), moment)
                for moment in (before, datetime.now().astimezone())
            )
            assert first <= theirs <= last if last else theirs.year == 1, cron


POLICIES = [
    {"group": 'restart {\nattempts = 0\nmode = "delay"\n}'},
    {"group": 'restart { interval = "4s" }'},
    {"group": 'restart {\nattempts = 4\ninterval = "1m"\n}'},
    {"group": 'restart {\nattempts = 5\ninterval = "1m"\n}'},
    {"group": "reschedule { attempts = 3 }"},
    {"group": "reschedule { attempts = 0 }"},
    {"group": "reschedule { attempts = 3 }", "job": 'type = "batch"'},
    {"group": "reschedule { unlimited = true }", "job": 'type = "batch"'},
    {"group": "count = 2", "job": 'type = "system"'},
    {"group": 'service { name = "a_b" }'},
    {"task": 'service { port = "none" }'},
    {"task": "logs { max_files = 29 }"},
    {"task": "logs { max_files = 30 }"},
    {"task": "logs { max_files = 31 }"},
    {"task": "resources { memory = 9 }"},
    {"task": "resources { memory_max = 200 }"},
    {"task": 'template { destination = "local/a" }'},
    *(
        {"task": f'template {{\ndestination = "local/a"\ndata = "x"\n{settings}\n}}'}
        for settings in (
            'change_mode = "signal"',
            'change_mode = "signal"\nchange_signal = "sigusr1"',
            'change_mode = "signal"\nchange_signal = ""',
            'change_mode = "signal"\nenv = true',
            'change_mode = "script"',
            'splay = "-1s"',
        )
    ),
    {"job": 'periodic { cron = "@daily" }'},
    {"job": 'type = "batch"\nperiodic { cron = "*/15 * * * * *" }'},
    {"job": 'type = "batch"\nperiodic { cron = "0 0 L * ?" }'},
    {"job": 'type = "batch"\nperiodic { cron = "5/10 0 * January sunday" }'},
    {"job": 'type = "batch"\nperiodic { cron = "0 0 31 2 *" }'},
    {"job": 'type = "batch"\nperiodic { cron = "0 0 31 4 *" }'},
    {"job": 'type = "batch"\nperiodic { cron = "0 22-2 15W * MON-SUN" }'},
    {"job": 'type = "batch"\nperiodic {\ncron = "x"\nenabled = false\n}'},
    {"job": 'type = "batch"\nperiodic { cron = "61 * * * *" }'},
    {"job": 'constraint { attribute = "${attr.cpu.arch}" }'},
    {"job": 'constraint {\nattribute = "${attr.cpu.arch}"\noperator = "!="\nvalue = ""\n}'},
    {"job": 'constraint {\nattribute = "${meta.a}"\noperator = "is_set"\nvalue = "true"\n}'},
]


@pytest.mark.slow
def test_servers_refuse_and_complete_jobs_as_we_do(tmp_path):
    with NomadAgent(tmp_path / "nomad", server=True) as nomad:
        disagreements = [parts for parts in POLICIES if not _agree(nomad, tmp_path, parts)]
        assert not disagreements, "\n".join(map(str, disagreements))
        for path in FILES:
            loaded = load_job(path)
            nomad.api("/v1/jobs", {"Job": loaded.api | {"Namespace": None}})
            completed = Job.model_validate(nomad.api(f"/v1/job/{loaded.job.id}"))
            assert _policies(completed) == _policies(loaded.job), path.name


def _agree(nomad, folder, parts):
    try:
        accepted = bool(load_text(folder, job_text(**parts)))
    except InputError:
        accepted = False
    return accepted == (nomad.cli("job", "validate", folder / "j.hcl", check=False).returncode == 0)


def _policies(job):
    return [
        (group.count, group.reschedule, task.restart, task.kill_timeout, task.logs, task.templates)
        for group in job.groups
        for task in group.tasks
    ]


@pytest.mark.slow
def test_a_task_is_given_what_nomad_gives_it(tmp_path):
    tree = {"top/page.tpl": b'on {{ env "NOMAD_DC" }}\n', "top/sub/deep/leaf.txt": b"leaf\n"}
    pages = {
        "/plain.txt": b"plain\n",
        "/plain.txt.gz": gzip.compress(b"unzipped\n"),
        "/tree.tar.gz": tar_of(tree),
        "/tree.zip": zip_of(tree),
    }
    probe = JOBS / "probe.nomad.hcl"
    with serving(pages) as server, NomadAgent(tmp_path / "n", server=True, client=True) as nomad:
        nomad.cli("job", "run", "-detach", f"-var=server={server.url}", probe)
        alloc = wait_for(lambda: _finished(nomad), "the probe to end")
        assert alloc["ClientStatus"] == "complete", alloc["TaskStates"]["t"]["Events"]
        alloc_dir = nomad.data_dir / "alloc" / alloc["ID"]
        theirs = (alloc_dir / "alloc/logs/t.stdout.0").read_text()
        attributes = nomad.api(f"/v1/node/{alloc['NodeID']}")["Attributes"]

        ports = [Port("http", "127.0.0.1", 21001), Port("admin-ui", "127.0.0.1", 21002, to=80)]
        node = NodeInfo("id", "name", attributes=fingerprint.attributes())
        ours = Placed(tmp_path, load_job(probe, {"server": server.url}).job, ports, node)
        plan = ours.prepare().plan()
    said = subprocess.check_output(plan.argv, env=plan.env, cwd=plan.cwd, text=True)

    theirs = theirs.replace(str(alloc_dir), str(ours.alloc_dir)).replace(alloc["ID"], ALLOC_ID)
    # Nomad leaves a decompressed file writable by all, which is not worth copying.
    theirs = theirs.replace("unzipped.txt 622", "unzipped.txt 644")
    lines = theirs.replace(alloc["ID"][:8], ALLOC_ID[:8]).splitlines()
    if nomad_release() >= (1, 7):  # It sets this even for a task that has no cores of its own.
        lines.remove("NOMAD_CPU_CORES= ")
    assert said.splitlines() == [line for line in lines if "NOMAD_PARENT_CGROUP" not in line]
    same = (
        "cpu.arch",
        "kernel.name",
        "kernel.version",
        "kernel.arch",
        "os.name",
        "unique.hostname",
    )
    assert [node.attributes[name] for name in same] == [attributes[name] for name in same]


def _finished(nomad):
    allocations = nomad.api("/v1/job/probe/allocations")
    return next((a for a in allocations if a["ClientStatus"] in ("complete", "failed")), None)
