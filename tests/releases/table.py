"""From pytest's reports to the table of releases in docs/cluster.md."""

import ast
from collections import Counter, defaultdict
from xml.etree import ElementTree

from support.needs import ROOT

BEGIN, END = "<!-- `make releases` writes from here -->\n", "<!-- to here -->\n"
_WORDS = {"passed": "{} passed", "failed": "**{} failed**", "skipped": "{} skipped"}


def outcomes(junit_xml):
    """By file. A test whose teardown fails is listed twice, and counts once."""
    tags = defaultdict(set)
    for case in ElementTree.fromstring(junit_xml).iter("testcase"):
        tags[case.get("file"), case.get("name")] |= {child.tag for child in case}
    found = defaultdict(Counter)
    for (file, _), its in tags.items():
        failed = its & {"failure", "error"}
        found[file]["failed" if failed else "skipped" if "skipped" in its else "passed"] += 1
    return found


def markdown(results, minutes):
    rows = [["In `tests/`", "Covers", *results]]
    for file in sorted({file for by_file in results.values() for file in by_file}):
        cells = (_cell(by_file.get(file, Counter())) for by_file in results.values())
        rows.append([f"`{file.removeprefix('tests/')}`", _summary(file), *cells])
    rows.append(["Minutes", "", *(f"{minutes[version]:.1f}" for version in results)])
    header, *body = (f"| {' | '.join(row)} |\n" for row in rows)
    return "".join([header, "|---" * len(rows[0]), "|\n", *body])


def put_into(page, text):
    before, rest = page.split(BEGIN)
    return f"{before}{BEGIN}\n{text}\n{rest[rest.index(END) :]}"


def _cell(counts):
    words = (form.format(counts[name]) for name, form in _WORDS.items() if counts[name])
    return ", ".join(words) or "none"


def _summary(file):
    return (ast.get_docstring(ast.parse((ROOT / file).read_text())) or "").partition("\n")[0]
