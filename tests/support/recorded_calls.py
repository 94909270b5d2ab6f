"""Expressions and templates, each with what Nomad made of it, or None if Nomad refused it."""

import json

from support.jobs import JOBS


def recorded(name, release=(1, 6)):
    """The rows of a file, as this release gives them."""
    table = json.loads((JOBS / name).read_text())
    later = {text: value for text, since, value in table["later"] if release >= tuple(since)}
    return dict(table["rows"]) | later


CALLS, TEMPLATES = recorded("functions.json"), recorded("templates.json")
TEMPLATE_ENV = {"T_SET": "a", "T_EMPTY": ""}


def make_files(folder):
    """Those that the calls look for."""
    (folder / "d/s").mkdir(parents=True)
    for name in ("a.txt", "b.md", ".h", "s/c.txt"):
        (folder / "d" / name).write_text("a\n")
