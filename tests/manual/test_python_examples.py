"""The Python examples of docs/api.md and docs/questions.md run."""

import pytest

from manual.pages import python_examples
from support.needs import ROOT

pytestmark = pytest.mark.slow


def names_after(page):
    names = {}
    for example in python_examples((ROOT / "docs" / page).read_text()):
        exec(example, names)
    return names


def test_those_of_the_api(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "logs").symlink_to(ROOT / "tests/data/recordings/service-stop")
    names = names_after("api.md")
    tests = [test for name, test in names.items() if name.startswith("test_")]
    assert len(tests) == 4
    for test in tests:
        test()
    names["TestOurs"]().runTest()


def test_those_of_the_questions():
    names = names_after("questions.md")
    assert (names["check"].verdict, len(names["endings"])) == ("holds", 2)
