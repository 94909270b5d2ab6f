"""From a file to a job: Nomad's shape and defaults, notes, and refusals."""

import json
import subprocess
import sys

import cramjam
import pytest

from allocward.cli.main import main
from allocward.formats.assignment import Assignment, Port
from allocward.formats.group_spec import group_spec
from allocward.formats.job import MAX_KILL_TIMEOUT, Job
from allocward.formats.job_parts import HOUR, SECOND
from allocward.formats.job_support import unsupported
from allocward.formats.jobfile import judged, load_job, read_job
from allocward.formats.jobspec.findings import Findings
from allocward.formats.jobspec.transfer import from_transfer, to_transfer
from allocward.model.specs import GroupSpec, Mode, RestartPolicy, Role, TaskSpec
from support.jobs import JOBS, job_text, load_text, refusal
from support.needs import ROOT

RECORDINGS = ROOT / "tests/data/recordings"
SCRIPT = 'change_mode = "script" change_script { command = "x" }'
ACCEPTED = sorted(
    {*JOBS.glob("accepted/*.hcl"), *ROOT.glob("examples/**/*.hcl"), *RECORDINGS.glob("*/*.hcl")}
)


def sample(name):
    return json.loads((JOBS / f"samples/{name}.json").read_text())["Job"]


@pytest.mark.parametrize("path", sorted(JOBS.glob("samples/*")), ids=lambda path: path.name)
def test_a_sample_reads_as_nomad_parsed_it(path):
    assert read_job(path, {}, (), {}, Findings()) == sample(path.name.partition(".")[0])


def test_a_job_survives_the_store_and_its_own_json(tmp_path):
    assert len(ACCEPTED) > 40
    for path in ACCEPTED:
        loaded = load_job(path)
        assert Job.from_json(loaded.job.to_json()) == loaded.job, path
        assert load_text(tmp_path, json.dumps({"Job": loaded.api})).job == loaded.job, path


def test_a_file_is_judged_alike_after_its_transfer_to_an_agent():
    for path in (*ACCEPTED, JOBS / "later/harmless.nomad.hcl"):
        here, there = Findings(), Findings()
        api = read_job(path, {}, (), {}, Findings())
        sent = from_transfer(json.loads(json.dumps(to_transfer(api))))
        assert judged(sent, there, with_needs=True).job == judged(api, here, with_needs=True).job
        offsets = [{note: at.offset for note, at in each.noted.items()} for each in (here, there)]
        assert offsets[0] == offsets[1], path
    assert len(set(offsets[0].values())) > 5


def test_defaults_are_those_that_nomads_servers_filled_in(tmp_path):
    folders = {path.parent for path in RECORDINGS.glob("*/alloc.json")}
    assert folders
    for folder in folders:
        sent = json.loads((folder / "alloc.json").read_text())["Job"]
        written = load_job(folder / "job.nomad.hcl").job
        # Servers give every service an `update` block. A lone node goes by whether the file did.
        filled = written.model_dump(by_alias=True) | {"Update": {}}
        assert load_text(tmp_path, json.dumps(sent)).job == Job.model_validate(filled), folder.name
        assert Job.from_servers(sent).groups[0].tasks == written.groups[0].tasks, folder.name


def test_a_task_inherits_its_groups_restart_field_by_field(tmp_path):
    text = job_text(
        job='type = "batch"',
        group='restart { delay = "1.5s" }\nshutdown_delay = "2s"',
        task='restart { mode = "delay" }\nkill_timeout = 0\nkill_signal = "sigterm"\n'
        'lifecycle {\nhook = "prestart"\nsidecar = true\n}',
    )
    job = load_text(tmp_path, text).job
    policy = RestartPolicy(3, 24 * 3600, 1.5, Mode.DELAY)
    task = TaskSpec("t", Role.PRESTART, True, batch=True, restart=policy, kill_signal="SIGTERM")
    assert group_spec(job, job.groups[0]) == GroupSpec((task,), shutdown_delay=2)


def test_a_check_inherits_from_its_service():
    service = load_job(JOBS / "accepted/workers.nomad.hcl").job.groups[0].services[0]
    restart = service.checks[0].check_restart
    assert (service.checks[0].port_label, restart.limit, restart.grace) == ("admin-ui", 3, 90e9)


@pytest.mark.parametrize(
    ("resources", "limit"),
    [("cpu = 50", None), ("memory = 300", 300), ("memory = 32\nmemory_max = 64", 64)],
)
def test_only_a_stated_memory_limit_counts(tmp_path, resources, limit):
    job = load_text(tmp_path, job_text(task=f"resources {{\n{resources}\n}}")).job
    assert Job.from_json(job.to_json()).groups[0].tasks[0].resources.memory_limit_mb == limit


def test_a_job_from_servers_loads_whatever_it_needs():
    sent = sample("artifact-and-vault")
    packed = bytes(cramjam.snappy.compress_raw(b"\xff\x00" * 99))
    sent["Payload"] = packed.decode(errors="surrogateescape")
    sent["TaskGroups"][0]["Tasks"][0] |= {"Driver": "java", "Resources": {"MemoryMB": 300}}
    job = Job.from_json(Job.from_servers(sent).to_json())
    group, task = job.groups[0], job.groups[0].tasks[0]
    assert (job.payload, task.resources.memory_limit_mb) == (b"\xff\x00" * 99, None)
    assert unsupported(group, task) == [
        'driver "java" (the drivers here are docker, exec, raw_exec)',
        "vault",
    ]


def test_an_assignment_is_stored_without_its_job():
    job = Job.model_validate(sample("old-style-service"))
    ports = (Port("a", "::1", 1), Port("a", "::1", 2, task="sail"), Port("b", "::1", 3, task="x"))
    assignment = Assignment("id", "name", 1, job, "deck", ports, "before", None, 5)
    assert "raw_exec" not in assignment.to_json()
    assert Assignment.from_json(assignment.to_json(), job) == assignment
    assert assignment.ports_of("sail") == {"a": ports[1]}


def test_what_has_no_effect_gets_a_note(tmp_path):
    text = job_text(
        job='datacenters = ["elsewhere"]',
        group="update { canary = 1 }",
        task='kill_timeout = "2h" service {}',
    )
    loaded = load_text(tmp_path, text)
    assert [note.removeprefix(f"{tmp_path}/") for note in loaded.notes] == [
        "j.hcl:3: datacenters has no effect on a single node",
        "j.hcl:5: canary has no effect on a single node: the first batch tries a new version",
        "j.hcl:8: kill_timeout is capped at 1h",
        "j.hcl:8: Nomad would refuse a kill_timeout above update's progress_deadline",
        "j.hcl:8: nothing is registered in Consul; checks run locally",
    ]
    assert loaded.job.groups[0].tasks[0].kill_timeout == MAX_KILL_TIMEOUT == HOUR
    assert load_text(tmp_path, job_text()).notes == ()


def template(settings):
    return f'template {{ destination = "local/a" {settings} }}'


CHECK = 'service { port = 80 check { interval = "5s" timeout = "1s" %s } }'
FAULTS = {
    "job": [
        ("datacenter = []", 'unknown "datacenter" in job; did you mean "datacenters"?'),
        ('datacenters = "dc1"', 'datacenters: expected a list, not "dc1"'),
        ('type = "bach"', 'type must be "service", "batch", "system" or "sysbatch"'),
        ('id = "../../x"', "the job's name reads as a path that leaves its directory"),
        ('periodic { cron = "@daily" }', 'a periodic job needs type = "batch"'),
        ('type = "batch" periodic { cron = "* *" }', 'bad cron expression "* *"'),
        ('type = "batch" periodic { cron = "@daily" time_zone = "../x" }', "unknown time zone"),
        ("multiregion {}", "not supported: multiregion"),
        ("vault {}", "not supported: vault"),
        ('constraint { attribute = "a" operator = "~" }', 'unknown operator "~"'),
        ('constraint { attribute = "a" regexp = "(" }', "bad regular expression"),
    ],
    "group": [
        ("count = 1.5", "count: expected a whole number, not 1.5"),
        ("count = 10001", "count must be from 0 to 10000"),
        ('volume "v" { type = "csi" source = "a" }', 'not supported: volume type "csi"'),
        ('network { mode = "cni/a" }', 'not supported: network mode "cni/a"'),
        ('network { port "a" {} port "a" {} }', 'two ports named "a"'),
        ('network { port "a" { static = 70000 } }', "must be from 1 to 65535"),
        ("network { port {} }", 'must have the form port "NAME" {'),
        ("service { connect { sidecar_service {} } }", "not supported: connect"),
        ('restart { delay = "15" }', 'expected a duration such as "30s"'),
        ('restart { attempts = 9 interval = "1m" }', "do not fit in an interval of 60s"),
        ("restart {} restart {}", '"restart" is already given at j.hcl:5'),
        ("restart = {}", '"restart" is a block'),
        ("reschedule { attempts = 1 }", "need unlimited = false"),
    ],
    "task": [
        ('kill_timout = "5s"', 'unknown "kill_timout" in task; did you mean "kill_timeout"?'),
        ('kill_signal = "SIGTREM"', 'unknown signal "SIGTREM"; did you mean "SIGTERM"?'),
        ("lifecycle { sidecar = true }", "hook is missing"),
        ('resources { device "gpu" {} }', "not supported: device"),
        ("identity { env = true }", "not supported: identity"),
        ("schedule {}", "schedule is not supported"),
        ("env { A = [] }", "A: expected a string, not a list"),
        ('service { port = "web" }', 'no network block declares the port "web"'),
        (CHECK % 'type = "script"', 'not supported: check type "script"'),
        (CHECK % 'type = "http"', "an http check needs a path"),
        (
            template('data = "{{ nomadVar `a` }}" ' + SCRIPT),
            'not supported: change_mode = "script"',
        ),
        (template('data = "x" change_mode = "script"'), "needs a change_script"),
        (template('data = "x" splay = "-1s"'), "splay cannot be negative"),
        (template('data = "x" change_mode = "signal" env = true'), "cannot change the env"),
        (template('data = "x" change_mode = "signal" change_signal = "hup"'), 'mean "SIGHUP"'),
        (template('data = "{{ if 1 }}"'), "bad template"),
        (template('data = "a" perms = "rw"'), "perms must be octal"),
        (template('source = "/etc/hostname"'), '"/etc/hostname" is outside'),
        ('template { data = "a" destination = "../../a" }', '"../../a" is outside'),
        ('template { data = "a" destination = "${NOMAD_ALLOC_DIR}/logs/a" }', "is outside"),
        ('artifact { source = "git::https://a.invalid/r" }', '"git" sources are not supported'),
        ('artifact { source = "github.com/a/b" }', '"git" sources are not supported'),
        ('artifact { source = "gitlab.com/a/b//dir" }', '"git" sources are not supported'),
        ('artifact { source = "bitbucket.org/a/b" }', '"git" sources are not supported'),
        ('meta = { a.b = "x" }', "the key a.b must be in quotes"),
        ('meta = { a.1.c : "x" }', "the key a.1.c must be in quotes"),
        ('artifact { source = "http://a.invalid/f?checksum=md5:12" }', "the checksum is not"),
        ('artifact { source = "http://a.invalid/f" destination = ".." }', '".." is outside'),
        ('dispatch_payload { file = "../../../a" }', "is outside"),
    ],
    "config": [
        ('command = "a" oom_score_adj = 1', 'not supported: raw_exec option "oom_score_adj"'),
        ('command = "$${upper(A)}"', 'not supported: calling "upper" on the node'),
        ('command = "a" args = "-v"', '"args" must be a list'),
    ],
}
LINES = {"job": 3, "group": 5, "task": 8, "config": 10}


@pytest.mark.parametrize(
    ("part", "text", "message"), [(part, *row) for part, rows in FAULTS.items() for row in rows]
)
def test_a_fault_is_named_with_its_line(tmp_path, part, text, message):
    said = refusal(tmp_path, job_text(**{part: text}))
    assert said.startswith(f"j.hcl:{LINES[part]}: ")
    assert message in said


@pytest.mark.parametrize("name", ["..", ".", "../x", "a/b", "alloc", "", "a\\u0000", "n" * 129])
def test_a_tasks_name_cannot_be_a_path(tmp_path, name):
    assert refusal(tmp_path, job_text(name=name)).startswith("j.hcl:6: the task's name ")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"Job":\n{"ID": "a",}}', "j.hcl:2: not valid JSON"),
        ('{"TaskGroups": [1,]}', "comma"),
        ('// web\n{"ID": "a"}', "j.hcl:1: not valid JSON: it cannot hold comments"),
        ('```hcl\njob "a" {}\n```', "j.hcl:1: a backtick is not HCL"),
        ('\n\x1b[32mjob\x1b[0m "a" {}', "j.hcl:2: a terminal's colour code"),
        ('{"ID": "a",\n"ID": "b"}', 'j.hcl:2: "ID" is already set at j.hcl:1'),
        ('{"ID": "a",\n"TaskGroup": [1]}', 'j.hcl:2: unknown key "TaskGroup"; did you mean'),
        ('{"ID": "a",\n"TaskGroups": [1]}', "j.hcl:2: TaskGroups: expected an object, not 1"),
        ('{"job": {"a": {}}}', "j.hcl:1: expected the API's JSON"),
        ('{"a":' * 99, "deeper than the limit of 48"),
        ('{"a":' + "[" * 9999, "too deep"),
        ('{"ID": "\\ud800"}', "not valid Unicode"),
        ("", "needs exactly one block of the form job"),
    ],
    ids=range(13),
)
def test_what_is_no_job_is_explained(tmp_path, text, message):
    assert message in refusal(tmp_path, text)


def test_json_keys_match_in_any_case(tmp_path):
    task = {"name": "t", "driver": "raw_exec", "config": {"command": "a"}, "killtimeout": SECOND}
    text = json.dumps({"job": {"id": "j", "taskGroups": [{"name": "g", "tasks": [task]}]}})
    assert load_text(tmp_path, text).job.groups[0].tasks[0].kill_timeout == SECOND


def test_validate_prints_one_object_and_notes_apart(capsys):
    path = JOBS / "samples/old-style-service.nomad.hcl"
    assert main(["job", "validate", "--json", str(path)]) == 0
    out, err = capsys.readouterr()
    assert json.loads(out)["Job"] == sample("old-style-service")
    assert f"note: {path}:3: datacenters" in err


def test_validate_takes_variables_from_options_and_the_environment(capsys, monkeypatch):
    command = ["job", "validate", "--json", str(ROOT / "examples/hello.nomad.hcl")]
    monkeypatch.setenv("NOMAD_VAR_name", "outer")
    for options, name in (([], "outer"), (["-var", "name=a=b"], "a=b"), (["-var=name=c"], "c")):
        assert main(command + options) == 0
        assert f'"WHO": "{name}"' in capsys.readouterr().out


def test_a_namespace_of_all_in_the_file_is_refused_with_its_line(tmp_path, capsys):
    (tmp_path / "j.hcl").write_text(job_text(job='namespace = "*"'))
    assert main(["job", "validate", str(tmp_path / "j.hcl")]) == 2
    assert "j.hcl:3: a job belongs to one namespace" in capsys.readouterr().err


def test_a_task_without_a_driver_is_told_so(tmp_path):
    text = job_text().replace('driver = "raw_exec"', "")
    assert "j.hcl:6: not supported: a task without a driver (" in refusal(tmp_path, text)


def test_a_bad_namespace_hides_no_fault(tmp_path, capsys):
    (tmp_path / "j.hcl").write_text(job_text(group="count = -1"))
    assert main(["job", "validate", "-namespace", "*", str(tmp_path / "j.hcl")]) == 2
    said = capsys.readouterr().err
    assert ("one namespace" in said, "count" in said) == (True, True)


def test_validate_lists_every_refusal(capsys):
    assert main(["job", "validate", str(JOBS / "samples/artifact-and-vault.nomad.hcl")]) == 2
    err = capsys.readouterr().err
    assert ".hcl:17: not supported: vault" in err
    assert all(f'function "{name}"' in err for name in ("key", "service", "secret"))


def test_preparing_a_plain_task_loads_no_parser():
    code = "import sys, allocward.impl.prepare.services; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    heavy = {"allocward.formats.hcl", "lark", "psutil", "rich", "tarfile", "urllib.request"}
    assert not heavy & set(loaded)
