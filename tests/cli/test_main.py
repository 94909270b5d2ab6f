"""What every command shares: help, and errors that are safe to print."""

from pathlib import Path

import pytest

from allocward.cli.main import COMMANDS, main

HELLO = str(Path(__file__).parents[2] / "examples/hello.nomad.hcl")


def test_with_no_command_it_lists_them(capsys):
    assert main([]) == 2
    out, err = capsys.readouterr()
    assert not out
    assert all(f"\n    {name} " in err for name in COMMANDS)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_fits_80_columns(command, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    with pytest.raises(SystemExit) as ending:
        main([command, "--help"])
    assert ending.value.code == 0
    assert max(map(len, capsys.readouterr().out.splitlines())) <= 80


def test_an_error_cannot_drive_the_terminal(capsys, tmp_path):
    assert main(["job", "validate", str(tmp_path / "a\x1b[2Jb")]) == 2
    err = capsys.readouterr().err
    assert "a\\x1b[2Jb" in err
    assert "\x1b" not in err


@pytest.mark.parametrize("flag", ["-json", "--json"])
def test_validate_takes_one_dash_or_two_as_the_other_job_commands_do(flag, capsys):
    assert main(["job", "validate", flag, HELLO]) == 0
    assert '"ID": "hello"' in capsys.readouterr().out
