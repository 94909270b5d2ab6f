"""Bad input gets a clear message or an honest verdict: never a traceback, and never "holds"."""

import gzip
import io
import json
import random
import tarfile
import zipfile

import pytest

from allocward.formats.errors import InputError
from allocward.traces.readers import document, inputs
from allocward.traces.replay import replay_paths, replay_text
from allocward.traces.reports.page import render_page
from support.pastes import BORN, CASES, RECORDINGS, crashed, found, task

HEALTHY = RECORDINGS / "service-stop"
LOG = (HEALTHY / "agent.log").read_bytes()


def tar_of(*members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, data in members:
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def zip_of(name, data):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, data)
    return buffer.getvalue()


def nested(data, times):
    return nested(gzip.compress(data), times - 1) if times else data


def replay_bytes(folder, data):
    (folder / "input").write_bytes(data)
    return replay_paths([folder / "input"])


REFUSED = {
    "empty": (lambda: b"", "empty"),
    "noise": (lambda: random.Random(1).randbytes(9000), "binary"),
    "zeros": (lambda: bytes(9000), "binary"),
    "a screenshot": (lambda: b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), "screenshots"),
    "a video": (lambda: b"\0\0\0\x18ftypmp42" + bytes(8) + bytes(range(256)), "binary"),
    "a long line": (lambda: b"x" * (inputs.MAX_LINE + (2 << 20)), "line of over 32 MB"),
    "deep JSON": (lambda: b'{"a":' * 50_000, "nested more than 100"),
    "deep lists": (lambda: b"[" * 50_000, "nested more than 100"),
    "deep, on many lines": (lambda: b"[\n" * 5000, "nested more than 100"),
    "a bomb": (lambda: gzip.compress(b"\n" * (20 << 20)), "expands to over 250 times"),
    "a bomb in a tar": (lambda: gzip.compress(tar_of(("a", bytes(20 << 20)))), "expands to over"),
    "a zip bomb": (lambda: zip_of("a", b"\n" * (40 << 20)), "expands to over"),
    "endless nesting": (lambda: nested(LOG, 9), "nested more than 4"),
    "a path above": (lambda: tar_of(("../x.log", LOG)), "outside itself: ../x.log"),
    "an absolute path": (lambda: zip_of("/etc/x.log", LOG), "outside itself"),
    "a broken gzip": (lambda: gzip.compress(LOG)[:30], "cut short or corrupt"),
    "something else": (lambda: b"1\n" * 110_000, "no form that replay knows"),
    "broken JSON": (lambda: b'{"ID": "5d0c1e7a", "Task', "cut short"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_it_is_refused_with_the_cause(name, tmp_path):
    make, cause = REFUSED[name]
    with pytest.raises(InputError, match=f"input.*{cause}"):
        replay_bytes(tmp_path, make())
    assert [path.name for path in tmp_path.iterdir()] == ["input"]


def test_a_missing_file_and_an_empty_folder_are_named(tmp_path):
    with pytest.raises(InputError, match="absent: No such file"):
        replay_paths([HEALTHY, tmp_path / "absent"])
    with pytest.raises(InputError, match="no file to read"):
        replay_paths([tmp_path])


CUT = {
    "gzip": lambda: gzip.compress(LOG * 3)[:-20],
    "tar": lambda: tar_of(("a", LOG), ("b", LOG))[: len(LOG) + 9000],
    "indented JSON": lambda: (HEALTHY / "alloc.json").read_bytes()[:-60],
    "stream": lambda: (HEALTHY / "events.ndjson").read_bytes()[:-300],
    "JSON log": lambda: (RECORDINGS / "kill-timeout/agent.json.log").read_bytes()[:-30],
    "text log": lambda: LOG[: LOG.index(b"before force")],
    "marked gap": lambda: LOG.replace(b"failed=false\n", b"failed=false\n[...]\n", 1),
}


@pytest.mark.parametrize("name", CUT)
def test_healthy_evidence_that_is_cut_does_not_hold(name, tmp_path):
    result = replay_bytes(tmp_path, CUT[name]())
    assert (result.verdict, bool(result.damage)) == ("inconclusive", True)


def test_a_status_that_is_not_known_does_not_hold(tmp_path):
    text = (RECORDINGS / "gc-max-allocs/alloc.json").read_bytes()
    result = replay_bytes(tmp_path, text.replace(b'"complete"', b'"complete."'))
    assert result.verdict == "inconclusive"
    assert result.damage == [f"{tmp_path / 'input'}:1: 'complete.' is no known ClientStatus"]


def test_a_finding_survives_damage_after_it(tmp_path):
    log = (RECORDINGS / "gc-system/agent.log").read_bytes()
    result = replay_bytes(tmp_path, gzip.compress(log + LOG)[:-20])
    assert (result.verdict, bool(result.damage)) == ("violated", True)


def test_a_binary_file_spoils_the_verdict_only_if_it_was_asked_for(tmp_path):
    (tmp_path / "agent.log").write_bytes(LOG)
    (tmp_path / "heap.prof").write_bytes(bytes(range(256)))
    assert replay_paths([tmp_path]).verdict == "holds"
    assert replay_paths(tmp_path.iterdir()).verdict == "inconclusive"


def test_a_negative_number_of_attempts_is_no_policy():
    policy = '{"Attempts": %d, "Interval": 60000000000, "Mode": "fail"}\n'
    table = task([*BORN, *crashed(9)], state="pending")
    assert found(policy % 0 + table) == {"too-many-restarts"}
    assert found(policy % -1 + table) == set()


def test_too_many_observations_are_refused(monkeypatch):
    monkeypatch.setattr(document, "MAX_OBSERVATIONS", 5)
    with pytest.raises(InputError, match="over 5 observations"):
        replay_paths([HEALTHY])


SEEDS = [
    *(path.read_text() for path in sorted(CASES.iterdir())),
    *(path.read_text() for path in sorted((RECORDINGS / "stale-server-data-dir").iterdir())),
    *(path.read_text() for path in sorted((RECORDINGS / "reboot-pid-and-socket-reuse").iterdir())),
]
SPLINTERS = [
    *'{}[]",:=|\\\n\t\0\ud800',
    "```",
    "...",
    "null",
    "-1",
    "9" * 5000,
    "1e999",
    "0000",
    "99",
]
VALUES = [None, True, -1, 0, 2**70, 1e308, "", "x", [], [None], {}, {"Events": 1}, float("nan")]


def scratched(text, chance):
    for _ in range(chance.randint(1, 12)):
        at, other = chance.randrange(len(text) + 1), chance.choice(SEEDS)
        start = chance.randrange(len(other))
        piece = chance.choice([*SPLINTERS, "", other[start : start + chance.randint(1, 600)]])
        text = text[:at] + piece + text[at + chance.choice([0, 1, 2, 4, 80]) :]
    return text


def retyped(value, chance):
    if chance.random() < 0.02:
        return chance.choice(VALUES)
    if isinstance(value, dict):
        return {key: retyped(item, chance) for key, item in value.items()}
    return [retyped(item, chance) for item in value] if isinstance(value, list) else value


def mutant(chance):
    text = chance.choice(SEEDS)
    if chance.random() < 0.6 or not text.startswith(("{", "==> WARNING")) or '":' not in text[:300]:
        return scratched(text, chance)
    values = [text] if text.startswith("{\n") else [x for x in text.splitlines() if x[:1] == "{"]
    return "\n".join(json.dumps(retyped(json.loads(value), chance)) for value in values)


@pytest.mark.parametrize(
    ("seed", "runs"), [(1, 300), pytest.param(2, 2000, marks=pytest.mark.slow)]
)
def test_fuzzed_evidence_never_crashes(seed, runs):
    chance, judged = random.Random(seed), 0
    for _ in range(runs):
        try:
            result = replay_text(mutant(chance))
        except InputError:
            continue
        json.dumps(result.to_json(), allow_nan=False)
        render_page(result).encode()
        judged += 1
    assert judged > runs * 0.8
