"""An event that cannot be read is a gap: no finding, no unexplained step, and never `holds`."""

import json

import pytest

from allocward.traces.replay import replay_text
from support.pastes import (
    BORN,
    ID,
    RUNNER,
    allocation,
    crashed,
    logged,
    precisely,
    rows,
    spelt,
    stopped,
    view,
    when,
)
from support.reading import joined

LIFE = spelt([*BORN, *crashed(9), (25, "Started"), *stopped(40)])
APART = [(at + number / 100, what, text) for number, (at, what, text) in enumerate(LIFE)]


def assert_each_is_a_gap(write):
    """`write` spoils the event at a position, or none if that is None."""
    assert replay_text(write(None)).verdict == "holds"
    for position in range(1, len(LIFE) - 1):
        result = replay_text(write(position))
        assert (result.verdict, result.findings, result.unexplained) == ("inconclusive", [], [])
        assert result.damage


def spoilt(items, position, spoil):
    return [spoil(item) if at == position else item for at, item in enumerate(items)]


TABLES = {
    "terminal": ("%Y-%m-%dT%H:%M:%SZ", "  ".join),
    "single spaces": ("%Y-%m-%dT%H:%M:%SZ", " ".join),
    "pipes": ("%b %d, '%y %H:%M:%S +0000", lambda cells: f"| {' | '.join(cells)} |"),
    "tabs": ("%b %d, '%y %H:%M:%S +0000", "\t".join),
    "a cell a line": ("%m/%d/%y %H:%M:%S", "\n".join),
}
ROWS = {
    "no time": lambda row: ("", *row[1:]),
    "a word for its time": lambda row: ("N/A", *row[1:]),
    "the start of its time": lambda row: (row[0][:10], *row[1:]),
    "the end of its time": lambda row: (row[0][7:], *row[1:]),
    "no type": lambda row: (row[0], "", row[2]),
    "a mistyped type": lambda row: (row[0], row[1][:2] + row[1][3:], row[2]),
    "cut in its type": lambda row: (row[0], row[1][:3], ""),
    "no words": lambda _: ("@@", "??", ""),
}


@pytest.mark.parametrize("how", ROWS)
@pytest.mark.parametrize("form", TABLES)
def test_a_row_of_a_table(form, how):
    pattern, write = TABLES[form]
    cells = [(when(at, pattern), what, text) for at, what, text in LIFE]
    assert_each_is_a_gap(lambda at: "\n".join(map(write, spoilt(cells, at, ROWS[how])[::-1])))


@pytest.mark.parametrize("between", ["-----", "}", "Later", "And on the other node:"])
def test_a_line_between_two_whole_tables_or_after_one_is_no_gap(between):
    table = rows(LIFE)
    for text in (f"{table}{between}\n", f"{table}{between}\n{table}"):
        assert replay_text(text).verdict == "holds"


@pytest.mark.parametrize("label", ["-----", "sidecar", "task 2", "Killed Task:"])
def test_a_label_parts_tables_even_if_their_times_go_on(label):
    result = replay_text(f"{rows([(95, 'Started'), *crashed(99)])}{label}\n{rows(stopped(80))}")
    assert (result.verdict, result.followed) == ("holds", 2)


def without(key):
    return lambda event: {name: value for name, value in event.items() if name != key}


WHOLE = allocation("complete", "stop", 9, {"web": ("dead", LIFE)})


def holding(events):
    return json.dumps(WHOLE | {"TaskStates": {"web": {"State": "dead", "Events": events}}})


JSON = {
    "an allocation": holding,
    "a list": json.dumps,
    "part of a list": lambda events: ",\n".join(json.dumps(one, indent=2) for one in events),
    "beside a whole copy": lambda events: f"{holding(events)}\n{json.dumps(WHOLE)}",
}
EVENTS = {
    "no time": without("Time"),
    "a word for its time": lambda event: event | {"Time": "<redacted>"},
    "no type": without("Type"),
    "an empty type": lambda event: event | {"Type": ""},
    "nothing": lambda _: {},
}


@pytest.mark.parametrize("how", EVENTS)
@pytest.mark.parametrize("form", JSON)
def test_an_event_in_json(form, how):
    events = WHOLE["TaskStates"]["web"]["Events"]
    assert_each_is_a_gap(lambda at: JSON[form](spoilt(events, at, EVENTS[how])))


LINES = {
    "no time": lambda line: line[line.index("[") :],
    "cut in its module": lambda line: line[:60],
    "cut in its keys": lambda line: line[:100],
    "left out": lambda _: "...",
}


@pytest.mark.parametrize("how", LINES)
def test_a_line_of_a_log(how):
    lines = logged(APART).splitlines()
    assert_each_is_a_gap(lambda at: "\n".join(spoilt(lines, at, LINES[how])))


@pytest.mark.parametrize("key", ["@timestamp", "type", "task", "alloc_id"])
def test_a_record_of_a_json_log(key):
    head = {"@level": "info", "@message": "Task event", "@module": RUNNER, "alloc_id": ID}
    records = [
        head | {"@timestamp": precisely(at), "task": "web", "type": what, "msg": text}
        for at, what, text in APART
    ]
    assert_each_is_a_gap(lambda at: "\n".join(map(json.dumps, spoilt(records, at, without(key)))))


def test_a_gap_in_a_log_excuses_only_its_own_place():
    text = f"{logged(APART[:1])}...\n{logged(APART[2:4] + APART[5:])}"
    assert [one.step.line for one in replay_text(text).unexplained] == [5]


def test_a_log_is_of_one_node_on_both_sides_of_a_gap():
    [history] = joined(
        f"{view(0, 7, 1)}{logged(APART[:3])}...\n{logged(APART[4:])}{view(50, 9, 1)}"
    )
    assert [one.index for one in history.node.views] == [7, 9]
