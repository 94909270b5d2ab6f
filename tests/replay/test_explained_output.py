"""Explanations, unexplained events and advice, as each kind of report shows them."""

import html
import io
import json
import re
import shlex
import uuid
from random import Random

import pytest
from rich.console import Console

from allocward import api
from allocward.cli.main import main
from allocward.cli.replay_view import show
from allocward.model.invariants import Invariant
from allocward.traces.bug_threads import load_report, load_reports
from allocward.traces.causes.summary import MAX_CAUSES, MAX_OTHERS
from allocward.traces.conformance.findings import Cite, UnexplainedStep
from allocward.traces.conformance.kinds import Signature
from allocward.traces.readers.observations import ClockKind
from allocward.traces.replay import replay_paths, replay_text
from allocward.traces.reports.page import render_page
from allocward.traces.reports.wording import rule
from allocward.traces.reports.zones import in_one_zone
from allocward.traces.signatures.known_bugs import catalogue
from support.needs import ROOT
from support.pastes import (
    BORN,
    CASES,
    EPOCH,
    ID,
    RECORDINGS,
    allocation,
    job,
    labelled,
    logged,
    rows,
    status,
    task,
)
from support.troubles import SET_UP, TROUBLED

CAUSES = ROOT / "tests/data/causes"
OURS = re.compile(r"\b(keeper|cop(y|ies)|stated cap|mentioned|unnamed|the machine)\b", re.I)
CRASH = TROUBLED["crash"].events


def terminal(result):
    console = Console(file=io.StringIO(), width=80, force_terminal=False)
    show(result, console)
    return console.file.getvalue()


def page_text(result):
    body = render_page(result).partition("<body>")[2]
    return html.unescape(re.sub(r"<[^>]*>", " ", body))


def reports(result):
    """Each form for people, with its spacing and Markdown's escapes taken out."""
    wrapped = api.Replay(result)
    markdown = html.unescape(wrapped._repr_markdown_()).replace("\\", "")
    texts = terminal(result), page_text(result), str(wrapped), markdown
    return [" ".join(text.split()) for text in texts]


def many(count, life):
    chance = Random(1)
    ids = (str(uuid.UUID(int=chance.getrandbits(128))) for _ in range(count))
    return "".join(logged(life(n, alloc), alloc=alloc) for n, alloc in enumerate(ids))


def test_a_failed_task_is_the_first_thing_said_though_the_verdict_holds(capsys):
    path = CAUSES / "oom-loop.txt"
    for text in reports(replay_paths([path])):
        assert re.match(r"\W*holds\W+1 task has failed\. Nomad itself", text, re.I)
        assert re.search('"calc".*failed since 2025-06-02 10:03:20Z.*OOM Killed.*memory_max', text)
        assert "nomad alloc logs -stderr 7cbf6732 calc" in text
    assert main(["replay", "--json", str(path)]) == 0
    assert json.loads(capsys.readouterr().out)["explanations"] == api.replay(path).explanations
    assert '<header class="holds"' not in render_page(replay_paths([path]))
    assert '<header class="holds"' in render_page(replay_text(logged(BORN)))


def test_explanations_come_before_findings():
    for text in reports(replay_text(logged([*CRASH, (99, "Started")]))):
        assert text.index("Nomad did not restart it") < text.index("no-resurrection")


def test_thousands_with_one_cause_are_one_entry():
    def life(n, alloc):
        text = f"container {alloc} on 192.0.2.{n % 200}:{20000 + n}: no route after {n}.5s"
        return [*SET_UP, (2, "Driver Failure", text), (2, "Not Restarting")]

    result = replay_text(many(3000, life) + logged(CRASH))
    shared, single = result.to_json()["explanations"]
    assert (shared["count"], len(shared["others"]), single["count"]) == (3000, MAX_OTHERS, 1)
    assert result.headline.startswith("3,001 tasks have failed.")
    assert "and 2,994 more" in " ".join(terminal(result).split())
    assert len(terminal(result).splitlines()) < 60


def test_thousands_of_causes_are_cut_at_a_stated_limit_and_the_gravest_stay():
    def life(n, _):
        name = "".join(chr(ord("k") + int(digit)) for digit in str(n))
        return [*SET_UP, (3, "Template", f"Missing: kv.block({name})")]

    result = replay_text(many(3000, life) + logged(CRASH, alloc=f"ffffffff{ID[8:]}"))
    report = result.to_json()
    assert len(report["explanations"]) == MAX_CAUSES
    assert report["explanations"][0]["kind"] == "crash"
    assert report["left_out"]["troubled"] == 3001 - MAX_CAUSES
    for text in reports(result):
        assert re.search(r"This lists (5 causes. 2,996|50 causes. 2,951) more are in", text)
    assert len(terminal(result).splitlines()) < 120
    assert len(render_page(result)) < 300_000


def test_a_row_with_a_line_for_each_cell_is_shown_with_its_message():
    cells = rows([*SET_UP, (2, "Driver Failure", "no luck")], "%b %d, '%y %H:%M:%S +0000", "\n")
    assert "Driver Failure: no luck" in terminal(replay_text(cells))


def test_two_programs_that_exit_alike_have_a_cause_each():
    result = replay_text(logged(CRASH) + logged(CRASH, "db"))
    assert [one.count for one in result.explanations] == [1, 1]


@pytest.mark.parametrize("name", ["a b; touch x", "$(id)`id`", "it's", "<b>[red]*x*"])
def test_a_name_stays_one_word_in_a_command_and_text_in_a_report(name):
    events = [*BORN, (9, "Terminated", "Exit Code: 1 <i>[bold]\x1b[2J")]
    result = replay_text(json.dumps(allocation("failed", "run", 7, {name: ("dead", events)})))
    command = result.to_json()["explanations"][0]["commands"][0]
    assert shlex.split(command) == ["nomad", "alloc", "logs", "-stderr", ID[:8], name]
    for text in reports(result):
        assert command in text
        assert "<i>[bold]" in text
        assert "\x1b" not in text
    assert not re.search(r"<b>\[|<i>\[", render_page(result))


@pytest.mark.parametrize(("alloc", "name"), [("<id>", "-f"), ("--all", "a\x07")])
def test_a_name_that_quoting_cannot_make_safe_is_left_for_the_reader_to_fill_in(alloc, name):
    [one] = replay_text(logged(CRASH, name, alloc)).to_json()["explanations"]
    assert one["commands"][0] == "nomad alloc logs -stderr ALLOC TASK"


def advice(text):
    return replay_text(text).to_json()["advice"]


def test_advice_names_the_allocation_and_asks_only_for_what_is_missing():
    table, log = f"nomad alloc status -verbose {ID[:8]}", "journalctl -u nomad --since -2h"
    stored = f"nomad operator api /v1/allocation/{ID}"
    shown = status("pending", "run", task(BORN[:1], "pending"))
    as_json = json.dumps(allocation("pending", "run", 7, {"web": ("pending", BORN[:1])}))
    assert advice(logged(BORN[:1])) == [table, stored]
    assert advice(shown) == [stored, log]
    assert advice(as_json) == [log]
    assert advice(f"{as_json}\n{logged(BORN[:1])}") == ["allocward watch"]
    assert advice(shown.replace(ID, ID[:8]))[0] == f"nomad alloc status -json {ID[:8]}"
    assert advice(rows(BORN[:1]))[0] == "nomad alloc status -verbose ALLOC"
    assert advice(logged(BORN)) == advice((CAUSES / "placement-failure.txt").read_text()) == []


def test_a_doubt_about_a_process_asks_for_the_listing_that_fits_the_driver():
    stuck = status("running", "stop", task([*BORN, (9, "Killing")], "running"), modified="2d ago")
    listings = [command.split()[0] for command in advice(f"{stuck}\n{job()}")[2:]]
    assert listings == ["docker"]
    assert advice(stuck + job().replace("docker", "exec"))[2:] == [
        f"ps -eo pid,ppid,lstart,args | grep {ID}"
    ]


def line_at(number, quote="", time=EPOCH, clock=ClockKind.ZONED):
    return Cite("a.log", number, "Started", time, clock, quote=quote)


def test_unexplained_events_are_shown_with_their_lines_up_to_a_limit():
    result = replay_text(logged(BORN))
    result.unexplained = [
        UnexplainedStep(ID, "web", f"Step {n} <b>is odd.", line_at(n, "late"), line_at(1, "early"))
        for n in range(2, 302)
    ]
    assert (result.verdict, result.headline[:30]) == (
        "inconclusive",
        "300 events cannot be explained",
    )
    for text in reports(result):
        assert re.search(r"Step 2 <b>is odd\..*a\.log:1 .*early.*a\.log:2 .*late", text)
        assert "Step 301" not in text
        assert re.search("295 more|of 280 more|5 of 300", text)
    report = result.to_json()
    assert (len(report["unexplained"]), report["left_out"]["unexplained"]) == (200, 100)
    assert report["advice"][0].endswith(ID[:8])


def test_a_kill_that_the_host_saw_is_in_the_timeline_and_its_zone_is_explained():
    result = load_report(23969).judge()
    assert re.search(r'class="mark guilty"[^>]*>Nomad ended a process', render_page(result))
    for text in [*reports(result), str(api.Replay(result).evidence())]:
        assert "is taken as UTC+02:00" in text
        assert "23:20:06" not in text


def test_times_that_fit_no_zone_are_left_as_written():
    cites = [line_at(1), line_at(2, time=EPOCH + 100, clock=ClockKind.LOCAL)]
    shown, note = in_one_zone(cites)
    assert (shown, "unknown zone" in note) == (cites, True)
    assert in_one_zone(cites[:1])[1] == ""


@pytest.mark.parametrize(
    "path",
    [folder / row["input"] for folder in (CASES, CAUSES, RECORDINGS) for row in labelled(folder)],
    ids=lambda path: path.name,
)
def test_no_report_of_a_sample_uses_our_own_words(path):
    result = replay_paths([path])
    files = [file for file in (*path.glob("*.*"), path) if file.is_file()]
    theirs = {word.lower() for f in files for word, _ in OURS.findall(f.read_text("latin-1"))}
    for text in [*reports(result), str(api.Replay(result).evidence())]:
        assert {word.lower() for word, _ in OURS.findall(text)} <= theirs


def test_nothing_else_that_a_report_can_say_uses_our_own_words():
    texts = [text for report in load_reports() for text in reports(report.judge())]
    texts += [*map(rule, Invariant), *(kind.consequence for kind in Signature)]
    texts += [bug.symptom for bug in catalogue()]
    found = [(text, OURS.search(text)) for text in texts]
    assert [text[max(at.start() - 40, 0) : at.end() + 40] for text, at in found if at] == []
