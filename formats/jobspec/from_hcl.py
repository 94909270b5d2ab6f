"""Read a job in HCL into the shape of the API's JSON, as `nomad job run -output` does."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..hcl import nodes
from ..hcl.attempt import Attempt
from ..hcl.evaluate import Budget, Scope
from ..hcl.functions import functions_in
from ..hcl.scan import read_body
from ..hcl.values import entries, to_object, to_texts
from ..hcl.variables import Given, scope_of
from ..later_settings import LATER_REFUSED
from ..source import Position, Source, SourceError, suggestion
from . import schema
from .findings import EVERY_RELEASE, Findings
from .schema import AttributeField, Child, Field, Located, Pairs

MAX_BLOCKS = 20_000

_TOP_LEVEL = ("job", "variable", "variables", "locals")


def job_from_hcl(source: Source, directory: Path, given: Given, findings: Findings) -> Located:
    file = _with_known_blocks(read_body(source), findings)
    scope = scope_of(file, given, Scope({}, functions_in(directory), Budget()), findings.error)
    for block in file.blocks:
        if block.name == "variable" and (setting := block.attributes.get("sensitive")):
            findings.note(setting.at, f"{EVERY_RELEASE} sensitive in a variable; it hides nothing")
    jobs = [block for block in file.blocks if block.name == "job"]
    form = 'a job file needs exactly one block of the form job "NAME" {'
    if not jobs:
        raise SourceError(file.at, form)
    if len(jobs) > 1 or len(jobs[0].labels) != 1:
        findings.fault(jobs[-1].at, form)
    job = _BlockReader(findings, itertools.count(1)).block(jobs[0], schema.JOB, scope)
    _normalise(job, jobs[0].labels[0] if jobs[0].labels else "job")
    return job


def _with_known_blocks(file: nodes.Block, findings: Findings) -> nodes.Block:
    """A misspelt block is reported, and then read as what was probably meant."""
    blocks = [block for block in file.blocks if block.name in _TOP_LEVEL]
    for item in file.others(blocks=_TOP_LEVEL):
        hint = suggestion(item.name, _TOP_LEVEL)
        findings.fault(item.at, f'unexpected "{item.name}" outside the job block{hint}')
        if isinstance(item, nodes.Block):
            blocks += [item._replace(name=name) for name in _TOP_LEVEL if f'"{name}"' in hint]
    return file._replace(blocks=tuple(blocks))


@dataclass(frozen=True, slots=True)
class _BlockReader:
    findings: Findings
    blocks_read: Iterator[int]

    def block(self, block: nodes.Block, fields: tuple[Field, ...], scope: Scope) -> Located:
        result = Located(block.at, fields)
        by_name = {field.name: field for field in fields if field.name}
        for name, attribute in block.attributes.items():
            if name in by_name:
                self.attribute(result, by_name[name], attribute, scope)
            else:
                self.unknown(result, attribute, block.name, by_name)
        lost: set[str] = set()
        for inner, inner_scope in self.expanded(block, scope, lost):
            if inner.name in by_name:
                self.child(result, by_name[inner.name], inner, inner_scope)
            else:
                self.unknown(result, inner, block.name, by_name)
        result.unread.update(by_name[name].key for name in lost & by_name.keys())
        return result

    def unknown(
        self,
        into: Located,
        item: nodes.Attribute | nodes.Block,
        parent: str,
        known: dict[str, Field],
    ) -> None:
        at, name = item.at, item.name
        if any(name == each.name and parent in each.within for each in LATER_REFUSED.values()):
            self.findings.fault(at, f"{name} is not supported")
        else:
            hint = suggestion(name, known)
            self.findings.fault(at, f'unknown "{name}" in {parent}{hint}')
            into.unread.update(field.key for field in known.values() if f'"{field.name}"' in hint)

    def refuse(self, into: Located, field: Field, at: Position, message: str) -> None:
        self.findings.fault(at, message)
        into.unread.add(field.key)

    def attribute(self, into: Located, field: Field, given: nodes.Attribute, scope: Scope) -> None:
        name = field.name
        if not isinstance(field, AttributeField | Pairs):
            self.refuse(into, field, given.at, f'"{name}" is a block: write {name} {{ ... }}')
            return
        with Attempt(self.findings.error, given.at) as attempt:
            value = scope.evaluate(given.value)
            try:
                if value is not None:
                    into.state(field.key, _converted(value, field), given.at)
            except ValueError as error:
                raise SourceError(given.at, f"{name}: {error}") from None
        if attempt.failed:
            into.unread.add(field.key)

    def child(self, into: Located, field: Field, block: nodes.Block, scope: Scope) -> None:
        name, labelled = field.name, isinstance(field, Child) and bool(field.label)
        if isinstance(field, AttributeField):
            self.refuse(into, field, block.at, f'"{name}" is not a block: write {name} = ...')
            return
        if isinstance(field, Child) and field.fields is None:
            into.state(field.key, [{}] if field.many else {name: {}}, block.at)
            return
        if len(block.labels) != labelled:
            form = f'{name} "NAME" {{' if labelled else f"{name} {{"
            self.findings.fault(block.at, f"this block must have the form {form}")
        value = self.content(field, block, scope)
        if isinstance(field, Child) and field.many:
            into.places.setdefault(field.key, block.at)
            into[field.key] = into.get(field.key) or []
            into[field.key].append(value)
        elif isinstance(field, Child) and field.by_label:  # As in Nomad, the last of a name holds.
            if field.key not in into.places:
                into.state(field.key, Located(block.at), block.at)
            into[field.key][value[field.label]] = value
        elif field.key not in into.places:
            into.state(field.key, value, block.at)
        else:
            self.findings.fault(block.at, f'"{name}" is already given at {into.places[field.key]}')
            if isinstance(first := into[field.key], Located):
                first.unread.update(value.places.keys() - first.places.keys(), value.unread)

    def content(self, field: Field, block: nodes.Block, scope: Scope) -> Located:
        if isinstance(field, Pairs):
            return self.pairs(block, field, scope)
        assert isinstance(field, Child)
        value = self.block(block, field.fields or (), scope)
        if field.label and block.labels:
            value.state(field.label, block.labels[0], block.at)
        elif field.label:
            value[field.label] = f"unnamed-{block.at.offset}"
            value.unread.add(field.label)
        if field.name in ("constraint", "affinity"):
            _spell_out(value)
        return value

    def pairs(self, block: nodes.Block, field: Pairs, scope: Scope) -> Located:
        result = Located(block.at)
        for name, attribute in block.attributes.items():
            self.attribute(result, AttributeField(name, name, field.convert), attribute, scope)
        for inner, inner_scope in self.expanded(block, scope, result.unread):
            if field.name in ("config", "policy"):  # free-form, so they may hold blocks
                value: dict[str, Any] = self.pairs(inner, field, inner_scope)
                for label in reversed(inner.labels):
                    value = {label: [value]}
                earlier = result.get(inner.name)
                earlier = earlier if isinstance(earlier, list) else []
                result.state(inner.name, [*earlier, value], inner.at)
            else:
                self.findings.fault(inner.at, f"{field.name} takes only NAME = VALUE")
        return result

    def expanded(
        self, parent: nodes.Block, scope: Scope, lost: set[str]
    ) -> Iterator[tuple[nodes.Block, Scope]]:
        """The blocks within, with each `dynamic` replaced by those that it stands for.

        The name of a `dynamic` that has a fault is added to `lost`.
        """
        for block in parent.blocks:
            for made in self.standing_for(block, scope, lost):
                if next(self.blocks_read) > MAX_BLOCKS:
                    raise SourceError(block.at, f"the job has more than {MAX_BLOCKS} blocks")
                yield made

    def standing_for(
        self, block: nodes.Block, scope: Scope, lost: set[str]
    ) -> Iterator[tuple[nodes.Block, Scope]]:
        with Attempt(self.findings.error, block.at) as attempt:
            yield from _generated(block, scope) if block.name == "dynamic" else [(block, scope)]
        if attempt.failed:
            lost.update(block.labels)


def _converted(value: Any, field: AttributeField | Pairs) -> Any:
    if isinstance(field, Pairs):
        return {key: field.convert(item) for key, item in to_object(value).items()}
    return field.convert(value)


def _generated(dynamic: nodes.Block, scope: Scope) -> Iterator[tuple[nodes.Block, Scope]]:
    settings = {name: attribute.value for name, attribute in dynamic.attributes.items()}
    if (
        len(dynamic.labels) != 1
        or settings.keys() - {"iterator", "labels"} != {"for_each"}
        or [block.name for block in dynamic.blocks] != ["content"]
    ):
        form = 'dynamic "NAME" takes for_each, one content block, and maybe iterator and labels'
        raise SourceError(dynamic.at, form)
    name, content, iterator = dynamic.labels[0], dynamic.blocks[0], settings.get("iterator")
    variable = iterator.name if isinstance(iterator, nodes.Name) else name
    try:
        for key, value in entries(scope.evaluate(settings["for_each"])):
            inner = scope.with_names({variable: {"key": key, "value": value}})
            labels = to_texts(inner.evaluate(settings["labels"])) if "labels" in settings else []
            block = nodes.Block(dynamic.at, name, tuple(labels), content.attributes, content.blocks)
            yield block, inner
    except ValueError as error:
        raise SourceError(dynamic.at, f"dynamic: {error}") from None


def _spell_out(rule: Located) -> None:
    for shorthand in schema.SHORTHANDS:
        if value := rule.pop(shorthand.key):
            rule["Operand"] = shorthand.key
            rule["LTarget" if shorthand.key == "distinct_property" else "RTarget"] = value
    rule["Operand"] = rule["Operand"] or "="


def _normalise(job: Located, label: str) -> None:
    for key in ("ID", "Name"):
        job[key] = label if job[key] is None else job[key]
    if job["Periodic"] and (job["Periodic"]["Spec"] or job["Periodic"]["Specs"]):
        job["Periodic"]["SpecType"] = "cron"
    job["TaskGroups"] = [*map(_own_group, job.pop("Tasks") or ()), *(job["TaskGroups"] or ())]
    job_vault = job.pop("Vault")
    for group in job["TaskGroups"]:
        vault = group.pop("Vault") or job_vault
        _sort_ports(group["Networks"])
        for task in group["Tasks"] or ():
            task["Vault"] = task["Vault"] or vault
            _sort_identities(task)
            for key in schema.ONLY_IF_STATED:
                if task[key] is None:
                    del task[key]
            _sort_ports(task["Resources"] and task["Resources"]["Networks"])


def _own_group(task: Located) -> Located:
    group = Located(task.at, schema.GROUPS.fields)
    group.update(Name=task["Name"], Tasks=[task])
    return group


def _sort_identities(task: Located) -> None:
    """As in Nomad, the first one without a name of its own is the task's default."""
    given = task["Identities"] or []
    default = next((each for each in given if each.get("Name", "") in ("", "default")), None)
    if default is not None:
        task.state("Identity", default, default.at)
    task["Identities"] = [each for each in given if each is not default] or None


def _sort_ports(networks: list[dict[str, Any]] | None) -> None:
    for network in networks or ():
        ports = [*(network["ReservedPorts"] or ()), *(network["DynamicPorts"] or ())]
        network["ReservedPorts"] = [port for port in ports if port["Value"]] or None
        network["DynamicPorts"] = [port for port in ports if not port["Value"]] or None
