"""HCL2: expressions, variables, and what a file may look like."""

import codecs
import json
import random
import tracemalloc

import pytest

from allocward.formats.errors import InputError
from allocward.formats.hcl.evaluate import Budget, Scope
from allocward.formats.hcl.functions import functions_in
from allocward.formats.hcl.scan import read_expression
from allocward.formats.hcl.values import to_plain
from allocward.formats.source import Source
from support.jobs import JOBS, job_text, load_text, refusal

EXPRESSIONS = json.loads((JOBS / "expressions.json").read_text())


def value_of(text, folder=JOBS):
    scope = Scope({"var": {}, "local": {}}, functions_in(folder), Budget())
    return to_plain(scope.evaluate(read_expression(Source("text", text))))


def env_of(folder, top, value, **given):
    loaded = load_text(folder, job_text(top=top, task=f"env {{ X = {value} }}"), **given)
    return loaded.job.groups[0].tasks[0].env["X"]


def test_expressions_have_the_values_that_nomad_gives():
    for text, value in EXPRESSIONS["values"]:
        # As JSON, where true is not 1.
        assert json.dumps(value_of(text)) == json.dumps(value, sort_keys=True), text


@pytest.mark.parametrize("text", EXPRESSIONS["refused"])
def test_what_nomad_refuses_is_refused_with_a_line(text):
    with pytest.raises(InputError, match=r"^text:1: "):
        value_of(text)


def test_a_dotted_key_is_a_reference_if_it_is_in_brackets_or_the_file_defines_it():
    assert value_of('{ (attr.a) = 1, "${attr.b}" = 2 }') == {"${attr.a}": 1, "${attr.b}": 2}
    assert value_of('[for x in [{ k = "a" }] : { x.k = 1 }]') == [{"a": 1}]


def test_files_are_found_beside_the_job_file(tmp_path):
    (tmp_path / "conf").mkdir()
    (tmp_path / "conf/a.txt").write_text("${kept}\n")
    assert env_of(tmp_path, "", 'file("conf/a.txt")') == "${kept}\n"
    assert value_of('filebase64("conf/a.txt")', tmp_path) == "JHtrZXB0fQo="
    assert value_of('fileset(".", "**/*.txt")', tmp_path) == ["conf/a.txt"]
    with pytest.raises(InputError, match="not a plain file"):
        value_of('file("conf")', tmp_path)


def test_try_does_not_hide_a_function_that_we_lack():
    with pytest.raises(InputError, match='the function "bcrypt" is not supported'):
        value_of('try(bcrypt("a"), "fallback")')


def test_variables_come_from_the_environment_then_files_then_options(tmp_path):
    top = " ".join(f'variable "{name}" {{ default = "default" }}' for name in "abcde")
    (tmp_path / "one.hcl").write_text('c = "hcl"\nd = "hcl"\ne = "hcl"')
    (tmp_path / "two.json").write_text('{"d": "json", "e": "json"}')
    found = env_of(
        tmp_path,
        top,
        'join(" ", values(var))',
        variables={"e": "option"},
        var_files=[tmp_path / "one.hcl", tmp_path / "two.json"],
        environ={f"NOMAD_VAR_{name}": "environment" for name in "bcdez"},
    )
    assert found == "default environment hcl json option"


@pytest.mark.parametrize(
    ("declared", "given", "value"),
    [
        ("type = string", "[1] ${x}", "[1] ${x}"),
        ("default = 1", "25", 25),
        ("type = bool", "true", True),
        ("type = set(string)", '["b", 1, "b"]', ["1", "b"]),
        ("type = map(list(number))", '{a = ["1"]}', {"a": [1]}),
        ("type = tuple([string, any])", "[1, 2]", ["1", 2]),
        ("default = []", '["a"]', ["a"]),
    ],
)
def test_an_option_is_read_by_the_variables_type(tmp_path, declared, given, value):
    top = f'variable "v" {{ {declared} }}'
    assert json.loads(env_of(tmp_path, top, "jsonencode(var.v)", variables={"v": given})) == value


@pytest.mark.parametrize(
    ("top", "variables", "message"),
    [
        ('variable "v" {}', {}, 'j.hcl:1: variable "v" has no value; set it with -var v='),
        ('variable "port" { default = 1 }', {"prot": "2"}, 'did you mean "port"?'),
        ('variable "v" { type = number }', {"v": "x"}, '-var: variable "v": expected a number'),
        ('variable "v" { type = "string" }', {}, "j.hcl:1: expected a type without quotes"),
        ('variable "v" { defualt = 1 }', {}, 'did you mean "default"?'),
        ('variable "v" {}\nvariables { v = 1 }', {}, 'j.hcl:2: "v" is already declared at j.hcl:1'),
        ("locals { a = local.b }\nlocals { b = local.a }", {}, "local.a depends on itself"),
        (
            'variable "v" { validation {\ncondition = var.v == "a"\nerror_message = "Only a."\n} }',
            {"v": "b"},
            'j.hcl:1: variable "v": Only a.',
        ),
    ],
)
def test_a_bad_variable_is_explained(tmp_path, top, variables, message):
    assert message in refusal(tmp_path, job_text(top=top), variables=variables)


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ('user = "a', "j.hcl:8: this string does not end on its line"),
        ("user = 'a'", "j.hcl:8: unexpected 'a'; strings take double quotes"),
        ("user =", "j.hcl:8: this line ends too soon: user ="),
        ("user = <<EOT", "j.hcl:8: this heredoc is never closed"),
        ("/* open", "j.hcl:8: this comment is never closed"),
        ("env {", 'j.hcl:2: this "{" is never closed'),
        ("user = [1)", 'j.hcl:8: unexpected ")": the "[" of j.hcl:8 is still open'),
        ('service { tags = ["a" "b"] }', "is a comma missing?"),
        ('"a.b" = 1', 'j.hcl:8: unexpected "a.b" = 1; a quoted name needs the form'),
        ('driver = "raw_exec"', 'j.hcl:8: "driver" is already set at j.hcl:7'),
        ('user = uper("a")', 'j.hcl:8: unknown function "uper"; did you mean "upper"?'),
        ("user = <<E\na\n${X:-y}\nE", "j.hcl:10: unexpected :-y} (if ${ is plain text, write $${)"),
    ],
)
def test_a_syntax_error_is_explained(tmp_path, task, message):
    assert message in refusal(tmp_path, job_text(task=task))


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.rstrip().encode(),
    ],
)
@pytest.mark.parametrize("name", ["strings-and-heredocs.nomad.hcl", "template-env-function.json"])
def test_how_a_file_was_saved_changes_nothing(tmp_path, saved, name):
    text = (JOBS / "samples" / name).read_text()
    assert load_text(tmp_path, saved(text)).api == load_text(tmp_path, text).api


def doubling(first, step, times=60):
    lines = [f"l{n + 1} = {step.replace('X', f'local.l{n}')}" for n in range(times)]
    return "\n".join(["locals {", f"l0 = {first}", *lines, "}"])


@pytest.mark.parametrize(
    ("top", "message"),
    [
        pytest.param("#" * (1 << 20), "larger than the limit of 1 MiB", id="size"),
        pytest.param("locals { a = " + "[" * 99, "deeper than the limit of 48", id="brackets"),
        pytest.param("locals { a = " + '"${' * 99, "deeper than the limit of 48", id="strings"),
        pytest.param("locals { a = 1" + " + 1" * 2000 + " }", "too long or too deep", id="sum"),
        pytest.param(doubling('"ab"', '"${X}${X}"'), "more work than the limit", id="text"),
        pytest.param(doubling(f'"{"a" * 999}"', "[X, X]"), "more work than the limit", id="list"),
        pytest.param(doubling('"aa"', 'replace(X, "a", X)'), "longer than", id="replace"),
        pytest.param(doubling("10", "X * X"), "more than 100 digits", id="number"),
    ],
)
def test_limits_hold(tmp_path, top, message):
    assert message in refusal(tmp_path, job_text(top=top))


@pytest.mark.parametrize("filler", ["/*" + "old line\n" * 50_000 + "*/", " " * 450_000], ids=len)
@pytest.mark.parametrize("text", ["{FILLER a = 1}", '"%{FILLER if true}a%{endif}"'])
def test_a_long_comment_or_gap_takes_little_memory(text, filler):
    tracemalloc.start()
    try:
        value_of(text.replace("FILLER", filler))
        assert tracemalloc.get_traced_memory()[1] < 10 * len(filler)
    finally:
        tracemalloc.stop()


def test_text_that_is_not_utf8_is_refused_with_its_line(tmp_path):
    assert "j.hcl:3: not UTF-8" in refusal(tmp_path, job_text(job="# café").encode("latin-1"))


def damaged(text, rng):
    start = rng.randrange(len(text))
    end, other = start + rng.choice((0, 1, 1, 8, 40)), rng.randrange(len(text))
    filler = rng.choice(("", text[other : other + 12], *'"{}[]$%\\\n-.=', "null", "-1", "[]", "{}"))
    return text[:start] + filler + text[end:]


def test_a_damaged_file_loads_or_is_refused_by_name(tmp_path):
    rng, outcomes = random.Random(1), set()
    texts = [path.read_text() for path in sorted(JOBS.glob("[as]*/*.*"))]
    for _ in range(400):
        try:
            outcomes.add(bool(load_text(tmp_path, damaged(rng.choice(texts), rng))))
        except InputError as error:
            assert "j.hcl" in str(error)
            outcomes.add(False)
    assert outcomes == {True, False}
