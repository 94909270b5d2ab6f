"""The exported table, as spin reads it, is `step`."""

import ast
import re

import pytest
from promela.verifier import Verifier

from allocward.model import effects as fx
from allocward.model.events import Identity, On
from allocward.model.machine import SOUND
from allocward.model.states import Entry, Phase
from allocward.model.status import client_status
from allocward.properties.promela import closure
from allocward.properties.promela.alphabet import GROUPS, SAVED, alphabet
from allocward.properties.promela.export import promela
from support.needs import ROOT

PRINT_EVERY_STEP = r"""
hidden short from, to, letter, word;
#define WORD(value) word = value; printf(" "); printm(word)
#define FIELD(n) alphabet[4 * letter + n]
active proctype print_every_step() {
  d_step {
    load_table();
    for (from : 0 .. STATES - 1) {
      for (letter : 0 .. LETTERS - 1) {
        to = from;
        step(to, FIELD(0), FIELD(1), FIELD(2), FIELD(3));
        printf("\n> %d", from);
        WORD(FIELD(0)); WORD(FIELD(1)); WORD(FIELD(2)); WORD(FIELD(3));
        printf(" > %d", to);
        do
        :: at == 0 || table[at] == END_OF_ROW -> break
        :: else -> printf(" >"); WORD(table[at]); WORD(table[at + 1]); at = at + 2
        od
      }
    };
    printf("\n")
  }
}
"""


def steps_in_spin(folder, task):
    """By state and event, the next state and the effects that the model's own lookup gives."""
    table_and_lookup, cut, _ = promela(SOUND, task).partition("/* The kinds of fault.")
    assert cut
    verifier = Verifier(folder, table_and_lookup + PRINT_EVERY_STEP, flags=["-DPRINTF"])
    steps = {}
    for line in re.findall("^> (.*)", verifier.run("./pan", "-w10"), re.MULTILINE):
        (state, *event), (after,), *effects = (
            part.replace("NONE", "").split() for part in line.split(">")
        )
        steps[int(state), tuple(event)] = int(after), ["".join(each) for each in effects]
    return steps


def saved_in(entry):
    return entry.allocation.tasks[0].process if entry.allocation else None


def without_identity(entry):
    if not saved_in(entry):
        return entry
    task = entry.allocation.tasks[0]._replace(process="some process")
    return entry._replace(allocation=entry.allocation._replace(tasks=(task,)))


def with_real_identity(event, entry, number):
    """The export has one stand-in for the saved process. Here every child is a different one."""
    if event.kind is On.SPAWNED:
        return event._replace(process=Identity(f"boot {number}", number, number + 7, number + 9))
    if event.process and (saved := saved_in(entry)):
        fields = zip(event.process, SAVED, saved, strict=True)
        seen = (real if theirs == stand_in else theirs for theirs, stand_in, real in fields)
        return event._replace(process=Identity(*seen))
    return event


def spelt(effect, after):
    whose = "TASK" if effect.task else "GROUP"
    detail = ""
    if isinstance(effect, fx.Arm | fx.Disarm | fx.Countdown):
        detail = whose.removeprefix("TASK") + effect.timer
    elif isinstance(effect, fx.Register | fx.Deregister):
        detail = whose
    elif isinstance(effect, fx.Note):
        detail = effect.type.name
    elif isinstance(effect, fx.Signal):
        detail = effect.name
    elif isinstance(effect, fx.Report):
        detail = client_status(after)
    elif isinstance(effect, fx.Probe | fx.Sweep):
        assert effect.process == saved_in(after)  # The world takes that for granted.
    return (type(effect).__name__ + detail).upper().replace("_", "")


@pytest.mark.parametrize("task", ["plain", pytest.param("service", marks=pytest.mark.slow)])
def test_the_table_and_step_agree_on_every_state_and_event(tmp_path, task):
    steps, events = steps_in_spin(tmp_path, task), alphabet(GROUPS[task])
    entries, todo = {0: Entry()}, [0]
    for state in todo:
        before = entries[state]
        for name, event in events.items():
            after, effects = SOUND.step(before, with_real_identity(event, before, 5000 + state))
            expected = [spelt(each, after) for each in effects if type(each) is not fx.Refused]
            if saved_in(after) != saved_in(before):
                expected.insert(0, "SAVECHILD" if saved_in(after) else "SAVENOBODY")
            number, found = steps.pop((state, name))
            assert [each.replace("_", "") for each in found] == expected, (state, name)
            if number not in entries:
                entries[number] = after
                todo.append(number)
            if entries[number] != after:
                assert without_identity(entries[number]) == without_identity(after), (state, name)
    assert not steps
    phases = {entry.allocation.tasks[0].phase for entry in entries.values() if entry.allocation}
    assert {Phase.KILLING, Phase.PROBING, Phase.DEAD} <= phases


def test_the_export_takes_nothing_from_our_world_monitors_or_search():
    modules = {
        "." * node.level + node.module
        for path in (ROOT / "properties" / "promela").glob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and node.level > 1
    }
    assert "...model.machine" in modules
    assert [name for name in modules if not re.fullmatch(r"\.\.\.model(\.\w+)?", name)] == []
    assert "...model.invariants" not in modules


def test_a_machine_whose_states_do_not_close_is_refused(monkeypatch):
    monkeypatch.setattr(closure, "MAX_STATES", 20)
    with pytest.raises(closure.TooManyStates, match="more than 20 states"):
        promela(SOUND)


def test_an_unknown_task_is_refused():
    with pytest.raises(ValueError, match="choose from service, batch, plain"):
        promela(SOUND, "system")
