"""A task's directories, environment, command, templates and payload."""

import json
import os
import pwd
import stat
import subprocess

import pytest

from allocward.formats.assignment import NodeInfo, Port
from allocward.formats.env_file import parse_env
from allocward.formats.job import Job
from allocward.formats.jobfile import load_job
from allocward.impl.prepare.environment import inherited_variables
from allocward.impl.prepare.errors import PrepareError
from allocward.impl.prepare.removal import remove_alloc_dir
from allocward.impl.prepare.services import resolve_services
from support.jobs import JOBS, NODE, Placed, placed


def template(data, destination="local/out", more=""):
    return f'template {{ data = {json.dumps(data)} destination = "{destination}" {more} }}\n'


def failure(step):
    with pytest.raises(PrepareError) as caught:
        step()
    return caught.value


def output_of(folder, sample, ports=(), **changes):
    job = load_job(JOBS / f"samples/{sample}.nomad.hcl").job.model_copy(update=changes)
    plan = Placed(folder, job, ports).prepare().plan()
    return subprocess.check_output(plan.argv, env=plan.env, cwd=plan.cwd, text=True)


def test_samples_run(tmp_path):
    assert output_of(tmp_path / "a", "template-static-script") == (
        "2 wicks, no smoke, one flame\ncolour amber\n[lamp]\noil = full\n"
    )
    assert output_of(tmp_path / "b", "template-env-function", [Port("road", "127.0.0.1", 81)]) == (
        "to Northby by port 81\non anvil\nfirst post\n{{ left alone }} signpost\n"
    )
    assert "escaped write live write" in output_of(tmp_path / "c", "strings-and-heredocs")


def test_a_dispatch_brings_its_payload_and_meta(tmp_path):
    changes = {"dispatched": True, "payload": b"\xff", "meta": {"addressee": "Kit"}}
    assert output_of(tmp_path, "parameterized-batch", **changes) == "for Kit by \n"
    assert next(tmp_path.glob("alloc/*/send/local/message.txt")).read_bytes() == b"\xff"


def test_the_layout_is_nomads_and_a_half_made_one_is_finished(tmp_path):
    task = placed(tmp_path)
    (task.home / "local").mkdir(parents=True)
    task.prepare().prepare()
    made = {str(path.relative_to(task.alloc_dir)) for path in task.alloc_dir.glob("*/*")}
    assert made == {
        *("alloc/data", "alloc/logs", "alloc/tmp"),
        *("t/local", "t/private", "t/secrets", "t/tmp"),
    }
    assert stat.S_IMODE((task.home / "secrets").stat().st_mode) == 0o700


def test_removal_copes_with_what_tasks_leave(tmp_path):
    task = placed(tmp_path).prepare()
    (tmp_path / "kept").mkdir(0o500)
    (task.home / "link").symlink_to(tmp_path / "kept")
    script = "mkdir -p locked/in $(printf 'd/%.0s' $(seq 1100)) && chmod 0 locked"
    subprocess.run(["sh", "-c", script], cwd=task.home, check=True)
    remove_alloc_dir(task.alloc_dir)
    remove_alloc_dir(task.alloc_dir)
    assert not task.alloc_dir.exists()
    assert stat.S_IMODE((tmp_path / "kept").stat().st_mode) == 0o500


def test_the_environment_is_layered(tmp_path, monkeypatch, request):
    inherited_variables.cache_clear()
    request.addfinalizer(inherited_variables.cache_clear)
    for name in ("INHERITED", "NOMAD_DC", "VAULT_TOKEN", "NOMAD_VAR_password"):
        monkeypatch.setenv(name, "agent")
    own = 'env { A = "${Z}!" Z = "${INHERITED}" INHERITED = "${INHERITED}+" U = "${NO}" }'
    ports = [Port("web-ui", "::1", 81), Port("db", "10.0.0.1", 82, task="other")]
    parts = {"job": 'meta { k = "job" }', "task": f'{own} meta {{ k = "${{meta.rack}}" }}'}
    task = placed(tmp_path, ports, **parts)
    env = task.plan().env
    expected = {
        "A": "agent+!",
        "U": "${NO}",
        "NOMAD_DC": "dc1",
        "NOMAD_META_k": "r1",
        "NOMAD_META_K": "r1",
        "NOMAD_ADDR_web_ui": "[::1]:81",
        "NOMAD_PORT_other_db": "82",
        "NOMAD_TASK_DIR": str(task.home / "local"),
        "NOMAD_PORT_db": None,
        "NOMAD_JOB_PARENT_ID": None,
        "VAULT_TOKEN": None,
        "NOMAD_VAR_password": None,
    }
    assert {name: env.get(name) for name in expected} == expected


def test_arguments_are_filled_in_once_and_never_split(tmp_path):
    config = 'command = "true" args = ["${V}", "$V; *", "$$${V}", "$${V:-d}", 7]'
    plan = placed(tmp_path, task='env { V = "a $${W} b" }', config=config).plan()
    assert plan.argv[1:] == ("a ${W} b", "$V; *", "${V}", "${V:-d}", "7")
    assert os.path.isabs(plan.argv[0])


SWELLING = " ".join(f'V{n + 1} = "${{V{n}}}${{V{n}}}"' for n in range(40))


@pytest.mark.parametrize(
    ("parts", "event", "message"),
    [
        ({"config": 'command = "no-such"'}, "Driver Failure", '"no-such" could not be found'),
        ({"task": 'user = "no-such"'}, "Driver Failure", 'unknown user "no-such"'),
        ({"config": 'command = "${NO_SUCH}"'}, "Failed Validation", "${NO_SUCH}, which is not set"),
        ({"config": 'command = "a\\u0000"'}, "Failed Validation", "NUL"),
        ({"task": f"env {{ {SWELLING} }}"}, "Failed Validation", "more than 131072 characters"),
    ],
)
def test_what_cannot_start_is_not_retried(tmp_path, parts, event, message):
    error = failure(placed(tmp_path, **parts).plan)
    assert (error.event_type, error.recoverable) == (event, False)
    assert message in error.message


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ({"Name": "t", "Vault": {}}, "does not support vault"),
        ({"Name": ".."}, "the task's name"),
        ({"Name": "t", "Templates": [{"DestPath": "a", "EmbeddedTmpl": "{{ key 1 }}"}]}, '"key"'),
    ],
)
def test_a_task_from_servers_fails_by_name(tmp_path, task, message):
    group = {"Name": "g", "Tasks": [task | {"Driver": "raw_exec"}]}
    error = failure(Placed(tmp_path, Job.from_servers({"ID": "j", "TaskGroups": [group]})).prepare)
    assert message in error.message
    assert not error.recoverable


def test_a_template_is_rendered_once_and_its_variables_are_remembered(tmp_path):
    text = template('A={{ env "NOMAD_DC" }}', more='env = true perms = "600"')
    parts = {"task": f'{text} env {{ A = "beaten" }}', "config": 'command = "true" args = [A]'}
    rendered = placed(tmp_path, **parts).prepare().home / "local/out"
    assert (rendered.read_text(), stat.S_IMODE(rendered.stat().st_mode)) == ("A=dc1", 0o600)
    rendered.write_text("changed by the task")
    assert placed(tmp_path, **parts).prepare().plan().argv[1] == "dc1"
    assert rendered.read_text() == "changed by the task"
    placed(tmp_path, group="restart { render_templates = true }", **parts).prepare()
    assert rendered.read_text() == "A=dc1"


def test_a_lost_record_only_repeats_the_work(tmp_path):
    task = placed(tmp_path, task=template("A=1", more="env = true")).prepare()
    (task.alloc_dir / ".prepared/t.json").write_text("")
    (task.home / "local/.t.partial").write_text("left by a crash")
    assert task.prepare().plan().env["A"] == "1"
    assert os.listdir(task.home / "local") == ["out"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (template("secret", more="env = true"), "line 1 is not of the form KEY=value"),
        (template('{{ mustEnv "NO" }}'), "NO is empty"),
        (template('{{ "a" | toUpper 1 2 }}'), "toUpper"),
        (template("{{ range loop 999 }}{{ range loop 999 }}{{ end }}{{ end }}"), "limit"),
        (template('{{ define "a" }}{{ template "a" }}{{ end }}{{ template "a" }}'), "depth"),
        (template("a", "${UP}/a") + 'env { UP = "../.." }', "outside"),
        ('template { source = "local/none" destination = "a" }', "not in the task's directory"),
    ],
)
def test_a_template_that_fails_says_why(tmp_path, text, message):
    error = failure(placed(tmp_path, task=text).prepare)
    assert message in error.message
    assert "secret" not in error.message


def test_env_files_quote_as_nomads_do():
    text = "# c\n\nexport A = 1 \r\nB=\"x\\n # y\" # c\nC='\\n'z\nD=\nE=a=b"
    assert parse_env(text) == {"A": "1", "B": "x\n # y", "C": "\\nz", "D": "", "E": "a=b"}
    with pytest.raises(ValueError, match="line 2 has an open quote"):
        parse_env("A=1\nB='x")


@pytest.fixture
def outside(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/out").write_text("untouched")
    yield tmp_path / "outside"
    assert {path.name: path.read_text() for path in (tmp_path / "outside").iterdir()} == {
        "out": "untouched"
    }


@pytest.mark.parametrize("plant", [os.symlink, os.link])
def test_a_link_at_the_destination_is_replaced(tmp_path, outside, plant):
    home = placed(tmp_path).prepare().home
    plant(outside / "out", home / "local/out")
    placed(tmp_path, task=template("new")).prepare()
    assert (home / "local/out").read_text() == "new"


@pytest.mark.parametrize(
    "text",
    [
        template("new", "local/link/out"),
        'template { source = "local/link/out" destination = "local/copy" }',
        'template { source = "local/link" destination = "local/copy" }',
    ],
)
def test_no_link_is_followed(tmp_path, outside, text):
    (placed(tmp_path).prepare().home / "local/link").symlink_to(outside)
    assert '"link" is a symbolic link' in failure(placed(tmp_path, task=text).prepare).message


def test_a_pipe_as_the_source_does_not_block(tmp_path):
    os.mkfifo(placed(tmp_path).prepare().home / "pipe")
    task = placed(tmp_path, task='template { source = "pipe" destination = "copy" }')
    assert "not a plain file" in failure(task.prepare).message


def test_another_users_files_are_theirs_or_the_task_is_refused(tmp_path, outside):
    task = placed(tmp_path, task='user = "nobody"\n' + template("a", "local/new/out"))
    if os.geteuid() != 0:
        task = placed(tmp_path, task='user = "root"')
        assert "only an agent that runs as root" in failure(task.prepare).message
        return
    uid = pwd.getpwnam("nobody").pw_uid
    assert task.prepare().plan().user.uid == uid
    assert {path.stat().st_uid for path in (task.home, *task.home.rglob("*"))} == {uid}
    assert (task.alloc_dir / "alloc/logs").stat().st_uid == 0
    (task.home / "local/program").symlink_to(outside / "out")
    placed(tmp_path, task='user = "nobody"', config='command = "program"').plan()
    assert not (outside / "out").stat().st_mode & 0o111


def test_services_get_their_names_and_addresses(tmp_path):
    sample = load_job(JOBS / "samples/old-style-service.nomad.hcl").job
    task = Placed(tmp_path, sample, [Port("gangway", "10.0.0.9", 81, task="sail")])
    (service,) = resolve_services(task.assignment, task.task, NODE, task.alloc_dir)
    assert (service.name, service.tags) == ("deck-crossing", ("slow", "port-81"))
    assert [(check.address, check.port) for check in service.checks] == [("10.0.0.9", 81)]

    check = 'check { type = "http" path = "/${NOMAD_DC}" interval = "1s" timeout = "1s" }'
    task = placed(tmp_path, group=f"service {{ port = 8080 {check} }}")
    (service,) = resolve_services(task.assignment, None, NODE, task.alloc_dir)
    assert (service.name, service.address, service.port) == ("j-g", "127.0.0.1", 8080)
    assert service.checks[0].check.path == "/dc1"


@pytest.mark.parametrize(
    ("service", "mode", "address", "fault"),
    [
        ('port = "web"', "", "10.0.0.9", ""),
        ("port = 8080", "", "127.0.0.1", ""),
        ('port = 8080 address = "app.test"', "", "app.test", ""),
        ('port = "web" address = "app.test"', "host", "app.test", "the service's own address"),
        ('port = "web"', "alloc", "10.0.0.9", "no network of its own"),
    ],
)
def test_a_check_asks_where_nomads_does(tmp_path, service, mode, address, fault):
    check = f'check {{ type = "tcp" interval = "1s" timeout = "1s" address_mode = "{mode}" }}'
    group = f'network {{ port "web" {{}} }}\nservice {{ provider = "nomad" {service} {check} }}'
    task = placed(tmp_path, [Port("web", "10.0.0.9", 81)], group=group)
    node = NodeInfo("id", "name", attributes={"unique.network.ip-address": "10.0.0.9"})
    (resolved,) = resolve_services(task.assignment, None, node, task.alloc_dir)
    (target,) = resolved.checks
    assert (target.address, bool(target.fault)) == (address, bool(fault))
    assert fault in target.fault


def test_the_body_of_a_check_is_sent_as_written(tmp_path):
    check = 'type = "http" path = "/" body = "${NOMAD_DC}" interval = "1s" timeout = "1s"'
    task = placed(tmp_path, group=f"service {{ port = 8080 check {{ {check} }} }}")
    (service,) = resolve_services(task.assignment, None, NODE, task.alloc_dir)
    assert service.checks[0].check.body == "${NOMAD_DC}"


def test_a_lone_node_enforces_memory_max_but_does_not_announce_it(tmp_path):
    task = placed(tmp_path, task="resources {\nmemory = 32\nmemory_max = 64\n}").prepare()
    limits = {name: value for name, value in task.plan().env.items() if "NOMAD_MEMORY" in name}
    assert (limits, task.task.resources.memory_limit_mb) == ({"NOMAD_MEMORY_LIMIT": "32"}, 64)


def test_config_also_finds_attributes_and_meta_under_node(tmp_path):
    args = 'args = ["${node.attr.kernel.name}", "${node.meta.rack}"]'
    task = placed(tmp_path, config=f'command = "/bin/echo"\n{args}').prepare()
    assert task.plan().argv[1:] == ("linux", "r1")


def test_a_task_starts_in_its_work_dir(tmp_path):
    def started_in(path):
        task = placed(tmp_path, config=f'command = "pwd" work_dir = "{path}"').prepare()
        plan = task.plan()
        return task, subprocess.check_output(plan.argv, cwd=plan.cwd, text=True).strip()

    assert started_in("/")[1] == "/"
    for path, inner in (("${NOMAD_TASK_DIR}", "local"), ("", "")):
        task, found = started_in(path)
        assert found == str((task.home / inner).resolve())
    error = failure(lambda: started_in("${NOMAD_TASK_NAME}"))
    assert "must be an absolute path" in str(error)
