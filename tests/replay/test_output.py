"""The command as a user meets it: exit statuses, the terminal, JSON and known bugs."""

import io
import json
import subprocess
import sys

import pytest
from bench.replay_logs import write_log
from rich.console import Console

from allocward.cli.main import main
from allocward.cli.replay_view import show
from allocward.model.invariants import Invariant
from allocward.traces.replay import replay_paths, replay_text
from allocward.traces.reports.page import render_page
from allocward.traces.reports.wording import rule
from allocward.traces.signatures.known_bugs import catalogue
from support.pastes import BORN, CASES, ID, RECORDINGS, collector, logged, of_task, rows, task

DONE = logged([*BORN, (9, "Terminated")]) + collector(9.1, "marking allocation for GC")


def shown(result):
    console = Console(file=io.StringIO(), width=80, force_terminal=False)
    show(result, console)
    return console.file.getvalue()


@pytest.mark.parametrize(
    ("path", "verdict", "status"),
    [
        (RECORDINGS / "service-stop", "holds", 0),
        (RECORDINGS / "gc-system", "violated", 1),
        (CASES / "web-ui-pipe-table-batch.txt", "suspected", 1),
        (RECORDINGS / "service-stop/job.nomad.hcl", "inconclusive", 3),
    ],
)
def test_the_verdict_comes_first_and_sets_the_exit_status(path, verdict, status, capsys):
    assert main(["replay", str(path)]) == status
    assert capsys.readouterr().out.startswith(verdict.upper())
    assert main(["replay", "--json", str(path)]) == status
    assert json.loads(capsys.readouterr().out)["verdict"] == verdict


def test_standard_input_is_read_without_loading_the_supervisor():
    code = (
        "import sys; from allocward.cli.main import main; main(['replay', '--json', '-']);"
        "assert not [m for m in sys.modules if m.startswith(('allocward.impl', 'rich'))]"
    )
    log = (RECORDINGS / "gc-system/agent.log").read_bytes()
    done = subprocess.run([sys.executable, "-c", code], input=log, capture_output=True, check=True)
    [finding] = json.loads(done.stdout)["findings"]
    assert (finding["invariant"], finding["level"]) == ("no-ghost-events", "violated")
    assert (len(finding["alloc"]), finding["task"]) == (36, "main")
    assert "https://github.com/hashicorp/nomad/issues/24630" in finding["known_bugs"]
    [guilty] = [cite for cite in finding["evidence"] if cite["guilty"]]
    assert guilty["file"] == "<stdin>"
    assert b"type=Killing" in log.splitlines()[guilty["line"] - 1]


def test_the_page_never_replaces_the_evidence(tmp_path, capsys):
    (tmp_path / "log").write_text(DONE)
    assert main(["replay", str(tmp_path / "log"), "--html", str(tmp_path / "log")]) == 2
    assert "would overwrite" in capsys.readouterr().err
    assert (tmp_path / "log").read_text() == DONE


def test_many_ghosts_are_one_entry_and_graver_findings_come_first():
    ghosts = logged([(100 + 10 * n, "Killing") for n in range(500)])
    rerun = rows([(0, "Not Restarting"), (50, "Started")])
    result = replay_text(f"{DONE}{ghosts}\n{rerun}")
    assert [(f.invariant, f.count) for f in result.findings] == [
        ("no-resurrection", 1),
        ("no-ghost-events", 500),
    ]
    text = shown(result)
    assert "2. no-ghost-events (violated, 500 times)" in text
    assert len(text.splitlines()) < 100


def test_every_case_fits_the_terminal():
    text = shown(replay_paths([CASES]))
    assert all(len(line) <= 80 and line == line.rstrip() for line in text.splitlines())
    assert "expected.tsv: nothing about a lifecycle" in "".join(
        text.replace("\n  ", " ").split("\n")
    )


def test_text_from_the_input_stays_text():
    name = "[red]x\x07\u202e"
    text = DONE + logged([(100, "Killing", "\x1b]0;owned\x07")])
    output = shown(replay_text(text.replace("task=web", f"task={name}"), "[bold]\x1b[2J"))
    assert r"[red]x\x07\u202e" in output
    assert r"[bold]\x1b[2J:6" in output
    assert all(c.isprintable() or c == "\n" for c in output)


def test_an_inconclusive_result_says_what_to_collect_and_what_was_not_tested():
    result = replay_text("It hangs, see the screenshot.")
    assert "nomad alloc status -verbose ALLOC" in shown(result)
    assert result.untested == list(Invariant)
    assert "no-ghost-events" not in replay_text(DONE).untested


@pytest.mark.parametrize(
    ("version", "has_fix"),
    [("1.7.7", False), ("1.9.2", True), ("1.9.2-rc1", False), ("1.10.0", True), ("1.8.6", False),
     ("1.8.6+ent", True), ("1.7.14+ent", False)],
)  # fmt: skip
def test_whether_a_release_has_a_fix(version, has_fix):
    assert catalogue()[0].fixed_in == ("1.9.2", "1.8.6+ent", "1.7.15+ent")
    assert catalogue()[0].is_fixed_in(version) is has_fix


def test_known_bugs_come_with_their_fix_or_with_unknown():
    text = " ".join(shown(replay_text(f"Nomad v1.9.3\n{DONE}{logged([(99, 'Killing')])}")).split())
    assert "long-dead tasks. Fixing release unknown." in text
    assert "Fixed in 1.10.0 (also 1.9.8+ent, 1.8.12+ent); 1.9.3 lacks the fix." in text


def test_a_bug_that_leaves_no_proof_is_a_note_and_not_a_finding():
    log = DONE + of_task(60, "failed to reattach to executor")
    exposed, fixed = (replay_text(f"Nomad v{version}\n{log}") for version in ("1.6.3", "1.10.0"))
    assert (exposed.verdict, fixed.exposures) == ("holds", [])
    assert "issues/23969" in shown(exposed)


@pytest.mark.parametrize("as_json", [False, True])
def test_one_ghost_is_found_at_the_end_of_a_large_log(as_json, tmp_path):
    path = tmp_path / "agent.log"
    write_log(path, 3e6, 30, as_json)
    healthy = replay_paths([path])
    assert (healthy.verdict, healthy.allocations) == ("holds", 30)
    with path.open("a") as file:
        file.write(DONE + logged([(99, "Killing")]))
    [finding] = replay_paths([path]).findings
    assert finding.alloc == ID
    assert finding.evidence[-1].line == path.read_bytes().count(b"\n")


def test_no_rule_of_a_report_names_our_keeper():
    assert [one for one in Invariant if "keeper" in rule(one)] == []
    lost = (9, "Terminated", 'Exit Code: 0, Exit Message: "executor: error waiting on process"')
    page = render_page(replay_text(task([*BORN, lost])))
    assert "true-exit-status <span" in page
    assert "keeper" not in page
