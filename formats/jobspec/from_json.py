"""Read a job in the API's JSON, with or without its `Job` wrapper, keeping each key's line."""

import json
import json.decoder
import json.scanner
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..hcl.values import from_plain, to_list, to_object, to_text
from ..later_settings import LATER_REFUSED
from ..node_offers import CNI_PLUGINS
from ..source import MAX_NESTING, Position, Source, SourceError, suggestion
from . import schema
from .findings import Findings
from .schema import AttributeField, Child, Field, Located, Pairs

_Scan = Callable[[str, int], tuple[Any, int]]

# What servers add for a group's services and its bridge. A lone node judges those by itself.
_IMPLIED = (
    ("${attr.consul.version}", "semver"),
    ("${attr.nomad.version}", "semver"),
    ("${attr.nomad.service_discovery}", "="),
    *((f"${{attr.plugins.cni.version.{name}}}", "semver") for name in CNI_PLUGINS),
)
_ONLY_IN_HCL = {"job": ("Tasks", "Vault"), "group": ("Vault",)}


def job_from_json(source: Source, findings: Findings) -> Located:
    document = _parsed(source)
    job = next((value for key, value in document.items() if key.lower() == "job"), document)
    if not isinstance(job, Located) or not {"id", "name"} & {key.lower() for key in job}:
        raise SourceError(document.at, 'expected the API\'s JSON: a "Job" object with an "ID"')
    result = _object(job, Child("job", "Job", schema.JOB), findings)
    if result["CreateIndex"]:  # it has been through servers, as `nomad job inspect`'s output has
        for group in result["TaskGroups"] or ():
            rules = group["Constraints"] or ()
            kept = [rule for rule in rules if (rule["LTarget"], rule["Operand"]) not in _IMPLIED]
            group["Constraints"] = kept or None
    return result


def _object(given: Located, kind: Child, findings: Findings) -> Located:
    left_out = _ONLY_IN_HCL.get(kind.name, ())
    fields = [f for f in kind.fields or () if f.key not in left_out and f not in schema.SHORTHANDS]
    if kind.label:
        fields.append(AttributeField("", kind.label, to_text))
    result = Located(given.at, tuple(fields))
    by_key = {field.key.lower(): field for field in fields}  # Go matches keys in any case
    for key, value in given.items():
        at, field = given.places[key], by_key.get(key.lower())
        if field is None and value:
            _unknown(at, key, result, findings)
        elif field is not None and value is not None:
            try:
                result.state(field.key, _value(value, field, findings), at)
            except ValueError as error:
                findings.fault(at, f"{key}: {error}")
                result.unread.add(field.key)
    for key in schema.ONLY_IF_STATED:
        if result.get(key) is None:
            result.pop(key, None)
    return result


def _unknown(at: Position, key: str, known: Located, findings: Findings) -> None:
    """Newer servers add keys, so only what looks like a typo or changes what runs is a fault."""
    if key.lower() in map(str.lower, (*LATER_REFUSED, "Vault")):
        findings.fault(at, f"{key} is not supported")
    elif hint := suggestion(key, known, cutoff=0.85):
        findings.fault(at, f'unknown key "{key}"{hint}')
        known.unread.update(name for name in known if f'"{name}"' in hint)
    else:
        findings.note(at, f'the unknown key "{key}" is ignored')


def _value(value: Any, field: Field, findings: Findings) -> Any:
    if isinstance(field, AttributeField):
        return field.convert(from_plain(value))
    if isinstance(field, Pairs):
        return _pairs(value, field, findings)
    assert isinstance(field, Child)
    if field.by_label:
        named, one = to_object(value), replace(field, by_label=False)
        named.update({name: _value(item, one, findings) for name, item in named.items()})
        return named
    items = [to_object(item) for item in to_list(value)] if field.many else [to_object(value)]
    if field.fields is not None:
        items = [_object(item, field, findings) for item in items if isinstance(item, Located)]
    return items if field.many else items[0]


def _pairs(given: Any, field: Pairs, findings: Findings) -> Located:
    pairs = to_object(given)
    assert isinstance(pairs, Located)
    for key, item in list(pairs.items()):
        try:
            pairs[key] = field.convert(from_plain(item))
        except ValueError as error:
            findings.fault(pairs.places[key], f"{field.key}: {error}")
            del pairs[key]
            pairs.unread.add(key)
    return pairs


def _parsed(source: Source) -> Located:
    depth = 0

    def located(start: tuple[str, int], strict: bool, scan: _Scan, *_: Any) -> tuple[Located, int]:
        nonlocal depth
        result, offsets = Located(Position(source, start[1] - 1)), []
        if (depth := depth + 1) > MAX_NESTING:
            raise SourceError(result.at, f"nested deeper than the limit of {MAX_NESTING}")

        def scan_value(text: str, offset: int) -> tuple[Any, int]:
            offsets.append(offset)
            return scan(text, offset)

        pairs, end = _PARSE_OBJECT(start, strict, scan_value, None, list)
        for (key, value), offset in zip(pairs, offsets, strict=True):
            if key in result:
                message = f'"{key}" is already set at {result.places[key]}'
                raise SourceError(Position(source, offset), message)
            result.state(key, value, Position(source, offset))
        depth -= 1
        return result, end

    # Only the decoder written in Python tells where each value starts.
    decoder: Any = json.JSONDecoder()
    decoder.parse_object = located
    decoder.scan_once = _MAKE_SCANNER(decoder)
    try:
        document: Located = decoder.decode(source.text)
    except json.JSONDecodeError as error:
        raise SourceError(Position(source, error.pos), f"not valid JSON: {_cause(error)}") from None
    except (RecursionError, ValueError):
        raise SourceError(Position(source, 0), "a list is too deep or a number too long") from None
    return document


def _cause(error: json.JSONDecodeError) -> str:
    """Python says only what it expected, even for the two usual slips."""
    rest = error.doc[error.pos :]
    if rest.startswith(("#", "//", "/*")):
        return "it cannot hold comments"
    if rest.startswith(("}", "]")) and error.doc[: error.pos].rstrip().endswith(","):
        return f"remove the comma before this {rest[0]}"
    return error.msg


_PARSE_OBJECT: Callable[..., tuple[list[tuple[str, Any]], int]] = vars(json.decoder)["JSONObject"]
_MAKE_SCANNER: Callable[[Any], _Scan] = vars(json.scanner)["py_make_scanner"]
