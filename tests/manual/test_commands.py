"""Each page's commands are run in their order, in private namespaces and an empty folder."""

import contextlib
import os
import re
import sys
from pathlib import Path

import pytest

from allocward.cli.main import main
from allocward.properties.lab.engine import BUSYBOX_IMAGE, LabEngine, why_no_engine
from allocward.properties.lab.namespaces import is_real_root
from allocward.properties.lab.nomad import NomadAgent
from manual.pages import FENCE, LISTS, PAGES, Command, commands, saved_files
from manual.shell import Shell
from support.isolation import need_namespaces
from support.needs import ROOT, need, need_program
from support.networks import own_machine
from support.supervised import Node

__all__ = ["own_machine"]

# What may be run in a test's namespaces. A command with another program must be in commands.toml.
PROGRAMS = {"allocward", "cat", "cd", "curl", "echo", "for", "kill", "ls", "nomad", "ps", "pytest"}
PROGRAMS |= {"python", "spin", "./pan"}
NOT_COMMANDS = {"c", "hcl", "json", "mermaid", "python", "text", "yaml"}
NEEDS_SERVER = re.compile(r"nomad |allocward watch|.* --servers ")
FIXTURES = {
    "cluster.md": "nomad_server",
    "diagnosing.md": "nomad_server",
    "docker.md": "engine",
    "networking.md": "own_machine",
}
# The rig makes namespaces of its own, and would wait for the lock on an isolated test's cgroup.
ON_THE_RIG = {"reproducing.md", "rig.md", "subjects.md", "your-supervisor.md"}
SAFE_OUTSIDE = re.compile(r"allocward (simulate|reproduce) |pytest |ls |cd ")
NEEDS = {
    "reproducing.md": ["nomad"],
    "spin.md": ["spin", "gcc"],
    "stack.md": ["curl", "nginx", "redis-server"],
    "subjects.md": ["s6-svscan"],
    "your-supervisor.md": ["s6-svscan"],
}
SHOWN = {page: commands(page.read_text()) for page in PAGES}
RUN = {page: run for page in PAGES if (run := [each for each in SHOWN[page] if each.runs_here])}


@pytest.fixture
def nomad_server(tmp_path, monkeypatch):
    need_program("nomad")
    with NomadAgent(tmp_path / "nomad", server=True) as server:
        monkeypatch.setenv("NOMAD_ADDR", server.address)
        yield


@pytest.fixture
def engine(tmp_path, monkeypatch):
    reason = why_no_engine()
    need(reason is None, f"a Docker engine ({reason})")
    with LabEngine(tmp_path / "engine") as lab:
        monkeypatch.setenv("DOCKER_HOST", lab.endpoint)
        monkeypatch.setenv("NOMAD_VAR_image", BUSYBOX_IMAGE)
        yield


def clone_for(page, folder):
    """It has what the commands read of a clone, and the files that the page says to save."""
    folder.mkdir()
    for name in ("examples", "tests"):
        (folder / name).symlink_to(ROOT / name)
    for name, text in saved_files(page.read_text()).items():
        (folder / name).write_text(text)
    return folder


def case(page):
    marks = [] if page.name in ON_THE_RIG else [pytest.mark.isolated]
    return pytest.param(page, id=page.name, marks=marks)


def unlisted(page):
    """Its commands whose program is unknown, or that would lack their server or namespaces."""
    has_server = FIXTURES.get(page.name) == "nomad_server"
    return [
        text
        for text in (command.text.removeprefix("sudo ") for command in RUN.get(page, ()))
        if text.split()[0] not in PROGRAMS
        or (NEEDS_SERVER.match(text) and not has_server)
        or (page.name in ON_THE_RIG and not SAFE_OUTSIDE.match(text))
    ]


@pytest.mark.slow
@pytest.mark.parametrize("page", [case(page) for page in RUN])
def test_a_pages_commands_do_what_it_shows(page, tmp_path, request, monkeypatch):
    assert unlisted(page) == []
    need_namespaces()
    for name in NEEDS.get(page.name, ()):
        need_program(name)
    need(is_real_root() or not any(each.text.startswith("sudo ") for each in RUN[page]), "root")
    if page.name in FIXTURES:
        request.getfixturevalue(FIXTURES[page.name])
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("no_proxy", "localhost")
    monkeypatch.setenv("CURL_HOME", str(tmp_path))
    (tmp_path / ".curlrc").write_text("silent\n")  # As on a terminal.
    node = Node(tmp_path)
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(lambda: node.data_dir.exists() and node.close())
        shell = Shell(clone_for(page, tmp_path / "clone"), node)
        cleanup.callback(shell.close)
        for command in RUN[page]:
            shell.run(command)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_is_run_or_listed(page):
    languages = {language for language, _ in FENCE.findall(page.read_text())}
    assert languages <= {"sh", "console", *NOT_COMMANDS}
    assert unlisted(page) == []


def test_the_lists_name_only_commands_that_are_shown_and_tests_that_exist():
    shown = [command.text for page in PAGES for command in SHOWN[page]]
    assert {*LISTS["elsewhere"], *LISTS["never"]} <= set(shown)
    for start in LISTS["smaller"]:
        assert any(text.startswith(start) for text in shown), start
    for test in LISTS["elsewhere"].values():
        file, name = test.split("::")
        assert f"\ndef {name}(" in (ROOT / "tests" / file).read_text(), test


def test_a_command_in_a_sentence_or_run_elsewhere_has_only_flags_that_exist(capsys):
    texts = [
        found for page in PAGES for found in re.findall(r"`(allocward [^`]+)`", page.read_text())
    ]
    texts += [text for text in LISTS["elsewhere"] if text.startswith("allocward ")]
    assert len(texts) > 40
    for text in sorted(set(texts)):
        words = text.split()[1:]
        depth = 2 if words[0] in ("alloc", "job", "var") else 1
        with pytest.raises(SystemExit) as ended:
            main([*words[:depth], "--help"])
        known = re.findall(r"-[\w-]+", capsys.readouterr().out)
        assert ended.value.code == 0, text
        assert set(re.findall(r"(?<![\w/])--?[a-z][\w-]*", text)) <= set(known), text


def test_each_reader_starts_with_a_command_that_is_run():
    starts = re.findall(r"\| `(allocward [^`]*)` \|", (ROOT / "README.md").read_text())
    assert len(starts) == 4
    assert set(starts) <= {command.text for run in RUN.values() for command in run}


@pytest.mark.parametrize(
    ("printed", "is_shown"),
    [
        ("Job 95a202ef is\n  running\nmore\nthe end\n", True),
        ("Job 0badcafe is running the end", True),
        ("Job 95a202ef is dead\nthe end\n", False),
        ("the end\nJob 95a202ef is running\n", False),
        ("Job 95a202ef is running\nthe end\nan error\n", False),
    ],
)
def test_output_must_be_as_shown(printed, is_shown):
    [command] = commands(
        "```console\n$ job  # exits 1\nJob 95a202ef is running\n...\nthe end\n```\n"
    )
    assert (command.text, command.status, command.shows(printed)) == ("job", 1, is_shown)


@pytest.mark.parametrize("wrong", [Command("false", "", ""), Command("echo a", "", "b\n")])
def test_a_wrong_status_or_output_fails(wrong, tmp_path):
    with contextlib.closing(Shell(tmp_path, Node(tmp_path))) as shell:
        shell.run(Command("echo a; false", "exits 1", "a\n"))
        with pytest.raises(AssertionError, match="and printed"):
            shell.run(wrong)
