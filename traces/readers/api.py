"""Values from Nomad's API and event stream: allocations, task states, events, jobs and policies."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ...formats.event_log import VERSION_KEY
from ...model.durations import go_duration
from ...model.events import ClientStatus
from ...model.events import EventType as T
from ...model.specs import Mode, Role
from .api_problems import problems_in
from .context import ReadContext
from .event_types import event_type
from .host import HostReader
from .json_text import MAX_DEPTH, Found
from .json_values import Object, as_integer, as_list, as_object, as_seconds, text_at, word_at
from .log_messages import MAX_TEXT, restarting_text
from .logs import AgentLogReader
from .observations import Observation, Problem, Snapshot, TaskRecord, TaskSettings
from .times import duration

_OLD_TEXTS = ("Message", "KillReason", "KillError", "RestartReason", "DriverError", "SetupError",
              "DriverMessage", "DownloadError", "ValidationError", "TaskSignalReason")  # fmt: skip
_STATUSES = {"", "dead", *ClientStatus}  # The oldest releases say "dead" for "complete".


class ApiReader:
    """Looks through any JSON value for the shapes that it knows, however they are wrapped."""

    def __init__(
        self,
        context: ReadContext,
        logs: AgentLogReader,
        host: HostReader,
        read_line: Callable[[str], None],
    ) -> None:
        self.context = context
        self._logs, self._host = logs, host
        self._read_line = read_line
        self._found = Found(None, "", 0, False)
        self._at = self._line = 0
        self._stream = context.fresh_source()
        # A stream repeats each event and each job in every later record.
        self._events: dict[tuple[str, str, str, float], Observation] = {}
        self._list_so_far: tuple[int, TaskRecord | None] = 0, None  # with its last line
        self._incomplete: set[tuple[str, str]] = set()
        self._settled: set[tuple[object, ...]] = set()

    def take(self, found: Found) -> None:
        value = found.value
        if type(value) is dict and _is_log_record(value):
            self._log_record(found)
            return
        self._found, self._at, self._line = found, 0, found.line
        snapshots = self.context.evidence.snapshots
        before = len(snapshots)
        self._walk(value, "", 0)
        if type(value) is list and all("ClientStatus" in as_object(item) for item in value):
            _age_by_newest(snapshots[before:])

    def _log_record(self, found: Found) -> None:
        context = self.context
        if context.line == found.line:
            self._logs.take_json(found.value, found.prefix)
            return
        current = context.line, context.text
        context.line, context.text = found.line, " ".join(found.text.split())
        self._logs.take_json(found.value)
        context.line, context.text = current

    def _walk(self, value: Any, name: str, depth: int) -> None:
        if depth > MAX_DEPTH:
            self.context.damaged(f"JSON is nested more than {MAX_DEPTH} deep", self._found.line)
        elif type(value) is list:
            if any(map(_is_event, value)):
                self._fragment("", {"Events": value})
                return
            for item in value:
                self._walk(item, "", depth + 1)
        elif type(value) is dict and not self._known(value, name):
            for key, item in value.items():
                if type(item) in (dict, list):
                    self._walk(item, key, depth + 1)

    def _known(self, value: Object, name: str) -> bool:
        wrapped = value.get("MESSAGE") or value.get("log") or value.get("line")
        if _is_log_record(value):
            self._logs.take_json(value)
        elif type(wrapped) is str:
            self._read_line(wrapped)
        elif "TaskStates" in value or "ClientStatus" in value:
            self._allocation(value)
        elif any(map(_is_event, as_list(value.get("Events")))):
            self._fragment(name, value)
        elif _is_event(value):
            self._lone_event(value)
        elif "DisplayMessage" in value or (value is self._found.value and self._is_in_list()):
            self._unreadable_event("", "", value)
            self._problems(value)
        elif "TaskGroups" in value or "Tasks" in value or "KillTimeout" in value:
            self._job(value, "")
        elif "Names" in value and "Status" in value:
            self._container(value)
        elif "Attempts" in value and "Mode" in value:
            self._keep(_with_policy(self._blank("Attempts"), value))
        else:
            self._problems(value)
            self._agent(value)
            return False
        return True

    def _container(self, value: Object) -> None:
        """Read a container from `docker ps --format json`, or from the engine's API."""
        context = self.context
        names = text_at(value, "Names") or ",".join(map(str, as_list(value["Names"])[:8]))
        cells = text_at(value, "ID") or text_at(value, "Id"), text_at(value, "Status"), names
        current = context.line, context.text
        context.line, context.text = self._place('"Names"'), "  ".join(cells)
        self._host.take_container(context.text)
        context.line, context.text = current

    def _agent(self, value: Object) -> None:
        """Read a node, an agent's configuration file, or what the agent says of itself."""
        if "Drivers" in value or "nomad.version" in value or "VersionPrerelease" in value:
            self.context.version(str(value.get("Version") or value.get("nomad.version")))
        # A server shows the client's default too, which says nothing of any client.
        if False not in (value.get("Enabled"), value.get("enabled")):
            for key in value.keys() & {"MaxKillTimeout", "max_kill_timeout"}:
                if cap := duration(text_at(value, key)) or as_seconds(value[key]):
                    self._keep(replace(self._blank(key), max_kill_timeout=cap))

    def _problems(self, value: Object) -> None:
        for kind, key, text, subject, task, time in problems_in(value):
            line, text = self._place(f'"{key}"'), text[:MAX_TEXT]
            problem = Problem(kind, self._stream, line, text, time, "", task, subject[:128])
            self.context.problems.add(problem, f"{subject}: {text}" if subject else text)
            self.context.forms["API JSON"] = None

    def _place(self, needle: str) -> int:
        """The line of some text within a value that spans lines. The search goes forward."""
        text = self._found.text
        if self.context.line == self._found.line:
            return self._line
        at = text.find(needle, self._at, self._at + (1 << 16))
        if at >= 0:
            self._line += text.count("\n", self._at, at)
            self._at = at
        return self._line

    def _quote(self, value: Object, *keys: str) -> int:
        shown = {key: value[key] for key in keys if type(value.get(key)) in (str, int, bool)}
        return self.context.quotes.add(json.dumps(shown, ensure_ascii=False))

    def _snapshot(self, value: Object) -> Snapshot:
        quote = self._quote(value, "ID", "ClientStatus", "DesiredStatus", "ModifyIndex", "State")
        line = self._place('"ClientStatus"') if "ClientStatus" in value else self._line
        snapshot = Snapshot(self._stream, line, quote=quote)
        self.context.evidence.snapshots.append(snapshot)
        self.context.forms["API JSON"] = None
        return snapshot

    def _fragment(self, name: str, state: Object) -> None:
        self._snapshot(state).tasks.append(self._task("", name, state))

    def _lone_event(self, value: Object) -> None:
        """Events with only commas between them are a piece of one task's list."""
        found, task = self._found, self._list_so_far[1]
        if task and self._is_in_list() and value["Type"] != T.RECEIVED:
            task.events.append(self._event("", "", value))
        else:
            self._fragment("", {"Events": [value]})
            task = self.context.evidence.snapshots[-1].tasks[0]
        goes_on = found.value is value and found.text.endswith(",") and not self._is_abridged()
        self._list_so_far = self.context.line, task if goes_on else None

    def _is_in_list(self) -> bool:
        end, task = self._list_so_far
        return task is not None and self._found.line <= end + 1

    def _unreadable_event(self, alloc: str, task: str, event: Any) -> None:
        """A stream repeats it in every later record, so it is told once for each task."""
        if (alloc, task) not in self._incomplete:
            self._incomplete.add((alloc, task))
            line = self._place(f'"{text_at(as_object(event), "Type")}"')
            self.context.damaged("a task event lacks its type or its time", line)

    def _allocation(self, value: Object) -> None:
        snapshot, job = self._snapshot(value), as_object(value.get("Job"))
        snapshot.alloc, snapshot.job = text_at(value, "ID"), text_at(value, "JobID")
        snapshot.client = word_at(value, "ClientStatus")
        if snapshot.client not in _STATUSES:
            self.context.damaged(
                f"{snapshot.client[:40]!r} is no known ClientStatus", snapshot.line
            )
        snapshot.desired = word_at(value, "DesiredStatus")
        snapshot.client_description = text_at(value, "ClientDescription")
        snapshot.desired_description = text_at(value, "DesiredDescription")
        snapshot.job_version = as_integer(value.get("JobVersion", job.get("Version")))
        snapshot.index = as_integer(value.get("ModifyIndex"))
        snapshot.modified = as_seconds(value.get("ModifyTime")) or None
        snapshot.has_all_tasks = self._found.whole and bool(snapshot.alloc and snapshot.client)
        lifecycles = as_object(as_object(value.get("AllocatedResources")).get("TaskLifecycles"))
        for name, state in as_object(value.get("TaskStates")).items():
            snapshot.tasks.append(self._task(snapshot.alloc, name, as_object(state)))
            known = replace(self._blank(""), alloc=snapshot.alloc, task=name)
            if name in lifecycles:
                known = _with_lifecycle(known, lifecycles[name])
            if snapshot.alloc and (name in lifecycles or "JobType" in value):
                self._keep(replace(known, batch=_is_batch(value.get("JobType"))))
        if len(snapshot.tasks) == 1 and not (lifecycles or job or self._is_abridged()):
            # A group's only task is a main task.
            only = replace(self._blank(""), alloc=snapshot.alloc, task=snapshot.tasks[0].name)
            self._keep(_with_lifecycle(only, None))
        if job:
            self._job(job, snapshot.alloc, text_at(value, "TaskGroup"))

    def _task(self, alloc: str, name: str, state: Object) -> TaskRecord:
        whole = self._found.whole
        task = TaskRecord(name[:128], word_at(state, "State"), line=self._line)
        task.has_newest = task.has_oldest = whole and "State" in state and "Events" in state
        for event in as_list(state.get("Events")):
            if _is_event(event):
                task.events.append(self._event(alloc, name, event))
            else:
                task.gaps.append(len(task.events))
                self._unreadable_event(alloc, name, event)
                if event is state["Events"][-1]:  # Its Type and Time come last, and were cut off.
                    self._problems(as_object(event))
        if task.events and task.events[0].time > task.events[-1].time + 1:
            task.events.reverse()
            task.gaps = [len(task.events) - at for at in task.gaps]
        if self._is_abridged() or (self.context.is_filtered and "State" not in state):
            task.gaps = list(range(len(task.events)))
        task.has_newest &= len(task.events) not in task.gaps
        return task

    def _is_abridged(self) -> bool:
        text = self._found.text
        return not self._found.whole and ("..." in text or "…" in text)

    def _event(self, alloc: str, task: str, event: Object) -> Observation:
        what, time = event_type(event["Type"].strip()), as_seconds(event["Time"]) or 0
        # Events of one instant differ in their text, or else are repeats that change nothing.
        key = alloc, task, what + text_at(event, "DisplayMessage"), time
        if not (alloc and key in self._events):
            quote = self._quote(event, "Type", "Time", "DisplayMessage")
            line = self._place(str(event["Time"]))
            text = text_at(event, "DisplayMessage") or _old_text(what, event)
            self._events[key] = Observation(what, time, self._stream, line, text=text, quote=quote)
        return self._events[key]

    def _blank(self, needle: str) -> TaskSettings:
        return TaskSettings(self._stream, self._place(f'"{needle}"') if needle else self._line)

    def _job(self, job: Object, alloc: str, group_name: str = "") -> None:
        """Read a job, or what `jq` left of one."""
        base = replace(self._blank(""), alloc=alloc, batch=_is_batch(job.get("Type")))
        if "TaskGroups" in job or "ID" in job:
            base = replace(base, job=text_at(job, "ID"), job_version=as_integer(job.get("Version")))
        for group in map(as_object, as_list(job.get("TaskGroups")) or [job]):
            if group_name and group.get("Name") not in (group_name, None):
                continue
            shared = _with_policy(base, group.get("RestartPolicy"))
            if "Tasks" in group and "ShutdownDelay" in group:
                shared.group_delay = as_seconds(group["ShutdownDelay"]) or 0
            for task in as_list(group.get("Tasks")) or [group if "KillTimeout" in group else {}]:
                self._keep(_with_task(shared, as_object(task)))

    def _keep(self, settings: TaskSettings) -> None:
        facts = {k: v for k, v in vars(settings).items() if k not in ("source", "line", "quote")}
        key = tuple(facts.values())
        if key not in self._settled:
            self._settled.add(key)
            shown = ", ".join(f"{k} = {v}" for k, v in facts.items() if v not in (None, ""))
            settings.quote = self.context.quotes.add(shown)
            self.context.evidence.settings.append(settings)
            self.context.forms["job settings"] = None


def _with_task(shared: TaskSettings, task: Object) -> TaskSettings:
    settings = _with_policy(shared, task.get("RestartPolicy"))
    if "Lifecycle" in task:
        settings = _with_lifecycle(settings, task["Lifecycle"])
    config = as_object(task.get("Config"))
    words = [text_at(config, "command"), *map(str, as_list(config.get("args")))]
    return replace(
        settings,
        task=text_at(task, "Name"),
        driver=text_at(task, "Driver") or None,
        leader=task["Leader"] is True if "Leader" in task else None,
        kill_signal=text_at(task, "KillSignal") or None,
        kill_timeout=as_seconds(task.get("KillTimeout")) or None,
        shutdown_delay=as_seconds(task.get("ShutdownDelay")),
        command=" ".join(words).strip()[:MAX_TEXT] or None,
    )


def _with_policy(settings: TaskSettings, value: Any) -> TaskSettings:
    policy = as_object(value)
    stated = {
        "attempts": as_integer(policy.get("Attempts")),
        "interval": as_seconds(policy.get("Interval")),
        "mode": next((mode for mode in Mode if mode == policy.get("Mode")), None),
    }
    changes: Object = {name: value for name, value in stated.items() if value is not None}
    return replace(settings, **changes)


def _with_lifecycle(settings: TaskSettings, value: Any) -> TaskSettings:
    lifecycle = as_object(value)
    role = next((role for role in Role if role == lifecycle.get("Hook")), Role.MAIN)
    return replace(settings, role=role, sidecar=lifecycle.get("Sidecar") is True)


def _old_text(what: str, event: Object) -> str:
    """Events before 0.7 have no DisplayMessage."""
    text = next(filter(None, (text_at(event, key) for key in _OLD_TEXTS)), "")
    timeout, delay = as_seconds(event.get("KillTimeout")), as_seconds(event.get("StartDelay"))
    if what == T.TERMINATED and (code := as_integer(event.get("ExitCode"))) is not None:
        signal = f", Signal: {event['Signal']}" if as_integer(event.get("Signal")) else ""
        return f"Exit Code: {code}{signal}" + (f', Exit Message: "{text}"' if text else "")
    if what == T.RESTARTING and delay is not None:
        return restarting_text(text, go_duration(delay))
    if what == T.KILLING and timeout and not text:
        return f"Sent interrupt. Waiting {go_duration(timeout)} before force killing"
    return text


def _age_by_newest(snapshots: list[Snapshot]) -> None:
    """A list was taken no earlier than its newest change."""
    newest = max((snapshot.modified or 0 for snapshot in snapshots), default=0)
    for snapshot in snapshots:
        if snapshot.modified:
            snapshot.modified_ago = newest - snapshot.modified


def _is_batch(job_type: Any) -> bool | None:
    return job_type in ("batch", "sysbatch") if type(job_type) is str else None


def _is_log_record(value: Object) -> bool:
    return "@message" in value or VERSION_KEY in value


def _is_event(value: Any) -> bool:
    return (
        type(value) is dict
        and type(value.get("Type")) is str
        and bool(value["Type"].strip())
        and bool(as_seconds(value.get("Time")))
    )
