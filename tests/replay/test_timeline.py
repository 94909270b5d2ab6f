"""Which lines of a log are one event, and which are two."""

import pytest

from support.pastes import logged, of_task, spelt
from support.reading import events, joined

AGAIN = "Task restarting in 0s"
RUNS = {
    "exits": [("Started",), ("Terminated", "Exit Code: 1"), ("Restarting", AGAIN)],
    "fails to start": [("Driver Failure", "no such image"), ("Restarting", AGAIN)],
}


@pytest.mark.parametrize("run", RUNS)
def test_runs_within_milliseconds_of_each_other_are_all_kept(run):
    life = [(at * 0.02, *event) for at, event in enumerate(RUNS[run] * 3)]
    assert events(logged(life)) == [[(what, text) for _, what, text in spelt(life)]]


def test_a_start_just_after_its_restarting_line_is_kept():
    restarting = of_task(0.1, "restarting task", reason="Restart within policy", delay="15s")
    [history] = joined(of_task(0, "opening fifo") + restarting + of_task(0.2, "opening fifo"))
    steps = [step.what for step in history.tasks[0].steps]
    assert steps == ["about to start", "Restarting", "about to start"]


def test_two_lines_of_one_restart_are_one_event():
    text = of_task(0, "restarting task", delay="0s") + logged([(0.02, "Restarting", AGAIN)])
    assert events(text) == [[("Restarting", AGAIN)]]
