"""A user's own supervisor on the rig, through the API and the command."""

import json
import os
import shlex
import signal
import subprocess
import sys
import textwrap
import time
from threading import Thread

import pytest

from allocward import api
from allocward.cli.main import main
from allocward.model.invariants import Invariant
from allocward.properties.defects import DEFECTS
from allocward.properties.lab import namespaces
from allocward.properties.random import walk
from allocward.properties.worlds.outside.loading import command_for, load_subject
from support import toy_subjects as toys
from support.isolation import need_namespaces
from support.needs import ROOT
from support.rig import need_memory_cgroup
from support.subjects import AgentWithChecks, InstalledAgent
from support.supervised import ALLOCWARD
from support.toy_scenarios import WEB, scenario

TOYS = ROOT / "tests/support/toy_subjects.py"


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    need_namespaces()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])


def saved(tmp_path, *steps):
    (path := tmp_path / "steps.json").write_text(json.dumps(scenario(*steps)))
    return str(path)


@pytest.mark.slow
def test_a_subject_that_waits_for_its_stop_is_judged_on_its_signals(tmp_path):
    result = api.Rig(toys.Toy).play(scenario("ignore_signals", "stop"))
    result.assert_holds()
    assert "a/web gets SIGINT\n        a/web gets SIGKILL" in str(result)
    assert "kill-grace" not in result.untested
    assert {"single-instance", "true-exit-status", "lifecycle-order"} <= set(result.untested)
    assert list(tmp_path.iterdir()) == []


def test_a_failure_leaves_one_folder(tmp_path):
    lines = []
    result = api.Rig(toys.Toy, progress=lines.append).play(scenario("crash_agent"))
    assert result.broken == ("single-instance",), str(result)
    assert "the scenario: The agent is killed." in lines
    (folder,) = (tmp_path / "allocward-artifacts").iterdir()
    assert folder == result.folder().absolute() == result.folder("single-instance").absolute()
    assert "while an earlier copy of it was alive" in (folder / "story.txt").read_text()
    assert "2 alive" in (folder / "timeline.html").read_text()
    assert (folder / "logs/toy.log").read_text() == "started a\n" * 2
    assert (folder / "logs/stdout-and-stderr").read_text() == "a new <b>agent</b>\n" * 2
    assert json.loads((folder / "scenario.json").read_text())["steps"][-1]["do"] == "crash_agent"


@pytest.mark.slow
def test_random_runs_find_the_double_start_and_its_script_finds_it_again(monkeypatch):
    monkeypatch.setattr(walk, "STEPS_A_RUN", 2)
    result = api.Rig(toys.Toy).simulate(
        1, seed=15, faults=["agent-crash"], jobs=scenario()["allocations"]
    )
    assert "single-instance" in result.broken
    assert (result.seed, result.runs, set(result.faults)) == (15, 1, {"agent-crash"})
    folder = result.folder("single-instance")
    steps = [step["do"] for step in json.loads((folder / "scenario.json").read_text())["steps"]]
    assert [do for do in steps if do != "settle"] == ["place", "crash_agent"]
    environment = os.environ | {"PATH": f"{os.path.dirname(ALLOCWARD)}:{os.environ['PATH']}"}
    again = [folder / "run-again.sh", "--json"]
    done = subprocess.run(again, env=environment, capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    (violation,) = json.loads(done.stdout)["violations"]
    assert violation["folder"] == f"{folder}-2"


@pytest.mark.slow
def test_a_known_fault_is_named_and_hides_only_what_follows_from_it(tmp_path):
    result = api.Rig(toys.KnowsItsFault).play(scenario("crash_agent", "start_agent", "stop"))
    assert (result.verdict, result.known) == ("holds", ("single-instance",))
    assert "Known, and seen here: single-instance. It forgets its tasks." in str(result)
    result = api.Rig(toys.KnowsItsFault).play(scenario("exit", "crash_agent"))
    assert result.broken[-1] == "no-resurrection"


def test_a_subject_that_never_starts_a_task_is_inconclusive(capsys, tmp_path):
    assert main(["simulate", "--subject", f"{TOYS}:Idle", "--json", "--seed=1"]) == 3
    report = json.loads(capsys.readouterr().out)
    assert (report["runs"], report["doubts"]) == (1, ["no task was ever started"])
    assert report["untested"] == list(Invariant)
    assert (tmp_path / "allocward-artifacts/Idle.inconclusive/logs/stdout-and-stderr").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "skipped"),
    [
        ("stale-read", "(stale-read) could not happen"),
        ("gc-kills-dead", "step 5 (collect) could not happen"),
    ],
)
def test_a_scenario_whose_point_is_skipped_is_inconclusive(name, skipped):
    steps = json.loads(DEFECTS[name].scenario.to_json())
    steps["steps"] = [step for step in steps["steps"] if step["do"] != "reboot"]
    result = api.Rig(toys.Toy).play(steps)
    assert result.verdict == "inconclusive"
    assert skipped in str(result).partition("\n")[0]


@pytest.mark.parametrize(
    ("subject", "cause"),
    [
        pytest.param("Hangs", "after 4 s: Hangs.run() had not returned", marks=pytest.mark.slow),
        pytest.param("Lags", "after 4 s: Lags.status() kept giving None", marks=pytest.mark.slow),
        ("Raises", "KeyError: 'no such \\x1b[31mkey'"),
        ("AgentEnds", "the agent"),
    ],
)
def test_a_subject_that_fails_the_rig_is_inconclusive(subject, cause, tmp_path, capsys):
    steps = saved(tmp_path, "wait")
    assert main(["simulate", "--subject", f"{TOYS}:{subject}", "--scenario", steps]) == 3
    said = capsys.readouterr().out
    assert cause in said
    assert f"allocward-artifacts/{subject}.inconclusive" in said
    assert "Here the run was given up." in said
    assert "cannot happen" not in said


@pytest.mark.slow
def test_a_crash_loop_holds_up_no_step():
    """A step that waited for quiet would be given up, and make the result incomplete."""
    result = api.Rig(toys.CrashLoops).play(scenario())
    assert "justified-stop" in result.broken
    assert "given up" not in str(result)


@pytest.mark.parametrize(
    ("subject", "cause"),
    [
        (toys.BadState, r"status\(\)\['TaskStates'\]\['web'\]\['State'\]: .*'dead', not 'RUNNING'"),
        (toys.BadTask, "has 'a', and the tasks of the job a are named web"),
        (toys.NoStatusKey, r"status\(\)\['ClientStatus'\]: Field required"),
        (toys.TimesInSeconds, "must be in nanoseconds"),
        (toys.NoPid, r"start\(\) returned None"),
    ],
)
def test_an_answer_of_the_wrong_shape_is_named(subject, cause):
    with pytest.raises(api.InputError, match=cause):
        api.Rig(subject).play(scenario())


@pytest.mark.parametrize(
    ("declared", "cause"),
    [
        ({"lacks": ["role"]}, "did you mean 'roles'"),
        ({"lacks": "roles"}, "Ours.lacks is wrong"),
        ({"known_faults": {"no-leaks": ""}}, "did you mean 'no-leak'"),
        ({"known_faults": ["no-leak"]}, "Ours.known_faults is wrong"),
        ({"tolerance": 0}, "Ours.tolerance is wrong"),
        ({"logs": ["../*"]}, "within its folder"),
        ({"logs": ["**.log"]}, "'\\*\\*' only"),
        ({"roll_back": lambda *_: None}, "both roll_back and roll_forward"),
        ({"status": None}, "needs these methods: status"),
    ],
)
def test_a_wrong_declaration_is_named(declared, cause):
    with pytest.raises(api.InputError, match=cause):
        api.Rig(type("Ours", (toys.Toy,), declared)).simulate(1)


def test_what_a_subject_cannot_be_given_is_no_pass():
    with pytest.raises(api.InputError, match="cannot try stale-read on Toy"):
        api.Rig(toys.Toy).simulate(1, faults=["stale-read"])
    result = api.Rig(toys.Toy).play(scenario(task=WEB | {"shutdown_delay": 1}))
    assert result.verdict == "inconclusive"
    assert "needs shutdown-delay, which the subject lacks" in str(result)


def test_refused_namespaces_are_inconclusive(monkeypatch):
    monkeypatch.setattr(namespaces, "why_unavailable", lambda: "the kernel refuses to make them")
    result = api.Rig(toys.Toy).simulate(1)
    assert result.verdict == "inconclusive"
    assert "the kernel refuses to make them" in str(result)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("supervisord", "give allocward, nomad, MODULE:CLASS or FILE.py:CLASS"),
        ("gone.py:Ours", "there is no file gone.py"),
        ("gone:Ours", "No module named 'gone'"),
        ("json:Ours", "json has no Ours"),
        ("json:loads", "is not a class"),
        ("json:JSONDecoder", "needs these methods: start, elsewhere, run, ask, status"),
        ("json.py:Ours", "already has a module named json"),
        ("unfinished:Ours", 'unfinished.py", line 1'),
    ],
)
def test_a_subject_that_cannot_be_loaded_is_bad_input(name, cause, tmp_path, capsys):
    (tmp_path / "json.py").touch()
    (tmp_path / "unfinished.py").write_text("class Ours(")
    assert main(["simulate", "--subject", name]) == 2
    assert cause in capsys.readouterr().err


def test_the_command_names_a_class_wherever_it_is(tmp_path):
    for name in ("at_the_top.py", "my tests/in_a_folder.py", "src/ours/rig.py"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("class Ours: ...")
    (tmp_path / "src/ours/__init__.py").touch()
    sys.path.insert(0, str(tmp_path / "src"))
    for before, given in (
        ("", "at_the_top:Ours"),
        ("", "'my tests/in_a_folder.py:Ours'"),
        ("PYTHONPATH=src ", "ours.rig:Ours"),
    ):
        subject = load_subject(given.strip("'"))
        assert command_for(subject) == f"{before}allocward simulate --subject {given}"

    class Local: ...

    assert command_for(Local) is None


@pytest.mark.slow
def test_the_text_of_a_subjects_events_stays_text():
    began = time.time_ns()

    class Talks(toys.Toy):
        def status(self, job):
            status = super().status(job)
            said = {"Type": "Driver", "Time": began, "DisplayMessage": "<script>\x1b[2J\n! forged"}
            status["TaskStates"]["web"]["Events"] = [said]
            return status

    result = api.Rig(Talks).play(scenario("crash_agent"))
    assert result.broken == ("single-instance",)
    assert "<script>\\x1b[2J\\n! forged" in str(result)
    page = (result.folder() / "timeline.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert not (result.folder() / "run-again.sh").exists()


@pytest.mark.slow
def test_an_oom_kill_reaches_a_subject_with_a_limit_and_one_without():
    need_memory_cgroup()
    for subject in (InstalledAgent, toys.Toy):
        result = api.Rig(subject).play(scenario("oom_kill"))
        result.assert_holds()
        assert result.faults == {"oom-kill": 1}
        assert ("records Terminated" in str(result)) == (subject is InstalledAgent)
        assert ("sets no memory limit" in str(result)) == (subject is toys.Toy)


@pytest.mark.slow
def test_a_subject_that_ignores_its_checks_is_caught():
    api.Rig(AgentWithChecks).play(scenario("fail_check")).assert_holds()
    deaf = type("Deaf", (toys.Toy,), {"runs_checks": True, "tolerance": 1})
    result = api.Rig(deaf).play(scenario("fail_check"))
    assert "web is never stopped for its failing check" in str(result)


@pytest.mark.slow
def test_a_stale_read_must_stop_nothing_unless_the_subject_lacks_list_indexes():
    def after_stale_read(subject, index):
        steps = scenario("stale_read")
        steps["steps"][-1]["value"] = index
        return api.Rig(subject).play(steps)

    assert after_stale_read(toys.BelievesOldLists, 1).broken == ("no-stale-view",)
    after_stale_read(toys.BelievesOldLists, 2).assert_holds()
    believer = type("Believer", (toys.BelievesOldLists,), {"lacks": ["list-indexes"]})
    result = after_stale_read(believer, 1)
    assert (result.verdict, "no-stale-view" in result.untested) == ("holds", True)


@pytest.mark.slow
def test_servers_that_are_away_are_really_stopped():
    class NeedsItsServers(toys.BelievesOldLists):
        def start(self):
            Thread(target=self.watch_server, daemon=True).start()
            return super().start()

        def watch_server(self):
            os.waitid(os.P_PID, self.server.pid, os.WSTOPPED)
            self.children["a"].kill()

    api.Rig(toys.BelievesOldLists).play(scenario("servers_away")).assert_holds()
    assert api.Rig(NeedsItsServers).play(scenario("servers_away")).broken == ("justified-stop",)


@pytest.mark.slow
def test_a_class_of_the_first_release_holds_over_random_runs():
    result = api.Rig(InstalledAgent).simulate(1, seed=1)
    result.assert_holds()
    assert len(result.untested) <= 6


def test_the_api_needs_neither_hypothesis_nor_linux_for_a_subjects_class():
    script = """
        import sys
        sys.modules["fcntl"] = sys.modules["hypothesis"] = None
        from allocward import api
        api.Rig(api.Subject)
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(script)], check=True)


def test_a_refusal_is_told_and_tests_nothing():
    refuses = type("Refuses", (toys.Toy,), {"ask": lambda *_: False})
    result = api.Rig(refuses).play(scenario("restart"))
    assert "the request is refused" in str(result)
    assert "stop-completes" in result.untested
    result = api.Rig(refuses).play(scenario("stop"))
    assert (result.verdict, "refused to stop" in str(result)) == ("inconclusive", True)
    with pytest.raises(api.InputError, match=r"ask\(\) returned None"):
        api.Rig(type("Silent", (toys.Toy,), {"ask": lambda *_: None})).play(scenario("stop"))


@pytest.mark.slow
@pytest.mark.parametrize(("is_the_parent", "broken"), [(True, ()), (False, ("true-exit-status",))])
def test_an_exit_may_be_unknown_only_once_the_tasks_parent_has_died(is_the_parent, broken):
    class KeepsAPidFile(toys.Toy):
        command, ended_at = None, None

        def start(self):
            self.agent = subprocess.Popen(["sh"], stdin=subprocess.PIPE, text=True)
            return self.agent.pid

        def run(self, job):
            config = job["TaskGroups"][0]["Tasks"][0]["Config"]
            line = (
                f"{shlex.join([config['command'], *config['args']])} & echo $! >{self.folder}/pid"
            )
            if is_the_parent:
                print(line, file=self.agent.stdin, flush=True)
            else:
                subprocess.Popen(["sh", "-c", f"{line}; wait"])

        def status(self, job):
            pid = (
                (self.folder / "pid").read_text().strip() if (self.folder / "pid").exists() else ""
            )
            if not pid or os.path.exists(f"/proc/{pid}/cwd"):
                return {"ClientStatus": "running", "TaskStates": {"web": {"State": "running"}}}
            self.ended_at = self.ended_at or time.time_ns()
            state = {"State": "dead", "Events": [{"Type": "Terminated", "Time": self.ended_at}]}
            return {"ClientStatus": "failed", "TaskStates": {"web": state}}

    result = api.Rig(KeepsAPidFile).play(scenario("crash_agent", "start_agent", "exit"))
    assert (result.broken, result.verdict != "inconclusive") == (broken, True), str(result)


@pytest.mark.slow
def test_ctrl_c_keeps_what_was_found(monkeypatch):
    monkeypatch.setattr(walk, "STEPS_A_RUN", 1)

    def interrupt(line):
        if "shortening" in line:
            signal.raise_signal(signal.SIGINT)

    rig = api.Rig(toys.Toy, progress=interrupt)
    result = rig.simulate(1, seed=1, faults=["agent-crash"], jobs=scenario()["allocations"])
    assert (result.folder("single-instance") / "story.txt").exists()


@pytest.mark.slow
@pytest.mark.parametrize("request_", ["restart", "restart_all"])
def test_a_batch_task_that_succeeds_while_it_is_being_restarted_may_run_again(request_):
    task = WEB | {"batch": True, "shutdown_delay": 10}  # On a busy machine a step takes 3 s.
    result = api.Rig(InstalledAgent).play(scenario(request_, "exit", task=task))
    result.assert_holds()
    assert str(result).count("starts to run") == 2


@pytest.mark.slow
def test_a_stop_that_never_ends_is_not_awaited_for_a_restart_interval():
    lines = []
    deaf = type("Deaf", (toys.Toy,), {"ask": lambda *_: True, "tolerance": 1})
    result = api.Rig(deaf, progress=lines.append).play(scenario("stop"))
    assert "stop-completes" in result.broken
    assert sum("Time passes" in line for line in lines) < 10
