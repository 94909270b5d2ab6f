"""Turn python-hcl2's tree into nodes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lark import Token, Tree, UnexpectedInput, UnexpectedToken

from ..source import Position, Source, SourceError
from . import nodes
from .grammar import parser
from .nodes import Expression
from .values import to_number

Branch = Tree[Token]

_AS_ATTRIBUTE = "x=("


@dataclass(frozen=True, slots=True)
class Outline:
    """Code with its comments and strings blanked out, so that offsets still match the source."""

    source: Source
    start: int
    text: str
    strings: dict[int, Expression]  # by the offset at which each starts


def parse_body(outline: Outline) -> nodes.Block:
    builder = _Builder(outline, outline.start)
    body = _branches(builder.parse(outline.text + "\n"))[0]
    return builder.block(Position(outline.source, 0), "", (), body)


def parse_expression(outline: Outline) -> Expression:
    builder = _Builder(outline, outline.start - len(_AS_ATTRIBUTE))
    body = _branches(builder.parse(f"{_AS_ATTRIBUTE}{outline.text})\n"))[0]
    return builder.expression(_branches(_branches(body)[0])[1])


def _branches(tree: Branch) -> list[Branch]:
    trees = (child for child in tree.children if isinstance(child, Tree))
    return [child for child in trees if child.data != "new_line_or_comment"]


def _has_token(tree: Branch, text: str) -> bool:
    return any(isinstance(child, Token) and child == text for child in tree.children)


def _word(tree: Branch) -> str:
    return str(tree.children[0])


@dataclass(frozen=True, slots=True)
class _Builder:
    outline: Outline
    shift: int  # from an offset in the parsed text to one in the source

    def parse(self, text: str) -> Branch:
        try:
            return parser().parse(text)
        except UnexpectedInput as error:
            at = Position(self.outline.source, (error.pos_in_stream or 0) + self.shift)
            raise SourceError(at, _complaint(error, at)) from None

    def place(self, tree: Branch) -> Position:
        return Position(self.outline.source, tree.meta.start_pos + self.shift)

    def block(self, at: Position, name: str, labels: tuple[str, ...], body: Branch) -> nodes.Block:
        attributes: dict[str, nodes.Attribute] = {}
        blocks = []
        for item in _branches(body):
            (head, *middle, last), place = _branches(item), self.place(item)
            word = _word(head)
            if item.data == "block":
                blocks.append(self.block(place, word, tuple(map(self.label, middle)), last))
            elif word in attributes:
                raise SourceError(place, f'"{word}" is already set at {attributes[word].at}')
            else:
                attributes[word] = nodes.Attribute(place, word, self.expression(last))
        return nodes.Block(at, name, labels, attributes, tuple(blocks))

    def label(self, tree: Branch) -> str:
        if tree.data != "string":
            return _word(tree)
        string = self.expression(tree)
        if not isinstance(string, nodes.Literal):
            raise SourceError(string.at, "a block's label cannot hold ${...}")
        return str(string.value)

    def expression(self, tree: Branch) -> Expression:
        build: Callable[[Position, Branch], Expression] = getattr(self, f"_{tree.data}")
        return build(self.place(tree), tree)

    def all(self, tree: Branch) -> tuple[Expression, ...]:
        return tuple(map(self.expression, _branches(tree)))

    # One method for each rule of the grammar, under the rule's name.

    def _expr_term(self, at: Position, tree: Branch) -> Expression:
        return self.expression(_branches(tree)[0])

    def _string(self, at: Position, tree: Branch) -> Expression:
        return self.outline.strings[at.offset]

    def _int_lit(self, at: Position, tree: Branch) -> Expression:
        try:
            return nodes.Literal(at, to_number(_word(tree)))
        except ValueError as error:
            raise SourceError(at, str(error)) from None

    _float_lit = _int_lit

    def _literal_value(self, at: Position, tree: Branch) -> Expression:
        return nodes.Literal(at, {"true": True, "false": False, "null": None}[_word(tree)])

    def _identifier(self, at: Position, tree: Branch) -> Expression:
        return nodes.Name(at, _word(tree))

    def _tuple(self, at: Position, tree: Branch) -> Expression:
        return nodes.ListLiteral(at, self.all(tree))

    def _object(self, at: Position, tree: Branch) -> Expression:
        pairs = (_branches(element) for element in _branches(tree))
        return nodes.Object(at, tuple((self.key(k), self.expression(v)) for k, v in pairs))

    def key(self, tree: Branch) -> Expression:
        """A bare word is the key itself; in brackets it is a variable."""
        term = _branches(tree)[0]
        inner = term.children[0] if term.data == "expr_term" else term
        if isinstance(inner, Tree) and inner.data in ("identifier", "keyword", "literal_value"):
            return nodes.Literal(self.place(tree), _word(inner))
        return self.expression(term)

    def _conditional(self, at: Position, tree: Branch) -> Expression:
        return nodes.Conditional(at, *self.all(tree))

    def _unary_op(self, at: Position, tree: Branch) -> Expression:
        return nodes.Operation(at, _word(tree).strip(), self.all(tree))

    def _binary_op(self, at: Position, tree: Branch) -> Expression:
        left, term = _branches(tree)
        operator, right = _branches(term)
        sign = _word(operator).strip()
        if self.outline.source.text[self.place(operator).offset] == "-":
            sign = "-"  # the outline spells it `+`, lest `5-1` be read as two numbers
        return nodes.Operation(at, sign, (self.expression(left), self.expression(right)))

    def _function_call(self, at: Position, tree: Branch) -> Expression:
        parts = _branches(tree)
        name = "::".join(_word(part) for part in parts if part.data == "identifier")
        if parts[-1].data != "arguments":
            return nodes.FunctionCall(at, name, (), spread_last=False)
        return nodes.FunctionCall(at, name, self.all(parts[-1]), _has_token(parts[-1], "..."))

    def _index_expr_term(self, at: Position, tree: Branch) -> Expression:
        collection, step = _branches(tree)
        dotted = step.data != "braces_index"
        return nodes.Index(at, self.expression(collection), self.step(step), dotted)

    _get_attr_expr_term = _index_expr_term

    def _full_splat_expr_term(self, at: Position, tree: Branch) -> Expression:
        collection, splat = _branches(tree)
        return nodes.Splat(at, self.expression(collection), tuple(map(self.step, _branches(splat))))

    _attr_splat_expr_term = _full_splat_expr_term

    def step(self, tree: Branch) -> Expression:
        if tree.data == "braces_index":
            return self.expression(_branches(tree)[0])
        key = _word(_branches(tree)[0]) if tree.data == "get_attr" else str(tree.children[1])
        return nodes.Literal(self.place(tree), key)

    def _for_tuple_expr(self, at: Position, tree: Branch) -> Expression:
        intro, *results = _branches(tree)
        *names, collection = _branches(intro)
        condition = self.all(results.pop())[0] if results[-1].data == "for_cond" else None
        *key, value = map(self.expression, results)
        return nodes.For(
            at,
            tuple(map(_word, names)),
            self.expression(collection),
            value,
            key[0] if key else None,
            condition,
            _has_token(tree, "..."),
        )

    _for_object_expr = _for_tuple_expr


def _complaint(error: Any, at: Position) -> str:
    text = at.source.text
    rest = text[at.offset :].partition("\n")[0].strip()
    line = text[text.rfind("\n", 0, at.offset) + 1 :].partition("\n")[0].strip()
    expected = error.accepts or () if isinstance(error, UnexpectedToken) else ()
    if not rest:
        return f"this line ends too soon: {line[:60]}"
    hint = ""
    if line.startswith('"') and rest == line and "COMMA" not in expected:
        hint = '; a quoted name needs the form `meta = { "a.b" = ... }`'
    elif rest.startswith("'"):
        hint = "; strings take double quotes"
    elif rest.startswith(","):
        hint = "; attributes are separated by new lines, not commas"
    elif {"COMMA", "RSQB"} <= set(expected):
        hint = "; is a comma missing?"
    return f"unexpected {rest[:40]}{hint}"
