"""A scenario as a shell script, for somebody who has only Nomad."""

from collections.abc import Iterator
from pathlib import Path

from ..scenario import Scenario
from ..steps import Do, Step, View
from .diagnosis import BY_THEMSELVES, in_nomads_words

LAST_WAIT = 3
"""The seconds between the last step and the look at what came of it."""

_HERE = Path(__file__).parent
_COMMANDS = {
    Do.PLACE: "place",
    Do.STOP: "nomad job stop -detach a >/dev/null",
    Do.RESTART: 'nomad alloc restart {task_flag}"$ALLOC"',
    Do.RESTART_ALL: 'nomad alloc restart -all-tasks "$ALLOC"',
    Do.COLLECT: 'nomad operator api "$CLIENT/v1/client/allocation/$ALLOC/gc"',
    Do.EXIT: "echo {value} >tasks/exit.{task}",
    Do.IGNORE_SIGNALS: "touch tasks/stubborn.{task}",
    Do.CRASH_AGENT: "kill_client",
    Do.START_AGENT: "start_client",
    Do.STALE_READ: "kill_client; nomad operator snapshot restore {view}.snap; start_client",
    Do.SERVERS_AWAY: 'kill -STOP "$SERVER"',
    Do.SERVERS_BACK: 'kill -CONT "$SERVER"',
    Do.CHANGE_DATA: "nomad var put -force {task}/{value} value=$RANDOM >/dev/null; sleep 6",
    Do.REMOVE_DATA: 'for path in $VARIABLES; do nomad var purge "$path" >/dev/null; done',
    Do.DATA_BACK: "put_variables",
    Do.WAIT: "sleep {seconds}",
}
# Only a `raw_exec` task knows its PID as the script sees it, and has no mounts that a reboot ends.
_BY_DRIVER = {
    "raw_exec": {
        Do.CRASH_KEEPER: "kill -9 $(executors)",
        Do.REBOOT: "reboot_node",
        Do.REUSE_PID: 'take_pid "$(parent_of {task})"; take_pid "$(pid_of {task})"',
    },
    "exec": {},
    "docker": {
        Do.ENGINE_AWAY: 'kill -9 "$ENGINE"',
        Do.ENGINE_BACK: "start_engine true",
        Do.RESTART_ENGINE: 'kill -9 "$ENGINE"; start_engine false',
    },
}
_PUT_VARIABLES = (
    'put_variables() { for path in $VARIABLES; do nomad var put -force "$path" value=0; done; }'
)
_PAUSE = "sleep 1.5"


def by_hand(scenario: Scenario, driver: str) -> list[Step]:
    """The steps for which the script has no command."""
    return [step for step in scenario.steps if step.do not in (*_commands(driver), *BY_THEMSELVES)]


def script(scenario: Scenario, driver: str, last_wait: int = LAST_WAIT) -> str:
    """Names in a scenario are letters, digits, - and _, so none needs quoting."""
    lines, commands = list(_set_up(scenario, driver)), _commands(driver)
    for step in (each for each in scenario.steps if each.do not in BY_THEMSELVES):
        command = commands.get(step.do, "read -rp 'Do that by hand, and press Enter. '").format(
            task=step.task,
            task_flag=f"-task {step.task} " if step.task else "",
            value=step.value or 0,
            seconds=2 * (step.value or 1),  # A restart's delay has some jitter.
            view="unplaced" if step.value == View.UNPLACED else "pending",
        )
        crash = f"kill_client_after {step.crash_after}; " * (step.crash_after is not None)
        pause = f"; {_PAUSE}" * (step.do not in (Do.WAIT, Do.IGNORE_SIGNALS, Do.REUSE_PID))
        lines += [f'step "{in_nomads_words(step)}"', crash + command + pause]
    return "\n".join([*lines, "", f"show {last_wait}", ""])


def _commands(driver: str) -> dict[Do, str]:
    return _COMMANDS | _BY_DRIVER[driver]


def _set_up(scenario: Scenario, driver: str) -> Iterator[str]:
    group = scenario.placements[0].group
    offline = (_HERE.parent / "lab/offline.hcl").read_text("utf-8")
    parts = ["prelude", *["busybox"] * (driver != "raw_exec"), *["docker"] * (driver == "docker")]
    for part in parts + ["bridge"] * group.has_network:
        text = (_HERE / f"{part}.sh").read_text("utf-8")
        yield text.replace("@OFFLINE@", offline.rstrip())
    yield "start_server; start_client"
    if paths := [f"{task.name}/{at}" for task in group.tasks for at in range(len(task.templates))]:
        yield from (f"VARIABLES='{' '.join(paths)}'", _PUT_VARIABLES, "await put_variables")
    yield ""
