"""`python -m releases.findings [NAME...]` writes docs/findings/ with the `nomad` on PATH.

It runs each report's script, and keeps what one run leaves as a recording for replay.
"""

import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from allocward.properties.lab.program import find_nomad, nomad_version
from allocward.properties.reproduction.diagnosis import BY_THEMSELVES, in_nomads_words
from allocward.properties.reproduction.report import fenced, with_nomad_alone
from releases.kept import FINDINGS, RECORDINGS, REPORTS
from releases.scenarios import AT_ONCE, REPEATS
from support.scripts import run_script


def last_part(kept):
    return "\n\n".join(with_nomad_alone(kept.scenario, kept.task_driver, kept.wait)) + "\n"


def try_once(kept):
    """The output and the evidence, if they show the bug."""
    with tempfile.TemporaryDirectory() as folder:
        output, evidence = run_script(last_part(kept), Path(folder))
        files = {path.name: path.read_text() for path in evidence.iterdir()}
    plain = {name: text.replace(find_nomad(), "/usr/bin/nomad") for name, text in files.items()}
    plain = {name: text.replace(folder, "/opt") for name, text in plain.items()}
    if re.search(kept.shown, output):
        return output, plain
    print(f"This run did not show {kept.name}:\n{output}", file=sys.stderr)
    return None


def report(kept, output, times):
    steps = (step for step in kept.scenario.steps if step.do not in BY_THEMSELVES)
    blocks = [
        f"# {kept.title}",
        "## Expected",
        kept.expected,
        "## Observed",
        kept.observed,
        f"The script below showed this in {times} of {REPEATS} runs on Nomad {nomad_version()}. "
        "This is the output of one.",
        fenced(output.rstrip().splitlines()),
        "## Steps",
        "\n".join(f"{at}. {in_nomads_words(step)}" for at, step in enumerate(steps, 1)),
        f"The script waits longer than these steps say, and {kept.wait} s more before it looks.",
        "## In Nomad's tracker",
        f"It was not found there, nor in the changelog. These threads are the nearest. {kept.near}",
        last_part(kept),
    ]
    return "\n\n".join(blocks)


def keep(kept, runs, for_replay):
    """Whether any run has shown the bug."""
    shown = list(filter(None, (run.result() for run in runs)))
    print(f"{kept.name}: {len(shown)} of {REPEATS}", file=sys.stderr)
    if not shown:
        return False
    (REPORTS / f"{kept.name}.md").write_text(report(kept, shown[0][0], len(shown)))
    if recorded := for_replay.result() if for_replay else shown[0]:
        (RECORDINGS / kept.name).mkdir(parents=True, exist_ok=True)
        for name, text in recorded[1].items():
            (RECORDINGS / kept.name / name).write_text(text)
    return bool(recorded)


if __name__ == "__main__":
    wanted = [FINDINGS[name] for name in sys.argv[1:] or FINDINGS]
    with ThreadPoolExecutor(AT_ONCE) as pool:
        longer = (kept._replace(wait=kept.replay_wait) for kept in wanted if kept.replay_wait)
        for_replay = {kept.name: pool.submit(try_once, kept) for kept in longer}
        runs = {kept.name: [pool.submit(try_once, kept) for _ in range(REPEATS)] for kept in wanted}
        missed = [k.name for k in wanted if not keep(k, runs[k.name], for_replay.get(k.name))]
    if missed:
        sys.exit(f"No run showed these: {', '.join(missed)}")
