"""Orders of events that a real agent's restart meets too seldom for a test to wait for."""

import asyncio
import threading

import pytest

from allocward.formats.assignment import NodeInfo
from allocward.impl.prepare.layout import alloc_dir
from allocward.impl.prepare.records import load_record, save_record
from allocward.impl.prepare.task import prepare_task
from allocward.impl.templates import follower
from allocward.impl.templates.catalogue import Catalogue
from allocward.impl.templates.local import LocalData
from allocward.impl.templates.variables import VariableStore
from allocward.model import effects as fx
from support.following import template
from support.host_bench import TASK, held_for

NODE = NodeInfo("id", "node")


@pytest.mark.parametrize(
    ("answer", "count"),
    [
        ([fx.Adopt(TASK), fx.Register(TASK)], 1),
        ([fx.Adopt(TASK), fx.Deregister(TASK)], 0),
        ([fx.Adopt(TASK)], 0),
        ([fx.Sweep(TASK, process=None)], 0),
    ],
)
def test_a_service_is_not_known_until_its_task_has_been_probed(tmp_path, answer, count):
    held = held_for("a", ["true"], Services=[{"Name": "app", "Provider": "nomad"}])
    catalogue, probe = Catalogue(tmp_path, NODE), fx.Probe(TASK, process=None)
    catalogue.follow(held, probe)
    assert [catalogue.rows("default", name) for name in ("app", "", "other")] == [None, None, []]
    assert catalogue.rows("elsewhere", "app") == []
    for act in answer:
        catalogue.follow(held, act)
    assert len(catalogue.rows("default", "app")) == count
    if count:  # An engine that is away takes no service with it.
        catalogue.follow(held, probe)
        assert len(catalogue.rows("default", "app")) == 1


def test_a_signal_at_the_end_of_a_stored_splay_answers_its_own_change(tmp_path, monkeypatch):
    monkeypatch.setattr(follower, "FIRST_LOOK", 0)
    signals = ("SIGHUP", "SIGUSR1")
    blocks = [template("{{ nomadServices }}", "signal", s, ChangeSignal=s) for s in signals]
    assignment, directory = (
        held_for("a", ["true"], Templates=blocks).assignment,
        alloc_dir(tmp_path, "a"),
    )
    context = assignment, assignment.group.task(TASK), NODE, directory
    prepare_task(*context, threading.Event())

    async def restart():
        data = LocalData(Catalogue(tmp_path, NODE), VariableStore(tmp_path), "global")
        posted = asyncio.Queue()
        old, new = (
            follower.TemplateFollower(context, data, posted.put_nowait, asyncio.Semaphore())
            for _ in range(2)
        )
        await old.prepare()
        record = load_record(directory, TASK)
        for state in record.template_states:
            state.is_pending = True
        save_record(directory, TASK, record)
        new.watch()
        new.when_sent("SIGHUP")()
        told = await posted.get()
        await new.stop()
        return told

    assert [rule.signal for rule in asyncio.run(restart()).changes] == ["SIGUSR1"]
