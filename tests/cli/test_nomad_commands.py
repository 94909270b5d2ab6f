"""Each of Nomad's commands either exists here, or gets one line on what to use instead."""

import re
import subprocess

import pytest

from allocward.cli.main import main
from allocward.cli.nomad_commands import INSTEAD
from support.needs import need_program


def help_of(capsys, *words):
    with pytest.raises(SystemExit) as ending:
        main([*words, "--help"])
    return ending.value.code, capsys.readouterr().err


@pytest.mark.parametrize("group", ["", "job", "job periodic", "alloc", "var", "node"])
def test_every_command_that_nomad_lists(group, capsys):
    command = [need_program("nomad"), *group.split(), "-h"]
    usage = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    names = re.findall(r"(?m)^    ([a-z][a-z-]+)  +[A-Z]", usage.stdout)
    assert names
    for name in names:
        code, err = help_of(capsys, *group.split(), name)
        assert code == 0 or (code, err.count("\n"), err[:16]) == (2, 1, "allocward has no"), name


def test_no_line_is_about_a_command_that_exists_or_points_to_one_that_does_not(capsys):
    for name, text in INSTEAD.items():
        assert help_of(capsys, *name.split()) == (2, f"allocward has no `{name}`: {text}.\n")
    for words in set(re.findall(r"`allocward((?: [a-z]+)+)", " ".join(INSTEAD.values()))):
        assert help_of(capsys, *words.split())[0] == 0, words


def test_a_slip_of_the_fingers_still_gets_the_list(capsys):
    assert "choose from 'run'" in help_of(capsys, "job", "rnu")[1]
