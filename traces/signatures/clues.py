"""What the input shows of a task's driver, platform, release and circumstances.

The evidence is first written out one fact a line, so that each clue is a pattern in a table.
Each line begins with its newline, and each alternative of a pattern with a fixed character:
`re` scans for those several times faster than it tries a `^` or a `\\b` at every place.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, reduce
from typing import TypeVar

from ...model.events import EventType as T
from ..conformance.sequences import is_after_0_8
from ..histories.history import History, Timeline
from ..readers.observations import Sighting
from ..readers.patterns import lazy
from .host import is_pause_container
from .releases import REWRITTEN, Releases

EXECUTOR_DRIVERS = frozenset({"exec", "java", "qemu", "raw_exec"})
CONTAINER_DRIVERS = frozenset({"docker", "podman"})
LINUX, WINDOWS = "linux", "windows"

_RECENT = "dated after the last use of 0.8"
_Value = TypeVar("_Value")


def _table(*rows: tuple[str, _Value]) -> list[tuple[re.Pattern[str], _Value]]:
    return [(lazy(pattern, re.MULTILINE), value) for pattern, value in rows]


_DRIVERS = _table(
    (r"Docker container|Driver: Downloading image|to Docker endpoint", frozenset({"docker"})),
    (r"Podman container|Driver was unable to get the exit code", frozenset({"podman"})),
    (r"\nhost (?:pause )?container|\nlogged container (?:died|signalled)", CONTAINER_DRIVERS),
    (r"\nhost executor|executor: error|executor Shutdown|to executor|Signal: \d", EXECUTOR_DRIVERS),
    *(
        (rf"\nrecord \S*driver_mgr\.(?:nomad-driver-)?{name}\b", frozenset({name}))
        for name in EXECUTOR_DRIVERS | CONTAINER_DRIVERS
    ),
)

_PLATFORMS = _table(
    (r":(?<=\b[A-Za-z]:)\\|:(?<=\b[A-Z]:)/\w", WINDOWS),
    (r"\.exe\b|wsarecv|TerminateProcess|//\./pipe/", WINDOWS),
    (r'cgroup|netns|hook "network"|Signal: \d|\ndriver (?:exec|podman)$|\nhost pause', LINUX),
    (r"/(?<![\w:/.]/)(?:bin|etc|home|opt|run|srv|tmp|usr|var)/", LINUX),
)

_RELEASES = _table(
    (r"\nstatus without ages|Driver: Downloading image \S", "..0.9.0"),
    (r"\nlisted Killing: Sent interrupt$", "..0.9.4"),
    (r"Task not running by deadline", "..1.3.2"),
    (r"\nlisted Task hook failed|error waiting on process|ended for good|reattach fail", "0.9.0.."),
    (r"\n\w+ Failed Restoring Task", "0.9.2.."),
    (r"failed to setup alloc", "0.9.4.."),
    (r"\ntask connect-proxy-", "0.10.0.."),
    (r"\nrole prestart", "0.11.0.."),
    (r"\n\w+ Main Tasks Dead", "0.12.0.."),
    (r"\nrole poststop", "1.0.0.."),
    (r"\n\w+ Reconnected", "1.3.0.."),
    (r"Task not running by healthy_deadline", "1.3.2.."),
    (r"User requested (?:task|running tasks|all tasks) to restart", "1.3.4.."),
    # Only a `Task event` line logs these with their text.
    (r"\nlogged (?:Received|Task Setup|Started|Killed): \S|\nlisted Waiting for shutd", "1.5.0.."),
    (r"\n\w+ Skipping shutdown delay", "1.5.1.."),
    (r"cpuparts_hook", "1.7.0.."),
    (r'Exit Code: -1, Exit Message: "executor', "1.8.12.."),
)

CIRCUMSTANCES = {
    name: pattern
    for pattern, name in _table(
        (
            r"\nagent restarted|\n\w+ (?:Failed Restoring|reattach|running task not)",
            "agent-restart",
        ),
        (r"Restart Signaled: healthcheck|\nlogged check asks", "check-restart"),
        (r"\nlogged collect|\nstatus gone", "collection"),
        (r"\ntask connect-", "connect"),
        (r"Terminated: Exit Code: [1-9]", "crash"),
        (r"CSI\b(?<!\wCSI)|csi_|csi-|Plugin became", "csi"),
        (r"\n\w+ Reconnected|\nstatus (?:lost|unknown)|stop_after_client_disconnect", "disconnect"),
        (r"\njob .*/dispatch-", "dispatch"),
        (r"\n\w+ (?:Failed Restoring|reattach failed|plugin does not answer)", "failed-reattach"),
        (r"\n\w+ Driver Failure", "failed-start"),
        (r"Killing: .*\n(?:.*\n){0,2}\w+ Terminated: Exit Code: 137", "forced-kill"),
        (r"error waiting on process", "lost-executor"),
        (r"\nrole poststop", "poststop"),
        (r"\n\w+ Restarting", "restart"),
        (r"\nlogged group shutdown_delay|\ngroup delay", "group-delay"),
        (r"\n\w+ Started: .*\n\w+ Terminated: Exit Code: 137(?!.*OOM)", "sigkill"),
        (r"\n\w+ (?:Killing|kill failed)|\nstatus \w* stop", "stop"),
        (r"Template", "template"),
    )
}


class Clues:
    """Of one task, or of a whole allocation. Whatever the input does not show stays possible."""

    def __init__(
        self, text: str, versions: Sequence[str], parts: Sequence["Clues"] = (), wider: str = ""
    ) -> None:
        """`parts` are the tasks of an allocation. `wider` is all that is known of the host."""
        self.text, self.versions = text, versions
        self._parts, self._wider = parts, wider or text
        self._shown: dict[str, bool] = {}

    @cached_property
    def drivers(self) -> frozenset[str]:
        """The driver is one of these. Empty if nothing is known."""
        if self._parts:
            each = [part.drivers for part in self._parts]
            return frozenset().union(*each) if all(each) else frozenset()
        if stated := re.search(r"\ndriver (.+)", self.text):
            return frozenset({stated[1]})
        shown = _shown(_DRIVERS, self.text)
        return reduce(frozenset.intersection, shown) if shown else frozenset()

    @cached_property
    def platform(self) -> str:
        shown = set(_shown(_PLATFORMS, self._wider))
        return shown.pop() if len(shown) == 1 else ""

    @cached_property
    def releases(self) -> tuple[Releases, ...]:
        """The release is in one of these ranges. A stated version outweighs any wording."""
        if self.versions:
            return tuple(map(Releases.only, self.versions))
        shown = map(Releases.parse, _shown(_RELEASES, self._wider))
        shared = reduce(Releases.shared_with, shown, Releases())
        # Wording can disagree where the client was upgraded in between.
        shared = Releases() if shared.is_empty else shared
        is_recent = _RECENT in self._wider and shared.overlaps(REWRITTEN)
        return (shared.shared_with(REWRITTEN) if is_recent else shared,)

    def shows(self, circumstances: Iterable[str]) -> bool:
        for name in circumstances:
            if name not in self._shown:
                self._shown[name] = bool(CIRCUMSTANCES[name].search(self.text))
            if not self._shown[name]:
                return False
        return True

    def allows_driver(self, drivers: frozenset[str]) -> bool:
        return not (drivers and self.drivers) or bool(drivers & self.drivers)

    def allows_release(self, releases: Releases) -> bool:
        return any(map(releases.overlaps, self.releases))


def _shown(table: list[tuple[re.Pattern[str], _Value]], text: str) -> list[_Value]:
    return [value for pattern, value in table if pattern.search(text)]


def of_history(history: History, versions: Sequence[str]) -> dict[str, Clues]:
    """By the name of each task, and under the empty name for the whole allocation."""
    shared = _joined(_of_allocation(history))
    own = {task.name: _joined(_of_task(history, task)) for task in history.tasks}
    names = ("", *own)
    rest = [s for s in history.sightings if s.task not in names] + history.loose
    whole = shared + "".join(own.values()) + _joined(map(_of_sighting, rest))
    tasks = {name: Clues(text + shared, versions, wider=whole) for name, text in own.items()}
    return tasks | {"": Clues(whole, versions, list(tasks.values()))}


def of_sightings(sightings: list[Sighting], versions: Sequence[str]) -> Clues:
    return Clues(_joined(map(_of_sighting, sightings)), versions)


def _joined(lines: Iterable[str]) -> str:
    return "".join(["\n" + line.replace("\n", " ") for line in lines])


def _of_allocation(history: History) -> Iterator[str]:
    for task in history.tasks:
        facts = task.known.facts
        yield from (f"task {task.name}", f"role {facts.role}")
        yield from ["group delay"] * bool(facts.group_delay)
    for snapshot in history.snapshots:
        yield f"status {snapshot.client} {snapshot.desired}"
        yield f"job {snapshot.job}"
        yield from ["status without ages"] * snapshot.ageless
    yield from (f"logged {sign.what}: {sign.text}" for sign in history.signs)
    yield from (f"record {p.subject}: {p.text}" for p in history.problems if not p.task)
    yield from (_of_sighting(sighting) for sighting in history.sightings if not sighting.task)


def _of_task(history: History, task: Timeline) -> Iterator[str]:
    facts, is_alone = task.known.facts, len(history.tasks) == 1
    yield from [f"driver {facts.driver}"] * bool(facts.driver)
    yield from [f"command {facts.command}"] * bool(facts.command)
    for step in task.steps:
        yield f"{'listed' if step.stored else 'logged'} {step.seen.what}: {step.seen.text}"
    yield from (_RECENT for step in task.steps[-1:] if is_after_0_8(step.seen))
    if _outlived_an_agent(history, task):
        yield "agent restarted"
    yield from (f"record {p.subject}: {p.text}" for p in history.problems if p.task == task.name)
    named = (s for s in history.sightings if s.task == task.name or (s.task and is_alone))
    yield from map(_of_sighting, named)
    # Only Windows keeps a record of who ended a process.
    yield from (f"ended {kill.text}" for kill in history.other_kills[:1])


def _outlived_an_agent(history: History, task: Timeline) -> bool:
    """A restarted agent receives each task again, and runs the setup hooks of its allocation."""
    started = next((step for step in task.steps if step.what == T.STARTED), None)
    if not started:
        return False
    again = any(step.time > started.time for step in task.all(T.RECEIVED, T.SETUP_FAILURE))
    return again or bool(history.node.start_between(started.time, task.steps[-1].time + 1))


def _of_sighting(sighting: Sighting) -> str:
    return f"host {'pause ' * is_pause_container(sighting)}{sighting.thing}: {sighting.command}"
