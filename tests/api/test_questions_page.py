"""The examples of docs/questions.md."""

import re
import shlex

import pytest

from allocward.cli.main import main
from support.needs import ROOT

PAGE = (ROOT / "docs/questions.md").read_text()


@pytest.mark.slow
def test_the_python_examples_run():
    names = {}
    for example in re.findall(r"(?s)```python\n(.*?)```", PAGE):
        exec(example, names)
    assert (names["check"].verdict, len(names["endings"])) == ("holds", 2)


@pytest.mark.slow
@pytest.mark.parametrize("command", re.findall(r"(?m)^allocward (.*)", PAGE))
def test_the_commands_run(command, monkeypatch):
    monkeypatch.chdir(ROOT)
    jobs = ["--jobs=1"] * command.startswith("check")
    assert main([*shlex.split(command, comments=True), *jobs]) == 0
