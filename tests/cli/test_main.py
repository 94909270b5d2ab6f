"""What every command shares: help, and errors that are safe to print."""

import os
import subprocess
import sys

import pytest

from allocward.cli.main import COMMANDS, main
from support.needs import ROOT, need

HELLO = str(ROOT / "examples/hello.nomad.hcl")
RECORDINGS = ROOT / "tests/data/recordings"


def replay(recording, stdout, **environment):
    command = [sys.executable, "-m", "allocward.cli", "replay", RECORDINGS / recording]
    return subprocess.run(
        command, stdout=stdout, stderr=subprocess.PIPE, env=os.environ | environment, check=False
    )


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


@pytest.mark.parametrize("command", ["check", "gc", "job stop web", "alloc stop web"])
def test_an_unknown_flag_gets_the_usage_of_its_command(command, capsys):
    with pytest.raises(SystemExit) as ending:
        main([*command.split(), "--nonsense"])
    err = capsys.readouterr().err
    assert ending.value.code == 2
    assert err.startswith(f"usage: allocward {command.removesuffix(' web')} [-h]")
    assert "unrecognized arguments: --nonsense" in err


def test_a_flag_cannot_be_shortened(capsys):
    with pytest.raises(SystemExit):
        main(["spec", "--form=json"])
    assert "unrecognized arguments: --form=json" in capsys.readouterr().err


@pytest.mark.parametrize(
    "words", ["simulate --seed 1 --examples 2", "check --scope small --max-states 1 --jobs 1"]
)
def test_piped_tables_fit_80_columns_without_padding(words, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    main(words.split())
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) > 5
    assert [line for line in lines if len(line) > 80 or line != line.rstrip()] == []


def test_an_error_cannot_drive_the_terminal(capsys, tmp_path):
    assert main(["job", "validate", str(tmp_path / "a\x1b[2Jb")]) == 2
    err = capsys.readouterr().err
    assert "a\\x1b[2Jb" in err
    assert "\x1b" not in err


@pytest.mark.parametrize("flag", ["-json", "--json"])
def test_validate_takes_one_dash_or_two_as_the_other_job_commands_do(flag, capsys):
    assert main(["job", "validate", flag, HELLO]) == 0
    assert '"ID": "hello"' in capsys.readouterr().out


def test_a_closed_pipe_is_not_taken_for_a_violation():
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        done = replay("batch-success", pipe)
    assert (done.returncode, done.stderr) == (3, b"")


def test_a_full_disk_is_not_taken_for_a_violation():
    need(os.path.exists("/dev/full"), "/dev/full")
    with open("/dev/full", "wb") as full:
        done = replay("batch-success", full)
    assert done.returncode == 3
    assert done.stderr == b"allocward: [Errno 28] No space left on device\n"


def test_output_that_is_not_utf8_is_still_whole():
    done = replay("gc-max-allocs", subprocess.PIPE, PYTHONIOENCODING="ascii")
    assert (done.returncode, done.stderr) == (1, b"")
    assert b"This evidence could not test" in done.stdout
