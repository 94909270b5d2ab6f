"""What `step` does for templates where the monitors do not look: wording, splay and attempts."""

from allocward.formats.group_spec import group_spec
from allocward.formats.job import Job
from allocward.model import effects as fx
from allocward.model.events import ClientStatus, EventType, Notice, On
from allocward.model.specs import ChangeMode, ChangeRule, RestartPolicy, TaskSpec
from allocward.model.states import Phase
from allocward.model.status import client_status
from support.driven import Driven
from support.supervised import job, task

HANGUP = ChangeRule(ChangeMode.SIGNAL, "SIGHUP", splay=8)
RESTART = ChangeRule(ChangeMode.RESTART, splay=2)
NOOP = ChangeRule(ChangeMode.NOOP, splay=60)
WEB = TaskSpec("web", restart=RestartPolicy(0), templates=(HANGUP, RESTART, NOOP))


def changed(*rules, jitter=0):
    return Driven(WEB).launch("web").send(On.TEMPLATE_CHANGED, "web", changes=rules, jitter=jitter)


def test_the_splay_is_a_part_of_the_longest_that_matters_and_is_not_begun_again():
    run = changed(HANGUP, RESTART, NOOP, jitter=0.25)
    assert run.only(fx.Arm) == [fx.Arm("web", timer=On.SPLAY_OVER, duration=6)]
    assert run.send(On.TEMPLATE_CHANGED, "web", changes=(RESTART,)).effects == ()


def test_a_noop_does_nothing():
    assert changed(NOOP).effects == ()


def test_each_signal_is_sent_once():
    other = HANGUP._replace(signal="SIGUSR1")
    run = changed(HANGUP, HANGUP._replace(splay=1), other).send(On.SPLAY_OVER, "web")
    assert [signal.name for signal in run.only(fx.Signal)] == ["SIGHUP", "SIGUSR1"]
    assert (run.notes[-1].message, run.notes[-1].subject) == ("Template re-rendered", "SIGUSR1")
    assert run.send(On.SPLAY_OVER, "web").effects == ()


def test_a_restart_stands_for_a_signal_and_needs_no_attempt():
    run = changed(HANGUP, RESTART).send(On.SPLAY_OVER, "web")
    assert run.notes[-1].message == "Template with change_mode restart re-rendered"
    assert [signal.name for signal in run.only(fx.Signal)] == ["SIGINT"]
    assert run.end("web", 130).task("web").phase is Phase.PREPARING


def test_the_wait_for_data_is_explained_and_has_no_deadline():
    missing = Notice(EventType.TEMPLATE, "Missing: nomad.var.block(a)")
    run = Driven(WEB._replace(prepare_timeout=5)).send(On.DATA_MISSING, "web", notice=missing)
    assert run.notes[-1].message == missing.message
    assert run.only(fx.Disarm) == [fx.Disarm("web", timer=On.PREPARE_TIMEOUT)]
    assert run.send(On.DATA_ARRIVED, "web").acts() == ["Prepare"]


def test_a_task_without_such_templates_is_not_watched():
    assert "WatchTemplates" in Driven(WEB).launch("web").acts()
    assert "WatchTemplates" not in Driven(TaskSpec("web")).launch("web").acts()


def test_a_poststop_task_does_not_wait_for_its_data_for_ever():
    reads = {"DestPath": "local/a", "EmbeddedTmpl": '{{ nomadVar "a" }}'}
    after = task("true", "after", Lifecycle={"Hook": "poststop"}, Templates=[reads])
    stated = Job.model_validate(job("j", task("true"), after))
    run = Driven(*group_spec(stated, stated.groups[0]).tasks).launch("main").stop().end("main", 0)
    assert run.only(fx.Arm) == [fx.Arm("after", timer=On.PREPARE_TIMEOUT, duration=60)]
    assert run.send(On.DATA_MISSING, "after").only(fx.Disarm) == []
    run.send(On.PREPARE_TIMEOUT, "after").send(On.SWEPT, "after")
    assert client_status(run.entry) is ClientStatus.FAILED
