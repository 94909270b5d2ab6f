"""What a reviewer asks of a changed machine: is it safe, where does it differ, and what of mine?"""

import re
from dataclasses import replace

import pytest

from allocward import api
from allocward.api import _differences, _searching
from allocward.properties.search import explore, scopes
from allocward.properties.steps import Do

SOUND = api.Machine()
START_MAIN = SOUND.row("allocation", "prestart", "review", uses="start_main")
SIGKILL = SOUND.row("task", "signalled", "kill_timeout")
ONE_TRY = {"name": "web", "restart": {"attempts": 0}}


def early_poststart():
    return SOUND.replace(START_MAIN, START_MAIN.but(do=["start_main", "start_poststart"], to="up"))


def is_restart(transition):
    """An operator has asked for a restart."""
    return transition.task.wish == "restart"


def without_delay_on_restart():
    waits = SOUND.row("task", "running", "review", uses="owes_delay")
    signals = SOUND.row("task", "running", "review", uses="not owes_delay")
    skips = signals.but(when=["must_go_down", is_restart], unless=[])
    return SOUND.replace(waits, waits.but(unless=is_restart), skips)


@pytest.fixture
def only(monkeypatch):
    """For speed: the one configuration of scope small, and those that follow it."""

    def choose(small, *others):
        monkeypatch.setitem(scopes.SCOPES, "small", (small,))
        monkeypatch.setattr(_searching, "CONFIGURATIONS", others)
        monkeypatch.setattr(_differences, "CONFIGURATIONS", (small, *others))

    return choose


def running(machine, *tasks):
    return machine.start(*tasks or ["web"]).step("place").step("settle")


@pytest.mark.slow
@pytest.mark.parametrize("scope", ["small", "default"])
@pytest.mark.parametrize(
    ("change", "invariant"),
    [(early_poststart, "lifecycle-order"), (without_delay_on_restart, "kill-grace")],
)
def test_an_unsafe_change_is_found_in_few_states(change, invariant, scope):
    check = change().check(scope)
    assert check.broken == (invariant,)
    assert (check.states < 20_000, check.complete) == (True, scope == "small")
    SOUND.play(check.counterexample()).assert_holds()


def test_configurations_in_which_the_change_matters_come_first(only):
    only(scopes.RESTART, scopes.QUEUE, *scopes.roles(0)[2:3], scopes.LONG_DELAY)
    follows = SOUND.row("allocation", "main", "review", uses="start_poststart")
    check = SOUND.replace(follows, follows.without("start_poststart")).check()
    assert check.broken == ("start-completes",)
    assert check.states < 1000


def test_a_pass_says_what_it_covered(only):
    only(scopes.RESTART, scopes.REATTACH)
    check = without_delay_on_restart().check(waive=["kill-grace"])
    assert (check.verdict, check.broken, check.waived) == ("holds", (), ("kill-grace",))
    for said in (
        "All invariants hold, but for the waived kill-grace",
        "kill-grace is waived, and a run of 7 steps breaks it",
        "task row 29 made a difference in 1 of 2 configurations",
        "Rows that never fired: task 4-",
        scopes.REATTACH.bounds,
    ):
        assert said in str(check)
    assert "task 30" in check.coverage["rows_fired"]
    assert check.counterexample("kill-grace").broken == ("kill-grace",)


def test_a_violation_says_how_much_was_left_out(only):
    only(scopes.RESTART, scopes.QUEUE, scopes.LONG_DELAY)
    assert "2 configurations beyond the scope were left out" in str(
        without_delay_on_restart().check()
    )


def test_a_new_row_that_never_fires_is_no_pass_though_its_neighbour_made_a_difference(only):
    def is_code_2(transition):
        return transition.exit_code == 2

    only(scopes.RESTART)
    row = SOUND.row("task", "running", "exited")
    unsafe = row.but(when=is_code_2, do="note_terminated", to="dead")
    machine = SOUND.replace(row, unsafe, row.but(do=["deregister", *row.do]))
    simulation = machine.simulate(5, seed=1, jobs=[{"id": "a", "tasks": [ONE_TRY]}], faults=[])
    for result in (machine.check(), simulation):
        assert result.verdict == "inconclusive"
        assert "the new task row 14 never fired" in str(result)
    difference = SOUND.replace(row, unsafe, row).diff()
    assert (difference.run, difference.complete) == (None, False)
    assert "task row 14 (+) never fired" in str(difference)


def test_a_waiver_hides_no_other_invariant(only):
    only(scopes.RESTART, scopes.roles(0)[2])
    check = early_poststart().check(waive=["kill-grace"])
    assert check.broken == ("lifecycle-order",)
    assert "kill-grace is waived, though no run broke it" in str(check)
    assert SOUND.play(check.counterexample()).waived == ("kill-grace",)


def test_a_run_and_a_simulation_take_a_waiver():
    machine, task = without_delay_on_restart(), {"name": "web", "shutdown_delay": 2}
    run = running(machine, task).step("restart")
    assert run.broken == ("kill-grace",)
    assert "but for the waived kill-grace" in str(machine.play(run, waive=["kill-grace"]))
    settings = {"seed": 1, "jobs": [{"id": "a", "tasks": [task]}], "faults": []}
    waived = machine.simulate(10, **settings, waive=["kill-grace"])
    assert (waived.verdict, waived.waived) == ("holds", ("kill-grace",))
    assert "kill-grace is waived" in str(waived)


def test_the_time_limit_is_for_the_whole_check(monkeypatch):
    """On a clock that goes a second at each look."""
    clock = iter(range(10**6))
    monkeypatch.setattr(explore, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    collect = SOUND.row("node", "finished", "collect")
    check = SOUND.replace(collect, collect.but(do=["remove", "report"])).check(
        "large", time_limit=9
    )
    assert (check.verdict, check.complete) == ("inconclusive", False)
    assert check.states < 9 * 4 * explore.CHECK_LIMITS_EVERY


class TestDiff:
    def test_it_gives_the_shortest_run_and_what_each_does_in_its_last_step(self):
        difference = early_poststart().diff()
        steps = difference.run.to_json()["steps"]
        assert [step["do"] for step in steps] == ["place", "sync", "deliver"]
        assert '+ does "prepare" for a/warmup' in str(difference)
        assert '- does "prepare" for a/warmup' in str(SOUND.diff(early_poststart()))
        runs = difference.run, SOUND.play(difference.run)
        assert [run.allocations["a"].tasks["warmup"].state for run in runs] == [
            "preparing",
            "waiting",
        ]

    def test_a_run_that_breaks_an_invariant_is_told_too(self, only):
        only(scopes.RESTART)
        difference = without_delay_on_restart().diff()
        assert difference.run.broken == ("kill-grace",)
        assert "+ sends SIGINT to a/web" in str(difference)

    def test_a_timer_is_a_difference(self, only):
        only(replace(scopes.SERVICE_TASK, faults=0))
        receive = SOUND.row("task", "waiting", "receive")
        difference = SOUND.replace(receive, receive.without("open_window")).diff()
        assert "- sets the timer window_over of a/web to 2 s" in str(difference)

    def test_a_state_of_another_name_is_none(self, only):
        only(scopes.RESTART)
        difference = early_poststart().diff()
        assert (difference.run, difference.complete) == (None, True)
        assert "They behave alike" in str(difference)

    def test_a_search_that_is_cut_short_says_so(self):
        difference = early_poststart().diff(time_limit=0)
        assert (difference.run, difference.complete) == (None, False)
        assert "time limit" in str(difference)


class TestOwnRows:
    def test_an_action_can_signal_record_and_set_a_timer(self):
        def warn_first(transition):
            """Send SIGTERM, and allow 3 s more."""
            assert (transition.state, transition.event) == ("signalled", "kill_timeout")
            transition.record("Signaling", "one more chance")
            transition.signal("SIGTERM")
            transition.set_timer("kill_timeout", 3)

        rows = SIGKILL.but(to="warned", do=warn_first), SIGKILL.but(states="warned")
        machine = SOUND.replace(SIGKILL, *rows)
        run = running(machine).step("ignore_signals").step("stop").step("settle")
        for seconds, signals in ((5, (1, 0)), (2, (1, 0)), (1, (1, 1))):
            run = run.step("wait", value=seconds).step("settle")
            web = run.allocations["a"].tasks["web"]
            assert (web.times("SIGTERM"), web.times("SIGKILL")) == signals
        assert "one more chance" in str(run)
        assert machine.row("task", "signalled", "kill_timeout").do == ("warn_first",)
        assert str(machine.replace(rows[0], rows[0]).diff(machine)) == "The tables are the same."

    def test_a_guard_reads_the_event_and_an_action_changes_the_task(self):
        def is_code_75(transition):
            return transition.exit_code == 75 and transition.holds("undisturbed")

        def retry_for_free(transition):
            transition.change(wish="restart")
            transition.do("sweep")

        row = SOUND.row("task", "running", "exited")
        free = row.but(when=is_code_75, do=[*row.do[:-1], retry_for_free])
        run = running(SOUND.replace(row, free, row), ONE_TRY)
        ends = (run.step("exit", value=code).step("settle").allocations["a"] for code in (75, 1))
        assert [end.shown for end in ends] == ["running", "failed"]

    def test_an_allocations_action_tells_its_tasks(self):
        def start_first_only(transition):
            transition.tell(min(transition.tasks), "start")

        run = running(SOUND.replace(START_MAIN, START_MAIN.but(do=start_first_only)), "b", "a")
        assert [task.alive for task in run.allocations["a"].tasks.values()] == [False, True]

    @pytest.mark.parametrize(
        ("body", "cause"),
        [
            (lambda t: None, "the guard mine returned None"),
            (lambda t: t.tasks["absent"], "the guard mine raised KeyError"),
            (lambda t: t.signal("SIGKILL"), "a guard only asks"),
            (lambda t: t.holds("is_our"), "did you mean 'is_ours'"),
            (lambda t: t.tell("web", "start"), "for rows of the allocation table"),
        ],
    )
    def test_a_mistake_in_one_is_told_with_the_run_that_meets_it(self, body, cause):
        def mine(transition):
            return body(transition)

        start = SOUND.row("task", "waiting", "start")
        run = running(SOUND.replace(start, start.but(when=mine)))
        assert run.broken == ("well-formed",)
        assert cause in str(run)


class TestOwnInvariants:
    def test_it_sees_what_is_wanted_and_what_has_happened(self, only):
        def only_restarts_start_again(allocation):
            return allocation.tasks["web"].times("start") < 2

        def signals_are_wanted(allocation):
            web = allocation.tasks["web"]
            return web.state != "signalled" or allocation.stop_wanted or web.restart_wanted

        def signals_are_for_stops(allocation):
            return allocation.tasks["web"].times("SIGINT") == 0 or allocation.stop_wanted

        only(scopes.RESTART)
        own = only_restarts_start_again, signals_are_wanted, signals_are_for_stops
        check = SOUND.check(invariants=own)
        assert check.broken == ("only-restarts-start-again", "signals-are-for-stops")
        for name in check.broken:
            run = check.counterexample(name)
            assert name in run.broken
            assert "restart" in [step["do"] for step in run.to_json()["steps"]]

    def test_a_count_is_kept_though_the_invariant_catches_every_error(self, only):
        def survives_one_crash(allocation):
            try:
                return not allocation.tasks["web"].alive or allocation.times("agent-crash") < 2
            except Exception:
                return True

        only(replace(scopes.REATTACH, fault_kinds=(Do.CRASH_AGENT,)))
        assert SOUND.check(invariants=[survives_one_crash]).broken == ("survives-one-crash",)

    def test_a_pass_says_that_a_count_stopped(self, only):
        def starts_seldom(allocation):
            return allocation.tasks["main"].times("start") <= 3

        only(replace(scopes.BATCH_TASK, faults=0))
        assert 'count of "start" reached 3' in str(SOUND.check(invariants=[starts_seldom]))

    def test_eventually_allows_a_delay_but_no_end_without_it(self, only):
        def stops_end(allocation):
            """A stop ends."""
            return not allocation.stop_wanted or allocation.shown in ("complete", "failed")

        @api.eventually
        def ends_by_itself(allocation):
            return allocation.shown in ("complete", "failed")

        only(scopes.RESTART)
        assert SOUND.check(invariants=[stops_end]).broken == ("stops-end",)
        check = SOUND.check(invariants=[api.eventually(stops_end), ends_by_itself])
        assert check.broken == check.counterexample().broken == ("ends-by-itself",)
        assert "it stays false of allocation a" in str(check)
        stopped = SOUND.play(running(SOUND).step("stop"), invariants=[ends_by_itself])
        stopped.assert_holds()

    def test_eventually_finds_a_loop(self, only):
        @api.eventually
        def runs_or_ends(allocation):
            return allocation.tasks["web"].times("start") > 0 or allocation.shown != "pending"

        only(scopes.RESTART)
        spawned = SOUND.row("task", "spawning", "spawned")
        loops = SOUND.replace(spawned, spawned.but(to="sweeping", do=["keep_never_ran", "sweep"]))
        run = loops.check(invariants=[runs_or_ends]).counterexample("runs-or-ends")
        assert "loop_from" in run.to_json()
        assert "runs-or-ends" in run.broken

    def test_one_that_names_a_task_of_its_scope_still_passes_a_changed_machine(self, only):
        def web_is_main(allocation):
            return allocation.tasks.get("web").role == "main"

        only(scopes.RESTART, scopes.roles(0)[0])
        collect = SOUND.row("node", "finished", "collect")
        machine = SOUND.replace(collect, collect.but(do=["remove", "report"]))
        check = machine.check(invariants=[web_is_main])
        check.assert_holds()
        assert "web-is-main was passed over in 1 of 2 configurations" in str(check)


def owes_delay(transition):
    return True


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: SOUND.check(waive="kill-grace"), "`waive` takes a list"),
        (lambda: SOUND.check(waive=["kill_grace"]), "did you mean 'kill-grace'"),
        (lambda: SOUND.check(waive=["well-formed"]), "no built-in invariant"),
        (lambda: SOUND.check(time_limit="5s"), "a number of seconds"),
        (lambda: SOUND.check(time_limit=float("nan")), "a number of seconds"),
        (lambda: SOUND.check(job="no-such.hcl"), "no-such.hcl"),
        (lambda: SOUND.diff("pid-reuse"), "another Machine"),
        (lambda: SIGKILL.but(when=lambda t: True), "made with `def`"),
        (lambda: SIGKILL.but(events=is_restart), "takes names"),
        (lambda: SOUND.replace(SIGKILL, SIGKILL.but(when=owes_delay)), "give yours another name"),
        (lambda: api.eventually(lambda allocation: True), "made with `def`"),
        (lambda: running(SOUND).allocations["a"].tasks["web"].times("started"), "did you mean"),
        (lambda: running(SOUND).endings(faults=["oom"]), "no fault"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(api.InputError, match=re.escape(cause)):
        call()
