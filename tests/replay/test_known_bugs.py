"""The catalogue of known bugs, and which of them a replay cites."""

import re
from collections import Counter
from itertools import pairwise

import pytest

from allocward.traces.conformance.kinds import Signature
from allocward.traces.replay import replay_paths, replay_text
from allocward.traces.signatures.clues import CIRCUMSTANCES, CONTAINER_DRIVERS, EXECUTOR_DRIVERS
from allocward.traces.signatures.known_bugs import catalogue
from allocward.traces.signatures.releases import Releases, release
from allocward.traces.signatures.table import ROWS
from support.needs import ROOT
from support.pastes import BORN, ID, RECORDINGS, crashed, job, logged, rows, status, stopped, task

OUR_WORDS = re.compile(r"(?i)\b(keeper|cop(y|ies)|stranger|stated cap|mentioned|the same kill)\b")
DRIVERS = EXECUTOR_DRIVERS | CONTAINER_DRIVERS | {"lxc", "rkt"}
INVARIANTS = {signature.slug: signature.invariant for signature in Signature}
LOST = 'Exit Code: 0, Exit Message: "executor: error waiting on process: {}"'


def number(bug):
    return int(bug.url.rpartition("/")[2]) if bug.is_reported else bug.url


def paste(text, version="", driver=""):
    """`driver` adds a job file."""
    return (
        f"Nomad v{version}\n" * bool(version)
        + job().replace("docker", driver) * bool(driver)
        + text
    )


def cited(slug, text, version="", driver=""):
    result = replay_text(paste(text, version, driver))
    [finding] = [one for one in result.findings if one.signature.slug == slug]
    return [number(match.bug) for match in finding.known_bugs]


def noted(text, version, driver=""):
    return [number(match.bug) for match in replay_text(paste(text, version, driver)).exposures]


def stuck(*events):
    return status("running", "stop", task([*BORN, *events], "running"), modified="3h ago")


def lost_executor(error="EOF"):
    return rows([*BORN, (9, "Terminated", LOST.format(error)), (9, "Not Restarting")])


@pytest.mark.parametrize("bug", catalogue(), ids=lambda bug: f"{number(bug)}-{bug.fix}")
def test_a_row_is_well_formed(bug):
    thread = r"https://github\.com/hashicorp/nomad[\w-]*/(issues|pull)/\d+"
    assert re.fullmatch(thread, bug.url) if bug.is_reported else (ROOT / bug.url).is_file()
    assert bug.fix.isdecimal() or not (bug.fix or bug.fixed_in)
    assert bug.is_reported or not bug.silent, "`exposed_to` has only addresses"
    assert bug.drivers <= DRIVERS
    assert bug.platform in ("", "linux", "windows")
    assert set(bug.when) <= set(CIRCUMSTANCES)
    assert bug.when or bug.message or not bug.silent, "it would be listed for every input"
    assert bug.signatures or bug.silent or not (bug.when or bug.message)

    invariants = [INVARIANTS[slug] for slug in bug.signatures]
    assert len(set(bug.signatures)) == len(bug.signatures)
    assert bug.invariant in invariants or not invariants

    fixes = [release(version) for version in bug.fixed_in]
    assert fixes == sorted(fixes, reverse=True)
    assert len({fix[:2] for fix in fixes}) == len(fixes)
    assert bug.may_be_in(Releases())
    assert all(bug.is_in(version) for version in bug.seen_in)
    assert not any(bug.is_in(version) for version in bug.fixed_in)

    assert re.fullmatch(r"[A-Z].{20,120}[^.]", bug.symptom), "reports add the full stop"
    assert not OUR_WORDS.search(bug.symptom)


def test_no_row_is_there_twice_or_has_a_stray_cell():
    for key in (lambda bug: (bug.url, bug.fix), lambda bug: bug.symptom):
        assert max(Counter(map(key, catalogue())).values()) == 1
    lines = (ROOT / "traces/signatures/known_bugs.tsv").read_text().splitlines()[1:]
    assert {len(line.split("\t")) for line in lines} == {13}
    assert all(cell and cell == cell.strip() for line in lines for cell in line.split("\t"))


def test_every_signature_has_a_known_bug_and_every_circumstance_a_use():
    assert {slug for bug in catalogue() for slug in bug.signatures} == set(INVARIANTS)
    assert {name for bug in catalogue() for name in bug.when} == set(CIRCUMSTANCES)


def test_findings_are_in_an_operators_words():
    sentences = [one.consequence for one in Signature] + [row.sentence for row in ROWS]
    assert [text for text in sentences if OUR_WORDS.search(text) or text[-1] != "."] == []


def test_the_manual_names_every_circumstance():
    manual = (ROOT / "docs/known-bugs.md").read_text()
    assert [name for name in CIRCUMSTANCES if f"`{name}`" not in manual] == []


def test_releases_are_in_order():
    versions = [
        "0.9.0-dev",
        "0.9.0-beta3",
        "0.9.0-rc1",
        "0.9.0-rc2",
        "0.9.0",
        "0.10.0",
        "1.0.0+ent",
    ]
    assert all(release(older) < release(newer) for older, newer in pairwise(versions))
    since, before = Releases.parse("0.9.0.."), Releases.parse("..0.9.0")
    assert all(
        since.overlaps(one) and not before.overlaps(one) for one in map(Releases.only, versions)
    )
    with pytest.raises(ValueError, match="no release"):
        release("1.5.x")


def test_a_bug_of_another_driver_or_release_is_not_cited():
    raw_exec_on_0_5 = 2133
    assert raw_exec_on_0_5 in cited("stop-stuck", stuck(), "0.5.1", "raw_exec")
    assert raw_exec_on_0_5 not in cited("stop-stuck", stuck(), "0.5.1", "docker")
    assert raw_exec_on_0_5 not in cited("stop-stuck", stuck(), "1.8.0", "raw_exec")
    assert cited("stop-stuck", stuck(), "1.8.0", "docker")[0] == 11811


@pytest.mark.parametrize(
    ("version", "is_cited"),
    [("1.2.6", False), ("1.2.7", True), ("1.2.15", False), ("1.3.7", True), ("1.4.2", True),
     ("1.4.3", False), ("1.1.13", True), ("1.0.4", False)],
)  # fmt: skip
def test_a_bug_is_cited_from_where_it_came_in_up_to_its_fix_or_backport(version, is_cited):
    early = rows([*BORN, *crashed(5), (6, "Started")])
    assert (15198 in cited("restarted-early", early, version)) is is_cited


def test_of_several_versions_any_may_have_the_bug():
    early = "Nomad v1.6.0\n" + rows([*BORN, *crashed(5), (6, "Started")])
    [finding] = replay_text(paste(early, "1.4.1")).findings
    assert [(number(m.bug), m.has_fix) for m in finding.known_bugs] == [(15198, None)]
    assert cited("restarted-early", early, "1.5.0") == []


def test_1_6_3_lacks_the_fix_for_a_lost_executors_exit_code():
    result = replay_paths([RECORDINGS / "executor-killed-task-duplicated"])
    [finding] = [one for one in result.findings if one.signature is Signature.FALSE_EXIT]
    [match] = finding.known_bugs
    assert (number(match.bug), match.bug.fix, match.has_fix) == (24220, "25453", False)


def test_old_exec_processes_are_ended_from_1_8():
    assert 6980 in cited("executor-lost", lost_executor(), "1.7.7", "exec")
    assert 6980 not in cited("executor-lost", lost_executor(), "1.8.0", "exec")


def test_wording_shows_the_platform():
    on_windows = cited("executor-lost", lost_executor("wsarecv: connection closed"))
    on_linux = cited("executor-lost", lost_executor("dial unix /tmp/plugin1: refused"))
    unknown = cited("executor-lost", lost_executor())
    assert (on_windows[0], 24219 in on_windows) == (23668, False)
    assert (24219 in on_linux, 23668 in on_linux) == (True, False)
    assert {23668, 24219} <= set(unknown)


@pytest.mark.parametrize(
    ("event", "gone", "kept"),
    [
        ((1, "Driver", "Downloading image"), 4218, 11811),
        ((1, "Driver", "Downloading image shop:1"), 20116, 2779),
        ((9, "Killing", "Sent interrupt"), 6877, 5395),
        ((9, "Alloc Unhealthy", "Task not running by healthy_deadline of 5m0s"), 5395, 20116),
        ((9, "Reconnected", "Client reconnected"), 9502, 11811),
    ],
)
def test_wording_shows_the_driver_or_the_release(event, gone, kept):
    def open_to_all(text):  # A later date, or a job without Connect, would itself rule some out.
        return text.replace("2023-", "2018-").replace('"web"', '"connect-ingress-web"')

    assert {gone, kept} <= set(cited("stop-stuck", open_to_all(stuck())))
    shown = cited("stop-stuck", open_to_all(stuck(event)))
    assert (gone in shown, kept in shown) == (False, True)


def test_a_log_with_task_events_is_from_1_5_or_later():
    events = [*BORN, *crashed(5), (6, "Started")]
    assert cited("restarted-early", rows(events)) == [15198]
    assert cited("restarted-early", logged(events)) == []
    assert cited("restarted-early", logged(events), "1.4.1") == [15198]


def test_a_bug_with_a_message_is_cited_only_where_that_shows():
    def false_exit(message):
        return rows([*BORN, (9, "Terminated", f'Exit Code: 0, Exit Message: "{message}"')])

    assert cited("false-exit", false_exit("unexpected EOF"), driver="docker") == [24105]
    assert cited("false-exit", false_exit("Driver was unable to get the exit code"))[0] == 165


def test_a_bug_whose_circumstances_show_comes_first():
    check = (9, "Restart Signaled", 'healthcheck: check "up" unhealthy')
    assert cited("stop-stuck", stuck(check))[0] == 5395
    assert cited("stop-stuck", stuck())[0] != 5395


def test_each_task_is_matched_by_its_own_driver():
    def left(name, event):
        return task([*BORN[:2], event, BORN[2], *stopped(20, ending="Exit Code: 0")], name=name)

    tasks = left("box", (0, "Driver", "Downloading image")), left("bare", (0, "Task Setup"))
    listings = (
        f'4f1a9c0b22de  shop:1  "/run"  2 hours ago  Up 2 hours  box-{ID}\n'
        f"$ ps -ef\nUID PID PPID C STIME TTY TIME CMD\n"
        f"root 7 1 0 10:00 ? 00:00:01 /var/nomad/alloc/{ID}/bare/local/app\n"
    )
    result = replay_text(status("complete", "stop", *tasks, modified="1h ago") + listings)
    bugs = {one.task: {number(match.bug) for match in one.known_bugs} for one in result.findings}
    assert (6980 in bugs["bare"], 6980 in bugs["box"], 6325 in bugs["box"]) == (True, False, True)


@pytest.mark.parametrize("version", ["0.5.6", "0.9.0", "0.12.0", "1.0.4", "1.3.14", "1.6.3"])
@pytest.mark.parametrize("driver", ["", "docker", "exec", "raw_exec"])
def test_an_uneventful_life_gets_no_note(version, driver):
    assert noted(rows(BORN + stopped(20, ending="Exit Code: 0")), version, driver) == []


def test_a_note_needs_the_bugs_circumstances_driver_and_release():
    killed = rows([*BORN, (9, "Terminated", "Exit Code: 137, Signal: 9")])
    assert noted(killed, "1.6.3", "raw_exec") == [19829]
    assert noted(killed, "1.6.3", "java") == [19818]
    assert noted(killed, "1.6.3") == noted(killed, "1.7.5", "raw_exec") == []
    assert noted(rows(BORN + stopped(20, 5, ending="Exit Code: 137")), "1.6.3", "raw_exec") == []


@pytest.mark.parametrize(
    ("name", "notes"),
    [("reboot-pid-reuse", [23969]), ("agent-restart-readopt", []), ("missing-binary", [11958]),
     ("oom-kill", [19829]), ("service-stop", [])],
)  # fmt: skip
def test_the_notes_of_real_runs(name, notes):
    assert [number(match.bug) for match in replay_paths([RECORDINGS / name]).exposures] == notes


def test_a_bug_that_a_finding_cites_is_no_note():
    result = replay_paths([RECORDINGS / "reboot-pid-and-socket-reuse"])
    assert 23969 in [number(match.bug) for match in result.findings[0].known_bugs]
    assert result.exposures == []
