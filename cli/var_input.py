"""The variable that the words of `var put` describe. No message quotes a value."""

import json
import sys
from dataclasses import dataclass, field
from pathlib import Path

from ..formats.errors import InputError
from ..formats.nomad_variables import MAX_VARIABLE_BYTES, check_variable
from ..formats.source import Source, read_source

_HCL_KEYS = "namespace path items create_index modify_index create_time modify_time"


@dataclass(slots=True)
class GivenVariable:
    namespace: str = "default"
    path: str = ""
    modify_index: int = 0
    items: dict[str, str] = field(default_factory=dict)


def variable_of(words: list[str], language: str | None, namespace: str | None) -> GivenVariable:
    if sum(word == "-" or word.partition("=")[2] == "-" for word in words) > 1:
        raise InputError("standard input can be read only once")
    path = "" if _is_specification(words[0]) else words.pop(0).strip().strip("/")
    given = GivenVariable()
    if words and _is_specification(words[0]):
        given = _specified(words.pop(0).removeprefix("@"), language)
    place = namespace or given.namespace, path or given.path
    if place != (given.namespace, given.path):  # A copy, to which the index does not apply.
        given = GivenVariable(*place, 0, given.items)
    for number, word in enumerate(words, 1):
        key, equals, value = word.partition("=")
        if not key or not equals:
            raise InputError(f"item {number} is not of the form KEY=VALUE")
        if value := _value(key, value):
            given.items[key] = value
        else:  # As in Nomad, this takes an item out of a specification.
            given.items.pop(key, None)
    check_variable(given.namespace, given.path, given.items)
    return given


def _is_specification(word: str) -> bool:
    return word == "-" or word.startswith("@")


def _value(key: str, value: str) -> str:
    if value == "-":
        return sys.stdin.buffer.read(MAX_VARIABLE_BYTES + 4).decode(errors="surrogateescape")
    if not value.startswith("@"):
        return value.removeprefix("\\") if value.startswith("\\@") else value
    try:
        with open(value[1:], "rb") as file:
            return file.read(MAX_VARIABLE_BYTES + 4).decode(errors="surrogateescape")
    except OSError as error:
        raise InputError(
            f'cannot read the file for the item "{key}": {error.strerror}. '
            "For a value that begins with @, write \\@"
        ) from None


def _specified(name: str, language: str | None) -> GivenVariable:
    source = read_source(Path(name))
    is_hcl = language == "hcl" if language else name.endswith(".hcl")
    given = _from_hcl(source) if is_hcl else _from_json(source)
    given.namespace, given.path = given.namespace or "default", given.path.strip().strip("/")
    return given


def _from_json(source: Source) -> GivenVariable:
    try:
        fields = json.loads(source.text)
    except json.JSONDecodeError as error:
        where = f"{source.name}:{error.lineno}"
        raise InputError(f"{where}: this is not JSON; for HCL, give -in hcl") from None
    except (ValueError, RecursionError):
        raise InputError(f"{source.name}: a number is too long, or lists too deep") from None
    if isinstance(fields, dict):
        stated = {key.lower(): value for key, value in fields.items() if value is not None}
        match {"namespace": "", "path": "", "modifyindex": 0, "items": {}} | stated:
            case {
                "namespace": str(own),
                "path": str(path),
                "modifyindex": int(at),
                "items": dict(d),
            }:
                if all(isinstance(value, str) for value in d.values()):
                    return GivenVariable(own, path, at, d)
    example = '{"Path": "app", "Items": {"key": "value"}}'
    raise InputError(f"{source.name}: expected an object such as {example}, whose items are text")


def _from_hcl(source: Source) -> GivenVariable:
    from ..formats.hcl1 import read_hcl1

    given = GivenVariable()
    for setting in read_hcl1(source).inside():
        if setting.name not in _HCL_KEYS.split():
            raise setting.error("is not a setting of a variable; an item goes in `items { }`")
        if setting.name == "items":
            given.items |= {item.key: item.text() for item in setting.inside()}
        elif setting.name == "modify_index":
            given.modify_index = setting.whole_number()
        elif setting.name in ("namespace", "path"):
            setattr(given, setting.name, setting.text())
    return given
