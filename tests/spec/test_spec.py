import json
import re
import subprocess
import tomllib
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from allocward.cli.main import main
from allocward.model.invariants import Invariant
from allocward.properties.spec import diagrams
from allocward.properties.spec.describe import describe, tables
from allocward.properties.spec.markdown import escaped, table
from support.needs import ROOT, need_program

MACHINES = [describe(name) for name in tables()]


@pytest.fixture
def spec(capsys):
    def run(*words):
        assert main(["spec", *words]) == 0
        return capsys.readouterr().out

    return run


def test_the_page_is_up_to_date(spec):
    is_fresh = (ROOT / "docs/spec.md").read_text() == spec()
    assert is_fresh, "docs/spec.md is out of date: run `make docs`"


@pytest.mark.parametrize("form", ["md", "mermaid", "dot", "json"])
def test_every_format_has_every_reason_and_invariant(spec, form):
    text = spec("--format", form)
    written = {"md": escaped, "json": json.dumps}.get(form, str)
    for row in (row for one in tables().values() for row in one.rows):
        assert written(row.why) in text
    for invariant in Invariant:
        assert invariant in text
        assert invariant.sentence in text


@pytest.mark.parametrize("machine", MACHINES, ids=lambda machine: machine.name)
def test_every_name_has_a_meaning(machine):
    states = {state.name: state.meaning for state in machine.states}
    for meanings in (states, machine.events, machine.guards, machine.actions):
        unexplained = [name for name, meaning in meanings.items() if not meaning]
        assert not unexplained, "give these a docstring, or a line in glossary.toml"


def test_the_glossary_names_nothing_that_is_gone():
    glossary = tomllib.loads((ROOT / "properties/spec/glossary.toml").read_text())
    assert set(glossary["events"]) <= {event for one in MACHINES for event in one.events}
    for machine in MACHINES:
        words = glossary[machine.name]
        assert set(words["states"]) == {state.name for state in machine.states}
        for kind in ("events", "guards", "actions"):
            assert set(words.get(kind, ())) <= set(getattr(machine, kind))


def test_json_says_what_the_tables_say(spec):
    document = json.loads(spec("--format", "json"))
    for machine, real in zip(document["machines"], tables().values(), strict=True):
        for row, theirs in zip(machine["rows"], real.rows, strict=True):
            assert real.label(theirs) == f"{machine['name']} {row['number']}"
            assert (row["states"], row["to"]) == (list(theirs.sources), theirs.to)
            assert row["do"] == [action.__name__ for action in theirs.do]
    shown = {state["name"]: state["shown"] for state in document["machines"][0]["states"]}
    assert shown["backoff"] == ["pending"]
    assert shown["signalled"] == ["running"]
    assert shown["probing"] == ["pending", "running"]


@pytest.mark.parametrize("machine", MACHINES, ids=lambda machine: machine.name)
def test_the_drawings_have_each_move_and_no_other(machine):
    drawn = set()
    for drawing in diagrams.drawings([machine], None):
        assert len(drawing.arrows) <= 16, f"{drawing.title} is too full to read"
        for (source, target), label in drawing.arrows.items():
            states = " ".join(drawing.boxes[source].lines).removeprefix("any of ").split(", ")
            numbers = [int(number) for number in re.findall(r"\d+", " ".join(label))]
            drawn |= {(n, s, *drawing.boxes[target].lines) for n in numbers for s in states}
    assert drawn == {(r.number, s, r.to) for r in machine.rows if r.to for s in r.states}


def test_the_normal_path_is_apart_from_stop_and_recovery(spec):
    normal = spec("task", "normal path", "--format", "mermaid")
    assert '"backoff"' in normal
    assert '"probing"' not in normal
    assert '"signalled"' not in normal


def test_graphviz_draws_every_label(spec):
    done = subprocess.run(
        [need_program("dot"), "-Tsvg"],
        input=spec("--format", "dot"),
        capture_output=True,
        encoding="utf-8",
        check=True,
    )
    texts = {text.strip() for text in ElementTree.fromstring(done.stdout).itertext()}
    for drawing in diagrams.drawings(MACHINES, None):
        assert drawing.title in texts
        assert {line.strip() for label in drawing.arrows.values() for line in label} <= texts


def test_the_links_within_the_page_lead_somewhere(spec):
    page = spec()
    anchors = {title.lower().replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", page)}
    links = set(re.findall(r"\]\(#(.*?)\)", page))
    assert links
    assert links <= anchors


def test_text_stays_text_in_a_table():
    nasty = "a | <img src=x> *b* _c_ [d](e) `f` ~~g~~ \\ snake_case &amp;"
    html = MarkdownIt("js-default", {"html": True}).render(table(["h"], [[escaped(nasty)]]))
    (cell,) = ElementTree.fromstring(html).iter("td")
    assert (cell.text, len(cell)) == (nasty, 0)


def test_a_state_is_shown_with_the_rows_into_it_and_in_it(spec):
    _, into, within, otherwise = spec("backoff").split("###")
    assert "A failure uses an attempt" in into
    assert "The restart delay has passed" in within
    assert "no process to signal" in otherwise
    assert "It has had its kill_timeout" not in into + within + otherwise


def test_a_name_is_looked_up_in_each_machine_that_has_it(spec):
    def found(*words):
        entries = json.loads(spec(*words, "--format", "json"))["entries"]
        return [(entry["kind"], entry["machine"], len(entry["rows"])) for entry in entries]

    assert [each[:2] for each in found("draining")] == [("state", "task"), ("state", "allocation")]
    assert found("task", "kill_timeout") == [("event", "task", 3)]
    assert found("send_sigkill") == [("action", "task", 2)]
    assert found("gc-only-terminal") == [("invariant", None, 1)]


@pytest.mark.parametrize("invariant", Invariant)
def test_an_invariant_is_shown_with_its_hazard_and_its_file(spec, invariant):
    text = spec(invariant)
    assert invariant.sentence in text
    assert invariant.definition.hazard in text
    assert (ROOT / re.search(r"`(model/.*?)`", text)[1]).exists()


def test_a_defect_shows_in_the_spec(spec):
    exported = spec("--format=promela", "--task=plain", "--defect=missed-oom")
    assert exported.startswith("/* With the defect missed-oom, which breaks no-phantom. */")
    assert "so it must be hung" in spec("probed", "--defect", "pid-reuse")
    assert "so it must be hung" not in spec("probed")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["tsak"], "did you mean 'task'"),
        (["task", "x"], "there are: normal path, stop"),
        (["bakoff"], "did you mean 'backoff'"),
        (["node", "backoff"], "no part of the node machine"),
        (["backoff", "--format", "dot"], "cannot be drawn"),
        (["task", "--format", "promela"], "name none"),
        (["--format", "promela", "--defect", "hung-pull"], "not written in Promela"),
        (["--format", "promela", "--defect", "engine-loss"], "needs a container"),
        (["--task", "batch"], "goes with --format promela"),
        (["node", "recovery", "--format", "dot"], "nothing to draw"),
    ],
)
def test_a_wrong_name_is_bad_input(capsys, words, cause):
    assert main(["spec", *words]) == 2
    assert cause in capsys.readouterr().err
