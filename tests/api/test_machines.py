import json
import re
from xml.etree import ElementTree

import pytest

from allocward import api
from allocward.api import _searching
from allocward.cli.main import main
from allocward.properties.defects import DEFECTS
from allocward.properties.search.scopes import REUSE, SCOPES
from support.needs import ROOT, need_program

SOUND = api.Machine()
SIGKILL = SOUND.row("task", "signalled", "kill_timeout")
COLLECT = SOUND.row("node", "finished", "collect")
GONE = SOUND.row("task", "probing", "probed", uses="cancel_deadlines")


@pytest.fixture
def one_configuration(monkeypatch):
    """For speed. The slow tests and the notebooks search the whole scope."""
    monkeypatch.setitem(SCOPES, "small", (REUSE,))
    monkeypatch.setattr(_searching, "CONFIGURATIONS", ())


def running(*tasks):
    return SOUND.start(*tasks or ["web"]).step("place").step("settle")


def registered_means_alive(allocation):
    """Published <services> have a process."""
    return all(task.alive for task in allocation.tasks.values() if task.registered)


@pytest.mark.usefixtures("one_configuration")
class TestCheck:
    def test_a_change_that_breaks_an_invariant_fails_with_its_story(self):
        changed = SOUND.replace(GONE, GONE.but(do=["adopt", "send_sigkill", *GONE.do]))
        check = changed.check()
        with pytest.raises(AssertionError, match=r"(?s)stranger gets the PID.*! no-foreign-kill"):
            check.assert_holds()
        run = check.counterexample("no-foreign-kill")
        assert "no-foreign-kill" in run.broken
        SOUND.play(run).assert_holds()

    def test_a_harmless_change_holds(self):
        check = SOUND.replace(COLLECT, COLLECT.but(do=["remove", "report"])).check()
        check.assert_holds()
        assert check.complete
        with pytest.raises(api.InputError, match="no counterexample"):
            check.counterexample()

    def test_a_change_that_the_scope_never_feels_is_inconclusive(self):
        order = SOUND.row("allocation", "prestart", "review", uses="start_main")
        check = SOUND.replace(order, order.without("prestart_ready")).check()
        assert (check.verdict, check.complete) == ("inconclusive", True)
        with pytest.raises(AssertionError, match=r"allocation row \d+ made no difference"):
            check.assert_holds()

    def test_a_search_that_is_cut_short_is_inconclusive(self):
        with pytest.raises(AssertionError, match=r"(?s)Inconclusive.*time limit"):
            SOUND.check(time_limit=0).assert_holds()

    @pytest.mark.parametrize(
        ("new", "cause"),
        [([], "no row for review"), ([{"to": "preparing"}], "does not come to rest")],
    )
    def test_a_gap_or_a_loop_in_the_rows_is_a_violation(self, new, cause):
        rest = SOUND.row("task", "waiting", "review")
        check = SOUND.replace(rest, *(rest.but(**changes) for changes in new)).check()
        assert check.broken == check.counterexample().broken == ("well-formed",)
        assert cause in str(check)

    def test_an_own_invariant_is_searched_for_and_does_not_stick(self):
        check = SOUND.check(invariants=[registered_means_alive])
        assert check.broken == ("registered-means-alive",)
        run = check.counterexample()
        assert "Published <services>" in "".join(ElementTree.XML(run.timeline().svg).itertext())
        assert not registered_means_alive(run.allocations["a"])
        assert not SOUND.play(run)
        assert SOUND.play(run.to_json())

    def test_an_own_invariant_must_answer(self):
        def forgets_to_return(allocation):
            pass

        def raises(allocation):
            return allocation.tasks["absent"].alive

        with pytest.raises(api.InputError, match="returned None"):
            SOUND.check(invariants=[forgets_to_return])
        with pytest.raises(KeyError):
            SOUND.check(invariants=[raises])


@pytest.mark.parametrize("name", DEFECTS)
def test_a_defect_is_a_difference_that_the_sound_machine_survives(name, capsys, tmp_path):
    machine = api.Machine(name)
    assert "**-**" in str(machine.diff(time_limit=0))
    assert "**+**" in str(machine.diff(time_limit=0))
    run = machine.play(ROOT / f"properties/scenarios/{name}.json")
    assert DEFECTS[name].breaks in run.broken
    assert f"{DEFECTS[name].breaks}: " in run.timeline().svg
    SOUND.play(run).assert_holds()
    (path := tmp_path / "saved.json").write_text(json.dumps(run.to_json()))
    assert main(["simulate", "--defect", name, "--scenario", str(path)]) == 1


def test_a_diff_marks_what_changed():
    changed = SOUND.replace(SIGKILL, SIGKILL.but(do="send_kill_signal"))
    assert "<del>send_sigkill</del>" in str(changed.diff(time_limit=0))
    assert "<ins>send_sigkill</ins>" in str(SOUND.diff(changed, time_limit=0))
    assert str(SOUND.replace(SIGKILL, SIGKILL).diff()) == "The tables are the same."


def test_rows_can_make_a_new_state():
    again = SIGKILL.but(to="warned", do=["send_kill_signal", "count_kill_timeout"])
    changed = SOUND.replace(SIGKILL, again, SIGKILL.but(states="warned"))
    run = running().step("ignore_signals").step("stop").step("settle").step("wait", value=5)
    assert changed.play(run).step("settle").allocations["a"].tasks["web"].state == "warned"
    assert '"warned"' in str(changed.diagram("task", "stop"))


def test_a_step_shows_its_rows_and_leaves_the_run_as_it_was():
    before = running()
    after = before.step("exit", value=3).step("settle")
    assert before.allocations["a"].tasks["web"].alive
    task = after.allocations["a"].tasks["web"]
    assert (task.state, task.shown, task.alive) == ("backoff", "pending", False)
    assert SOUND.row("task", "running", "exited").why in after._repr_markdown_()
    assert "Exit Code: 3" in str(after)


def test_each_option_can_be_taken():
    run = running("web", "cache")
    assert len(run.options()) > 20
    for option in run.options():
        assert run.step(**option).to_json()["steps"][-1] == option


def test_a_crash_can_cut_a_step_short():
    run = running().step("stop").step("sync", crash_after=0)
    assert {"do": "start_agent"} in run.options()
    run.assert_holds()


def test_a_diagram_is_svg_with_graphviz():
    need_program("dot")
    figure = SOUND.diagram("task", "recovery")
    assert "probing" in ElementTree.XML(figure._repr_mimebundle_()["image/svg+xml"]).itertext()


def test_without_graphviz_a_diagram_is_mermaid_and_a_timeline_is_still_drawn(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    figure = SOUND.diagram("task")
    assert figure.svg is None
    assert figure._repr_mimebundle_()["text/markdown"].startswith("```mermaid\nstateDiagram")
    assert running().timeline().svg.startswith("<svg")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: api.Machine("pid_reuse"), "did you mean 'pid-reuse'"),
        (lambda: SOUND.row("task", "sweeping", "swept"), "rows fit; choose one with `uses`"),
        (lambda: SOUND.row("task", "runing", "exited"), "did you mean 'running'"),
        (lambda: SOUND.row("slot", "empty", "wanted"), "no table that can be changed"),
        (lambda: SOUND.replace(SIGKILL, SIGKILL.but(to="ded")), "did you mean 'dead'"),
        (lambda: SOUND.replace(SIGKILL, SIGKILL.but(do="bury")), "no action of the task machine"),
        (lambda: SOUND.replace(SIGKILL, SIGKILL.but(refuses="no-leak")), "has no `do`"),
        (lambda: SOUND.replace(SIGKILL, COLLECT), "only by task rows"),
        (lambda: SOUND.replace(SIGKILL, [SIGKILL]), "takes rows"),
        (lambda: SOUND.replace(SIGKILL).replace(SIGKILL), "does not have the row"),
        (lambda: SIGKILL.but(actions=[]), "no field of a row"),
        (lambda: SIGKILL.but(when=print), "takes names"),
        (lambda: SIGKILL.without("sweep"), "no guard or action of this row"),
        (lambda: SOUND.check("huge"), "no scope"),
        (lambda: SOUND.check(invariants=[lambda allocation: True]), "made with `def`"),
        (lambda: SOUND.check(invariants=registered_means_alive), "list of functions"),
        (lambda: SOUND.check(invariants=[registered_means_alive] * 2), "already an invariant"),
        (lambda: SOUND.start(), "at least 1 item"),
        (lambda: SOUND.start({"name": "web", "kill_timeout": "5s"}), "kill_timeout"),
        (lambda: SOUND.start("web").step("exit"), "not possible now; these are: place"),
        (lambda: running("web", "cache").step("exit"), "choose from: alloc='a', task='web'"),
        (lambda: running().step("wait", value=-1), "greater than or equal to 0"),
        (lambda: running().step("reboot", crash_after=1), "does not apply"),
        (lambda: SOUND.play("no-such.json"), "cannot read"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(api.InputError, match=re.escape(cause)):
        call()
