"""A scenario's allocation as the job file that its script runs."""

from collections.abc import Iterable, Iterator

from ...model.specs import ChangeMode, GroupSpec, Role, TaskSpec
from ..scenario import Scenario
from ..steps import Do
from ..subject_traits import Traits

# The script makes both.
_SHARED, _IMAGE = "/tmp/repro/tasks", "127.0.0.1:5000/busybox:1"


def job_file(scenario: Scenario, driver: str) -> str:
    group = Traits(driver=driver).fitted(scenario.placements[0]).group
    is_batch = any(task.batch for task in group.tasks)
    lines = _block("reschedule", ["attempts  = 0", "unlimited = false"])
    lines += _block("update", ["max_parallel = 0"]) * (not is_batch)
    lines += _settings(group, driver)
    # A job on the rig always has one. It can matter only when the servers do not answer.
    if any(step.do is Do.SERVERS_AWAY for step in scenario.steps):
        lines += _block("service", ['name     = "a"', 'provider = "nomad"'])
    for task in group.tasks:
        lines += _block(f'task "{task.name}"', _task(task, driver))
    kind = f'type = "{"batch" if is_batch else "service"}"'
    return "\n".join([*_block('job "a"', [kind, *_block('group "group"', lines)]), ""])


def _settings(group: GroupSpec, driver: str) -> Iterator[str]:
    if group.shutdown_delay:
        yield f'shutdown_delay = "{group.shutdown_delay:g}s"'
    if timeout := group.stop_after_disconnect:
        yield from _block("disconnect", [f'stop_on_client_after = "{timeout:g}s"'])
    if group.has_network:
        yield from _block("network", ['mode = "bridge"'])
    if driver != "raw_exec":
        yield from _block('volume "tasks"', ['type   = "host"', 'source = "tasks"'])


def _task(task: TaskSpec, driver: str) -> Iterator[str]:
    driver = "raw_exec" if driver == "docker" and not task.in_container else driver
    image = [f'image   = "{_IMAGE}"'] * (driver == "docker")
    yield f'driver = "{driver}"'
    arguments = f'args    = ["{_SHARED}/task.sh", "{task.name}"]'
    yield from _block("config", [*image, 'command = "/bin/sh"', arguments])
    if driver != "raw_exec":
        yield from _block("volume_mount", ['volume      = "tasks"', f'destination = "{_SHARED}"'])
    if task.role is not Role.MAIN:
        sidecar = f"sidecar = {str(task.sidecar).lower()}"
        yield from _block("lifecycle", [f'hook    = "{task.role}"', sidecar])
    yield from ["leader = true"] * task.leader
    yield f'kill_signal    = "{task.kill_signal}"'
    yield f'kill_timeout   = "{task.kill_timeout:g}s"'
    yield f'shutdown_delay = "{task.shutdown_delay:g}s"'
    attempts, interval, delay, mode = task.restart
    policy = [f"attempts = {attempts}", f'interval = "{interval:g}s"', f'delay    = "{delay:g}s"']
    yield from _block("restart", [*policy, f'mode     = "{mode}"'])
    for at, rule in enumerate(task.templates):
        value = '{{ with nomadVar \\"' + f"{task.name}/{at}" + '\\" }}{{ .value }}{{ end }}'
        lines = [f'data        = "{value}"', f'destination = "local/{at}"']
        lines += [f'splay       = "{rule.splay:g}s"', f'change_mode = "{rule.mode}"']
        lines += [f'change_signal = "{rule.signal}"'] * (rule.mode is ChangeMode.SIGNAL)
        yield from _block("template", lines)


def _block(head: str, lines: Iterable[str]) -> list[str]:
    return [f"{head} {{", *(f"  {line}" for line in lines), "}"]
