"""The table of releases says what pytest reported."""

from releases import table
from support.needs import ROOT

HERE = "tests/releases/test_table.py"


def report(*cases):
    listed = (f'<testcase file="{HERE}" name="{name}">{body}</testcase>' for name, body in cases)
    return table.outcomes(f"<testsuites><testsuite>{''.join(listed)}</testsuite></testsuites>")


def test_failures_errors_and_skips_are_not_shown_as_passes():
    mixed = report(
        ("a", ""), ("b", "<failure/>"), ("c", "<skipped/>"), ("d", ""), ("d", "<error/>")
    )
    results = {"1.0.0": report(("a", "")), "2.0.0": mixed, "3.0.0": report()}
    header, _, row, _ = table.markdown(results, dict.fromkeys(results, 1)).splitlines()
    assert header.endswith("| 1.0.0 | 2.0.0 | 3.0.0 |")
    assert row.endswith(f"| {__doc__} | 1 passed | 1 passed, **2 failed**, 1 skipped | none |")


def test_a_new_table_replaces_the_old_and_nothing_else():
    page = (ROOT / "docs/cluster.md").read_text()
    written = table.put_into(table.put_into(page, "first\n"), "second\n")
    before, after = page.partition(table.BEGIN)[0], page.partition(table.END)[2]
    assert written == f"{before}{table.BEGIN}\nsecond\n\n{table.END}{after}"
