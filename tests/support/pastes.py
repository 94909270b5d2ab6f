"""Made-up evidence in Nomad's formats. Times are seconds from one fixed moment."""

import csv
import json
from datetime import UTC, datetime

from allocward.traces.replay import replay_text
from support.needs import ROOT

CASES = ROOT / "tests/data/cases"
RECORDINGS = ROOT / "tests/data/recordings"

ID = "5d0c1e7a-3b42-91f0-7c6d-2e8a4b19f3c5"
OTHER_ID = "e41b77c0-08aa-4d13-5f92-b6c03d7e1a48"
EPOCH = 1_700_000_000
RUNNER = "client.alloc_runner.task_runner"

MESSAGES = {
    "Received": "Task received by client",
    "Task Setup": "Building Task Directory",
    "Started": "Task started by client",
    "Terminated": "Exit Code: 0",
    "Killing": "Sent interrupt. Waiting 5s before force killing",
    "Killed": "Task successfully killed",
    "Restarting": "Task restarting in 15.2s",
    "Not Restarting": "Policy allows no restarts",
    "Restart Signaled": "User requested task to restart",
}
BORN = [(0, "Received"), (0, "Task Setup"), (1, "Started")]


def stopped(at, took=1, killing=None, ending="Exit Code: 130, Signal: 2"):
    request = (at, "Killing", killing) if killing else (at, "Killing")
    return [request, (at + took, "Terminated", ending), (at + took, "Killed")]


def crashed(at, restarting="Task restarting in 15.2s"):
    return [(at, "Terminated", "Exit Code: 1"), (at, "Restarting", restarting)]


def when(seconds, pattern="%Y-%m-%dT%H:%M:%SZ"):
    return datetime.fromtimestamp(EPOCH + seconds, UTC).strftime(pattern)


def precisely(seconds):
    return when(seconds, "%Y-%m-%dT%H:%M:%S.%f")[:-3] + "Z"


def spelt(events):
    return [(at, what, text[0] if text else MESSAGES.get(what, "")) for at, what, *text in events]


def rows(events, pattern="%Y-%m-%dT%H:%M:%SZ", gap="  "):
    lines = [gap.join([when(at, pattern), what, text]) for at, what, text in spelt(events)]
    return "".join(f"{line}\n" for line in reversed(lines[-10:]))


def task(events, state="dead", name="web", role=""):
    heading = f'Task "{name}"{f" ({role})" if role else ""} is "{state}"'
    return f"\n{heading}\n\nRecent Events:\nTime  Type  Description\n{rows(events)}"


def status(client, desired, *tasks, modified="5s ago", alloc=ID):
    fields = {
        "ID": alloc,
        "Job ID": "shop",
        "Client Status": client,
        "Desired Status": desired,
        "Modified": modified,
    }
    return "".join(f"{name:19} = {value}\n" for name, value in fields.items()) + "".join(tasks)


def allocation(client, desired, index, tasks, alloc=ID, **more):
    """`tasks` maps each name to its state and events."""
    states = {
        name: {
            "State": state,
            "Events": [
                {"Type": what, "Time": round((EPOCH + at) * 1e9), "DisplayMessage": text}
                for at, what, text in spelt(events)[-10:]
            ],
        }
        for name, (state, events) in tasks.items()
    }
    head = {"ID": alloc, "ClientStatus": client, "DesiredStatus": desired, "ModifyIndex": index}
    return head | {"TaskStates": states} | more


def line(at, message, module=RUNNER, **keys):
    pairs = " ".join(
        f"{key}={json.dumps(value) if ' ' in str(value) else value}" for key, value in keys.items()
    )
    return f"    {precisely(at)} [INFO]  {module}: {message}{': ' * bool(pairs)}{pairs}\n"


def of_task(at, message, module=RUNNER, **keys):
    return line(at, message, module, alloc_id=ID, task="web", **keys)


def logged(events, name="web", alloc=ID):
    return "".join(
        line(at, "Task event", alloc_id=alloc, task=name, type=what, msg=text, failed="false")
        for at, what, text in spelt(events)
    )


def collector(at, message, **keys):
    return line(at, message, "client.gc", alloc_id=ID, **keys)


def view(at, index, total):
    return line(at, "updated allocations", "client", index=index, total=total)


def job(inside_task="", inside_group="", kind="service"):
    return f"""job "shop" {{
  type = "{kind}"
  group "g" {{
    {inside_group}
    task "web" {{
      driver = "docker"
      {inside_task}
    }}
  }}
}}
"""


def found(text):
    """The kinds of finding in a paste, which must hold something to read."""
    result = replay_text(text)
    assert result.observations
    return {finding.signature.slug for finding in result.findings}


def outcome(result):
    """What must not depend on how the evidence was saved."""
    findings = {(f.signature, f.level, f.alloc[:8], f.task) for f in result.findings}
    return result.verdict, findings


def labelled(folder):
    with (folder / "expected.tsv").open() as table:
        return list(csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE))
