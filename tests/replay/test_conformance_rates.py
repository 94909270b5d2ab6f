"""Runs of the sound machine in every pasted form: whole, cut, and with one event got wrong.

`pytest -s -m slow` on this file prints the rates that the manual gives.
"""

import random
from collections import Counter
from contextlib import suppress
from functools import cache
from itertools import pairwise

import pytest

from allocward.formats.errors import InputError
from allocward.traces.readers.observations import EVENT_CAP
from allocward.traces.replay import replay_text
from support.possible_events import NOTICES, is_possible
from support.run_forms import CHANGES, FORMS, LOGS, WITHOUT_STATE, delayed
from support.run_pastes import sound_runs

SIZES = [(1, 4), pytest.param(2, 120, marks=pytest.mark.slow)]
OWED = {
    "Restarting": {"Started", "Driver Failure"},
    "Killing": {"Terminated"},
    "Waiting for shutdown delay": {"Terminated"},
    "Restart Signaled": {"Terminated"},
    "Terminated": {"Restarting", "Not Restarting", "Killed"},
    "Driver Failure": {"Restarting", "Not Restarting"},
    "Task Setup": {"Started"},
}
"""What the machine does by itself, and so cannot be three hours late with."""


@cache
def histories(seed, runs):
    """Each distinct list from its first event, with room for one more, and seconds between them."""
    distinct = {}
    for run in sound_runs(seed, runs):
        for state, events in run.last_events():
            if len(events) > 3 and events[0][1] == "Received":
                kept = [
                    (at + 2 * n, *rest) for n, (at, *rest) in enumerate(events[: EVENT_CAP - 1])
                ]
                shown = state if len(kept) == len(events) else None
                distinct.setdefault(tuple(event[1:] for event in kept), (shown, kept))
    return list(distinct.values())


def pasted(events, state):
    return [(form, form(events, state)) for form in (FORMS if state else WITHOUT_STATE)]


def cuts(text, chance):
    """Lines from the start, from the end, from both, or from the middle with a mark for them."""
    lines = text.splitlines(keepends=True)
    for _ in range(4):
        start, end = sorted(chance.sample(range(len(lines) + 1), 2))
        for kept in (lines[start:], lines[:end], lines[start:end]):
            yield "".join(kept)
        yield "".join([*lines[:start], "...\n", *lines[end:]])


@pytest.mark.parametrize(("seed", "runs"), SIZES)
@pytest.mark.slow
def test_a_sound_run_holds_whole_and_gives_no_finding_however_it_is_cut(seed, runs):
    whole = cut = 0
    chance = random.Random(seed)
    for state, events in histories(seed, runs):
        assert is_possible(events), events
        for _, text in pasted(events, state):
            assert replay_text(text).verdict == "holds", text
            whole += 1
            for part in cuts(text, chance):
                with suppress(InputError):  # Nothing that can be read may be left.
                    assert not replay_text(part).findings, part
                    cut += 1
    print(f"\n{whole} whole pastes hold; {cut} cut ones give no finding")
    assert whole > 3 * runs
    assert cut > 10 * whole


def is_owed(events, at):
    """After a restart of all tasks, a task waits for its turn. That can take any time."""
    asked = [text for _, what, text in events[:at] if what in ("Restart Signaled", "Started")]
    awaits_turn = events[at - 1][1] == "Restarting" and "all tasks" in "".join(asked[-1:])
    return events[at][1] in OWED.get(events[at - 1][1], ()) and not awaits_turn


def allowance_for(events, form):
    """What Nomad itself can do and the machine cannot, stated apart from replay's own table."""
    events = [event for event in events if event[1] not in (*NOTICES, "Signaling")]
    types = [what for _, what, _ in events]
    pairs = set(pairwise(types))
    if ("Restart Signaled", "Restart Signaled") in pairs:
        return "a second request to restart"
    if ("Killing", "Restart Signaled") in pairs:
        return "a request to restart during a stop"
    if (("Started", "Waiting for shutdown delay") in pairs and "Killing" not in types[:-1]) or (
        ("Waiting for shutdown delay", "Killing") in pairs
    ):
        return "the shutdown_delay overtakes Killing"
    if any(one[2] == "Exit Code: 0" and other[1] == "Killing" for one, other in pairwise(events)):
        return "Killing for a task that has done its work"
    if form in LOGS and "Task Setup" not in types:
        return "a log that begins at an agent's start"
    return None


@pytest.mark.parametrize(("seed", "runs"), SIZES)
def test_a_run_that_the_machine_could_not_have_made_never_holds(seed, runs):
    noticed, allowed = Counter(), Counter()
    for state, events in histories(seed, runs):
        for change in CHANGES:
            for at in range(1, len(events) - 1):
                changed = change(events, at)
                is_late = change is delayed and is_owed(events, at)
                if not is_late and is_possible(changed):
                    continue
                for form, text in pasted(changed, state):
                    if replay_text(text).verdict != "holds":
                        noticed[change.__name__] += 1
                    else:
                        assert not is_late, text
                        why = allowance_for(changed, form)
                        assert why, text
                        allowed[why] += 1
    print(f"\n{noticed.total()} do not hold: {dict(noticed)}")
    print(f"{allowed.total()} hold, since Nomad can do the same: {dict(allowed)}")
    assert min(noticed[change.__name__] for change in CHANGES) > 5 * runs
    assert allowed.total() < noticed.total() / 10
