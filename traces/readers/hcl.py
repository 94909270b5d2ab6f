"""The timeouts and policies in pasted HCL.

Pasted job files are abridged, use any driver and lack their variables, so the strict reader of
`formats` would refuse most of them. This one takes the few literal values that it can trust.
"""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from ...model.specs import Mode, Role
from .context import ReadContext
from .drivers import DRIVER_NAME
from .json_text import MAX_DEPTH
from .observations import TaskSettings
from .patterns import lazy
from .times import duration

_OPENS = lazy(
    r'(?:job|group|task) +"[^"]*" *\{|(?:restart|client) *=? *\{'
    r'|(?:shutdown_delay|(?:max_)?kill_timeout) *= *"'
)
_STRING = r'"(?>(?:[^"\\]++|\\.)*)"'
_TOKEN = lazy(
    r"(?P<comment>#|//)|(?<![\w-])(?P<word>[\w-]++) *+"
    rf"(?:(?P<label>{_STRING})? *+=? *+(?P<open>\{{)"
    rf"|= *+(?:<<-?(?P<heredoc>\w+)|(?P<value>{_STRING}|\[[^\]]*+\]?|[\w.]*)))"
    rf"|{_STRING}|(?P<brace>[{{}}])|(?P<gap>\.\.\.|…)"
)
_LOOKS_LIKE_HCL = lazy(r'$|[}\]"#/*.…\[{$]|[\w.-]+ *(?:=|\{|")')
_OUTPUT = lazy(
    r'^(?:Recent Events:|Task "[^"]*" .*is "|Client Status +=|[$#] nomad alloc[ -]status)'
    r"|\] +client[\w.-]*: "
)
"""What follows a job file that was cut, even inside a template."""


@dataclass
class _HclBlock:
    kind: str
    label: str = ""
    line: int = 0
    values: dict[str, str] = field(default_factory=dict)
    blocks: list["_HclBlock"] = field(default_factory=list)
    whole: bool = False  # closed, with nothing left out: what it does not say is the default
    abridged: bool = False

    def all(self, kind: str) -> list["_HclBlock"]:
        return [block for block in self.blocks if block.kind == kind]

    def seconds(self, name: str, default: float | None = None) -> float | None:
        if name not in self.values:
            return default if self.whole else None
        value = self.values[name]
        return duration(value) if value[:1].isdigit() else None

    def flag(self, name: str) -> bool | None:
        default = "false" if self.whole else ""
        return {"true": True, "false": False}.get(self.values.get(name, default))


class HclReader:
    def __init__(self, context: ReadContext) -> None:
        self.context = context
        self._stack: list[_HclBlock] = []
        self._heredoc = ""

    def take(self, line: str) -> bool:
        if not _OPENS.match(line):
            return False
        self._stack = [_HclBlock("", line=self.context.line)]
        self._scan(line)
        return True

    def goes_on(self, line: str) -> bool:
        if not self._stack:
            return False
        if self._heredoc and not _OUTPUT.search(line):
            self._heredoc = "" if line == self._heredoc else self._heredoc
        elif _LOOKS_LIKE_HCL.match(line) and not _OUTPUT.search(line):
            self._scan(line)
        else:
            self.close()
            return False
        return True

    def close(self) -> None:
        if self._stack:
            root, self._stack, self._heredoc = self._stack[0], [], ""
            self._read(root, TaskSettings(self.context.fresh_source(), root.line))

    def _scan(self, line: str) -> None:
        for token in _TOKEN.finditer(line):
            top = self._stack[-1]
            if token["comment"]:
                top.abridged |= "..." in line
                break
            if token["open"] or token["brace"] == "{":
                label = (token["label"] or "").strip('"')
                top.blocks.append(_HclBlock(token["word"] or "", label, self.context.line))
                self._stack.append(top.blocks[-1])
            elif token["brace"] and len(self._stack) > 1:
                self._stack.pop().whole = not top.abridged
            elif token["word"]:
                self._heredoc = token["heredoc"] or ""
                top.values[token["word"]] = (token["value"] or "").strip('"')
            elif token["gap"]:
                top.abridged = True
            if len(self._stack) > MAX_DEPTH:
                break
        if not 1 < len(self._stack) <= MAX_DEPTH:
            self.close()

    def _read(self, block: _HclBlock, settings: TaskSettings) -> None:
        """Walk down from job to group to task. Each passes on what it says."""
        settings = _with_policy(replace(settings, line=block.line), block)
        if block.kind == "job":
            job_type = block.values.get("type", "service" if block.whole else "")
            batch = job_type.endswith("batch") if job_type.isalpha() else None
            settings = replace(settings, job=block.label, batch=batch)
        elif block.kind == "group":
            settings.group_delay = block.seconds("shutdown_delay", 0)
        inner = [b for b in block.blocks if b.kind in ("job", "group", "task", "client")]
        for child in inner:
            self._read(child, settings)
        if block.kind == "task":
            self._keep(_with_task(settings, block))
        elif not inner:
            bare = replace(settings, max_kill_timeout=block.seconds("max_kill_timeout"))
            if not block.kind:
                # A shutdown_delay with no block around it may be the group's or the task's.
                bare.kill_timeout = block.seconds("kill_timeout")
                bare.group_delay = block.seconds("shutdown_delay")
            self._keep(bare)

    def _keep(self, settings: TaskSettings) -> None:
        facts = list(vars(settings).items())[2:-1]
        if shown := ", ".join(f"{name} = {v}" for name, v in facts if v not in (None, "")):
            settings.quote = self.context.quotes.add(shown)
            self.context.evidence.settings.append(settings)
            self.context.forms["job settings"] = None


def _with_policy(settings: TaskSettings, block: _HclBlock) -> TaskSettings:
    changes: dict[str, Any] = {}
    for restart in block.all("restart"):
        values = restart.values
        if "attempts" in values:
            attempts = values["attempts"]
            changes["attempts"] = (
                int(attempts) if attempts.isdecimal() and len(attempts) < 10 else None
            )
        if "interval" in values:
            changes["interval"] = restart.seconds("interval")
        if "mode" in values:
            changes["mode"] = next((mode for mode in Mode if mode == values["mode"]), None)
    return replace(settings, **changes)


def _with_task(settings: TaskSettings, task: _HclBlock) -> TaskSettings:
    role, sidecar = (Role.MAIN, False) if task.whole else (None, None)
    for lifecycle in task.all("lifecycle"):
        role = next((role for role in Role if role == lifecycle.values.get("hook")), None)
        sidecar = lifecycle.flag("sidecar")
    config = next(iter(task.all("config")), _HclBlock("")).values
    words = [config.get("command", ""), *re.findall(r'"([^"]*)"', config.get("args", ""))]
    driver = task.values.get("driver", "")
    return replace(
        settings,
        task=task.label,
        driver=driver if DRIVER_NAME.fullmatch(driver) else None,
        role=role,
        sidecar=sidecar,
        leader=task.flag("leader"),
        kill_signal=task.values.get("kill_signal"),
        kill_timeout=task.seconds("kill_timeout", 5),
        shutdown_delay=task.seconds("shutdown_delay", 0),
        command=" ".join(words).strip().replace("\\\\", "\\") or None,
    )
