"""The same evidence gives the same result however it was logged, saved or pasted."""

import bz2
import gzip
import html
import json
import lzma
import random
import re
import tarfile
import zipfile

import pytest

from allocward.traces.readers import document
from allocward.traces.readers.times import duration, moment
from allocward.traces.replay import replay_paths, replay_text
from support.pastes import (
    BORN,
    CASES,
    EPOCH,
    ID,
    RECORDINGS,
    allocation,
    collector,
    found,
    logged,
    outcome,
    rows,
    status,
    task,
    when,
)

GHOSTLY = [*BORN, (9, "Terminated"), (900, "Received"), (904, "Killing")]
LOG = (RECORDINGS / "gc-system/agent.log").read_text()
JSON_LOG = (RECORDINGS / "gc-max-allocs-shutdown-delay/agent.json.log").read_text()
PASTES = sorted(path for path in CASES.iterdir() if path.suffix != ".tsv")
LOGS = sorted(RECORDINGS.glob("*/agent*.log"))


def each_line(text, change):
    return "".join(f"{change(line)}\n" for line in text.splitlines())


def ghosts(text):
    return [(f.signature.slug, f.level, f.task) for f in replay_text(text).findings]


SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "utf-16-le without a mark": lambda text: text.encode("utf-16-le"),
    "utf-32": lambda text: text.encode("utf-32"),
    "a byte of another encoding": lambda text: b"caf\xe9\n\n" + text.encode(),
    "zeros from a power cut": lambda text: b"cut" + bytes(2000) + b"\n" + text.encode(),
    "zeros first": lambda text: bytes(1001) + b"\n\n" + text.encode(),
    "one zero first": lambda text: b"\0\n\n" + text.encode(),
    "ten zeros first": lambda text: bytes(10) + b"\n\n" + text.encode(),
    "a docker stream's header": lambda text: b"\1\0\0\0\0\0\0\x30\n\n" + text.encode(),
    "pages of japanese first": lambda text: ("日本語。" * 500 + f"\n\n{text}").encode(),
    "utf-16 with a prompt first": lambda text: f"\u276f\n\n{text}".encode("utf-16-le"),
    "utf-16 in japanese": lambda text: ("日本語。" * 600 + f"\n\n{text}").encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
    "no last newline": lambda text: text.rstrip().encode(),
    "colour": lambda text: each_line(text, lambda line: f"\x1b[1;32m{line}\x1b[0m").encode(),
    "quoted": lambda text: each_line(text, lambda line: f"> {line}").encode(),
    "indented": lambda text: each_line(text, lambda line: f"\t{line}  ").encode(),
    "details": lambda text: f"<details><summary>x</summary>\n\n```{text}```\n</details>".encode(),
    "collapsed": lambda text: re.sub(" +", " ", text).encode(),
    "hard spaces": lambda text: text.replace("  ", "\u00a0 ").encode(),
    "entities": lambda text: html.escape(text).replace("&#x27;", "'").encode(),
    "double-spaced": lambda text: text.replace("\n", "\n\n").encode(),
    "twice": lambda text: f"{text}\n{text}".encode(),
}


@pytest.mark.parametrize("how", SAVED)
def test_saving_changes_nothing(how, tmp_path):
    for path in PASTES:
        (tmp_path / "saved").write_bytes(SAVED[how](path.read_text()))
        assert outcome(replay_paths([tmp_path / "saved"])) == outcome(replay_paths([path])), path


PREFIXES = [
    "Apr 17 09:14:02 h1 nomad[2218]: ",
    "mars 05 09:14:02 h1 nomad: ",
    "2024-07-01T08:00:00.255694+00:00 <node> nomad[40]: ",
    "[   86.247430] h1 sh[114]: ",
    "2017-01-09 17:00:00 h1 [nomad 167] ",
    "nomad-client-1  | ",
    "/var/log/nomad.log:812:",
    "~ ",
]


@pytest.mark.parametrize("log", [LOG, JSON_LOG], ids=["text", "json"])
@pytest.mark.parametrize("prefix", PREFIXES)
def test_a_log_is_read_under_any_prefix(prefix, log):
    assert ghosts(each_line(log, lambda line: prefix + line)) == [("ghost", "violated", "main")]


def viewer(line):
    return re.sub(r" *(\S{19})\S+ \[\w+\] +", r"\1+00:00\t[nomad.service 💻 h1] [✅]  ", line)


def syslog(line):
    return re.sub(r" *\S{11}(\S{8})\S+ \[\w+\] +", r"Dec 25 \1 h1 nomad[77]: ", line)


def pretty(line):
    return (
        f"2026-12-25 01:58:00.297\n{json.dumps(json.loads(line), indent=2)}" if "{" in line else ""
    )


RESHAPED = {
    "padded inside": LOG.replace("[INFO] ", "[INFO ]"),
    "another zone": re.sub(r"T01:(\d\d:\d\d\.\d+)Z", r"T03:\1+0200", LOG),
    "bold in the time": re.sub(r"T(\d\d:\d\d)", r"T**\1**", LOG),
    "a log viewer": each_line(LOG, viewer),
    "syslog's time alone": each_line(LOG, syslog),
    "syslog beside the full line": each_line(LOG, lambda line: f"{syslog(line)}\n{line}"),
    "on one line": " ".join(LOG.split()),
    "JSON on one line": " ".join(JSON_LOG.splitlines()[1:]),
    "pretty, newest first": each_line("\n".join(JSON_LOG.splitlines()[::-1]), pretty),
    "inside a collector's JSON": each_line(LOG, lambda line: json.dumps({"MESSAGE": line})),
    "after a power cut": LOG.replace("\n", "\n" + "\0" * 5000, 20),
}


@pytest.mark.parametrize("shape", RESHAPED)
def test_a_reshaped_log_is_read(shape):
    assert ghosts(RESHAPED[shape]) == [("ghost", "violated", "main")]


TABLES = {
    "0.2": rows(GHOSTLY, "%H:%M:%S %m/%d/%y"),
    "0.5": rows(GHOSTLY, "%m/%d/%y %H:%M:%S MSK"),
    "an unknown zone": rows(GHOSTLY, "%m/%d/%y %H:%M:%S IST"),
    "pipes": rows(GHOSTLY, "%b %d, '%y %H:%M:%S -0500", " | ").replace("\n", "\n-- | -- | --\n", 1),
    "markdown": each_line(rows(GHOSTLY, gap=" | "), lambda line: f"| {line} |"),
    "tabs": rows(GHOSTLY, "%b %d, '%y %H:%M:%S +0200", "\t"),
    "a cell a line": rows(GHOSTLY, "%b %d, '%y %H:%M:%S +0200", "\n"),
    "no times": each_line(rows(GHOSTLY, gap=" | "), lambda line: line.partition(" | ")[2]),
    "oldest first": "\n".join(rows(GHOSTLY).splitlines()[::-1]),
    "on one line": " ".join(status("complete", "run", task(GHOSTLY)).split()),
    "interrupted": status("complete", "run", "\nCouldn't retrieve stats: EOF\n", task(GHOSTLY)),
}


@pytest.mark.parametrize("shape", TABLES)
def test_an_event_table_is_read(shape):
    assert found(TABLES[shape]) == {"ghost"}


def shapes_of_json():
    whole = allocation("complete", "run", 9, {"web": ("dead", GHOSTLY)})
    states = json.dumps(whole["TaskStates"], indent=2)
    bare = re.sub(r', "DisplayMessage": "[^"]*"', ', "ExitCode": 0', json.dumps(whole))
    return {
        "list": json.dumps([whole], indent=2, sort_keys=True),
        "stream": json.dumps({"Index": 9, "Events": [{"Payload": {"Allocation": whole}}]}),
        "fragment": f'...\n  "TaskStates": {states},\n  "CreateIndex": 4, // old\n...\n',
        "events alone": json.dumps(whole["TaskStates"]["web"]["Events"], indent=1),
        "no messages": bare,
        "rounded by jq": re.sub(r"(\d)(\d{9})0{9}", r"\1.\2e+18", json.dumps(whole)),
        "times in quotes": re.sub(r"(\d{19})", r'"\1"', json.dumps(whole)),
        "cut off": json.dumps(whole, indent=2).rstrip("}] \n"),
    }


@pytest.mark.parametrize("shape", shapes_of_json())
def test_api_json_is_read(shape):
    assert found(shapes_of_json()[shape]) == {"ghost"}


def test_an_event_in_indented_json_has_its_own_line():
    text = shapes_of_json()["list"]
    [finding] = replay_text(text).findings
    guilty = [text.splitlines()[cite.line - 1] for cite in finding.evidence if cite.guilty]
    assert [line.split()[1] for line in guilty] == [f"{EPOCH + at}{'0' * 9}," for at in (900, 904)]


@pytest.mark.parametrize("path", LOGS, ids=lambda path: path.parent.name)
def test_neither_order_nor_the_prefilter_changes_a_log(path, monkeypatch):
    expected, lines = outcome(replay_paths([path])), path.read_text().splitlines()
    assert outcome(replay_text("\n".join(lines[::-1]))) == expected
    timed = [line for line in lines if not line.startswith("==> ")]
    random.Random(1).shuffle(timed)
    assert outcome(replay_text("\n".join(timed))) == expected
    quoted = [
        (c.line, c.quote) for f in replay_paths([path]).findings for c in f.evidence if c.guilty
    ]
    monkeypatch.setattr(document, "BULK", 0)
    result = replay_paths([path])
    assert outcome(result) == expected
    assert [(c.line, c.quote) for f in result.findings for c in f.evidence if c.guilty] == quoted


def test_one_event_in_three_sources_counts_once():
    events = [*BORN, (9.4, "Terminated"), (900.7, "Killing")]
    sources = [
        logged(events) + collector(9.5, "marking allocation for GC"),
        status("complete", "run", task(events), alloc=ID[:8]),
        json.dumps(allocation("complete", "run", 9, {"web": ("dead", events)})),
    ]
    [finding] = replay_text("\n".join(sources)).findings
    assert (finding.alloc, finding.count) == (ID, 1)


def test_evidence_is_joined_across_the_files_of_an_archive(tmp_path):
    (tmp_path / "before").write_text(status("complete", "run", task([*BORN, (9, "Terminated")])))
    (tmp_path / "after").write_text(logged([(500, "Started")]))
    with (
        tarfile.open(tmp_path / "all.tgz", "w:gz") as tar,
        zipfile.ZipFile(tmp_path / "all.zip", "w") as zip_,
    ):
        for name in ("after", "before"):
            assert not replay_paths([tmp_path / name]).findings
            tar.add(tmp_path / name, name)
            zip_.write(tmp_path / name, name)
    for archive in ("all.tgz", "all.zip"):
        [finding] = replay_paths([tmp_path / archive]).findings
        assert (finding.invariant, finding.level) == ("no-resurrection", "violated")
        assert {cite.file.rpartition("/")[2] for cite in finding.evidence} == {"after", "before"}


@pytest.mark.parametrize(
    "text",
    [
        when(0),
        "2023-11-15T03:43:20+05:30",
        "2023-11-14T14:13:20.000-0800",
        "11/15/23 01:13:20 MSK",
        "11/15/23 01:13:20 +03",
        "Nov 14, '23 17:13:20 -0500",
        "Tue Nov 14 22:13:20 UTC 2023",
        "Tue 14 Nov 2023 11:13:20 PM CET",
    ],
)
def test_a_time_is_the_same_in_every_spelling(text):
    assert moment(text)[:2] == (EPOCH, "zoned")


def test_durations():
    spellings = {"1m30s": 90, "3d1h ago": 262800, "About an hour ago": 3600, "250ms": 0.25, "0": 0}
    assert {text: duration(text) for text in spellings} == spellings
    assert duration("${var.delay}") is None
