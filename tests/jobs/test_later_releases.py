"""Job files that are written for Nomad 1.7 to 1.11."""

import json
from uuid import uuid4

import pytest

from allocward.formats.group_spec import group_spec
from allocward.formats.job import Job
from allocward.formats.jobfile import load_job
from allocward.impl.embedded.edits import REPLACEMENT, edits_of
from allocward.properties.lab.nomad import NomadAgent
from allocward.properties.lab.program import nomad_release
from support.jobs import JOBS, assert_parsed_alike, job_text, load_text, refusal

HARMLESS = JOBS / "later/harmless.nomad.hcl"
OBJECTION, NOT_PLACED = " would refuse ", "servers never place"
CHECK = (
    'network {;port "a" {};};service {;port = "a";provider = "%s";'
    'check {;type = "tcp";interval = "5s";timeout = "1s";%s;};}'
)
PORTS = 'network {;port "a" {;static = 80;%s;};port "b" {;static = 80;%s;};}'
SHARED = "ignore_collision = true"
SYSTEM, SYSBATCH, BATCH = (f'type = "{kind}"' for kind in ("system", "sysbatch", "batch"))
RULE = '%s {;attribute = "${%s}";value = "a";}'

# A semicolon stands for a new line.
SOUND = [
    {"group": "disconnect {}"},
    {"group": 'disconnect {;lost_after = "0s";stop_on_client_after = "1m";replace = false;}'},
    {"group": 'disconnect { lost_after = "1h" };stop_after_client_disconnect = "1h"'},
    {"group": 'disconnect { lost_after = "1m" }', "job": 'type = "system"'},
    {"group": "prevent_reschedule_on_lost = true"},
    {"group": 'consul { partition = "p" }'},
    {"group": 'service {;kind = "mesh-gateway";weights {};identity { aud = ["a"] };}'},
    {"group": CHECK % ("nomad", 'notes = "a"')},
    {"job": "ui {;link {};}"},
    {"task": 'action "a/é.b" { command = "a" }'},
    {"task": 'identity { aud = ["a"] };identity { name = "default" }'},
    {"task": 'identity { name = "a" };identity {;name = "a";service_name = "b";}'},
    {"task": 'resources {;secrets = 300;numa { affinity = "none" };}'},
    {"task": 'artifact {;source = "http://a.invalid/a";insecure = false;}'},
    {"group": PORTS % ("", SHARED)},
    {"group": 'service { address_mode = "alloc_ipv6" }'},
    {"config": 'command = "a";work_dir = "/tmp"'},
    {"job": SYSTEM},
    {"job": SYSBATCH},
    {"job": BATCH, "task": 'kill_timeout = "11m"'},
    {"job": SYSTEM, "group": "update {}", "task": 'kill_timeout = "11m"'},
    {"job": f"{SYSBATCH};{RULE % ('affinity', 'bogus.x')}"},
    {"job": 'update { progress_deadline = "0s" }', "task": 'kill_timeout = "11m"'},
    {"job": "update { canary = 1 };priority = 100", "group": "update { auto_promote = true }"},
    {"group": CHECK % ("consul", "check_restart { ignore_warnings = true }")},
    {"job": ";".join(RULE % ("constraint", a) for a in ("node.pool", "node.unique.id", "meta.a"))},
]
# These run here, with a note that names the cause.
REFUSED_SINCE = [
    ({"job": SYSBATCH, "group": 'reschedule { delay = "9s" }'}, "the reschedule block"),
    ({"job": f"{SYSBATCH};reschedule {{ attempts = 0 }}"}, "the reschedule block"),
    ({"job": RULE % ("constraint", "bogus.x")}, "${bogus.x}"),
    ({"task": RULE % ("constraint", "node.region")}, "${node.region}"),
    ({"group": 'constraint { distinct_property = "${attr.a}b" }'}, "${attr.a}b"),
    ({"job": 'vault_token = "a"'}, "vault_token"),
    ({"job": 'consul_token = "a"'}, "consul_token"),
]
ALWAYS_REFUSED = [
    ({"job": SYSTEM, "group": "reschedule { attempts = 0 }"}, "the reschedule block"),
    ({"job": f"{SYSTEM};reschedule {{}}"}, "the reschedule block"),
    ({"job": SYSTEM, "group": 'spread { attribute = "${node.class}" }'}, "the spread block"),
    ({"job": SYSTEM, "task": RULE % ("affinity", "node.class")}, "the affinity block"),
    ({"job": SYSTEM, "group": "migrate {}"}, "the migrate block"),
    ({"job": BATCH, "group": "migrate {}"}, "the migrate block"),
    ({"job": BATCH, "group": "update { max_parallel = 0 }"}, "the update block"),
    ({"job": f"{SYSBATCH};update {{}}"}, "the update block"),
    ({"job": "update { auto_promote = true }"}, "auto_promote"),
    ({"job": SYSTEM, "group": "update { auto_promote = true }"}, "auto_promote"),
    ({"group": 'update { health_check = "a" }'}, "health_check"),
    ({"group": "update { canary = -1 }"}, "a negative"),
    ({"group": 'update { min_healthy_time = "5m" }'}, "min_healthy_time"),
    ({"group": 'update { healthy_deadline = "10m" }'}, "healthy_deadline"),
    ({"task": 'kill_timeout = "11m"'}, "kill_timeout"),
    ({"job": 'update { progress_deadline = "2h" }', "task": 'kill_timeout = "3h"'}, "kill_timeout"),
    ({"task": "logs {;disabled = true;max_files = 30;}"}, "ephemeral_disk"),
    ({"task": "constraint { distinct_hosts = true }"}, "distinct_hosts"),
    ({"top": 'variable "a" {;default = 1;sensitive = false;}'}, "sensitive"),
    ({"job": "priority = 101"}, "priority"),
    ({"job": "priority = -1"}, "priority"),
    ({"group": 'service { address_mode = "driver" }'}, "address_mode"),
    ({"task": 'service { address_mode = "alloc" }'}, "address_mode"),
    ({"group": 'service { address_mode = "a" }'}, "address_mode"),
    ({"group": 'service {;address_mode = "host";address = "a";}'}, "an address"),
    ({"group": CHECK % ("nomad", "check_restart { ignore_warnings = true }")}, "ignore_warnings"),
    *(
        ({"group": CHECK % ("nomad", setting)}, setting.split()[0])
        for setting in (
            'tls_server_name = "a"',
            'on_update = "ignore_warnings"',
            'address_mode = "driver"',
            "success_before_passing = 1",
            "failures_before_critical = 1",
            "expose = true",
        )
    ),
]
UNSOUND = [
    ({"group": 'disconnect { lost_after = "-1s" }'}, "cannot be negative"),
    ({"group": 'disconnect { lost_after = "soon" }'}, "lost_after: expected a duration"),
    ({"group": 'disconnect {;lost_after = "1h";stop_on_client_after = "0s";}'}, "exclude each"),
    ({"group": 'disconnect { reconcile = "newest" }'}, "reconcile must be one of"),
    ({"group": 'disconnect { stop_on_client = "1m" }'}, 'mean "stop_on_client_after"?'),
    ({"group": "disconnect {};disconnect {}"}, "already given"),
    ({"group": "disconnect = true"}, "is a block"),
    ({"group": 'disconnect { stop_on_client_after = "1m" }', "job": 'type = "system"'}, "system"),
    ({"group": 'service { kind = "typical" }'}, "kind must be one of"),
    ({"group": "service {;identity {};}"}, "needs aud"),
    ({"group": 'service {;provider = "nomad";identity { aud = ["a"] };}'}, "needs a name"),
    ({"group": CHECK % ("nomad", "failures_before_warning = 1")}, "only for Consul"),
    ({"group": CHECK % ("consul", f'notes = "{"n" * 256}"')}, "longer than 255"),
    ({"job": f'ui {{ description = "{"d" * 1001}" }}'}, "longer than 1000"),
    ({"job": "ui { description = var.none }"}, "none"),
    ({"task": 'action "a" {}'}, "needs a command"),
    ({"task": 'action { command = "a" }'}, "must have the form"),
    ({"task": 'action "a b" { command = "a" }'}, "no space"),
    ({"task": 'action "a" { command = "a" };action "a" { command = "b" }'}, "the same name"),
    ({"task": 'identity { name = "a.b" }'}, "an identity's name"),
    ({"task": 'identity { ttl = "1h" }'}, "needs a name"),
    ({"task": 'identity {;name = "a";aud = [""];}'}, "an empty string"),
    ({"task": 'identity { change_mode = "script" }'}, "change_mode must be one of"),
    ({"task": 'identity { change_signal = "SIGHUP" }'}, "need each other"),
    ({"task": 'identity { filepath = "local/a" }'}, "needs file = true"),
    ({"task": "resources { secrets = 301 }"}, "secrets must be"),
    ({"group": PORTS % (SHARED, "")}, "asked for twice"),
    ({"task": f"resources {{;{PORTS % (SHARED, SHARED)};}}"}, "asked for twice"),
]


def text_of(parts):
    return job_text(**{part: text.replace(";", "\n") for part, text in parts.items()})


def objections(loaded):
    return [note for note in loaded.notes if OBJECTION in note]


@pytest.mark.parametrize("parts", SOUND)
def test_a_sound_setting_is_accepted_in_hcl_and_in_json(tmp_path, parts):
    loaded = load_text(tmp_path, text_of(parts))
    again = load_text(tmp_path, json.dumps(loaded.api))
    assert (objections(loaded), objections(again), again.job) == ([], [], loaded.job)


@pytest.mark.parametrize(("parts", "cause"), UNSOUND, ids=[cause for _, cause in UNSOUND])
def test_a_fault_in_a_later_setting_is_an_error(tmp_path, parts, cause):
    assert cause in refusal(tmp_path, text_of(parts))


@pytest.mark.parametrize(
    ("who", "parts", "cause"),
    [("Nomad 1.11", *case) for case in REFUSED_SINCE] + [("Nomad", *c) for c in ALWAYS_REFUSED],
)
def test_what_else_nomad_refuses_is_a_note(tmp_path, who, parts, cause):
    [note] = objections(load_text(tmp_path, text_of(parts)))
    assert cause in note.partition(f": {who} would refuse ")[2]


@pytest.mark.parametrize(
    ("parts", "is_placed"),
    [
        ({"task": 'identity { name = "a" }'}, False),
        ({"group": 'service {;provider = "nomad";identity {;name = "a";aud = ["a"];};}'}, False),
        ({"group": 'consul { partition = "p" }'}, False),
        ({"task": 'identity { aud = ["a"] };identity { name = "default" }'}, True),
    ],
)
def test_what_keeps_a_job_off_a_joined_node_is_named(tmp_path, parts, is_placed):
    assert (NOT_PLACED not in str(load_text(tmp_path, text_of(parts)).notes)) == is_placed


@pytest.mark.parametrize("mode", ["alloc", "alloc_ipv6", "driver"])
def test_a_lone_node_says_that_it_passes_over_a_services_address_mode(tmp_path, mode):
    notes = load_text(tmp_path, job_text(task=f'service {{ address_mode = "{mode}" }}')).notes
    assert f'address_mode = "{mode}" has no effect' in str(notes)


@pytest.mark.parametrize("value", ['"local"', "1", '["/"]'])
def test_a_work_dir_is_an_absolute_path(tmp_path, value):
    said = refusal(tmp_path, job_text(config=f'command = "a" work_dir = {value}'))
    assert said == 'j.hcl:10: "work_dir" must be an absolute path'


@pytest.mark.parametrize(
    ("parts", "line", "name"),
    [
        ({"job": 'secret "a" {}'}, 3, "secret"),
        ({"group": 'secret "a" {}'}, 5, "secret"),
        ({"task": 'secret "a" {}'}, 8, "secret"),
        ({"task": 'identity {};identity {;name = "a";file = true;}'}, 9, "identity"),
        ({"task": "identity { env = true };identity {}"}, 8, "identity"),
        ({"task": "identity {};identity { env = true }"}, 9, "identity"),
        ({"task": 'resources {;numa { affinity = "require" };}'}, 9, "numa"),
        ({"task": 'artifact {;source = "https://a.invalid/a";insecure = true;}'}, 10, "insecure"),
        ({"group": "network {;cni {};}"}, 6, "cni"),
    ],
)
def test_what_would_change_the_run_is_refused_by_name(tmp_path, parts, line, name):
    said = refusal(tmp_path, text_of(parts)).removeprefix(f"j.hcl:{line}: ")
    assert said in (f"{name} is not supported", f"not supported: {name}")


def test_each_setting_without_effect_is_named():
    named = {note.partition(": ")[2].split()[0] for note in load_job(HARMLESS).notes}
    assert named >= {"ui", "disconnect", "ignore_collision", "kind", "weights", "identity", "notes"}
    assert named >= {"failures_before_warning", "action", "consul", "aud", "ttl", "secrets"}


def test_the_disconnect_block_reaches_the_machine():
    job = load_job(HARMLESS).job
    assert [group_spec(job, group).stop_after_disconnect for group in job.groups] == [90, None]


def test_a_job_that_an_earlier_allocward_stored_is_not_replaced():
    """That one kept no `Disconnect` and no `Identities`, and took any identity for the default."""
    job = load_job(HARMLESS).job
    for identity in (None, {"Env": False, "File": False}):
        stored = json.loads(job.to_json())
        for group in stored["TaskGroups"]:
            del group["Disconnect"]
            for task in group["Tasks"]:
                del task["Identities"]
                task["Identity"] = identity
        old = Job.from_json(json.dumps(stored))
        for group in job.groups:
            assert REPLACEMENT not in {edit.takes for edit in edits_of(old, job, group.name)}


@pytest.mark.nomad
@pytest.mark.slow
def test_nomad_judges_and_parses_them_as_we_do(tmp_path):
    path = tmp_path / "j.hcl"
    with NomadAgent(tmp_path / "nomad", server=True) as nomad:

        def is_valid(text):
            path.write_text(text)
            return nomad.cli("job", "validate", path, check=False).returncode == 0

        def inspect(text):
            nomad.cli("job", "run", "-detach", "-", stdin=text.replace('"j"', f'"{uuid4()}"', 1))
            newest = max(nomad.api("/v1/jobs"), key=lambda job: job["SubmitTime"])
            return nomad.cli("job", "inspect", newest["ID"]).stdout

        assert [parts for parts, _ in ALWAYS_REFUSED if is_valid(text_of(parts))] == []
        for kind in ("", SYSTEM, SYSBATCH, BATCH):
            assert objections(load_text(tmp_path, inspect(job_text(job=kind)))) == []
        if nomad_release() < (1, 7):
            assert [parts for parts, _ in REFUSED_SINCE if not is_valid(text_of(parts))] == []
        if nomad_release() < (1, 11):  # An earlier release is no judge of them.
            assert not is_valid(HARMLESS.read_text())
            return
        assert [parts for parts, _ in UNSOUND if is_valid(text_of(parts))] == []
        assert [parts for parts, _ in REFUSED_SINCE if is_valid(text_of(parts))] == []
        for text in (*map(text_of, SOUND), HARMLESS.read_text()):
            assert is_valid(text), text
            parsed = json.loads(nomad.cli("job", "run", "-output", path).stdout)["Job"]
            assert_parsed_alike(load_job(path).api, parsed)
            if "identity" in text:
                assert (NOT_PLACED in str(load_job(path).notes)) == ("1.7.0-a" in inspect(text))
        nomad.cli("job", "run", "-detach", HARMLESS)
        inspected = load_text(tmp_path, nomad.cli("job", "inspect", "harmless").stdout)
    assert not [note for note in inspected.notes if "unknown key" in note or OBJECTION in note]
    specs = ([group_spec(j, g) for g in j.groups] for j in (inspected.job, load_job(HARMLESS).job))
    assert next(specs) == next(specs)
