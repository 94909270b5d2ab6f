"""`allocward var`, and the file behind it."""

import asyncio
import io
import json
import stat
import sys

import pytest

from allocward.cli import var
from allocward.cli.main import main
from allocward.formats.errors import InputError
from allocward.impl.control.variables import VariableCommands
from allocward.impl.templates import variables
from allocward.impl.templates.variables import VariableStore
from allocward.properties.lab.nomad import NomadAgent

ODD = 'a "b" \\ ${c} ${ é\x1b\n\t'


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    """Runs it in this process, and opens the store anew for each request."""

    def ask(_, name, **arguments):
        commands = VariableCommands()
        commands._variables = lambda: VariableStore(tmp_path)
        return asyncio.run(getattr(commands, f"do_{name}")(**arguments))

    def run(*words, stdin="", status=0):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        try:
            assert main(["var", *words]) == status
        except SystemExit as usage:
            assert usage.code == status
        return "".join(capfd.readouterr())

    monkeypatch.setattr(var, "ask", ask)
    monkeypatch.delenv("NOMAD_NAMESPACE", raising=False)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "value").write_text(ODD)
    (tmp_path / "spec.hcl").write_text('path = "from/hcl"\nitems {\n a = "1"\n b = "2"\n}')
    (tmp_path / "spec.json").write_text('{"Path": "from/json", "Items": {"a": "1"}}')
    return run


# Each with its standard input, and whether it works.
SESSION = [
    ("put app a=1 b=x=y", "", True),
    ("put app a=2", "", False),
    ("put -check-index=999 app a=2", "", False),
    ("put -force /app/ a=@value b=- c=\\@d", "from stdin\n", True),
    ("get -item b app", "", True),
    ("get -item a app", "", True),
    ("get -item none app", "", False),
    ("put @spec.hcl b= c=3", "", True),
    ("put @spec.json", "", True),
    ("put copy @spec.json z=9", "", True),
    ("put -", '{"Path": "in/json", "Items": {"k": "v"}}', True),
    ("put -in hcl in/hcl -", 'items { k = "v" }', True),
    ("put nomad/jobs/web k=v", "", True),
    ("put nomad/other k=v", "", False),
    ("put a.b k=v", "", False),
    ("put empty", "", False),
    ("put -namespace * any k=v", "", False),
    ("get app", "", True),
    ("get -out go-template -template {{.Path}}{{.Items.b}} app", "", True),
    ("list", "", True),
    ("list -out terse from", "", True),
    ("purge -check-index 999 app", "", False),
    ("purge app", "", True),
    ("purge app", "", True),
    ("get app", "", False),
]


def comparable(output):
    """Indexes and times differ."""
    try:
        value = json.loads(output)
    except ValueError:
        return output
    rows = value if isinstance(value, list) else [value]
    return [{k: 0 if k.endswith(("Index", "Time")) else v for k, v in r.items()} for r in rows]


@pytest.mark.slow
@pytest.mark.nomad
def test_it_does_what_nomads_command_does(command, tmp_path):
    with NomadAgent(tmp_path / "nomad", server=True) as nomad:
        for line, stdin, works in SESSION:
            theirs = nomad.cli("var", *line.split(), stdin=stdin, check=False)
            ours = command(*line.split(), stdin=stdin, status=0 if works else 2)
            assert (theirs.returncode == 0) == works, (line, theirs.stderr)
            assert not works or comparable(ours) == comparable(theirs.stdout), line


def test_what_is_printed_can_be_put_again(command, tmp_path):
    command("put", "app", "a b=@value")
    for index, language in enumerate(("json", "hcl"), 2):
        printed = command("get", "-out", language, "app")
        again = json.loads(command("put", "-in", language, "-", stdin=printed))
        assert (again["Items"], again["CreateIndex"], again["ModifyIndex"]) == (
            {"a b": ODD},
            1,
            index,
        )
        assert "check-and-set conflict" in command(
            "put", "-in", language, "-", stdin=printed, status=2
        )
    assert "\x1b" not in command("get", "-out", "table", "app")
    assert stat.S_IMODE((tmp_path / "variables.json").stat().st_mode) == 0o600
    command("put", "-namespace", "team", "app", "k=v")
    assert command("list", "-namespace", "*", "-out", "terse") == "default\tapp\nteam\tapp\n"
    command("purge", "app")
    assert "a b" not in (tmp_path / "variables.json").read_text()


@pytest.mark.parametrize(
    ("words", "stdin", "message"),
    [
        ("k=hunter2", "", "needs a path"),
        ("app hunter2", "", "item 1 is not of the form"),
        ("app k=@hunter2", "", "write \\@"),
        ("app a=1 -force k=hunter2", "", "give the flags first"),
        ("app k=-", "hunter2" * 10_000, "up to 64 KiB"),
        ("app k=hunter2\udcff", "", "must be UTF-8"),
        ("app - k=-", "hunter2", "only once"),
        ("app -", "hunter2", "not JSON"),
        ("app -", '{"Items": {"k": ["hunter2"]}}', "whose items are text"),
        ("app -", "[" * 100_000, "too deep"),
        ("-in hcl app -", "items { k = hunter2 }", "needs quotes"),
        ("-in hcl app -", 'k = "hunter2"', "an item goes in"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_bad_input_is_named_without_its_value(command, tmp_path, words, stdin, message):
    shown = command("put", *words.split(), stdin=stdin, status=2)
    assert message in shown and "hunter2" not in shown
    assert not (tmp_path / "variables.json").exists()


def test_a_full_store_refuses_more_and_can_be_purged(command, monkeypatch):
    for path in "ab":
        command("put", path, "k=v")
    monkeypatch.setattr(variables, "MAX_FILE_BYTES", 10)
    assert "purge some" in command("put", "c", "k=v", status=2)
    command("purge", "a")
    assert command("list", "-out", "terse") == "b\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"version": 99}', "format version 99, from a newer allocward"),
        ('{"version": 1, "index": 1, "variables": [{"Path": "a"}]}', "is damaged"),
        ("", "is damaged"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused_and_kept(tmp_path, content, message):
    (path := tmp_path / "variables.json").write_text(content)
    with pytest.raises(InputError, match=message):
        asyncio.run(VariableStore(tmp_path).put("default", "a", {"k": "v"}, None))
    assert path.read_text() == content
