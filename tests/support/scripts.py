"""Runs the script of a bug report as its reader would, but in namespaces and cgroups of ours."""

import contextlib
import os
import re
import subprocess

from allocward.properties.lab import cgroups, namespaces
from allocward.properties.lab.program import find_nomad
from allocward.properties.worlds.outside.nomad_drivers import plugins_with_versions

_SYSTEM = "/usr/sbin:/usr/bin:/sbin:/bin"


def run_script(report, folder):
    """What it has printed, and the folder that it has left."""
    for language, name in (("hcl", "job.nomad.hcl"), ("sh", "repro.sh")):
        (folder / name).write_text(re.search(rf"(?s)```{language}\n(.*?)```", report)[1])
    environment = os.environ | {
        "PATH": f"{os.path.dirname(find_nomad())}:{_SYSTEM}",
        "CNI_PATH": str(plugins_with_versions(folder / "cni")),
    }
    with contextlib.ExitStack() as stack:
        confined = namespaces.with_own_cgroups(cgroups.for_an_engine(stack), ["bash", "repro.sh"])
        done = subprocess.run(
            namespaces.isolated(confined),
            cwd=folder,
            env=environment,
            capture_output=True,
            text=True,
        )
    return done.stdout + done.stderr, next(folder.glob("evidence.*"))
