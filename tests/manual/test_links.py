"""Links between the pages, and from code and notebooks to them, lead somewhere."""

import functools
import re

import pytest

from manual.pages import FENCE, PAGES
from support.needs import ROOT

LINKING = [
    *PAGES,
    *sorted(ROOT.glob("docs/findings/*.md")),
    *sorted(ROOT.glob("notebooks/*.ipynb")),
]
CODE = ("api", "cli", "examples", "formats", "impl", "model", "properties", "traces")


def prose(file):
    return FENCE.sub("", file.read_text())


def links(file):
    targets = re.findall(r"\]\((?!https?:)([\w./#-]+)\)", re.sub(r"`[^`\n]*`", "", prose(file)))
    parts = (target.partition("#") for target in targets)
    return [((file.parent / path).resolve() if path else file, anchor) for path, _, anchor in parts]


@functools.cache
def anchors(file):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(file))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("file", LINKING, ids=lambda file: file.name)
def test_links_and_anchors_resolve(file):
    for target, anchor in links(file):
        assert target.exists(), target
        assert not anchor or anchor in anchors(target), f"{target.name}#{anchor}"


def test_the_readme_links_to_every_page():
    assert set(PAGES[1:]) <= {target for target, _ in links(ROOT / "README.md")}


def test_the_pages_that_code_names_exist():
    files = (file for name in CODE for file in (ROOT / name).rglob("*"))
    text = "".join(file.read_text() for file in files if file.suffix in (".py", ".hcl", ".tsv"))
    named = set(re.findall(r"\bdocs/[\w./-]+\.md", text))
    assert named and [name for name in named if not (ROOT / name).exists()] == []
