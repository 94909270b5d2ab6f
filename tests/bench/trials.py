"""What is run for each part of the benchmark. Every run gets a fork and a folder of its own."""

import json
import os
import shutil
import sys
import tempfile
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from allocward.properties.lab import cgroups, namespaces
from allocward.properties.lab.engine import why_no_engine

from . import engines, load, replay_logs, replays
from .supervisors import S6, Allocward, Nomad, Supervisord

ALLOCATIONS_A_MEGABYTE = 10


class Trial(NamedTuple):
    subject: str
    work: str  # with the subject and a figure's name, this is the key of that figure
    programs: tuple[str, ...]
    run: Callable[[Path], dict[str, float]]
    isolated: bool = False
    needs_engine: bool = False

    def lacks(self):
        """What keeps it from running here, or None."""
        if missing := [name for name in self.programs if not shutil.which(name)]:
            return f"there is no `{missing[0]}` on PATH"
        if self.needs_engine and (reason := why_no_engine()):
            return f"there is no Docker engine, since {reason}"
        return namespaces.why_unavailable() if self.isolated else None


def tasks(options):
    """Nomad is spared the larger size, at which its helper processes would take 26 GiB."""
    for size, count in zip(("few", "many"), options.tasks, strict=True):
        for kind in (Allocward, Nomad, Supervisord, S6):
            if kind is not Nomad or size == "few":
                life = partial(load.live, kind, count, options.idle)
                yield Trial(kind.name, size, kind.programs, life, isolated=True)


def containers(options):
    for kind in (Allocward, Nomad):
        life = partial(load.live_in_containers, kind, options.containers, options.idle)
        yield Trial(kind.name, "containers", kind.programs, life, isolated=True, needs_engine=True)


def replay(options):
    for size, megabytes in zip(("short", "long"), options.megabytes, strict=True):
        yield from _of_logs(size, options.logs, megabytes, is_dense=False)
    for size, megabytes in zip(("short dense", "long dense"), options.dense, strict=True):
        yield from _of_logs(size, options.logs, megabytes, is_dense=True)
    yield Trial("allocward", "pasted", ("allocward",), replays.pasted_status)
    yield Trial("Python", "pasted", (), replays.empty_python)


def _of_logs(size, folder, megabytes, is_dense):
    text, as_json = (_log(folder, megabytes, form, is_dense) for form in ("text", "json"))
    ours = replays.dense if is_dense else replays.healthy
    yield Trial("allocward", f"{size} text", ("allocward",), partial(ours, text))
    yield Trial("allocward", f"{size} JSON", ("allocward",), partial(ours, as_json))
    yield Trial("jq", f"{size} JSON", ("jq",), partial(replays.jq, as_json))


def search(options):
    yield Trial("allocward", "two-phase", (), partial(engines.two_phase, options.managers))
    yield Trial("spin", "two-phase", ("spin", "gcc"), partial(engines.spin, options.managers))
    yield Trial("allocward", "machine", (), partial(engines.own_machine, options.configuration))
    yield Trial("allocward", "several", (), partial(engines.own_machine, options.several))


def simulator(options):
    yield Trial("allocward", "rules", (), partial(engines.simulator, options.examples))
    yield Trial("allocward", "soak", (), partial(engines.soak, options.examples))
    yield Trial("Hypothesis", "rules", (), partial(engines.empty_rules, options.examples))


PARTS = {part.__name__: part for part in (tasks, containers, replay, search, simulator)}


def perform(trial):
    """Its figures, or None if it has failed and said why."""
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        figures = Path(folder, "figures.json")

        def work():
            figures.write_text(json.dumps(trial.run(Path(folder))))
            return 0

        sys.stdout.flush()
        pid = (namespaces.fork_isolated if trial.isolated else _fork)(work)
        failed = os.waitpid(pid, 0)[1]
        cgroups.sweep()
        return None if failed else json.loads(figures.read_text())


def _fork(work):
    if pid := os.fork():
        return pid
    try:
        os._exit(work())
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(1)


def _log(folder, megabytes, form, is_dense):
    path = folder / f"{megabytes:g}MB-{'dense-' * is_dense}{form}.log"
    if not path.exists():
        print(f"writing {path}", file=sys.stderr)
        draft, size = path.with_suffix(".part"), megabytes * replays.MEGABYTE
        if is_dense:
            replay_logs.write_dense_log(draft, size, form == "json")
        else:
            allocations = max(1, round(megabytes * ALLOCATIONS_A_MEGABYTE))
            replay_logs.write_log(draft, size, allocations, form == "json")
        draft.rename(path)
    return path
