"""What keeps replay quick, without a clock. The benchmark measures it."""

import importlib
import json
import pickle
import re
import subprocess
import sys

import pytest
from bench import replays
from bench.replay_logs import TROUBLED, write_dense_log

from allocward.cli.status_causes import explanations
from allocward.traces.causes import advice
from allocward.traces.live import Watcher
from allocward.traces.readers.patterns import LazyPattern, lazy
from allocward.traces.replay import replay_paths
from allocward.traces.signatures import known_bugs
from support.needs import ROOT
from support.pastes import RECORDINGS

SLOW_TO_IMPORT = {"difflib", "html", "pydantic_core"}


def test_a_pasted_status_imports_nothing_that_only_other_evidence_needs():
    code = (
        "import sys, rich.console; theirs = set(sys.modules);"  # An older rich imports html.
        "from allocward.cli.main import main; main(['replay', '-']);"
        "print(*set(sys.modules) - theirs, file=sys.stderr)"
    )
    status = "\u276f nomad alloc status\n".encode() + replays.STATUS.read_bytes()
    done = subprocess.run(
        [sys.executable, "-c", code], input=status, capture_output=True, check=True
    )
    assert b"Exit Code: 3" in done.stdout
    assert SLOW_TO_IMPORT & set(done.stderr.decode().split()) == set()


def test_json_that_watch_and_status_write_themselves_is_not_guessed_at(monkeypatch):
    monkeypatch.delattr("chardet.detect")  # Any guess now raises AttributeError.
    watcher = Watcher(lambda _: None)
    stream = (RECORDINGS / "client-restart-after-gc/events.ndjson").read_text().splitlines()
    [finding] = [found for line in stream for found in watcher.take(json.loads(line), 0)]
    assert finding.invariant == "no-ghost-events"
    failed = json.loads((RECORDINGS / "exit-while-agent-down/alloc.json").read_text()) | {
        "Checks": []
    }
    assert "Exit Code: 7" in explanations(failed, with_past=False)[0]["cause"]


def test_watch_and_status_do_not_import_what_guesses_encodings():
    code = "import sys, allocward.traces.live, allocward.cli.status_causes; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "allocward.traces.readers.inputs" in imported
    assert "chardet" not in imported


def test_a_pattern_is_compiled_only_when_it_is_used():
    broken = lazy("(")
    with pytest.raises(re.error):
        broken.match("")
    assert lazy("a", re.IGNORECASE).findall("aA") == ["a", "A"]


def test_a_result_that_holds_patterns_can_be_sent_to_another_process():
    bugs = known_bugs.catalogue()
    assert any(bug.message for bug in bugs)
    assert pickle.loads(pickle.dumps(bugs)) == bugs
    result = replay_paths([ROOT / "tests/data/recordings/docker-engine-restart-leaks"])
    assert pickle.loads(pickle.dumps(result)).to_json() == result.to_json()


def patterns_in(value):
    if isinstance(value, LazyPattern):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from patterns_in(item)


def test_every_pattern_compiles():
    names = [f"{path.parent.name}.{path.stem}" for path in ROOT.glob("traces/*/[a-z]*.py")]
    modules = [importlib.import_module(f"allocward.traces.{name}") for name in names]
    values = [v for module in modules for k, v in vars(module).items() if not k.startswith("__")]
    patterns = set(patterns_in([values, advice.catalogue(), known_bugs.catalogue()]))
    assert len([pattern.match for pattern in patterns]) > 300


@pytest.mark.parametrize("as_json", [False, True])
def test_every_allocation_of_the_dense_log_is_told_of(as_json, tmp_path):
    def result_of(size):
        write_dense_log(tmp_path / "log", size, as_json)
        return json.loads(json.dumps(replay_paths([tmp_path / "log"]).to_json()))

    of_a_round, result = result_of(1), result_of(800_000)
    assert result["allocations"] > 3 * len(TROUBLED)
    replays.check_dense(result, of_a_round)
    with pytest.raises(RuntimeError, match="lacks its"):
        replays.check_dense(result | {"findings": result["findings"][1:]}, of_a_round)
    with pytest.raises(RuntimeError, match="has neither"):
        replays.check_dense(result, of_a_round | {"findings": []})
