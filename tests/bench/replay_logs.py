"""Write a large client log: `python replay_logs.py FILE --megabytes 1000 --format json`.

The lines are those of the healthy recordings of real Nomad, under new IDs, times and indexes. Each
allocation is followed by the lines that an agent writes while it idles, up to its share of the
size. With `--errors`, that share of the idle lines are warnings and errors instead.

With `--dense` they are those of the troubled recordings, in turn and with nothing in between.
"""

import argparse
import csv
import json
import random
import re
import uuid
from datetime import UTC, datetime
from pathlib import Path

RECORDINGS = Path(__file__).resolve().parents[1] / "data" / "recordings"
START = datetime(2025, 1, 1, tzinfo=UTC).timestamp()

RECORD = re.compile(r" +(\S+Z) \[(\w+)\] +([\w.]+): (.*?)(?:: (\S+=.*))?$")
PAIR = re.compile(r'(\S+?)=("(?:[^"\\]|\\.)*"|\[.*?\](?= |$)|\S*)')
ALLOC = re.compile(r"alloc_id=([0-9a-f-]{36})")
IDLE = ("http", "client.fingerprint_mgr", "client.server_mgr", "client.driver_mgr", "client.plugin")
ERRORS = [
    (
        "",
        "ERROR",
        "client.alloc_runner.task_runner.task_hook.vault",
        "failed to derive Vault token",
        'alloc_id=ALLOC task=main error="Put https://vault:8200: i/o timeout" index=1',
    ),
    (
        "",
        "WARN",
        "client.driver_mgr.raw_exec",
        "failed to receive Stats executor RPC stream, closing stream",
        'alloc_id=ALLOC driver=raw_exec task_name=main error="read: connection reset" index=1',
    ),
    ("", "WARN", "agent", "(view) kv.block(shop/conf): no known leader (retry index=1)", ""),
    ("", "ERROR", "client.rpc", "error performing RPC to server", 'error="rpc error: EOF" index=1'),
]
TROUBLED = (
    "debug-bundle",
    "disconnect-stop-on-client-1-11",
    "executor-killed-during-stop",
    "executor-killed-during-stop-1-9",
    "executor-killed-during-stop-1-11",
    "executor-killed-no-restart-1-11",
    "gc-system",
    "gc-system-1-9",
    "many-events-truncated",
    "missing-binary",
    "oom-kill",
    "oom-kill-1-9",
    "oom-kill-1-11",
    "restarts-mode-fail",
    "sibling-failure",
)
"""Text logs of one allocation in one agent run, each with an explanation or a finding."""

# With a release to go by, replay also holds each allocation against the bugs of that release.
BANNER = """==> Nomad agent configuration:
               Version: 1.6.3
==> Nomad agent started! Log data will stream in below:
"""
JSON_BANNER = '{"@level":"info","@message":"Version: 1.6.3","@module":"agent"}\n'


def healthy_logs():
    """The logs of one healthy allocation within one agent run."""
    with (RECORDINGS / "expected.tsv").open() as table:
        rows = list(csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE))
    paths = [RECORDINGS / row["input"] / "agent.log" for row in rows if row["verdict"] == "holds"]
    logs = [path.read_text() for path in paths if path.exists()]
    return [log for log in logs if log.count("==> Starting") == 1 and "Task event" in log]


def template(record, as_json):
    """A line in which %(time)s, %(alloc)s and %(index)d are left to fill."""
    _, level, module, message, pairs = record
    if as_json:
        head = {"@level": level.lower(), "@message": message, "@module": module, "@timestamp": "T"}
        keys = {key: json_value(value) for key, value in sorted(PAIR.findall(pairs or ""))}
        line = json.dumps(head | keys | {"@module": module}, separators=(",", ":"))
        line = line.replace("%", "%%").replace('"@timestamp":"T"', '"@timestamp":"%(time)s"')
    else:
        tail = f"{module}: {message}{': ' + pairs if pairs else ''}".replace("%", "%%")
        line = f"    %(time)s {f'[{level}]':7} {tail}"
    return re.sub(r'(index=|"index":)\d+', r"\1%(index)d", line) + "\n"


def json_value(text):
    try:
        return json.loads(text)
    except ValueError:
        return text


def load(logs, as_json):
    """Each recorded life as (offset, template) pairs, and the templates of an idle agent."""
    lives, idle = [], []
    for log in logs:
        alloc = ALLOC.search(log)[1]
        records = [found.groups() for found in map(RECORD.match, log.splitlines()) if found]
        first = next(at for at, record in enumerate(records) if alloc in (record[4] or ""))
        last = max(at for at, record in enumerate(records) if alloc in (record[4] or ""))
        born = datetime.fromisoformat(records[first][0]).timestamp()
        lives.append(
            [
                (
                    datetime.fromisoformat(record[0]).timestamp() - born,
                    template(record, as_json).replace(alloc, "%(alloc)s"),
                )
                for record in records[first : last + 1]
            ]
        )
        idle += [
            template(record, as_json)
            for record in records
            if "alloc_id" not in (record[4] or "")
            and (
                record[2].startswith(IDLE) or record[3].startswith(("updated al", "allocation up"))
            )
            and "total=0" not in (record[4] or "")
        ]
    return lives, idle


def write_log(path, size, allocations, as_json, seed=0, errors=0):
    """Write about `size` bytes, or more if that many allocations need more."""
    chance = random.Random(seed)
    lives, idle = load(healthy_logs(), as_json)
    failing = [template(record, as_json).replace("ALLOC", "%(alloc)s") for record in ERRORS]
    now, index, written = START, 10, 0
    with open(path, "w", encoding="utf-8") as file:
        for number in range(1, allocations + 1):
            alloc = str(uuid.UUID(int=chance.getrandbits(128)))
            born, steps = now, iter(chance.choice(lives))
            while (step := next(steps, None)) or written < size * number / allocations:
                filler = failing if errors and chance.random() < errors else idle
                offset, line = step or (now - born + 0.25, chance.choice(filler))
                now, index = born + offset, index + 1
                written += file.write(filled(line, now, alloc, index))


def write_dense_log(path, size, as_json):
    """Write whole rounds of the troubled lives, until there are `size` bytes."""
    chance = random.Random(0)
    lives, _ = load([(RECORDINGS / name / "agent.log").read_text() for name in TROUBLED], as_json)
    now, index, written = START, 10, 0
    with open(path, "w", encoding="utf-8") as file:
        file.write(JSON_BANNER if as_json else BANNER)
        while written < size:
            for life in lives:
                alloc, born = str(uuid.UUID(int=chance.getrandbits(128))), now
                for offset, line in life:
                    now, index = born + offset, index + 1
                    written += file.write(filled(line, now, alloc, index))


def filled(line, now, alloc, index):
    time = datetime.fromtimestamp(now, UTC).isoformat(timespec="milliseconds")
    return line % {"time": f"{time[:-6]}Z", "alloc": alloc, "index": index}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file")
    parser.add_argument("--megabytes", type=float, default=1000)
    parser.add_argument("--allocations", type=int, help="default: 10 a megabyte")
    parser.add_argument("--format", choices=("text", "json"), default="text")
    parser.add_argument("--errors", type=float, default=0, help="a share from 0 to 1")
    parser.add_argument("--dense", action="store_true", help="with trouble in every allocation")
    args = parser.parse_args()
    size, as_json = args.megabytes * 1e6, args.format == "json"
    if args.dense:
        write_dense_log(args.file, size, as_json)
    else:
        count = args.allocations or max(1, round(args.megabytes * 10))
        write_log(args.file, size, count, as_json, errors=args.errors)
