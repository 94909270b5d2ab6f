"""Tasks that say what their templates hold whenever they start or get a signal."""

import json

from allocward.formats.job import Job
from allocward.impl.control.client import ask
from allocward.impl.prepare.layout import alloc_dir
from allocward.impl.prepare.records import load_record
from support.supervised import events, job, task, until

REPORTS = """
say() { echo "$1 $(cat "$NOMAD_TASK_DIR/out")$FROM_ENV" >> "$NOMAD_TASK_DIR/said"; }
trap 'say HUP' HUP; trap 'say USR1' USR1; trap 'exit 0' INT TERM
say start; while :; do sleep 1 & wait $!; done
"""


def value_of(path):
    return f'{{{{ with nomadVar "{path}" }}}}{{{{ .v }}}}{{{{ end }}}}'


def template(text, mode="restart", name="out", **fields):
    block = {"DestPath": f"local/{name}", "EmbeddedTmpl": text, "ChangeMode": mode, "Splay": 0}
    return block | fields


def reporting(name, *templates, **fields):
    return job(name, task(REPORTS, Templates=list(templates), **fields))


def put(node, path, value):
    arguments = {"namespace": "default", "path": path, "items": {"v": value}, "check_index": None}
    ask(str(node.data_dir), "var_put", **arguments)


def start(node, spec):
    """Quicker than the command, which the tests of job files cover."""
    ask(str(node.data_dir), "job_run", job=Job.from_json(json.dumps(spec)).to_json())
    return Followed(node, spec["ID"])


class Followed:
    """The one allocation of such a job, on a lone node."""

    def __init__(self, node, name):
        self._node, self._name = node, name
        self.id = until(lambda: self._node.status(name)["allocations"])[0]["ID"]
        self.directory = alloc_dir(node.data_dir, self.id)

    def read(self, name="out"):
        return text_of(self.directory / "main/local" / name)

    def said(self):
        return self.read("said").splitlines()

    def await_said(self, *lines):
        until(lambda: len(self.said()) >= len(lines), f"{self._name} to say {lines}")
        assert self.said() == list(lines)

    def allocation(self):
        return self._node.status(self.id)["allocations"][0]

    def messages(self, kind):
        return [
            each["DisplayMessage"] for each in events(self.allocation()) if each["Type"] == kind
        ]

    def is_pending(self):
        return any(each.is_pending for each in load_record(self.directory, "main").template_states)


def text_of(path):
    return path.read_text() if path.exists() else ""
