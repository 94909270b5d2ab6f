"""The HTML page, in a real browser."""

from allocward.traces.replay import replay_text
from allocward.traces.reports.page import render_page
from support.browser import chromium
from support.pastes import BORN, collector, logged

HOSTILE = "<img/src=x/onerror=document.title='owned'>"


def test_a_click_on_a_finding_shows_its_line_and_input_stays_text(tmp_path):
    life = [*BORN, (9, "Terminated")]
    log = logged(life) + logged(life, HOSTILE) + collector(9.1, "marking allocation for GC")
    result = replay_text(log + logged([(900, "Killing")]), "<b>log")
    (tmp_path / "page.html").write_text(render_page(result), encoding="utf-8")
    with chromium(tmp_path) as tab:
        tab.open(tmp_path / "page.html", width=380, height=700)
        assert tab.value("document.title") == "allocward replay: violated"
        assert tab.texts("h1") == ["violated"]
        assert tab.each(".lanes th") == [HOSTILE, "web", "allocation"]
        column = "[each.textContent, each.closest('td').cellIndex]"
        assert tab.each(".mark.guilty", column) == [["Killing", 2]]
        colour = "getComputedStyle(each).backgroundColor"
        assert tab.each(".mark.guilty", colour)[0] != tab.each(".mark.start", colour)[0]
        assert (tab.each("img, script, link"), len(tab.requests), tab.overflows) == ([], 1, False)
        assert tab.texts("aside") == []
        tab.click(".mark.guilty")
        tab.until("location.hash")
        [panel] = tab.texts("aside")
    assert "<b>log:10" in panel
    assert "task=web type=Killing" in panel
