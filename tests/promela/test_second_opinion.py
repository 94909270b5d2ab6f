"""spin, with a world and invariants of its own, agrees with our search."""

import re
import shlex
from functools import cache

import pytest
from promela.verifier import NoVerdict, Verifier

from allocward.model import task_actions
from allocward.model.events import On
from allocward.model.machine import SOUND
from allocward.model.states import Phase
from allocward.properties.defects import DEFECTS
from allocward.properties.promela.alphabet import GROUPS
from allocward.properties.promela.export import INVARIANTS, NOT_COVERED, promela
from allocward.properties.search.check import search
from allocward.properties.search.configuration import Configuration
from allocward.properties.steps import Do, Placement

pytestmark = pytest.mark.slow

# In our world, a stale read is also how servers lose reports.
OUR_FAULTS = {
    "AGENT_CRASHES": [Do.CRASH_AGENT],
    "KEEPER_CRASHES": [Do.CRASH_KEEPER],
    "REBOOTS": [Do.REBOOT],
    "PID_REUSE": [Do.REUSE_PID],
    "ADDRESS_REUSE": [Do.REUSE_ADDRESS],
    "OOM_KILLS": [Do.OOM_KILL, Do.OOM_AT_GATE],
    "STALE_READS": [Do.STALE_READ],
    "LOST_REPORTS": [Do.STALE_READ],
}
OLD_VIEWS = "STALE_READS", "LOST_REPORTS"
COVERED = {
    "pid-reuse": ("REBOOTS", "PID_REUSE"),
    "port-reuse": ("REBOOTS", "PID_REUSE", "ADDRESS_REUSE"),
    "lost-executor": ("KEEPER_CRASHES",),
    "failed-reattach": ("KEEPER_CRASHES", "AGENT_CRASHES"),
    "missed-oom": ("OOM_KILLS", "AGENT_CRASHES"),
    "uncorrected-status": (*OLD_VIEWS, "AGENT_CRASHES"),
    "stale-read": (*OLD_VIEWS, "REBOOTS"),
    "no-tombstone": (*OLD_VIEWS, "AGENT_CRASHES"),
    "gc-kills-dead": ("AGENT_CRASHES",),
}

# The two read a sentence differently only after the defect's own invariant has broken.
# For spin, a stop has not ended while a leaked process runs. Our monitor leaves that to no-leak.
ONLY_SPIN = {"lost-executor": {"stop-completes"}, "failed-reattach": {"stop-completes"}}
# For our monitor, the services of a resurrected allocation are a leak. spin goes by the latest
# report, which by then says that the allocation is pending.
ONLY_OURS = {"stale-read": {"no-leak"}, "no-tombstone": {"no-leak"}}

exported = cache(promela)


def broken_for_spin(verifier):
    return {name for name in INVARIANTS if not verifier.holds(name.replace("-", "_"))}


def broken_for_us(machine, faults):
    """In spin's world a task can always ignore signals, and the servers can always purge."""
    kinds = dict.fromkeys([Do.IGNORE_SIGNALS, *(do for name in faults for do in OUR_FAULTS[name])])
    placements = (Placement("a", GROUPS["plain"]),)
    same = Configuration("same", "as in spin", placements, None, 1, tuple(kinds), (Do.PURGE,))
    result = search(same, machine)
    assert result.cut_short is None
    return set(INVARIANTS) & set(result.counterexamples)


def marks(text):
    return set(re.findall(r'"((?:fault|hazard|world): [^%\\]*)', text))


def test_the_sound_machine_is_clean_under_every_fault_and_meets_every_hazard(tmp_path):
    # Only this search is long enough to repay optimising, and only if that spares the table.
    (tmp_path / "table.h").write_text('void iniglobals(int) __attribute__((optimize("O0")));')
    optimised = "-O2", "-include", "table.h"
    verifier = Verifier(tmp_path, exported(SOUND, "plain"), flags=optimised, coverage=True)
    assert verifier.holds("all", slots=23), verifier.output
    assert verifier.unreached == set()


def test_a_fault_or_hazard_that_is_not_reached_is_listed(tmp_path):
    text = exported(SOUND, "plain")
    stuck = text.replace("d_step { load_table() };", "d_step { load_table() }; quiet;")
    verifier = Verifier(tmp_path, stuck, coverage=True)
    assert verifier.holds("all")
    assert verifier.unreached == marks(text)
    assert {"fault: the machine reboots", "hazard: only the inode differs"} <= marks(text)


@pytest.mark.parametrize(
    ("task", "faults"),
    [
        ("service", "AGENT_CRASHES KEEPER_CRASHES OOM_KILLS FAILED_STARTS"),
        ("service", "REBOOTS PID_REUSE ADDRESS_REUSE"),
        ("service", "AGENT_CRASHES STALE_READS LOST_REPORTS FAILING_CHECKS REQUESTS"),
        ("batch", "AGENT_CRASHES REBOOTS OOM_KILLS STALE_READS"),
    ],
)
def test_a_sound_task_with_restarts_and_delays_is_clean(tmp_path, task, faults):
    verifier = Verifier(tmp_path, exported(SOUND, task), faults.split())
    assert verifier.holds("all", slots=22), verifier.output


def test_every_defect_of_these_invariants_is_covered_or_has_a_reason():
    theirs = {name for name, defect in DEFECTS.items() if defect.breaks in INVARIANTS}
    assert theirs == COVERED.keys() | NOT_COVERED.keys()


@pytest.mark.parametrize("name", COVERED)
def test_a_defect_breaks_the_same_invariants(tmp_path, name):
    defect, faults = DEFECTS[name], COVERED[name]
    verifier = Verifier(tmp_path, exported(defect.machine, "plain"), faults)
    assert not verifier.holds("all")  # It is the claim that the sound machine must pass.
    theirs = broken_for_spin(verifier)
    ours = broken_for_us(defect.machine, faults)
    assert defect.breaks in theirs & ours
    assert theirs - ours == ONLY_SPIN.get(name, set())
    assert ours - theirs == ONLY_OURS.get(name, set())


def test_port_reuse_passes_where_nobody_takes_the_address(tmp_path):
    text = exported(DEFECTS["port-reuse"].machine, "plain")
    assert Verifier(tmp_path, text, COVERED["pid-reuse"]).holds("no_foreign_kill")


def never_sends_sigkill():
    row = SOUND.task.find(Phase.SIGNALLED, On.KILL_TIMEOUT)
    return SOUND.replacing(row, row.but(do=[]))


def sweeps_for_ever():
    row = SOUND.task.find(Phase.SWEEPING, On.SWEPT, uses="ending")
    return SOUND.replacing(row, row.but(to=Phase.SWEEPING, do=[task_actions.sweep]))


@pytest.mark.parametrize(
    ("changed", "broken"),
    [
        (never_sends_sigkill, {"stop-completes"}),  # The run ends.
        (sweeps_for_ever, {"stop-completes", "no-phantom"}),  # It goes round a cycle.
    ],
)
def test_a_stop_that_never_ends_is_found_by_both(tmp_path, changed, broken):
    machine = changed()
    assert broken_for_spin(Verifier(tmp_path, promela(machine, "plain"), [])) == broken
    assert broken_for_us(machine, []) == broken


def test_an_event_outside_the_alphabet_fails_an_assertion(tmp_path):
    text = exported(SOUND, "plain").replace("RAISE(COLLECT)", "RAISE(EXITED, RECOVERABLE)")
    with pytest.raises(NoVerdict, match=r"assertion violated \(+in_alphabet"):
        Verifier(tmp_path, text, []).holds("all")


def test_an_event_that_no_row_decides_fails_an_assertion(tmp_path):
    text = promela(
        SOUND.replacing(SOUND.node.find("live", On.COLLECT)).replacing(
            next(
                row for row in SOUND.node.rows if row.kind == "ignore" and On.COLLECT in row.events
            )
        ),
        "plain",
    )
    assert "GO(NO_ANSWER) END /* the node machine has no row for collect in live */" in text
    with pytest.raises(NoVerdict, match=r"assertion violated \(+table"):
        Verifier(tmp_path, text, []).holds("all")


@pytest.mark.parametrize(
    ("flags", "depth", "complaint"),
    [
        ([], 100, "max search depth too small"),
        (["-UMEMLIM", "-DMEMLIM=15"], 100_000, "MEMLIM"),
        (["-DBITSTATE"], 100_000, "Bit statespace search"),
    ],
)
def test_a_search_that_is_not_whole_gives_no_verdict(tmp_path, flags, depth, complaint):
    verifier = Verifier(tmp_path, exported(SOUND, "plain"), ["AGENT_CRASHES"], flags)
    with pytest.raises(NoVerdict, match=complaint):
        verifier.holds("all", depth)


def test_the_commands_at_the_top_find_a_defect_and_tell_its_run(tmp_path):
    text = exported(DEFECTS["gc-kills-dead"].machine, "plain")
    commands = re.findall(r"^ {5}(\S.*)", text.partition("*/")[0], re.MULTILINE)
    verifier = Verifier(tmp_path, text)
    for made in tmp_path.glob("pan*"):
        made.unlink()
    _, _, found, story, _ = (verifier.run(*shlex.split(command)) for command in commands)
    assert re.search(r"assertion violated.*ghost_event", found)
    *_, event, record = re.findall(r"^agent: .*", story, re.MULTILINE)
    assert event.startswith("agent: takes COLLECT")
    assert record == "agent: records KILLING"
