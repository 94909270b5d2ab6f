"""Which of the pasted settings are those of a given task."""

from collections import defaultdict
from dataclasses import fields
from typing import Any

from ...model.specs import Role, TaskSpec
from ..readers.observations import InputSource, Snapshot, TaskSettings
from .identity import UNNAMED

_ABOUT = ("source", "line", "alloc", "job", "job_version", "task", "quote")
_FACTS = tuple(field.name for field in fields(TaskSettings) if field.name not in _ABOUT)
_NOWHERE = InputSource("", -1)
_MAX_CANDIDATES = 200


class KnownSettings:
    """The settings of one task. A fact on which two sources disagree is not known."""

    def __init__(self, *tiers: list[TaskSettings]) -> None:
        self.origin: dict[str, TaskSettings] = {}
        facts: dict[str, Any] = {}
        for name in _FACTS if any(tiers) else ():
            for tier in tiers:
                if stating := [s for s in tier if getattr(s, name) is not None]:
                    if len({getattr(s, name) for s in stating}) == 1:
                        facts[name], self.origin[name] = getattr(stating[0], name), stating[0]
                    break
        self.facts = TaskSettings(_NOWHERE, 0, **facts)

    @property
    def one_shot(self) -> bool | None:
        """Whether exit code 0 finishes the task, if that is the same for all it may be."""
        facts = self.facts
        if facts.role is None:
            return None
        answers = {
            TaskSpec("", facts.role, sidecar, batch=batch).one_shot
            for sidecar in _either(facts.sidecar)
            for batch in _either(facts.batch)
        }
        return answers.pop() if len(answers) == 1 else None

    @property
    def may_be_poststop(self) -> bool:
        return self.facts.role in (None, Role.POSTSTOP)


def _either(flag: bool | None) -> tuple[bool, ...]:
    return (True, False) if flag is None else (flag,)


NOTHING = KnownSettings()


class SettingsIndex:
    def __init__(
        self, settings: list[TaskSettings], full_ids: dict[str, str], names: set[str]
    ) -> None:
        """`names` are those of all tasks in the evidence."""
        self._own: dict[object, list[TaskSettings]] = defaultdict(list)
        self._by_task: dict[str, list[TaskSettings]] = defaultdict(list)
        for one in settings:
            if one.alloc:
                self._own[full_ids.get(one.alloc, one.alloc), one.task].append(one)
            elif one.role and not one.job and one.leader is None and one.batch is None:
                # A status heading without an ID speaks only of its own table.
                self._own[one.source.stream, one.task].append(one)
            else:
                self._by_task[one.task].append(one)
        self._one_task = len({n for n in names | set(self._by_task) if n and n[0] != UNNAMED}) <= 1

    def of(self, alloc: str, task: str, snapshots: list[Snapshot]) -> KnownSettings:
        if not (self._own or self._by_task):
            return NOTHING
        streams = {snapshot.source.stream for snapshot in snapshots}
        own = [s for key in (alloc, *streams) for s in self._own.get((key, task), ())]
        named = self._by_task.get(task, [])
        if task.startswith(UNNAMED) and self._one_task:
            named = [s for name, group in self._by_task.items() if name for s in group]
        # A policy with no task's name beside it can be trusted only where there is one task.
        bare = [
            s for s in self._by_task.get("", ()) if self._one_task or s.max_kill_timeout or s.job
        ]
        return KnownSettings(own, _fitting(named, snapshots), _fitting(bare, snapshots))


def _fitting(settings: list[TaskSettings], snapshots: list[Snapshot]) -> list[TaskSettings]:
    # A periodic or dispatched job is named after its parent.
    jobs = {name for s in snapshots if s.job for name in (s.job, s.job.partition("/")[0])}
    versions = {s.job_version for s in snapshots if s.job_version is not None}
    fitting = [
        one
        for one in settings
        if (not jobs or not one.job or one.job in jobs)
        and (not versions or one.job_version is None or one.job_version in versions)
    ]
    return fitting if len(fitting) <= _MAX_CANDIDATES else []
