"""What an HCL file says, before anything is evaluated."""

from dataclasses import dataclass
from typing import Any

from ..source import Position


@dataclass(frozen=True, slots=True)
class Expression:
    at: Position


@dataclass(frozen=True, slots=True)
class Literal(Expression):
    value: Any


class Faulty(Expression):
    """Stands where no expression could be read. The fault has been reported."""


@dataclass(frozen=True, slots=True)
class Name(Expression):
    name: str


@dataclass(frozen=True, slots=True)
class Index(Expression):
    collection: Expression
    key: Expression
    dotted: bool  # written `a.b`, not `a["b"]`


@dataclass(frozen=True, slots=True)
class Splat(Expression):
    collection: Expression
    keys: tuple[Expression, ...]


@dataclass(frozen=True, slots=True)
class Operation(Expression):
    sign: str
    operands: tuple[Expression, ...]


@dataclass(frozen=True, slots=True)
class Conditional(Expression):
    condition: Expression
    then: Expression
    otherwise: Expression


@dataclass(frozen=True, slots=True)
class FunctionCall(Expression):
    name: str
    arguments: tuple[Expression, ...]
    spread_last: bool


@dataclass(frozen=True, slots=True)
class ListLiteral(Expression):
    items: tuple[Expression, ...]


@dataclass(frozen=True, slots=True)
class Object(Expression):
    pairs: tuple[tuple[Expression, Expression], ...]


@dataclass(frozen=True, slots=True)
class For(Expression):
    names: tuple[str, ...]  # the value's, or the key's and the value's
    collection: Expression
    value: Expression
    key: Expression | None = None  # set when it builds an object
    condition: Expression | None = None
    grouped: bool = False


@dataclass(frozen=True, slots=True)
class Join(Expression):
    """A string made of the items of a list: a template's parts, or the rounds of its `for`."""

    items: Expression


@dataclass(frozen=True, slots=True)
class Attribute:
    at: Position
    name: str
    value: Expression


@dataclass(frozen=True, slots=True)
class Block:
    at: Position
    name: str
    labels: tuple[str, ...]
    attributes: dict[str, Attribute]
    blocks: tuple["Block", ...]

    def others(
        self, attributes: tuple[str, ...] = (), blocks: tuple[str, ...] = ()
    ) -> list["Attribute | Block"]:
        """All that it holds besides the attributes and blocks of these names."""
        return [
            *(item for item in self.attributes.values() if item.name not in attributes),
            *(item for item in self.blocks if item.name not in blocks),
        ]
