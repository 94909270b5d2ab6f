import json
import subprocess
import sys

import pytest

from allocward import api
from allocward.cli.main import main

HEALTHY = """\
Task "web" is "running"
Recent Events:
Time                  Type        Description
2024-05-01T10:00:02Z  Started     Task started by client
2024-05-01T10:00:01Z  Task Setup  Building Task Directory
2024-05-01T10:00:00Z  Received    Task received by client
"""
RERUN = HEALTHY.replace(
    "Description\n",
    """Description
2024-05-01T10:09:00Z  Started     Task started by client
2024-05-01T10:05:01Z  Not Restarting  Policy allows no restarts < *b*|\x1b[2J
2024-05-01T10:05:00Z  Terminated  Exit Code: 1
""",
)


def test_another_projects_suite_passes_and_fails_with_the_story(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)
    for name, text in {"healthy": HEALTHY, "rerun": RERUN, "chat": "It is broken.\n"}.items():
        (tmp_path / f"{name}.log").write_text(text)
    (tmp_path / "test_theirs.py").write_text(
        "from allocward import api\n"
        "def test_healthy(): api.replay('healthy.log').assert_holds()\n"
        "def test_rerun(): api.replay('rerun.log').assert_holds()\n"
        "def test_chat(): assert api.replay('chat.log')\n"
    )
    argv = [sys.executable, "-m", "pytest"]
    said = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "2 failed, 1 passed" in said
    assert "no-resurrection is violated" in said
    assert "> rerun.log:4" in said
    assert "<Replay inconclusive>" in said
    assert "_verdicts.py" not in said


@pytest.mark.parametrize(
    ("number", "verdict"), [(10901, "violated"), (23969, "suspected"), (5395, "inconclusive")]
)
def test_only_holds_passes(number, verdict):
    result = api.report(number)
    assert (result.verdict, bool(result)) == (verdict, False)
    with pytest.raises(AssertionError, match=f"^{verdict}: "):
        result.assert_holds()


def test_it_agrees_with_the_command(tmp_path, capsys):
    (path := tmp_path / "rerun.log").write_text(RERUN)
    main(["replay", "--json", str(path)])
    assert api.replay(path).to_json() == json.loads(capsys.readouterr().out)
    assert "no-resurrection" in api.replay(path).broken


def test_the_evidence_has_what_the_host_showed():
    assert "**Nomad ended a process" in str(api.report(23969).evidence())


def test_the_inputs_text_stays_text():
    result = api.replay_text(RERUN)
    assert "\x1b" not in str(result)
    for markdown in (result._repr_markdown_(), str(result.evidence())):
        assert r"&lt; \*b\*\|" in markdown
        assert "\x1b" not in markdown


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: api.replay(), "no file"),
        (lambda: api.replay("no-such.log"), "no-such.log"),
        (lambda: api.replay(["a.log"]), "argument of its own"),
        (lambda: api.replay_text(b"x"), "not bytes"),
        (lambda: api.report(1), "there are 5395"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(api.InputError, match=cause):
        call()
