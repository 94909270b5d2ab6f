"""Templates and sticky data on a real kernel. A host that gets them wrong fails the run."""

import pytest

from allocward.formats.errors import Inconclusive
from allocward.impl.templates import files
from allocward.impl.templates.follower import TemplateFollower
from allocward.model.events import EventType
from allocward.model.invariants import facts as f
from allocward.model.specs import ChangeMode, ChangeRule, GroupSpec, RestartPolicy, TaskSpec
from allocward.properties.play import SETTLE, TICK, play
from allocward.properties.scenario import Scenario
from allocward.properties.steps import Do, Placement, Step
from allocward.properties.worlds.linux.world import on_linux
from allocward.properties.worlds.outside.world import from_outside
from support.isolation import need_namespaces
from support.rig import facts_of, need_driver, passed_over, web
from support.subjects import InstalledAgent

RULES = (
    ChangeRule(ChangeMode.SIGNAL, "SIGUSR1", 1),
    ChangeRule(ChangeMode.RESTART, splay=1),
    ChangeRule(ChangeMode.NOOP),
)
WEB = TaskSpec("web", restart=RestartPolicy(9, 600, 0), kill_timeout=1)
TEMPLATED = (Placement("a", GroupSpec((WEB._replace(templates=RULES),))),)
STICKY = (
    Placement("a", GroupSpec((WEB,))),
    Placement("b", GroupSpec((WEB,), is_sticky=True), previous="a"),
)
PLACE, CRASH, START = Step(Do.PLACE, "a"), Step(Do.CRASH_AGENT), Step(Do.START_AGENT)
REMOVE, BACK = Step(Do.REMOVE_DATA), Step(Do.DATA_BACK)
SPLAY = (SETTLE, TICK, SETTLE)
FOR_SIGNAL, FOR_RESTART, FOR_NOTHING = (web(Do.CHANGE_DATA, position) for position in range(3))
STOPPED = (PLACE, SETTLE, Step(Do.STOP, "a"), SETTLE)
REPLACE = (Step(Do.PLACE, "b"), SETTLE)

DRIVERS = ["raw_exec", *(pytest.param(d, marks=pytest.mark.slow) for d in ("exec", "docker"))]


@pytest.fixture(autouse=True)
def _namespaces():
    need_namespaces()


def played(placements, *steps, driver="raw_exec"):
    need_driver(driver)
    return play(Scenario(placements, steps), on_linux(driver=driver))


def messages(result, kind):
    return [fact.message for fact in facts_of(result, f.Recorded) if fact.type is kind]


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_task_waits_for_its_data_and_hears_of_each_change(driver):
    # fmt: off
    result = played(
        TEMPLATED, REMOVE, PLACE, SETTLE, BACK, SETTLE,
        FOR_NOTHING, *SPLAY, FOR_SIGNAL, *SPLAY, FOR_RESTART, *SPLAY,
        FOR_NOTHING, CRASH, FOR_SIGNAL, START, *SPLAY,
        REMOVE, SETTLE, web(Do.EXIT, 1), SETTLE, driver=driver,
    )
    # fmt: on
    assert (result.violations, passed_over(result)) == ([], [])
    assert messages(result, EventType.TEMPLATE) == [
        "Missing: nomad.var.block(rig/a/web@default.global)"
    ]
    assert [each.name for each in facts_of(result, f.Signalled)] == ["SIGUSR1", "SIGINT", "SIGUSR1"]
    assert "keeps its old file" in messages(result, EventType.HOOK_MESSAGE)[0]
    assert len(facts_of(result, f.Started)) == 3


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_replacement_finds_its_data_after_a_move_that_failed(driver):
    to_the_move = Step(Do.PLACE, "b"), Step(Do.SYNC, "b"), Step(Do.DELIVER, "b")
    steps = *STOPPED, *to_the_move, Step(Do.FAIL_MIGRATION, "b"), Step(Do.COLLECT, "a"), SETTLE
    result = played(STICKY, *steps, driver=driver)
    assert (result.violations, passed_over(result)) == ([], [])
    assert (len(facts_of(result, f.Migrated)), len(facts_of(result, f.Started))) == (2, 2)
    assert facts_of(result, f.Erased)


def test_a_change_after_an_exit_is_only_read_by_the_next_run():
    result = played(TEMPLATED, PLACE, SETTLE, web(Do.EXIT, 1), FOR_SIGNAL, *SPLAY)
    assert (result.violations, passed_over(result)) == ([], [])
    assert (len(facts_of(result, f.Started)), facts_of(result, f.Signalled)) == (2, [])


def test_a_watch_that_ends_in_its_first_turn_need_tell_nothing():
    tasks = (WEB._replace(templates=RULES), TaskSpec("boss", leader=True, batch=True))
    boss_ends = Step(Do.EXIT, "a", "boss", 0), START, Step(Do.DELIVER, "a", "boss")
    placements = (Placement("a", GroupSpec(tasks)),)
    running = PLACE, SETTLE, web(Do.IGNORE_SIGNALS)
    result = played(placements, *running, CRASH, FOR_SIGNAL, *boss_ends, SETTLE)
    assert (result.violations, passed_over(result)) == ([], [])
    assert [each.name for each in facts_of(result, f.Signalled)] == ["SIGINT", "SIGKILL"]


def test_a_replacement_says_that_collected_data_did_not_come():
    result = played(STICKY, *STOPPED, Step(Do.COLLECT, "a"), SETTLE, *REPLACE)
    assert result.violations == []
    assert "did not come" in messages(result, EventType.HOOK_MESSAGE)[0]


def test_a_host_that_moves_nothing_fails_the_run(monkeypatch):
    monkeypatch.setattr("allocward.impl.host.directories.move_data", lambda *_: True)
    result = played(STICKY, *STOPPED, *REPLACE)
    assert result.breaks("lifecycle-order")
    assert "started without alloc/data/from.a.web" in result.violations[-1].message


def test_a_host_that_tells_of_a_change_and_keeps_the_file_fails_the_run(monkeypatch):
    def write_only_at_the_start(template, text, environment, confined, running):
        if not running:
            write(template, text, environment, confined)

    write = files.write_template
    monkeypatch.setattr(files, "write_template", write_only_at_the_start)
    [violation] = played(TEMPLATED, PLACE, SETTLE, FOR_SIGNAL, *SPLAY).violations
    assert "a file is out of date" in violation.message


def test_a_host_that_misses_a_change_fails_the_run(monkeypatch):
    monkeypatch.setattr(TemplateFollower, "watch", lambda self: None)
    result = played(TEMPLATED, PLACE, SETTLE, FOR_SIGNAL, *SPLAY)
    assert {v.invariant for v in result.violations} == {"conformance", "start-completes"}


@pytest.mark.parametrize(
    "steps",
    [
        (Step(Do.FILL_DISK), FOR_SIGNAL),
        (REMOVE, Step(Do.FILL_DISK), BACK),
        (REMOVE, FOR_SIGNAL),
        (CRASH, FOR_SIGNAL, REMOVE),
    ],
)
def test_a_change_that_could_not_reach_its_file_is_passed_over(steps):
    result = played(TEMPLATED, PLACE, SETTLE, *steps)
    assert (result.violations, passed_over(result)) == ([], [(2 + len(steps), steps[-1])])


@pytest.mark.parametrize("placements", [TEMPLATED, STICKY])
def test_another_subject_is_refused_them(placements):
    with pytest.raises(Inconclusive, match="a template or sticky data"):
        play(Scenario(placements, (PLACE,)), from_outside(InstalledAgent))
