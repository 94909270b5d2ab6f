"""The functions that read Nomad's services and variables."""

import hashlib
import re
from collections.abc import Sequence
from typing import Any

from ..go_text import trim_space
from .limits import MAX_QUERIES
from .queries import DataQuery, DataRow, NomadData
from .times import TimeValue
from .values import Callee, Strings, Struct, TypedMap, Uint64, is_whole, sorted_keys, to_bytes

_REGION = r"(?:@(?P<region>[\w.-]+))?"
_SERVICE = rf"(?:(?P<tag>[\w=:.-]+)\.)?(?P<name>[\w-]+){_REGION}"
_VARIABLE = r"(?P<name>[^@]+)(?:@(?P<namespace>[\w-]+)(?:\.(?P<region>[\w-]+))?)?"
_VARIABLES = r"/?(?P<name>[^@]*)(?:@(?P<namespace>[\w-]+|\*)(?:\.(?P<region>[\w-]+))?)?"


class DataReader:
    """For one rendering, in which a query is asked once and so always has the same answer."""

    def __init__(self, data: NomadData | None) -> None:
        self._data = data
        self.answers: dict[DataQuery, Sequence[DataRow] | None] = {}
        self.missing: set[DataQuery] = set()

    def functions(self) -> dict[str, Callee]:
        return {
            "nomadService": (self._service, object, object, ...),
            "nomadServices": (self._services, str, ...),
            "nomadVar": (self._variable, str),
            "nomadVarExists": (lambda path: bool(self._variable_rows(path, False)), str),
            "nomadVarList": (lambda *prefix: self._variables(prefix, False), str, ...),
            "nomadVarListSafe": (lambda *prefix: self._variables(prefix, True), str, ...),
        }

    def secrets(self) -> set[str]:
        """The values of the variables that were read."""
        read = (rows for query, rows in self.answers.items() if query.kind == "variable" and rows)
        return {value for rows in read for value in rows[0]["Items"].values() if value}

    def _ask(self, query: DataQuery, needs_a_row: bool = False) -> Sequence[DataRow]:
        if query not in self.answers:
            if len(self.answers) >= MAX_QUERIES:
                raise ValueError(f"a template may read up to {MAX_QUERIES} services and variables")
            self.answers[query] = None if self._data is None else self._data.get(query)
        rows = self.answers[query]
        if rows is None or (needs_a_row and not rows):
            self.missing.add(query)
        return rows or ()

    def _service(self, *arguments: Any) -> list[Struct]:
        *choice, text = arguments
        is_choice = len(choice) == 2 and is_whole(choice[0]) and isinstance(choice[1], str)
        if not isinstance(text, str) or (choice and not is_choice):
            raise ValueError("it takes a name, or a count, a key and a name")
        if choice and (choice[0] < 0 or not choice[1]):
            raise ValueError("the count cannot be negative, nor the key empty")
        parts = _parts(_SERVICE, text, "[TAG.]NAME[@REGION]")
        tag = parts.pop("tag")
        rows = sorted(self._ask(DataQuery("service", **parts)), key=lambda row: row["ID"])
        if choice:  # As in Nomad, before the tag is looked at.
            rows = sorted(rows, key=lambda row: _rank(row, choice[1]))[: choice[0]]
        return [_instance(row) for row in rows if not tag or tag in _tags(row)]

    def _services(self, *words: str) -> list[Struct]:
        tags: dict[str, set[str]] = {}
        for row in self._ask(DataQuery("services", **_parts(_REGION, "".join(words), "@REGION"))):
            tags.setdefault(row["ServiceName"], set()).update(_tags(row))
        listed = ({"Name": name, "Tags": Strings(sorted(tags[name]))} for name in sorted(tags))
        return [Struct("*dependency.NomadServicesSnippet", fields) for fields in listed]

    def _variable_rows(self, text: str, needs_a_row: bool) -> Sequence[DataRow]:
        if not text:
            return ()
        parts = _parts(_VARIABLE, trim_space(text).strip("/"), "PATH[@NAMESPACE[.REGION]]")
        return self._ask(DataQuery("variable", **parts), needs_a_row)

    def _variable(self, text: str) -> TypedMap | None:
        rows = self._variable_rows(text, needs_a_row=True)
        return _items(rows[0], "*dependency.NomadVarItems") if rows else None

    def _variables(self, prefixes: tuple[str, ...], needs_a_row: bool) -> list[Struct]:
        if len(prefixes) > 1:
            raise ValueError("it takes at most 1 argument")
        parts = _parts(_VARIABLES, "".join(prefixes), "PREFIX[@NAMESPACE[.REGION]]")
        parts["name"] = parts["name"] if parts["name"].strip("/") else ""
        rows = self._ask(DataQuery("variables", **parts), needs_a_row)
        return [_metadata(row) for row in sorted(rows, key=lambda r: (r["Namespace"], r["Path"]))]


def _parts(pattern: str, text: str, form: str) -> dict[str, str]:
    if not (match := re.fullmatch(pattern, text, re.ASCII)):
        raise ValueError(f'"{text[:80]}" is not of the form {form}')
    return match.groupdict("")


def _tags(row: DataRow) -> Sequence[str]:
    return row["Tags"] or ()


def _rank(row: DataRow, key: str) -> bytes:
    """The same hash as the servers', so that a task chooses alike on any node."""
    names = (row[name] for name in ("AllocID", "ID", "Namespace", "Address", "ServiceName"))
    text = "".join([*names, *_tags(row), key])
    return hashlib.md5(row["Port"].to_bytes(8) + to_bytes(text)).digest()


def _instance(row: DataRow) -> Struct:
    fields = {"ID": row["ID"], "Name": row["ServiceName"], "Node": row["NodeID"]}
    fields |= {name: row[name] for name in ("Address", "Port", "Datacenter")}
    fields |= {
        "Tags": Strings(sorted(_tags(row))),
        "JobID": row["JobID"],
        "AllocID": row["AllocID"],
    }
    return Struct("*dependency.NomadService", fields)


def _moment(nanoseconds: int) -> Struct:
    time = TimeValue(nanoseconds)
    methods = {"String": time.methods["String"], "Time": (lambda: time,)}
    return Struct("dependency.nanoTime", {}, methods, time.text, nanoseconds)


def _metadata(row: DataRow) -> Struct:
    fields = {name: row[name] for name in ("Namespace", "Path")}
    fields |= {name: Uint64(row[name]) for name in ("CreateIndex", "ModifyIndex")}
    fields |= {name: _moment(row[name]) for name in ("CreateTime", "ModifyTime")}
    return Struct(
        "*dependency.NomadVarMeta", fields, {"String": (lambda: row["Path"],)}, row["Path"]
    )


def _items(row: DataRow, type_name: str) -> TypedMap:
    values = {key: row["Items"][key] for key in sorted_keys(row["Items"])}

    def parent() -> Struct:
        fields = _metadata(row).fields | {"Items": _items(row, "dependency.NomadVarItems")}
        return Struct("*dependency.NomadVariable", fields, {"Metadata": upward["Metadata"]})

    def item(key: str, value: str) -> Struct:
        methods = upward | {"String": (lambda: value,)}
        return Struct(
            "dependency.NomadVarItem", {"Key": key, "Value": value}, methods, value, value
        )

    def tuples() -> list[Struct]:
        return [Struct("struct { K string; V string }", {"K": k, "V": values[k]}) for k in values]

    upward: dict[str, Callee] = {"Metadata": (lambda: _metadata(row),), "Parent": (parent,)}
    items = TypedMap({key: item(key, values[key]) for key in values}, type_name, item("", ""))
    items.methods = upward | {
        "ItemsMap": (values.copy,),
        "Keys": (lambda: Strings(values),),
        "Tuples": (tuples,),
        "Values": (lambda: Strings(values.values()),),
    }
    return items
