"""Read a job in HCL into the shape of the API's JSON, as `nomad job run -output` does."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..hcl import nodes
from ..hcl.evaluate import Budget, Scope
from ..hcl.functions import functions_in
from ..hcl.scan import read_body
from ..hcl.values import entries, to_object, to_texts
from ..hcl.variables import Given, scope_of
from ..source import Place, Source, SourceError, suggestion
from . import schema
from .findings import Findings
from .schema import Attribute, Child, Field, Located, Pairs

MAX_BLOCKS = 20_000

_TOP_LEVEL = ("job", "variable", "variables", "locals")


def job_from_hcl(source: Source, directory: Path, given: Given, findings: Findings) -> Located:
    file = read_body(source)
    for item in file.others(blocks=_TOP_LEVEL):
        hint = suggestion(item.name, _TOP_LEVEL)
        raise SourceError(item.at, f'unexpected "{item.name}" outside the job block{hint}')
    jobs = [block for block in file.blocks if block.name == "job"]
    if len(jobs) != 1 or len(jobs[0].labels) != 1:
        at = jobs[-1].at if jobs else file.at
        raise SourceError(at, 'a job file needs exactly one block of the form job "NAME" {')
    scope = scope_of(file, given, Scope({}, functions_in(directory), Budget()))
    job = _Reader(findings, itertools.count(1)).block(jobs[0], schema.JOB, scope)
    _normalise(job, jobs[0].labels[0])
    return job


@dataclass(frozen=True, slots=True)
class _Reader:
    findings: Findings
    blocks_read: Iterator[int]

    def block(self, block: nodes.Block, fields: tuple[Field, ...], scope: Scope) -> Located:
        result = Located(block.at, fields)
        by_name = {field.name: field for field in fields if field.name}
        for name, attribute in block.attributes.items():
            if name in by_name:
                self.attribute(result, by_name[name], attribute, scope)
            else:
                self.unknown(attribute.at, name, block.name, by_name)
        for inner, inner_scope in self.expanded(block, scope):
            if inner.name in by_name:
                self.child(result, by_name[inner.name], inner, inner_scope)
            else:
                self.unknown(inner.at, inner.name, block.name, by_name)
        return result

    def unknown(self, at: Place, name: str, parent: str, known: dict[str, Field]) -> None:
        if name in schema.NEWER_WITHOUT_EFFECT.get(parent, ()):
            self.findings.note(at, f"{name} has no effect here")
        elif name in schema.NEWER_REFUSED.get(parent, ()):
            self.findings.fault(at, f"{name} is not supported")
        else:
            self.findings.fault(at, f'unknown "{name}" in {parent}{suggestion(name, known)}')

    def attribute(self, into: Located, field: Field, given: nodes.Attribute, scope: Scope) -> None:
        if not isinstance(field, Attribute | Pairs):
            self.findings.fault(
                given.at, f'"{field.name}" is a block: write {field.name} {{ ... }}'
            )
            return
        value = scope.evaluate(given.value)
        if value is None:
            return
        try:
            if isinstance(field, Pairs):
                value = {key: field.convert(item) for key, item in to_object(value).items()}
            else:
                value = field.convert(value)
        except ValueError as error:
            self.findings.fault(given.at, f"{field.name}: {error}")
        else:
            into.state(field.key, value, given.at)

    def child(self, into: Located, field: Field, block: nodes.Block, scope: Scope) -> None:
        name, labelled = field.name, isinstance(field, Child) and bool(field.label)
        if isinstance(field, Attribute):
            self.findings.fault(block.at, f'"{name}" is not a block: write {name} = ...')
        elif isinstance(field, Child) and field.fields is None:
            into.state(field.key, [{}] if field.many else {name: {}}, block.at)
        elif len(block.labels) != labelled:
            form = f'{name} "NAME" {{' if labelled else f"{name} {{"
            self.findings.fault(block.at, f"this block must have the form {form}")
        elif field.key in into.places and not (isinstance(field, Child) and field.many):
            self.findings.fault(block.at, f'"{name}" is already given at {into.places[field.key]}')
        elif isinstance(field, Pairs):
            into.state(field.key, self.pairs(block, field, scope), block.at)
        elif isinstance(field, Child):
            self.nested(into, field, block, scope)

    def nested(self, into: Located, field: Child, block: nodes.Block, scope: Scope) -> None:
        value = self.block(block, field.fields or (), scope)
        if field.label:
            value.state(field.label, block.labels[0], block.at)
        if field.name in ("constraint", "affinity"):
            _spell_out(value)
        if not field.many:
            into.state(field.key, value, block.at)
        elif into[field.key]:
            into[field.key].append(value)
        else:
            into.state(field.key, [value], block.at)

    def pairs(self, block: nodes.Block, field: Pairs, scope: Scope) -> Located:
        result = Located(block.at)
        for name, attribute in block.attributes.items():
            self.attribute(result, Attribute(name, name, field.convert), attribute, scope)
        for inner, inner_scope in self.expanded(block, scope):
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

    def expanded(self, parent: nodes.Block, scope: Scope) -> Iterator[tuple[nodes.Block, Scope]]:
        """The blocks within, with each `dynamic` replaced by those that it stands for."""
        for block in parent.blocks:
            for made in _generated(block, scope) if block.name == "dynamic" else [(block, scope)]:
                if next(self.blocks_read) > MAX_BLOCKS:
                    raise SourceError(block.at, f"the job has more than {MAX_BLOCKS} blocks")
                yield made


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
            if task["CSIPluginConfig"] is None:
                del task["CSIPluginConfig"]
            _sort_ports(task["Resources"] and task["Resources"]["Networks"])


def _own_group(task: Located) -> Located:
    group = Located(task.at, schema.GROUPS.fields)
    group.update(Name=task["Name"], Tasks=[task])
    return group


def _sort_ports(networks: list[dict[str, Any]] | None) -> None:
    for network in networks or ():
        ports = [*(network["ReservedPorts"] or ()), *(network["DynamicPorts"] or ())]
        network["ReservedPorts"] = [port for port in ports if port["Value"]] or None
        network["DynamicPorts"] = [port for port in ports if not port["Value"]] or None
