"""A variable's value that has reached the environment is not quoted by a start that fails."""

import pytest

from support.following import put, start, template, value_of
from support.supervised import job, task

pytestmark = pytest.mark.isolated


def test_a_failed_start_shows_no_value_from_a_template(node):
    put(node, "db", "hunter-two")
    secret = template(f"PW={value_of('db')}", Envvars=True)
    for name, config in {
        "a": {"command": "/no/${PW}"},
        "b": {"command": "true", "work_dir": "/no/${PW}"},
    }.items():
        start(node, job(name, task("", Config=config, Templates=[secret])))
    shown = [node.cli("status", each["ID"]) for each in node.wait_for("failed", 2)]
    assert all("/no/[redacted]" in text for text in shown)
    files = [node.log, *(node.data_dir / "events").iterdir()]
    assert "hunter" not in "".join([*shown, *(file.read_text() for file in files)])
