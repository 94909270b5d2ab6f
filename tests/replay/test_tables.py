"""Event tables: the forms of their cells, the rows that they lack, and whose they are."""

import json

import pytest

from allocward.formats.errors import InputError
from support.pastes import (
    BORN,
    ID,
    OTHER_ID,
    allocation,
    crashed,
    logged,
    rows,
    spelt,
    stopped,
    task,
    when,
)
from support.reading import events, joined, read, record

LIFE = [*BORN, *crashed(9), (25, "Started"), (40, "Killing")]
EXPECTED = [[(what, text) for _, what, text in spelt(LIFE)]]
TIMES = [
    "%m/%d/%y %H:%M:%S",
    "%m/%d/%y %H:%M:%S UTC",
    "%m/%d/%Y, %I:%M:%S %p",
    "%Y-%m-%d %H:%M:%S",
    "%Y-%m-%dT%H:%M:%SZ",
    "%b %d, '%y %H:%M:%S +0000",
    "%b %d, %Y %H:%M:%S",
]


@pytest.mark.parametrize("head", ["", "Recent Events\nTime\nType\nDescription\n"])
@pytest.mark.parametrize("gap", ["\n", "\n\n", "\n\t\n", "\t\n"])
@pytest.mark.parametrize("pattern", TIMES)
def test_a_cell_a_line_is_read_with_any_time(pattern, gap, head):
    text = head + rows(LIFE, pattern, "\n").replace("\n", gap)
    assert events(text) == EXPECTED
    assert (record(text).gaps, record(text).has_newest) == ([], bool(head))


@pytest.mark.parametrize("gap", ["  ", " | ", "\t", "\n"])
def test_a_type_from_a_later_release_keeps_its_place(gap):
    life = [*BORN, (5, "Task Paused", "By its schedule"), (9, "Killing")]
    assert events(rows(life, gap=gap)) == [[(what, text) for _, what, text in spelt(life)]]


def without_restarting(instead):
    lines = task(LIFE).splitlines()
    return "\n".join(instead if " Restarting " in one else one for one in lines)


@pytest.mark.parametrize(
    "instead",
    [
        *("", "...", "..", ". . .", "⋮", "[...]", "<snip>", "-- snip --", "[truncated]"),
        *("... 12 more rows ...", "(some lines omitted)"),
        f"{when(9)}  restar",
        "2023-13-44T22:13:29Z  Restarting  Task restarting in 15s",
        "14.11.2023 22:13:29  Restarting  Task restarting in 15s",
        "XXXX  Restarting  Task restarting in 15s",
        when(9),
    ],
)
def test_a_row_that_is_left_out_or_unreadable_leaves_a_gap(instead):
    table = record(without_restarting(instead))
    assert (table.name, len(table.events), table.gaps) == ("web", 6, [4])


def test_a_blank_line_after_the_first_row_is_a_gap():
    assert record(rows(LIFE).replace("\n", "\n\n", 1)).gaps == [6]


def test_a_table_whose_first_row_is_unreadable_lacks_its_newest():
    assert record(task(LIFE)).has_newest
    assert not record(task(LIFE).replace(when(40), "22:14")).has_newest


@pytest.mark.parametrize(
    ("pipe", "is_whole"),
    [("tail -8", True), ("grep -A12 Recent", True), ("grep -v Driver", False), ("awk /Z/", False)],
)
def test_no_rows_are_neighbours_after_a_filter(pipe, is_whole):
    [history] = joined(f"$ nomad alloc status {ID[:8]} | {pipe}\n{rows(LIFE)}")
    assert [step.follows for step in history.tasks[0].events[1:]] == [is_whole] * 6


def test_an_unreadable_event_in_json_leaves_a_gap():
    whole = allocation("running", "run", 9, {"web": ("running", LIFE)})
    del whole["TaskStates"]["web"]["Events"][4]["Time"]
    assert record(json.dumps(whole)).gaps == [4]


def container(name, status="Up 2 hours"):
    return f'0a1b2c3d4e5f   shop:7   "/shop"   2 hours ago   {status}   {name}\n'


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (container(f"web-{ID}"), ("web", True, None)),
        (container(f"nomad_init_{ID}"), ("", True, None)),
        (container(f"web-{ID}   12kB (virtual 9MB)"), ("web", True, None)),
        (container(f"web-{ID}", "Exited (137) 3 minutes ago"), ("web", False, 180)),
        (f"my-web-{ID}\tUp About an hour", ("my-web", True, None)),
        (f"| Up 5 days | web-{ID} |", ("web", True, None)),
        (f"web-{ID}    4021    RUNNING", ("web", True, None)),
    ],
)
def test_a_container_is_read_whatever_the_columns(row, expected):
    [seen] = read(row).sightings
    assert (seen.alloc, seen.task, seen.alive, seen.gone_for) == (ID, *expected)


def owners(text):
    """The allocation and task of each table. A name that was not found is None."""
    names = [(h.alloc, t.name) for h in joined(text) for t in h.tasks if t.shown]
    return [tuple(None if name[0] == "?" else name for name in pair) for pair in names]


def failing(message):
    return rows([*BORN[:2], (3, "Driver Failure", message)])


ASKED = f"$ nomad alloc status {ID[:8]}\n"
WEB, OTHER = container(f"web-{ID}"), container(f"web-{OTHER_ID}")
ENDED = rows([*BORN, *stopped(9)])
OWNERS = {
    "the only container": (rows(BORN) + WEB, (ID, "web")),
    "beside its pause container": (rows(BORN) + WEB + container(f"nomad_init_{ID}"), (ID, "web")),
    "one of two allocations": (rows(BORN) + WEB + OTHER, (None, None)),
    "the one asked for": (ASKED + rows(BORN) + WEB + OTHER, (ID, "web")),
    "one of two tasks": (ASKED + rows(BORN) + WEB + container(f"db-{ID}"), (ID, None)),
    "ended, beside what may be its successor": (ENDED + WEB, (None, None)),
    "ended, beside what may be its sibling": (ASKED + ENDED + WEB, (ID, None)),
    "beside another allocation's log": (rows(BORN) + WEB + logged([(90, "Killing")]), (None, None)),
    "another task's heading": (task(BORN, name="db") + WEB, (None, "db")),
    "its own path": (failing(f"open /srv/alloc/{ID}/web/local/run: denied"), (ID, "web")),
    "its own name": (failing(f'the container name "/web-{ID}" is already in use'), (ID, "web")),
    "its container's ID": (failing("Failed to start container 0a1b2c3d4e5f") + WEB, (ID, "web")),
    "another's ID": (failing(f"volume is claimed by {OTHER_ID}"), (None, None)),
}


@pytest.mark.parametrize("case", OWNERS)
def test_a_table_is_named_only_by_what_can_be_its_own(case):
    text, expected = OWNERS[case]
    assert owners(text) == [expected]


@pytest.mark.parametrize("gap", ["  ", "\n"])
@pytest.mark.parametrize("pattern", ["%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y"])
def test_a_date_with_its_day_first_is_refused_by_name(pattern, gap):
    with pytest.raises(InputError, match=f"the date {when(0, pattern)} cannot be read"):
        read(rows(LIFE, f"{pattern} %H:%M:%S", gap))


@pytest.mark.parametrize(
    "listing",
    [
        json.dumps({"ID": "0a1b2c3d4e5f", "Names": f"web-{ID}", "Status": "Up 3 hours"}),
        json.dumps(
            [{"Id": "0a1b" * 16, "Names": [f"/web-{ID}"], "Status": "Up 3 hours"}], indent=2
        ),
        f'0a1b2c3d4e5f    shop:7    "/shop"    3 hours ago    Up        web-{ID}',
    ],
)
def test_a_listing_in_json_or_without_an_age_names_the_table_beside_it(listing):
    assert owners(rows(BORN) + listing) == [(ID, "web")]
    assert [seen.alive for seen in read(listing).sightings] == [True]
