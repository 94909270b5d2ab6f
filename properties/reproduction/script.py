"""A scenario as a job file and a shell script, for somebody who has only Nomad."""

from collections.abc import Iterator
from importlib.resources import files

from ...model.specs import Role, TaskSpec
from ..scenario import Scenario
from ..steps import Do, Placement, Step, View
from ..subject_traits import Traits
from .diagnosis import BY_THEMSELVES, in_nomads_words

_COMMANDS = {
    Do.PLACE: "place",
    Do.STOP: "nomad job stop -detach a",
    Do.RESTART: 'nomad alloc restart {task_flag}"$ALLOC"',
    Do.RESTART_ALL: 'nomad alloc restart -all-tasks "$ALLOC"',
    Do.COLLECT: 'nomad operator api "$CLIENT/v1/client/allocation/$ALLOC/gc"',
    Do.EXIT: 'echo {value} >"$DIR/code"; kill -USR1 "$(pid_of {task})"',
    Do.IGNORE_SIGNALS: 'touch "$DIR/stubborn.$(pid_of {task})"',
    Do.CRASH_AGENT: "kill_client",
    Do.START_AGENT: "start_client",
    Do.CRASH_KEEPER: "kill -9 $(executors)",
    Do.REBOOT: "reboot_node",
    Do.REUSE_PID: 'take_pid "$(parent_of {task})"; take_pid "$(pid_of {task})"',
    Do.STALE_READ: 'kill_client; nomad operator snapshot restore "$DIR/{view}.snap"; start_client',
    Do.WAIT: "sleep {seconds}",
}
_PAUSE = "sleep 1.5"


def by_hand(scenario: Scenario) -> list[Step]:
    """The steps for which the script has no command."""
    return [step for step in scenario.steps if step.do not in (*_COMMANDS, *BY_THEMSELVES)]


def job_file(placement: Placement) -> str:
    group = Traits().fitted(placement).group
    is_batch = any(task.batch for task in group.tasks)
    lines = ['job "a" {', f'  type = "{"batch" if is_batch else "service"}"', '  group "group" {']
    lines += ["    reschedule {", "      attempts  = 0", "      unlimited = false", "    }"]
    lines += ["    update {", "      max_parallel = 0", "    }"] * (not is_batch)
    lines += [f'    shutdown_delay = "{group.shutdown_delay:g}s"'] * bool(group.shutdown_delay)
    lines += (f"    {line}" for task in group.tasks for line in _task(task))
    return "\n".join([*lines, "  }", "}", ""])


def _task(task: TaskSpec) -> Iterator[str]:
    policy = task.restart
    yield f'task "{task.name}" {{'
    if task.in_container:
        yield from ('  driver = "docker"', "  config {", '    image   = "busybox"')
        yield from ('    command = "sleep"', '    args    = ["3600"]', "  }")
    else:
        yield from ('  driver = "raw_exec"', "  config {", '    command = "/bin/sh"')
        yield from (f'    args    = ["/tmp/repro/task.sh", "{task.name}"]', "  }")
    if task.role is not Role.MAIN:
        yield from ("  lifecycle {", f'    hook    = "{task.role}"')
        yield from (f"    sidecar = {str(task.sidecar).lower()}", "  }")
    yield from ["  leader = true"] * task.leader
    yield f'  kill_signal    = "{task.kill_signal}"'
    yield f'  kill_timeout   = "{task.kill_timeout:g}s"'
    yield f'  shutdown_delay = "{task.shutdown_delay:g}s"'
    yield from ("  restart {", f"    attempts = {policy.attempts}")
    yield from (f'    interval = "{policy.interval:g}s"', f'    delay    = "{policy.delay:g}s"')
    yield from (f'    mode     = "{policy.mode}"', "  }", "}")


def script(scenario: Scenario) -> str:
    """Names in a scenario are letters, digits, - and _, so none needs quoting."""
    lines = [files(__package__).joinpath("prelude.sh").read_text("utf-8")]
    steps = [step for step in scenario.steps if step.do not in BY_THEMSELVES]
    for step in steps:
        command = _COMMANDS.get(step.do, "read -rp 'Do that by hand, and press Enter. '").format(
            task=step.task,
            task_flag=f"-task {step.task} " if step.task else "",
            value=step.value or 0,
            seconds=2 * (step.value or 1),  # A restart's delay has some jitter.
            view="unplaced" if step.value == View.UNPLACED else "pending",
        )
        pause = f"; {_PAUSE}" * (step.do not in (Do.WAIT, Do.IGNORE_SIGNALS, Do.REUSE_PID))
        lines += [f'step "{in_nomads_words(step)}"', command + pause]
    return "\n".join([*lines, "", "show", ""])
