"""JSON that is cut, is only a piece, holds settings, or is no JSON at all."""

import json

import pytest

from allocward.traces.replay import replay_text
from support.pastes import BORN, EPOCH, allocation, crashed, job, spelt, task
from support.reading import events, joined, read

LIFE = [*BORN, *crashed(9), (25, "Started")]
EXPECTED = [(what, text) for _, what, text in spelt(LIFE)]
WHOLE = allocation("running", "run", 9, {"web": ("running", LIFE)})
TABLE = task(LIFE, "running")


@pytest.mark.parametrize("after", ["", "\n\n", "\n```\nThat is all.\n", "...\n", "\n[cut here]\n"])
@pytest.mark.parametrize("indent", [None, 2])
def test_json_that_is_cut_anywhere_gives_the_events_before_the_cut(indent, after):
    text = json.dumps(WHOLE, indent=indent)
    times = [EPOCH + at for at, *_ in LIFE]
    for end in range(text.index("TaskStates"), text.rindex("]"), 3):
        evidence = read(text[:end] + after)
        seen = [e.time for s in evidence.snapshots for t in s.tasks for e in t.events]
        assert evidence.damage, text[:end]
        assert seen == times[: len(seen)], text[:end]
        assert len(seen) >= text.count("DisplayMessage", 0, end), text[:end]


@pytest.mark.parametrize("indent", [None, 2])
def test_json_that_lacks_its_start_gives_one_task(indent):
    text = json.dumps(WHOLE, indent=indent)
    start = text.index('"Type": "Received"' if indent else 'nning", "Events')
    assert events(text[start:]) == [EXPECTED]


def test_events_without_commas_between_them_are_not_taken_for_one_list():
    listed = WHOLE["TaskStates"]["web"]["Events"]
    assert events(",\n".join(map(json.dumps, listed))) == [EXPECTED]
    assert len(events("\n".join(map(json.dumps, listed)))) == len(LIFE)


@pytest.mark.parametrize(
    "text",
    [
        '{{key "shop/conf"}}',
        '{{- range service "db" }}\n{{ .Address }}\n{{ end }}',
        'data = <<EOT\n{\n  "port": {{ env "NOMAD_PORT_http" }},\n  "debug": true\n}\nEOT',
        '["[[ .image ]]", [[ .tag ]]]',
        '{"Type": {{ key "kind" }}, "Events": {{ key "events" }}}',
        '{"level":"info","msg":"an application says somethi',
        '{\n  "Job": {\n    "ID": "shop",\n    "Datacenters": [\n      "dc',
        job("template {\ndata = <<EOT\nlisten 80").partition("\n    }")[0],
    ],
)
def test_what_holds_no_events_is_no_damage(text):
    for paste in (f"{text}\n{TABLE}", f"{TABLE}\n{text}"):
        assert (replay_text(paste).verdict, events(paste)) == ("holds", [EXPECTED])


def test_a_log_after_cut_json_is_read():
    cut = json.dumps(WHOLE, indent=2).partition('"State"')[0]
    record = f"[INFO]  client.gc: marking allocation for GC: alloc_id={WHOLE['ID']}"
    assert [seen.what for seen in read(f"{cut}\n{record}").log] == ["marked for collection"]


@pytest.mark.parametrize(
    ("text", "cap"),
    [
        ('{"config": {"Client": {"Enabled": true, "MaxKillTimeout": "45s"}}}', 45),
        ('{"client": [{"enabled": true, "max_kill_timeout": "2m"}]}', 120),
        ('...\n  "MaxKillTimeout": "1m30s",\n...', 90),
        ('{"MaxKillTimeout": 45000000000}', 45),
        ('{"MaxKillTimeout": 45000', None),
        ('{"config": {"Client": {"Enabled": false, "MaxKillTimeout": "30s"}}}', None),
    ],
)
def test_the_agents_cap_is_read_from_json(text, cap):
    [history] = joined(f"{text}\n{TABLE}")
    assert history.tasks[0].known.facts.max_kill_timeout == cap


def test_the_release_is_read_from_what_the_agent_says_of_itself():
    text = '{"config": {"Version": {"Version": "1.2.3", "VersionPrerelease": ""}}}'
    assert read(text).versions == ["1.2.3"]
