"""The HTML page, in a real browser."""

import html
import json
import re
import shutil
import subprocess

from allocward.traces.replay import replay_text
from allocward.traces.reports.page import render_page
from support.needs import need
from support.pastes import BORN, collector, logged

HOSTILE = "<img/src=x/onerror=document.title='owned'>"

# The page allows no script, so a frame around it does the clicking and the measuring.
DRIVER = """<iframe src="page.html" width="{width}" height="700" onload="look(this)"></iframe>
<script>
function look(frame) {{
  const page = frame.contentDocument, all = (what) => [...page.querySelectorAll(what)];
  const panels = () => all("aside").filter((a) => a.offsetHeight).map((a) => a.textContent);
  const seen = {{
    title: page.title,
    verdict: page.querySelector("h1").textContent,
    lanes: all(".lanes th").map((th) => th.textContent),
    guilty: all(".mark.guilty").map((a) => [a.textContent, a.closest("td").cellIndex]),
    colours: [".mark.guilty", ".mark.start"].map(
      (what) => frame.contentWindow.getComputedStyle(page.querySelector(what)).backgroundColor),
    foreign: all("img, script, link").length,
    fetched: frame.contentWindow.performance.getEntriesByType("resource").length,
    overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
    before: panels(),
  }};
  page.querySelector(".mark.guilty").click();
  setTimeout(() => {{
    seen.after = panels();
    document.body.textContent = JSON.stringify(seen);
  }}, 500);
}}
</script>"""


def browse(folder, page, width):
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    need(browser, "Chromium on PATH")
    (folder / "page.html").write_text(page, encoding="utf-8")
    (folder / "driver.html").write_text(DRIVER.format(width=width))
    flags = (
        "--headless --no-sandbox --disable-gpu --allow-file-access-from-files --no-first-run "
        "--disable-background-networking --no-proxy-server --virtual-time-budget=5000 --dump-dom"
    )
    command = [
        browser,
        *flags.split(),
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={folder / 'profile'}",
        (folder / "driver.html").as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))


def test_a_click_on_a_finding_shows_its_line_and_input_stays_text(tmp_path):
    life = [*BORN, (9, "Terminated")]
    log = logged(life) + logged(life, HOSTILE) + collector(9.1, "marking allocation for GC")
    result = replay_text(log + logged([(900, "Killing")]), "<b>log")
    seen = browse(tmp_path, render_page(result), width=380)
    assert (seen["title"], seen["verdict"]) == ("allocward replay: violated", "violated")
    assert seen["lanes"] == [HOSTILE, "web", "allocation"]
    assert seen["guilty"] == [["Killing", 2]]
    assert seen["colours"][0] != seen["colours"][1]
    assert (seen["foreign"], seen["fetched"], seen["overflows"]) == (0, 0, False)
    assert seen["before"] == []
    [panel] = seen["after"]
    assert "<b>log:10" in panel
    assert "task=web type=Killing" in panel
