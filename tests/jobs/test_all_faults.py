"""Every fault of a job file is reported at once, and none that only follows from another."""

import itertools
import json

import pytest

from support.jobs import job_text, refusal

# One fault each, of every stage, and most of a kind that could cause a second, false one.
FAULTS = {
    "top": [
        'variable "v" {} locals { a = var.v b = values(var) c = local.a }',
        'variable "v" { defualt = 1 } locals { a = var.v }',
        'variable "v" { type = number default = "x" } locals { a = var.v + 1 }',
        'varible "v" { default = 1 } locals { a = var.v }',
        "locals { a = local.b b = local.a c = local.b }",
        "locals { a = local.b b = nosuch() c = try(local.a, 1) }",
        "locals { a {} b = local.a }",
    ],
    "job": [
        'type = "bach" periodic { cron = "@daily" }',
        'type = "batch" periodic { crn = "@daily" }',
        'type = "batch" periodic { cron = "* *" }',
        'reschedule { delay_function = "x" }',
        'constraint { attribute = "a" regexp = [] }',
        "multiregion {}",
    ],
    "group": [
        'network { cni { args = {} } port "p" {} } service { port = "p" }',
        'netwrk { port "p" {} } service { port = "p" }',
        'network { port {} } service { port = "p" }',
        'network { dynamic "port" { for_each = 1 content {} } } service { port = "p" }',
        'restart { attempts = 9 interval = "1m" delay = "1" }',
        'restart { mode = "never" }',
        'restart { interval = "1s" }',
        'task { driver = "raw_exec" config { command = "a" } } service { task = "x" }',
        "count = 10001",
        'volume "v" { type = "csi" source = "a" }',
    ],
    "task": [
        "schedule {}",
        "lifecycle { sidecar = true }",
        'lifecycle { hok = "prestart" }',
        'restart { render_templates = true } kill_signal = "SIGTREM"',
        'resources { memory = "x" memory_max = 64 }',
        'logs { max_files = 100 max_file_size = "x" }',
        'template { data = file("none") destination = "a" }',
        'template { data = "{{" left_delimiter = [] destination = "a" }',
        'template { data = "a" destinaton = "a" }',
        'template { data = "{{ key `a` }}" destination = "a" }',
        'artifact { source = bcrypt("a") }',
        'service { port = [] check { type = "tcp" interval = "5s" timeout = "1s" } }',
        'service { port = 80 check { type = "tcp" interval = "5" timeout = "1s" } }',
        'service { provider = "x" }',
    ],
    "config": ["command = var.none", 'command = "a" args = "-v"', 'command = "a" work_dir = "b"'],
}


def lines(folder, text, **given):
    said = refusal(folder, text, **given).splitlines()
    return said[1:] or said


@pytest.mark.parametrize(("part", "text"), [(p, text) for p in FAULTS for text in FAULTS[p]])
def test_one_fault_is_reported_once(tmp_path, part, text):
    assert len(lines(tmp_path, job_text(**{part: text}))) == 1


def test_a_gateway_is_not_blamed_for_the_task_and_port_that_nomad_would_add(tmp_path):
    service = 'service { connect { gateway { mesh {} } } } service { port = "connect-mesh-s" }'
    said = lines(tmp_path, f'job "j" {{ group "g" {{ {service} }} }}')
    assert said == ["j.hcl:1: not supported: connect"]


def test_the_faults_of_all_parts_are_reported_together(tmp_path):
    alone = {
        (part, text): lines(tmp_path, job_text(**{part: text}))
        for part in FAULTS
        for text in FAULTS[part]
    }
    for shift, step in itertools.product(range(14), range(1, 4)):
        chosen = {
            part: texts[(shift + n * step) % len(texts)]
            for n, (part, texts) in enumerate(FAULTS.items())
        }
        expected = [line for key in chosen.items() for line in alone[key]]
        assert lines(tmp_path, job_text(**chosen)) == expected, chosen


@pytest.mark.parametrize(
    ("parts", "messages"),
    [
        ({"group": 'restart { delay = "1" interval = "1s" }'}, ["a duration", "at least 5s"]),
        ({"group": "restart {} restart { attempts = [] }"}, ["already given", "a number"]),
        ({"task": "env { A = f() B = g() }"}, ['function "f"', 'function "g"']),
        ({"top": 'variable "a" {} variable "b" {}'}, ['"a" has no value', '"b" has no value']),
        (
            {"job": 'type = "batch" periodic { crons = ["a", "b"] time_zone = "c" }'},
            ['expression "a"', 'expression "b"', 'zone "c"'],
        ),
        (
            {"group": 'task "u" { driver = [] }', "config": ""},
            ["driver: expected a string", 'needs a "command"'],
        ),
        (
            {"job": "constraint { value = [] }", "task": 'constraint { operator = "~" }'},
            ["value: expected a string", 'unknown operator "~"'],
        ),
    ],
)
def test_a_fault_does_not_hide_its_neighbour(tmp_path, parts, messages):
    said = lines(tmp_path, job_text(**parts))
    assert len(said) == len(messages)
    assert all(message in line for message, line in zip(messages, said, strict=True))


def test_faults_in_the_values_of_variables_are_listed_with_the_files_own(tmp_path):
    (tmp_path / "v.hcl").write_text('a = "x"\nc = 1\n')
    top = 'variable "a" { type = number } variable "b" { type = bool }'
    text = job_text(top=top, group="count = var.a", task="leader = var.b vault {}")
    said = lines(tmp_path, text, variables={"b": "x"}, var_files=[tmp_path / "v.hcl"])
    assert [line.split(": ")[0] for line in said] == ["v.hcl:1", "v.hcl:2", "-var", "j.hcl:8"]


def test_a_variable_file_that_cannot_be_read_leaves_no_variable_to_blame(tmp_path):
    (tmp_path / "v.hcl").write_text('a = "x')
    text = job_text(top='variable "a" {}', task="user = var.a vault {}")
    said = lines(tmp_path, text, var_files=[tmp_path / "v.hcl"])
    assert [line.split(": ")[0] for line in said] == ["v.hcl:1", "j.hcl:8"]


def test_a_job_in_json_has_its_faults_listed_too(tmp_path):
    task = {"Name": "t", "Driver": "java", "Env": {"A": [], "B": {}}, "KillTimeout": "x"}
    group = {"Name": "g", "Networks": [{"CNI": {"Args": 1}}], "Count": -1, "Tasks": [task]}
    text = json.dumps({"ID": "j", "Type": "x", "TaskGroups": [group]}, indent=0)
    said = lines(tmp_path, text)
    messages = [
        "type must",
        "CNI is not",
        "count must",
        "java",
        "a list",
        "an object",
        "duration",
    ]
    assert all(message in line for message, line in zip(messages, said, strict=True))


def test_a_long_list_of_faults_says_how_many_it_leaves_out(tmp_path):
    said = lines(tmp_path, job_text(task=" ".join(f"x{n} = 1" for n in range(25))))
    assert (len(said), said[-1]) == (21, "and 5 more")


def test_a_limit_ends_the_reading_but_keeps_what_was_found(tmp_path):
    said = lines(tmp_path, job_text(task=" ".join(f"x{n} = 1" for n in range(1100))))
    assert said[:2] == [
        "j.hcl:8: reading stopped after 1,000 faults",
        'j.hcl:8: unknown "x0" in task',
    ]
