"""The functions of job files give what Nomad's gave. See test_against_nomad."""

import json

import pytest

from allocward.formats.command_line import command_line
from allocward.formats.errors import InputError
from allocward.formats.hcl.evaluate import Budget, Scope
from allocward.formats.hcl.functions import functions_in
from allocward.formats.hcl.scan import read_expression
from allocward.formats.source import Source
from support.jobs import job_text, load_text, refusal
from support.recorded_calls import CALLS, make_files, recorded


def test_calls_have_the_values_that_nomad_gives(tmp_path):
    make_files(tmp_path)

    def value_of(text):
        scope = Scope({}, functions_in(tmp_path), Budget())
        try:
            return scope.evaluate(read_expression(Source("text", f"jsonencode([{text}])")))
        except InputError:
            return None

    # Files for later releases count from a list's end.
    later = recorded("functions.json", (1, 11))
    expected = CALLS | {text: later[text] for text in CALLS if text.startswith("element(")}
    assert {text: value_of(text) for text in CALLS} == expected


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ('parseint("0xff", 16)', 255),
        ("length({a = 1})", 1),
        ('lookup({a = 1}, "a")', 1),
        ("reverse([1, 2])", [2, 1]),
        ("true ? 1 : [1]", 1),
        ('yamldecode("")', None),
        ('yamldecode("<<: [{a: 1}, {a: 2, b: 3}]")', {"a": 1, "b": 3}),
    ],
)
def test_some_calls_that_nomad_refuses_keep_their_value(tmp_path, text, value):
    job = load_text(tmp_path, job_text(task=f"env {{ X = jsonencode({text}) }}")).job
    assert json.loads(job.groups[0].tasks[0].env["X"]) == value


def test_a_typed_variable_is_a_list_or_a_map_as_in_nomad(tmp_path):
    top = 'variable "l" { type = list(any) default = [1, "a"] }'
    top += 'variable "m" { type = map(string) default = {} }'
    value = 'jsonencode([var.l, var.l == ["1", "a"], var.m == {}, lookup(var.m, "a", "b")])'
    job = load_text(tmp_path, job_text(top=top, task=f"env {{ X = {value} }}")).job
    assert json.loads(job.groups[0].tasks[0].env["X"]) == [["1", "a"], False, False, "b"]


def test_numbers_reach_the_task_without_an_exponent_or_a_stray_digit(tmp_path):
    text = job_text(group="count = (1 - 0.9) * 30", config='command = "a" args = [0.00001, 1e21]')
    group = load_text(tmp_path, text).job.groups[0]
    assert (group.count, command_line(group.tasks[0])) == (3, ["a", "0.00001", "1" + "0" * 21])


ALIASES = "a0: &a0 [1]\\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param(f'yamldecode("{ALIASES}")', "longer than", id="aliases"),
        pytest.param(f'yamldecode("{"[" * 990}")', "too long or too deep", id="depth"),
        ('yamldecode(".inf")', '".inf" is not supported'),
        ('yamldecode("!!set {a}")', 'the tag "!!set" is not supported'),
        (f'fileset(".", "{"{a,b}" * 11}")', "more than 1000 alternatives"),
        ('regex_replace("a", "a)(b", "")', "regex_replace: unbalanced"),
    ],
)
def test_what_a_function_cannot_do_is_named(tmp_path, text, message):
    assert message in refusal(tmp_path, job_text(top=f"locals {{ a = {text} }}"))
