"""`variable`, `variables` and `locals`, and the values given for variables from outside."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Any

from ..errors import InputError
from ..source import Position, Source, SourceError, suggestion
from . import nodes, texts
from .attempt import Attempt, Report
from .evaluate import FAULTY, Scope
from .scan import read_body, read_expression
from .values import List, Map, to_bool, to_list, to_number, to_object, to_set, to_text, unified

Conversion = Callable[[Any], Any]

ENVIRONMENT_PREFIX = "NOMAD_VAR_"

_SETTINGS = ("type", "default", "description", "sensitive")
_SIMPLE_TYPES: dict[str, Conversion] = {"string": to_text, "number": to_number, "bool": to_bool}


@dataclass(frozen=True, slots=True)
class Given:
    """Values from outside the job file, in rising precedence."""

    environ: Mapping[str, str]
    files: Sequence[Source]
    options: Mapping[str, str]


@dataclass(slots=True)
class _Variable:
    at: Position
    name: str
    convert: Conversion | None = None
    rules: tuple[nodes.Block, ...] = ()
    value: Any = None
    is_set: bool = False

    def assign(self, value: Any, origin: object) -> None:
        try:
            self.value = self.convert(value) if self.convert and value is not None else value
        except ValueError as error:
            raise InputError(f'{origin}: variable "{self.name}": {error}') from None
        self.is_set = True

    def lose_value(self) -> None:
        self.value, self.is_set = FAULTY, True

    @contextmanager
    def attempt(self, attempt: Attempt) -> Iterator[None]:
        with attempt:
            yield
        if attempt.failed:
            self.lose_value()

    def assign_text(self, text: str, origin: str, scope: Scope) -> None:
        """Text is taken as it is for a simple type, and as an expression for any other."""
        if self.convert is None or self.convert in _SIMPLE_TYPES.values():
            self.assign(text, origin)
        else:
            self.assign(scope.evaluate(read_expression(Source(origin, text))), origin)


def scope_of(file: nodes.Block, given: Given, bare: Scope, report: Report) -> Scope:
    """The scope in which the job is evaluated: with `var` and `local`."""
    variables: dict[str, _Variable] = {}
    for variable in _declared(file, bare, report):
        if (first := variables.setdefault(variable.name, variable)) is not variable:
            message = f'"{first.name}" is already declared at {first.at}'
            report(SourceError(variable.at, message), variable.at)
            first.lose_value()
    _assign_given(variables, given, bare, partial(Attempt, report, file.at))
    for name, variable in variables.items():
        if not variable.is_set:
            how = f"-var {name}=VALUE, -var-file or {ENVIRONMENT_PREFIX}{name}"
            message = f'variable "{name}" has no value; set it with {how}'
            report(SourceError(variable.at, message), variable.at)
            variable.lose_value()
    values = {name: each.value for name, each in variables.items()}
    scope = bare.with_names({"var": values})
    invalid = [name for name, each in variables.items() if not _is_valid(each, scope, report)]
    values.update(dict.fromkeys(invalid, FAULTY))
    return _Locals(file, scope, report).evaluated()


def _declared(file: nodes.Block, scope: Scope, report: Report) -> Iterator[_Variable]:
    for block in file.blocks:
        if block.name == "variable":
            if len(block.labels) != 1:
                form = 'a variable needs one name, as in variable "port" {'
                report(SourceError(block.at, form), block.at)
            yield from (_from_block(name, block, scope, report) for name in block.labels[:1])
        elif block.name == "variables":
            for attribute in _only_attributes(block, report).values():
                variable = _Variable(attribute.at, attribute.name)
                with variable.attempt(Attempt(report, attribute.at)):
                    _assign_default(variable, attribute, scope)
                yield variable


def _from_block(name: str, block: nodes.Block, scope: Scope, report: Report) -> _Variable:
    rules = tuple(inner for inner in block.blocks if inner.name == "validation")
    variable = _Variable(block.at, name, rules=rules)
    if "type" in block.attributes:
        with variable.attempt(Attempt(report, block.at)):
            variable.convert = _type(block.attributes["type"].value)
    if "default" in block.attributes:
        with variable.attempt(Attempt(report, block.at)):
            _assign_default(variable, block.attributes["default"], scope)
    for item in block.others(_SETTINGS, ("validation",)):
        hint = suggestion(item.name, (*_SETTINGS, "validation"))
        report(SourceError(item.at, f'unknown "{item.name}" in variable{hint}'), item.at)
        variable.lose_value()
    return variable


def _assign_default(variable: _Variable, default: nodes.Attribute, scope: Scope) -> None:
    value = scope.evaluate(default.value)
    if variable.convert is None:
        by_kind: dict[type, Conversion] = {str: to_text, bool: to_bool, list: to_list}
        by_kind |= {dict: to_object, int: to_number, Decimal: to_number}
        by_kind |= {List: to_list, Map: to_object}
        variable.convert = by_kind.get(type(value))
    variable.assign(value, default.at)


def _type(node: nodes.Expression) -> Conversion:
    match node:
        case nodes.Name(name="any"):
            return lambda value: value
        case nodes.Name(name=name) if name in _SIMPLE_TYPES:
            return _SIMPLE_TYPES[name]
        case nodes.FunctionCall(name="list" | "set" | "map" as name, arguments=(inner,)):
            return _collection_of(name, _or_null(_type(inner)))
        case nodes.FunctionCall(name="tuple", arguments=(nodes.ListLiteral(items=items),)):
            return _tuple_of([_or_null(_type(item)) for item in items])
        case nodes.FunctionCall(name="object", arguments=(nodes.Object(pairs=pairs),)):
            named = ((key, item) for key, item in pairs if isinstance(key, nodes.Literal))
            return _object_of({key.value: _or_null(_type(item)) for key, item in named})
    raise SourceError(node.at, "expected a type without quotes, such as string or list(number)")


def _or_null(convert: Conversion) -> Conversion:
    return lambda value: None if value is None else convert(value)


def _collection_of(kind: str, convert: Conversion) -> Conversion:
    if kind == "map":
        return lambda value: _to_map({key: convert(item) for key, item in to_object(value).items()})
    collect = to_set if kind == "set" else unified
    return lambda value: collect([convert(item) for item in to_list(value)])


def _to_map(pairs: dict[str, Any]) -> Map:
    return Map(zip(pairs, unified(list(pairs.values())), strict=True))


def _tuple_of(conversions: list[Conversion]) -> Conversion:
    def convert(value: Any) -> list[Any]:
        if len(to_list(value)) != len(conversions):
            raise ValueError(f"expected a list of {len(conversions)}, not of {len(value)}")
        return [to(item) for to, item in zip(conversions, value, strict=True)]

    return convert


def _object_of(conversions: dict[str, Conversion]) -> Conversion:
    def convert(value: Any) -> dict[str, Any]:
        if missing := conversions.keys() - to_object(value).keys():
            raise ValueError(f'the object has no "{min(missing)}"')
        return {key: to(value[key]) for key, to in conversions.items()}

    return convert


def _assign_given(
    variables: dict[str, _Variable], given: Given, scope: Scope, attempt: Callable[[], Attempt]
) -> None:
    def declared(name: str, origin: object) -> Iterator[_Variable]:
        if name in variables:
            yield variables[name]
            return
        with attempt():
            hint = suggestion(name, variables)
            raise InputError(f'{origin}: the job file declares no variable "{name}"{hint}')

    for name, variable in variables.items():
        if (key := ENVIRONMENT_PREFIX + name) in given.environ:
            with variable.attempt(attempt()):
                variable.assign_text(given.environ[key], key, scope)
    for source in given.files:
        with attempt() as reading:
            for name, value, origin in _in_file(source, reading.report):
                for variable in declared(name, origin):
                    with variable.attempt(attempt()):
                        is_written = isinstance(value, nodes.Expression)
                        variable.assign(scope.evaluate(value) if is_written else value, origin)
        if reading.failed:  # The file might have set any of them.
            for variable in variables.values():
                variable.lose_value()
    for name, text in given.options.items():
        for variable in declared(name, "-var"):
            with variable.attempt(attempt()):
                variable.assign_text(text, "-var", scope)


def _in_file(source: Source, report: Report) -> list[tuple[str, Any, object]]:
    """Each name, its expression or its value, and where it stands."""
    if not source.text.lstrip().startswith("{"):
        attributes = _only_attributes(read_body(source), report).values()
        return [(each.name, each.value, each.at) for each in attributes]
    try:
        return [(name, value, source.name) for name, value in texts.from_json(source.text).items()]
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source.name}: not valid JSON: {error}") from None


def _is_valid(variable: _Variable, scope: Scope, report: Report) -> bool:
    is_valid = True
    for rule in variable.rules:
        with Attempt(report, rule.at) as attempt:
            if rule.attributes.keys() != {"condition", "error_message"}:
                raise SourceError(rule.at, "a validation takes a condition and an error_message")
            if scope.evaluate(rule.attributes["condition"].value) is not True:
                message = scope.evaluate(rule.attributes["error_message"].value)
                raise SourceError(rule.at, f'variable "{variable.name}": {message}')
        is_valid = is_valid and not attempt.failed
    return is_valid


def _only_attributes(block: nodes.Block, report: Report) -> dict[str, nodes.Attribute]:
    """A block in the place of an attribute is reported, and its name has a faulty value."""
    attributes = dict(block.attributes)
    for inner in block.blocks:
        message = f'expected NAME = VALUE here, not a "{inner.name}" block'
        report(SourceError(inner.at, message), inner.at)
        attributes[inner.name] = nodes.Attribute(inner.at, inner.name, nodes.Faulty(inner.at))
    return attributes


class _Locals(Mapping[str, Any]):
    """Each is evaluated when first asked for, so they may stand in any order."""

    def __init__(self, file: nodes.Block, scope: Scope, report: Report) -> None:
        self._outer, self._report = scope, report
        self._values: dict[str, Any] = {}
        self._under_way: set[str] = set()
        self._attributes: dict[str, nodes.Attribute] = {}
        for block in (block for block in file.blocks if block.name == "locals"):
            for name, attribute in _only_attributes(block, report).items():
                if (first := self._attributes.setdefault(name, attribute)) is not attribute:
                    message = f'"{name}" is already set at {first.at}'
                    report(SourceError(attribute.at, message), attribute.at)

    def evaluated(self) -> Scope:
        for name, attribute in self._attributes.items():
            with Attempt(self._report, attribute.at) as attempt:
                self._values[name] = self[name]
            if attempt.failed:
                self._values[name] = FAULTY
        return self._outer.with_names({"local": dict(self)})

    def __getitem__(self, name: str) -> Any:
        if name not in self._values:
            attribute = self._attributes[name]
            if name in self._under_way:
                raise SourceError(attribute.at, f"local.{name} depends on itself")
            self._under_way.add(name)
            try:
                scope = self._outer.with_names({"local": self})
                self._values[name] = scope.evaluate(attribute.value)
            finally:
                self._under_way.remove(name)
        return self._values[name]

    def __contains__(self, name: object) -> bool:
        return name in self._attributes

    def __iter__(self) -> Iterator[str]:
        return iter(self._attributes)

    def __len__(self) -> int:
        return len(self._attributes)
