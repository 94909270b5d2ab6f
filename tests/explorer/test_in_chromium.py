"""The page as a reviewer uses it, with a real mouse and keyboard."""

import json
import random
import re
from urllib.parse import quote

import pytest

from allocward.cli.main import main
from allocward.model.machine import SOUND
from allocward.properties.defects import DEFECTS
from allocward.properties.explorer.jobs import default_job
from allocward.properties.explorer.page import page_data, render_explorer
from allocward.properties.scenario import load_scenario
from support.browser import chromium

pytestmark = pytest.mark.slow

HOSTILE = "</script><img/src=x/onerror=document.title='owned'>"
RUNNING = "#path=place:a,settle"
PID_REUSE = f"{RUNNING},reboot,reuse_pid:a/web,start_agent,settle"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("chromium")) as tab:
        yield tab


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    path = tmp_path_factory.mktemp("explorer") / "page.html"
    job = default_job()._replace(title=HOSTILE)
    path.write_text(render_explorer(page_data([job], None, 3000)), encoding="utf-8")
    return path


@pytest.fixture
def visit(browser, page):
    def opened(fragment="", path=page, **screen):
        browser.open(path, fragment, **screen)
        browser.until("performance.getEntriesByName('shown').length")
        return browser

    yield opened
    assert browser.errors == []


def address(tab):
    return tab.value("location.hash")


def path_in(tab):
    return address(tab).partition("path=")[2]


def present_states(tab):
    return tab.each(".box.present", "each.dataset.state")


def broken(tab):
    return set(tab.each("#invariants :is(.broken, .doomed)", "each.dataset.invariant"))


def take(tab, *tokens):
    for token in tokens:
        tab.click(f'[data-token="{token}"]')


def simulate(tab, capsys, defect=None):
    """The invariants that the real agent breaks in the saved path."""
    words = ["simulate", "--json", "--scenario", str(tab.download("#save"))]
    main(words + ["--defect", defect] * bool(defect))
    result = json.loads(capsys.readouterr().out)
    assert result["skipped"] == []
    return {violation["invariant"] for violation in result["violations"]}


def test_a_step_shows_its_state_its_rows_and_belief_beside_truth(visit):
    tab = visit()
    take(tab, "place:a", "settle", "exit:a/web=1")
    assert present_states(tab) == ["running", "up", "live"]
    assert tab.texts(".differs th, .differs strong") == ["a/web", "running", "no process runs"]
    take(tab, "deliver:a/web")
    row = SOUND.task.find("running", "exited")
    assert tab.texts("#fired li b, #fired .why") == [SOUND.task.label(row), row.why]
    assert tab.texts(".row-number") == [SOUND.task.label(row).split()[1]]
    assert (present_states(tab)[0], tab.texts(".differs")) == ("sweeping", [])
    assert path_in(tab) == "place:a,settle,exit:a/web=1,deliver:a/web"
    assert len([url for url in tab.requests if not url.startswith("file:")]) == 0


def test_the_keyboard_alone_will_do(visit):
    tab = visit()
    tab.press("n", "Enter", "s", "/", *"code 1", "Enter", "Enter")
    assert path_in(tab) == "place:a,settle,exit:a/web=1,settle"
    tab.press("ArrowLeft", "ArrowLeft", "ArrowRight")
    assert "at=3" in address(tab)
    tab.press("ArrowDown", "ArrowDown", "ArrowUp", "Enter")
    assert path_in(tab) == "place:a,settle,exit:a/web=1,deliver:a/web"
    tab.press("e")
    assert (present_states(tab)[0], "wait=1" in path_in(tab)) == ("running", True)

    tab = visit()
    tab.press("Tab", "Tab", "ArrowDown", "Tab", "Enter")
    assert ("defect=pid-reuse" in address(tab), broken(tab)) == (True, {"no-foreign-kill"})


def test_the_browsers_history_and_a_pasted_address_give_the_same_view(visit):
    tab = visit()
    take(tab, "place:a", "settle", "crash_agent")
    pasted, seen = address(tab), tab.texts("main")
    tab.value("history.back()")
    tab.until("document.querySelectorAll('#path li').length === 3")
    assert "the agent is up" in tab.texts("#comparisons strong")
    tab.value("history.forward()")
    tab.until("document.querySelectorAll('#path li').length === 4")
    assert tab.texts("main") == seen
    assert visit(pasted).texts("main") == seen
    assert visit("#" + quote(pasted[1:], safe="&=")).texts("main") == seen


def test_a_defect_is_switched_on_along_the_same_path(visit, capsys):
    tab = visit(PID_REUSE)
    assert (broken(tab), tab.texts("#fired .defect")) == (set(), [])
    tab.press("Tab", "Tab", "ArrowDown")
    assert path_in(tab) == PID_REUSE.partition("=")[2]
    assert broken(tab) == {"no-foreign-kill"} == simulate(tab, capsys, "pid-reuse")
    assert tab.texts("#fired .defect .why") == ["It does not answer, so it must be hung."]


def test_a_step_that_cannot_happen_is_passed_over_and_not_saved(visit):
    tab = visit(f"{RUNNING},start_agent,reboot")
    assert tab.texts("#path .skipped small") == ["It does not apply here, and is passed over."]
    saved = load_scenario(tab.download("#save"))
    assert [step.do for step in saved.steps] == ["place", "settle", "reboot"]
    assert saved.placements == default_job().placements


def test_a_path_is_saved_as_often_as_it_is_asked_for(visit):
    tab = visit(RUNNING)
    saved = {tab.download("#save") for _ in range(25)}
    assert (len(saved), len({path.read_bytes() for path in saved})) == (25, 1)


def test_every_defect_has_a_counterexample_that_simulate_confirms(visit, capsys):
    tab = visit()
    assert tab.texts("#counterexample") == []
    for name, defect in DEFECTS.items():
        tab.value(f"location.hash = 'defect={name}'")
        tab.until(f"document.querySelector('#defect :checked').text === '{name}'")
        tab.press("c")
        assert defect.breaks in broken(tab), name
        assert broken(tab) == simulate(tab, capsys, name), name


def test_saved_random_walks_end_as_the_page_says(visit, capsys):
    rng, verdicts = random.Random(23), []
    for defect in ["", "", "pid-reuse", *rng.sample(list(DEFECTS), 2)]:
        tab = visit(f"#defect={defect}&path=place:a")
        tab.press("c", *["ArrowLeft"] * (defect not in ("", "pid-reuse")) * 2)
        for _ in range(10):
            held = tab.each("#steps > :not(.beyond) button", "each.dataset.token")
            held += tab.each("#steps .progress button", "each.dataset.token") * 6
            if held:
                tab.each(f'[data-token="{rng.choice(held)}"]', "each.click()")
        verdicts.append(broken(tab))
        assert verdicts[-1] == simulate(tab, capsys, defect), address(tab)
    assert any(verdicts) and not all(verdicts)


def test_the_bounds_are_plain_and_a_saved_path_leads_past_them(visit, tmp_path):
    tab = visit(RUNNING)
    assert tab.texts("#edge") == []
    tab = visit(RUNNING + ",reboot,start_agent,settle" * 8)
    [edge] = tab.texts("#edge")
    assert "can happen, but what comes of it was not computed" in edge
    assert tab.texts("#status strong") == ["Beyond this page's bounds"]
    assert "holds so far" not in tab.texts("#invariants small")
    pasted, saved = address(tab), tab.download("#save")
    first_beyond = int(re.search(r"Step (\d+)", edge)[1])
    tab.click(f'[data-at="{first_beyond - 1}"]')
    assert "The machine reboots." in tab.texts("#steps .beyond button")

    more = tmp_path / "more.html"
    assert main(["explore", "--scenario", str(saved), "--edges", "1", "--html", str(more)]) == 0
    for fragment in ("", pasted):
        tab = visit(fragment, more)
        assert tab.texts("#status strong") == ["No invariant is broken"]
        assert "boot 8" in tab.texts("#comparisons")[0]


@pytest.mark.parametrize(
    ("fragment", "said", "steps"),
    [
        ("#job=0badc0de&path=place:a", "for a job that this page does not have", 0),
        ("#defect=none&path=place:a", "has no defect “none”", 1),
        (f"{RUNNING},{quote(HOSTILE)},reboot", f"Step 3 of the address, “{HOSTILE}”", 2),
        (f"{RUNNING}&at=9", "has no position “9”", 2),
        ("#%E0%A4%A", "does not know", 0),
    ],
    ids=["job", "defect", "step", "position", "nonsense"],
)
def test_a_bad_address_is_explained_and_text_stays_text(visit, fragment, said, steps):
    tab = visit(fragment)
    assert said in tab.texts("#notice")[0]
    assert tab.texts("#status b") == [f"Step {steps} of {steps}"]
    assert (tab.each("#job option")[0], tab.each("img")) == (HOSTILE, [])


def test_the_policy_refuses_markup_and_requests(browser, page):
    browser.open(page)
    markup = "try { document.body.innerHTML = '<b>'; } catch (error) { error.name; }"
    assert browser.value(markup) == "TypeError"
    assert browser.value("fetch('data:,x').then(() => 'fetched', () => 'refused')") == "refused"


def test_a_narrow_screen_holds_all_of_it_in_either_scheme(visit):
    papers = set()
    for scheme in ("light", "dark"):
        tab = visit("#defect=check-deadlock", width=380, height=700, scheme=scheme)
        tab.click("#counterexample")
        assert "This state comes again after 1 step" in tab.texts("#ending")[0]
        take(tab, "reboot")
        assert (tab.overflows, path_in(tab).split(",")[-1]) == (False, "reboot")
        assert min(tab.each("svg .box rect", "each.getBoundingClientRect().width")) > 55
        papers.add(tab.value("getComputedStyle(document.body).backgroundColor"))
    assert len(papers) == 2
