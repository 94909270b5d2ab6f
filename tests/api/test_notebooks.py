import ast
import re
from xml.etree import ElementTree

import pytest

from allocward.traces.bug_threads import load_reports
from support.needs import need_program
from support.notebooks import NOTEBOOKS, executed, outputs, stored

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
VERDICT = re.compile(r"Violated|Suspected|Inconclusive|invariants? holds?|[\w-]+ is broken")


def code_cells(path):
    return [cell for cell in stored(path).cells if cell.cell_type == "code"]


def verdicts(notebook):
    return [
        (kind, VERDICT.findall(text)[:1])
        for output in outputs(notebook)
        for kind, text in sorted(output.get("data", {output.output_type: ""}).items())
        if kind != "text/plain"
    ]


@each_notebook
def test_it_shows_its_pictures_unrun(path):
    for cell in code_cells(path):
        assert [output.output_type for output in cell.outputs] == ["execute_result"]
        if re.search(r"\.(timeline|diagram)\(", cell.source):
            picture = ElementTree.fromstring(cell.outputs[0].data["image/svg+xml"])
            assert len(list(picture.iter("{http://www.w3.org/2000/svg}text"))) > 5
    text = path.read_text()
    assert "image/svg+xml" in text
    assert len(text) < 200_000
    assert not re.search(
        r"""[\s"'](/[\w.-]+){2}""", text.replace(" /v1/", "").replace(" /tmp/p", "")
    )
    for link in re.findall(r"\]\((?!https:)(.*?)\)", text):
        assert (path.parent / link).exists()


@each_notebook
def test_it_holds_no_logic_of_its_own(path):
    """But for the invariants that the reader is to write."""
    for cell in code_cells(path):
        for statement in ast.parse(cell.source).body:
            if isinstance(statement, ast.FunctionDef) and "invariants=" in cell.source:
                continue
            if isinstance(statement, ast.ImportFrom):
                assert ast.unparse(statement) == "from allocward import api"
                continue
            assert isinstance(statement, ast.Assign | ast.Expr)
            for node in ast.walk(statement):
                assert not isinstance(node, ast.Lambda | ast.comprehension | ast.IfExp)
                assert not getattr(node, "attr", "").startswith("_")


@pytest.mark.parametrize("report", load_reports(), ids=lambda report: report.number)
def test_each_report_has_one_with_its_verdict_and_defects(report):
    (path,) = (path for path in NOTEBOOKS if str(report.number) in path.name)
    said = [word for _, words in verdicts(stored(path)) for word in words]
    assert said[0].lower() == report.verdict
    assert said.count("invariant holds") == len(report.defects)
    for defect in report.defects:
        assert any(f'Machine("{defect}")' in cell.source for cell in code_cells(path))


@pytest.mark.slow
@each_notebook
def test_it_runs_and_comes_to_the_stored_verdicts(path, tmp_path):
    need_program("dot")
    assert verdicts(executed(path, tmp_path)) == verdicts(stored(path)), "run `make notebooks`"
