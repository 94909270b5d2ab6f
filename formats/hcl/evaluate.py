"""The values of expressions, within a budget of work."""

import operator
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from ..errors import InputError
from ..source import Position, SourceError, suggestion
from . import nodes
from .arithmetic import calculate, negated
from .functions import NOT_SUPPORTED, Function
from .nodes import Expression
from .values import (
    List,
    Set,
    composed,
    describe,
    entries,
    identity,
    to_bool,
    to_list,
    to_number,
    to_text,
    to_whole,
    unified,
)

MAX_WORK = 64_000_000  # in characters made; each step and each value costs STEP more
STEP = 32
FRACTION = 32 * STEP  # what it costs to make a number that is not whole

FAULTY = object()  # in place of the value of a variable or a local that has a fault

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Uncatchable(SourceError):
    """A limit of ours, which `try` must not mistake for a failure that Nomad would have too."""


class AlreadyReported(Exception):
    """The expression needs a variable or a local whose own fault has been reported."""


class OutOfWork(InputError):
    """Nothing more of the file can be evaluated."""


class Budget:
    def __init__(self) -> None:
        self.left = MAX_WORK

    def spend(self, at: Position, value: Any = None) -> None:
        """Pay for a value by its full size, however many of its parts are shared."""
        waiting = [value]
        while waiting:
            item = waiting.pop()
            self.left -= STEP + (len(item) if isinstance(item, str) else 0)
            self.left -= FRACTION if isinstance(item, Decimal) else 0
            if self.left < 0:
                message = "the file's expressions take more work than the limit allows"
                raise OutOfWork(f"{at}: {message}")
            if isinstance(item, list):
                waiting += item
            elif isinstance(item, dict):
                waiting += (*item, *item.values())


@dataclass(frozen=True, slots=True)
class Scope:
    names: Mapping[str, Any]
    functions: Mapping[str, Function]
    budget: Budget

    def with_names(self, names: Mapping[str, Any]) -> "Scope":
        return replace(self, names={**self.names, **names})

    def evaluate(self, node: Expression) -> Any:
        """The value of a whole expression."""
        try:
            value = self._value(node)
        except RecursionError:
            raise Uncatchable(node.at, "this expression is too long or too deep") from None
        self.budget.spend(node.at, value)
        return value

    def _value(self, node: Expression) -> Any:
        try:
            value = self._compute(node)
        except ValueError as error:
            raise SourceError(node.at, str(error)) from None
        except ArithmeticError:
            raise SourceError(node.at, "division by zero, or a number out of range") from None
        makes_value = isinstance(
            node, nodes.FunctionCall | nodes.ListLiteral | nodes.Object | nodes.For
        )
        self.budget.spend(node.at, value if makes_value else None)
        return composed(value) if isinstance(value, str) else value

    def _compute(self, node: Expression) -> Any:
        if (reference := self._left_for_the_node(node)) is not None:
            return f"${{{reference}}}"
        match node:
            case nodes.Literal():
                return node.value
            case nodes.Name():
                return self._whole(node.name)
            case nodes.Index(collection=nodes.Name(name="var" | "local" as name)) if (
                name in self.names
            ):
                return _item(self.names[name], self._value(node.key), node.collection)
            case nodes.Index():
                return _item(self._value(node.collection), self._value(node.key), node.collection)
            case nodes.Splat():
                return self._splat(node)
            case nodes.Operation():
                return self._operation(node)
            case nodes.Conditional():
                return self._conditional(node)
            case nodes.FunctionCall():
                return self._attempt(node) if node.name in ("try", "can") else self._call(node)
            case nodes.ListLiteral():
                return [self._value(item) for item in node.items]
            case nodes.Object():
                return {to_text(self._value(key)): self._value(item) for key, item in node.pairs}
            case nodes.DottedKey():
                if written := self._left_for_the_node(node.reference):
                    raise ValueError(f"the key {written} must be in quotes")
                return self._value(node.reference)
            case nodes.For():
                return self._for(node)
            case nodes.Join():
                return "".join(map(to_text, self._value(node.items)))
            case nodes.Faulty():
                raise AlreadyReported
        raise TypeError(node)

    def _whole(self, name: str) -> Any:
        value = self.names[name]
        if name in ("var", "local") and isinstance(value, dict) and FAULTY in value.values():
            raise AlreadyReported
        return value

    def _left_for_the_node(self, node: Expression) -> str | None:
        """A name that the file does not define, such as `attr.cpu.arch`, is filled in later."""
        if isinstance(node, nodes.Name):
            return None if node.name in self.names else node.name
        if isinstance(node, nodes.Index) and isinstance(node.key, nodes.Literal):
            start, key = self._left_for_the_node(node.collection), node.key.value
            if start is not None:
                written = f'"{key}"' if isinstance(key, str) else key
                return f"{start}.{key}" if node.dotted else f"{start}[{written}]"
        return None

    def _conditional(self, node: nodes.Conditional) -> Any:
        branches = (node.then, node.otherwise)
        chosen, other = branches if to_bool(self._value(node.condition)) else branches[::-1]
        value = self._value(chosen)
        if isinstance(value, str | None):
            return value
        # Both results have one type, so the other counts too, unless it has no value.
        try:
            both = [value, self._value(other)]
        except (SourceError, AlreadyReported):
            both = [value, "" if isinstance(other, nodes.Join) else None]
        self.budget.spend(node.at, both)
        return unified(both)[0]

    def _splat(self, node: nodes.Splat) -> list[Any]:
        value = self._value(node.collection)
        items = value if isinstance(value, list) else [] if value is None else [value]
        for key in map(self._value, node.keys):
            items = [_item(item, key, node) for item in items]
        self.budget.spend(node.at, items)
        return List(items) if isinstance(value, List | Set) else items

    def _operation(self, node: nodes.Operation) -> Any:
        sign, values = node.sign, [self._value(operand) for operand in node.operands]
        if sign in ("==", "!="):
            self.budget.spend(node.at, values)
            return (identity(values[0]) == identity(values[1])) == (sign == "==")
        if sign in ("!", "&&", "||"):
            truths = [to_bool(value) for value in values]
            return {"!": not truths[0], "&&": all(truths), "||": any(truths)}[sign]
        numbers = [to_number(value) for value in values]
        if len(numbers) == 1:
            return negated(numbers[0])
        if sign in _ORDERS:
            return _ORDERS[sign](*numbers)
        result = calculate(sign, *numbers)
        self.budget.spend(node.at, result)
        return result

    def _call(self, node: nodes.FunctionCall) -> Any:
        if node.name in NOT_SUPPORTED:
            raise Uncatchable(node.at, f'the function "{node.name}" is not supported')
        if node.name not in self.functions:
            hint = suggestion(node.name, self.functions)
            raise Uncatchable(node.at, f'unknown function "{node.name}"{hint}')
        arguments = [self._value(argument) for argument in node.arguments]
        if node.spread_last:
            arguments += to_list(arguments.pop())
        self.budget.spend(node.at, arguments)
        try:
            return self.functions[node.name](arguments)
        except ValueError as error:
            raise ValueError(f"{node.name}: {error}") from None

    def _attempt(self, node: nodes.FunctionCall) -> Any:
        for argument in node.arguments:
            try:
                value = self._value(argument)
            except Uncatchable:
                raise
            except SourceError:
                continue
            return value if node.name == "try" else True
        if node.name == "try":
            raise ValueError("try: none of its arguments has a value")
        return False

    def _for(self, node: nodes.For) -> Any:
        if node.key is None:
            return [scope._value(node.value) for scope in self._rounds(node)]
        result: dict[str, Any] = {}
        for scope in self._rounds(node):
            key, value = to_text(scope._value(node.key)), scope._value(node.value)
            if node.grouped:
                result.setdefault(key, []).append(value)
            elif key in result:
                raise ValueError(f'the key "{key}" is made twice')
            else:
                result[key] = value
        return result

    def _rounds(self, node: nodes.For) -> Iterator["Scope"]:
        for entry in entries(self._value(node.collection)):
            scope = self.with_names(dict(zip(node.names, entry[-len(node.names) :], strict=True)))
            if node.condition is None or to_bool(scope._value(node.condition)):
                yield scope


def _item(collection: Any, key: Any, written: Expression) -> Any:
    if isinstance(collection, Mapping):
        name = to_text(key)
        if name not in collection:
            owner = written.name if isinstance(written, nodes.Name) else "the object"
            raise ValueError(f'{owner} has no "{name}"{suggestion(name, collection)}')
        if collection[name] is FAULTY:
            raise AlreadyReported
        return collection[name]
    if not isinstance(collection, list):
        raise ValueError(f"cannot take {describe(key)} from {describe(collection)}")
    index = to_whole(key)
    if not 0 <= index < len(collection):
        raise ValueError(f"index {index} is outside a list of {len(collection)}")
    return collection[index]
