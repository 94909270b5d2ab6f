"""Expressions and templates, each with what Nomad made of it, or None if Nomad refused it."""

import json

from support.jobs import JOBS

CALLS = dict(json.loads((JOBS / "functions.json").read_text())["rows"])
TEMPLATES = dict(json.loads((JOBS / "templates.json").read_text())["rows"])
TEMPLATE_ENV = {"T_SET": "a", "T_EMPTY": ""}


def make_files(folder):
    """Those that the calls look for."""
    (folder / "d/s").mkdir(parents=True)
    for name in ("a.txt", "b.md", ".h", "s/c.txt"):
        (folder / "d" / name).write_text("a\n")
