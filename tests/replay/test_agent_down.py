"""Real reboots, filtered as people filter logs, are not taken for the loss of an executor alone."""

import re

import pytest

from support.pastes import RECORDINGS, found

FILTERS = (
    r"^(?!.*(DEBUG|TRACE))",
    "ERROR|Task event",
    "ERROR|Task event|started client",
    "ERROR|Task event|Starting Nomad",
    "alloc_id|task_id",
    "client",
)
LOGMON_LOST = "failed to reattach to logmon"


def filtered(name, pattern):
    lines = (RECORDINGS / name / "agent.log").read_text().splitlines(keepends=True)
    return "".join(line for line in lines if re.search(pattern, line))


@pytest.mark.parametrize("pattern", FILTERS)
@pytest.mark.parametrize("name", ["reboot-no-pid-reuse", "reboot-pid-reuse"])
def test_a_filtered_reboot_gives_no_finding(name, pattern):
    assert found(filtered(name, pattern)) == set()


def test_the_log_collectors_warning_is_what_tells_them_apart():
    at_info = filtered("reboot-no-pid-reuse", FILTERS[0])
    assert LOGMON_LOST in at_info
    assert found(re.sub(f".*{LOGMON_LOST}.*\n", "", at_info)) == {"executor-lost"}
