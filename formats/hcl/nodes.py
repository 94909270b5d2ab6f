"""What an HCL file says, before anything is evaluated."""

from typing import Any, NamedTuple

from ..source import Position


class Literal(NamedTuple):
    at: Position
    value: Any


class Faulty(NamedTuple):
    """Stands where no expression could be read. The fault has been reported."""

    at: Position


class Name(NamedTuple):
    at: Position
    name: str


class Index(NamedTuple):
    at: Position
    collection: "Expression"
    key: "Expression"
    dotted: bool  # written `a.b`, not `a["b"]`


class Splat(NamedTuple):
    at: Position
    collection: "Expression"
    keys: "tuple[Expression, ...]"


class Operation(NamedTuple):
    at: Position
    sign: str
    operands: "tuple[Expression, ...]"


class Conditional(NamedTuple):
    at: Position
    condition: "Expression"
    then: "Expression"
    otherwise: "Expression"


class FunctionCall(NamedTuple):
    at: Position
    name: str
    arguments: "tuple[Expression, ...]"
    spread_last: bool


class ListLiteral(NamedTuple):
    at: Position
    items: "tuple[Expression, ...]"


class Object(NamedTuple):
    at: Position
    pairs: "tuple[tuple[Expression, Expression], ...]"


class DottedKey(NamedTuple):
    """An object's key such as `a.b`, in neither quotes nor brackets."""

    at: Position
    reference: Index


class For(NamedTuple):
    at: Position
    names: tuple[str, ...]  # the value's, or the key's and the value's
    collection: "Expression"
    value: "Expression"
    key: "Expression | None" = None  # set when it builds an object
    condition: "Expression | None" = None
    grouped: bool = False


class Join(NamedTuple):
    """A string made of the items of a list: a template's parts, or the rounds of its `for`."""

    at: Position
    items: "Expression"


Expression = (
    Literal
    | Faulty
    | Name
    | Index
    | Splat
    | Operation
    | Conditional
    | FunctionCall
    | ListLiteral
    | Object
    | DottedKey
    | For
    | Join
)


class Attribute(NamedTuple):
    at: Position
    name: str
    value: Expression


class Block(NamedTuple):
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
