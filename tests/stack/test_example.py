"""The commands of docs/stack.md, on examples/stack."""

import re

import pytest

from support.needs import ROOT, need_program
from support.supervised import until
from support.traffic import get

pytestmark = [pytest.mark.slow, pytest.mark.isolated]

COMMAND = re.compile(r"(?m)^\$ (.*)\n((?:(?!\$ |```).*\n)*)")
VARIES = re.compile(r"\b[0-9a-f]{8}\b|(?<=instance )\d|(?<=\[)\d")


def answer():
    """A server that runs may not listen yet. A request that fails counts no visit."""
    return until(lambda: (page := get(8080)).startswith("200 ") and page.removeprefix("200 "))


def test_the_walk_through_prints_what_the_page_shows(node, monkeypatch):
    for name in ("nginx", "redis-server", "python3"):
        need_program(name)
    monkeypatch.chdir(ROOT / "examples/stack")
    steps = COMMAND.findall((ROOT / "docs/stack.md").read_text())
    assert len(steps) > 10
    for command, shown in steps:
        if command == "allocward status":
            node.crash()
            assert answer().startswith("visit 6, release 2")
            node.start()
        if command == "curl localhost:8080":
            printed = answer()
        else:
            printed = node.cli(*command.split()[1:], status=int("broken" in command))
        parts = VARIES.sub("", shown).split("...\n")
        assert re.fullmatch("(?s:.*)".join(map(re.escape, parts)), VARIES.sub("", printed)), printed
