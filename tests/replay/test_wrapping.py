"""A record that is spread over several lines reads as it does on one."""

import json
import textwrap

import pytest

from allocward.traces.readers import document
from support.pastes import BORN, ID, allocation, crashed, line, logged, rows, spelt, task
from support.reading import events, joined, journal, read

FAILURE = 'failed to pull "registry.example/shop:7": manifest for that tag is not known there'
LIFE = [*BORN, *crashed(9), (25, "Driver Failure", FAILURE), (25, "Not Restarting")]
EXPECTED = [[(what, text) for _, what, text in spelt(LIFE)]]
LOG = logged(LIFE)
FORMS = {
    "log": LOG,
    "journal": journal(LOG),
    "API": json.dumps(allocation("failed", "run", 9, {"web": ("dead", LIFE)})),
    "JSON log": "".join(
        json.dumps(
            {"@level": "info", "@message": "Task event", "@timestamp": f"2023-11-14T22:13:{at:02}Z"}
            | {"alloc_id": ID, "task": "web", "type": what, "msg": text, "failed": False},
            separators=(",", ":"),
        )
        + "\n"
        for at, what, text in spelt(LIFE)
    ),
}


def by_terminal(text, width):
    parts = (one[at : at + width] for one in text.splitlines() for at in range(0, len(one), width))
    return "".join(f"{part.rstrip()}\n" for part in parts)


def by_words(text, width, indent):
    options = {"subsequent_indent": indent, "break_long_words": False, "break_on_hyphens": False}
    return "".join(f"{textwrap.fill(one, width, **options)}\n" for one in text.splitlines())


@pytest.mark.parametrize("form", FORMS)
def test_lines_that_a_terminal_broke_are_joined(form):
    wrong = [w for w in range(72, 200) if events(by_terminal(FORMS[form], w)) != EXPECTED]
    assert wrong == []


@pytest.mark.parametrize("indent", ["", "  ", "        "])
@pytest.mark.parametrize("form", ["log", "journal"])
def test_lines_that_are_broken_between_words_are_joined(form, indent):
    wrong = [w for w in range(72, 200) if events(by_words(FORMS[form], w, indent)) != EXPECTED]
    assert wrong == []


@pytest.mark.parametrize("indent", ["", " " * 30])
def test_a_wrapped_description_stays_in_its_table(indent):
    assert events(by_words(task(LIFE), 80, indent)) == EXPECTED


def test_a_wrapped_record_is_cited_by_its_first_line():
    text = by_terminal(LOG, 80)
    starts = [at + 1 for at, one in enumerate(text.splitlines()) if "[INFO]" in one]
    assert [seen.line for seen in read(text).log] == starts


UNDER_ITS_KEY = (
    line(30, "Task event", alloc_id=ID, task="web", type="Task hook failed")
    + '  msg=\n  | 1 error occurred:\n  | \t* no file "a"\n  | \n   failed=false\n'
)


@pytest.mark.parametrize("bulk", [document.BULK, 0])
@pytest.mark.parametrize("under", [str, journal])
def test_a_value_with_line_breaks_is_read_from_under_its_key(under, bulk, monkeypatch):
    monkeypatch.setattr(document, "BULK", bulk)
    evidence = read(under(UNDER_ITS_KEY + logged([(31, "Not Restarting")])))
    assert [(seen.line, seen.text) for seen in evidence.log] == [
        (1, '1 error occurred: * no file "a"'),
        (7, "Policy allows no restarts"),
    ]
    assert not evidence.damage


@pytest.mark.parametrize(
    "after",
    [
        "and then it hangs",
        'time="2023-11-14T22:13:21Z" level=info msg="ignoring event"',
        "task=other",
        "$ docker ps",
    ],
)
def test_what_merely_follows_a_record_is_not_part_of_it(after):
    text = "".join(f"{one}\n{after}\n" for one in LOG.splitlines())
    assert events(text) == EXPECTED


def test_a_wrapped_container_name_is_joined():
    row = f'0a1b2c3d4e5f   shop:7   "/shop"   2 hours ago   Up 2 hours   web-{ID}'
    [history] = joined(by_terminal(row, 80))
    assert [(history.alloc, s.task) for s in history.sightings] == [(ID, "web")]


@pytest.mark.parametrize("mark", [">", "…"])
def test_a_line_that_a_pager_cut_gives_no_wrong_value(mark):
    whole = logged([(9, "Not Restarting"), (9, "Terminated", "Exit Code: 137")])
    for one, what in zip(whole.splitlines(), ["Not Restarting", "Terminated"], strict=True):
        for end in range(one.index("alloc_id=") + 10, len(one)):
            evidence = read(f"{rows(BORN)}{one[:end]}{mark}")
            assert evidence.damage, one[:end]
            for seen in evidence.log:
                assert (seen.alloc, seen.task, seen.what) == (ID, "web", what), one[:end]
                assert not seen.text.endswith((" 1", " 13", mark)), one[:end]
