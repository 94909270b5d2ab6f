"""`allocward explore`: its input, and what it does to the file that it writes."""

import base64
import gzip
import json
import re
import subprocess
import sys

import pytest

from allocward.cli import explore
from allocward.cli.main import main
from support.needs import ROOT

TASK = 'task "%s" {\n driver = "raw_exec"\n config { command = "/bin/true" }\n}\n'
JOB = 'job "j" {\n%s}\n'


def group(name, *tasks, extra=""):
    return f'group "{name}" {{\n{extra}\n{"".join(TASK % task for task in tasks)}}}\n'


def data_in(page):
    packed = re.search(r'<script id="data"[^>]*>([^<]*)', page.read_text())[1]
    return json.loads(gzip.decompress(base64.b64decode(packed)))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "page.html").write_text("the old page")
    (tmp_path / "good.hcl").write_text(JOB % group("g", "t"))
    (tmp_path / "link.hcl").symlink_to("good.hcl")
    (tmp_path / "bad.hcl").write_text('job "j" {')
    (tmp_path / "large.hcl").write_text(JOB % group("g", *(f"t{n}" for n in range(17))))
    allocations = [{"id": "a", "tasks": [{"name": "web"}]}]
    jitter = {"version": 2, "allocations": allocations, "steps": [{"do": "set_jitter"}]}
    (tmp_path / "jitter.json").write_text(json.dumps(jitter))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--job absent.hcl --html page.html", "absent.hcl"),
        ("--job bad.hcl --html page.html", "bad.hcl"),
        ("--job large.hcl --html page.html", "large.hcl is too large"),
        ("--job good.hcl --html good.hcl", "would overwrite it"),
        ("--job good.hcl --html link.hcl", "would overwrite it"),
        ("--scenario good.hcl --html page.html", "good.hcl is not a scenario"),
        ("--scenario jitter.json --html page.html", "step 1 of jitter.json is set_jitter"),
        ("--html absent/page.html", "cannot write absent/page.html: No such file"),
        ("--html .", "cannot write .: Is a directory"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_lost(tmp_path, capsys, words, said):
    before = contents(tmp_path)
    assert main(["explore", *words.split()]) == 2
    assert said in capsys.readouterr().err
    assert contents(tmp_path) == before


def test_ctrl_c_leaves_the_old_page(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(explore, "page_data", interrupt)
    before = contents(tmp_path)
    assert main(["explore", "--html", "page.html"]) == 130
    assert contents(tmp_path) == before


@pytest.mark.slow
def test_each_group_is_a_job_of_the_page_and_nothing_needs_linux(tmp_path):
    sticky = group("two", "t", extra="ephemeral_disk { sticky = true }")
    (tmp_path / "job.hcl").write_text(JOB % (group("one", "t", "u") + sticky))
    words = ["explore", "--job", "job.hcl", "--edges", "1", "--html"]
    code = f"from allocward.cli.main import main; raise SystemExit(main({[*words, 'page.html']}))"
    subprocess.run([sys.executable, "-P", ROOT / "tests/support/elsewhere.py", code], check=True)
    own = [job for job in data_in(tmp_path / "page.html")["jobs"] if not job["kept"]]
    assert [job["title"] for job in own] == ["job.hcl, group one", "job.hcl, group two"]
    assert [[each["id"] for each in job["allocations"]] for job in own] == [
        ["one"],
        ["two", "two-2"],
    ]
    assert main([*words, "again.html"]) == 0
    assert data_in(tmp_path / "again.html") == data_in(tmp_path / "page.html")
