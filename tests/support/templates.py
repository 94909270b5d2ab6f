"""Render templates ourselves, and have a real Nomad client render them, many at a time."""

import json
import uuid

from allocward.formats.job_parts import Template
from allocward.formats.templates.render import render
from allocward.properties.lab.nomad import NomadAgent, wait_for
from support.jobs import JOBS
from support.recorded_calls import TEMPLATE_ENV

DIFFERENT_TEMPLATES = json.loads((JOBS / "templates.json").read_text())["different"]
DATE = (
    '{{ sprig_date "2006-01-02T15:04:05Z07:00 Jan January Mon Monday _2 __2 002 06 3:4:5 03 PM pm'
    ' .000 .999 -07 -07:00:00 1/2 Month Janet _2006" 1699142405 }}'
)


def _between(left, right, text):
    return {"EmbeddedTmpl": text, "LeftDelim": left, "RightDelim": right}


def _strict(text):
    return {"EmbeddedTmpl": text, "ErrMissingKey": True}


# Each with what Nomad renders.
TEMPLATE_BLOCKS = [
    (_between("[[", "]]", 'a [[- /* ]] */ -]] {{ 1 }} [[ "]]" -]] b'), "a{{ 1 }} ]]b"),
    (_between("@@", "@@", "@@if true@@a@@end@@@@1@@"), "a1"),
    (_between("((", "))", "((print (1) ))"), "1"),
    (_between("«.", "|»", "«.1|print|»"), "1"),
    (_between("<%", "%>", "<% 1 }}"), None),
    (
        _strict('{{ (parseJSON `{"a":null}`).a }} {{ index (parseJSON "") "b" }}'),
        "<no value> <no value>",
    ),
    (_strict('{{ (parseJSON "").a }}'), None),
    (_strict('{{ (sprig_split "," "a")._1 }}'), None),
    (_strict('{{ ("a").b }}'), None),
    (_strict("{{ .a }}"), None),
]


def rendered(text, addresses=tuple, data=None, **settings):
    """None where it fails."""
    try:
        return render(Template(**settings), text, TEMPLATE_ENV.get, addresses, data).text
    except ValueError:
        return None


def rendering_agent(folder):
    keep = "gc_max_allocs = 9999\ngc_disk_usage_threshold = 100\ngc_inode_usage_threshold = 100"
    return NomadAgent(folder, server=True, client=True, config=f"client {{\n{keep}\n}}")


def _group(name, templates):
    """Its task fails on its command, once the templates are rendered, so no process starts."""
    task = {
        "Name": "t",
        "Driver": "raw_exec",
        "Config": {"command": "${no.such}"},
        "Env": TEMPLATE_ENV,
        "LogConfig": {"Disabled": True, "MaxFiles": 1, "MaxFileSizeMB": 1},
        "Resources": {"CPU": 1, "MemoryMB": 10},
        "Templates": [block | {"DestPath": f"out{n}"} for n, block in enumerate(templates)],
    }
    once = {"RestartPolicy": {"Attempts": 0}, "ReschedulePolicy": {"Attempts": 0}}
    return {"Name": name, "Tasks": [task], "EphemeralDisk": {"SizeMB": 10}, **once}


def _run(nomad, batches):
    job = uuid.uuid4().hex
    groups = [_group(str(n), batch) for n, batch in enumerate(batches)]
    nomad.api("/v1/jobs", {"Job": {"ID": job, "Type": "batch", "TaskGroups": groups}})

    def ended():
        found = nomad.api(f"/v1/job/{job}/allocations")
        failed = {a["TaskGroup"]: a["ID"] for a in found if a["ClientStatus"] == "failed"}
        return len(failed) == len(groups) and failed

    ids = wait_for(ended, "the tasks to fail")
    for number, batch in enumerate(batches):
        for n in range(len(batch)):
            out = nomad.data_dir / "alloc" / ids[str(number)] / f"t/out{n}"
            yield out.read_bytes().decode(errors="surrogateescape") if out.exists() else None


def rendered_by(nomad, templates, expected):
    """The text of each template block, or None where the task failed.

    Those that are expected to give a text share tasks. If one fails even so, it takes others
    with it, and they are all run again alone.
    """
    texts = [None] * len(templates)
    likely = [n for n, text in enumerate(expected) if text is not None]
    for size in (20, 1):
        numbers = likely if size > 1 else [n for n, text in enumerate(texts) if text is None]
        for start in range(0, len(numbers), 100 * size):
            some = numbers[start : start + 100 * size]
            batches = [[templates[n] for n in some[at:][:size]] for at in range(0, len(some), size)]
            for n, text in zip(some, _run(nomad, batches), strict=True):
                texts[n] = text
    return texts
