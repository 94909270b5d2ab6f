"""HCL's blocks, attributes and expressions, read from the tokens of `scan`."""

from typing import NamedTuple

from ..source import Position, Source, SourceError
from . import nodes
from .nodes import Expression
from .values import to_number

NEWLINE, END = "\n", ""

_CONSTANTS = {"true": True, "false": False, "null": None}
_LOOSEST_FIRST = ("||", "&&", "== !=", "< > <= >=", "+ -", "* / %")
_PRECEDENCE = {sign: rank for rank, signs in enumerate(_LOOSEST_FIRST) for sign in signs.split()}


class Token(NamedTuple):
    kind: str  # name, number, string, NEWLINE, END, or the sign itself
    text: str
    offset: int
    string: Expression | None = None


class Parser:
    def __init__(self, source: Source, tokens: list[Token]) -> None:
        """The last token is END."""
        self._source, self._tokens, self._next = source, tokens, 0

    def file(self) -> nodes.Block:
        return self._body(Position(self._source, 0), "", (), END)

    def only_expression(self) -> Expression:
        expression = self._expression()
        self._expect(END)
        return expression

    def _body(self, at: Position, name: str, labels: tuple[str, ...], end: str) -> nodes.Block:
        attributes: dict[str, nodes.Attribute] = {}
        blocks = []
        while not self._take_past_newlines(end):
            place, word = self._place(), self._expect("name").text
            if not self._take("="):
                blocks.append(self._body(place, word, self._labels(), "}"))
            elif word in attributes:
                raise SourceError(place, f'"{word}" is already set at {attributes[word].at}')
            else:
                attributes[word] = nodes.Attribute(place, word, self._expression())
        return nodes.Block(at, name, labels, attributes, tuple(blocks))

    def _labels(self) -> tuple[str, ...]:
        labels = []
        while label := self._take("name", "string"):
            if label.string is None:
                labels.append(label.text)
            elif isinstance(label.string, nodes.Literal):
                labels.append(str(label.string.value))
            else:
                raise SourceError(label.string.at, "a block's label cannot hold ${...}")
        self._expect_past_newlines("{")
        return tuple(labels)

    def _expression(self) -> Expression:
        at, condition = self._place(), self._operations(0)
        if not self._continues("?"):
            return condition
        self._skip_newlines()
        then = self._expression()
        self._expect_past_newlines(":")
        self._skip_newlines()
        return nodes.Conditional(at, condition, then, self._expression())

    def _operations(self, least: int) -> Expression:
        """Those whose precedence is at least this."""
        at, left = self._place(), self._operand()
        signs = [sign for sign, rank in _PRECEDENCE.items() if rank >= least]
        while sign := self._continues(*signs):
            self._skip_newlines()
            right = self._operations(_PRECEDENCE[sign.kind] + 1)
            left = nodes.Operation(at, sign.kind, (left, right))
        return left

    def _operand(self) -> Expression:
        at = self._place()
        if sign := self._take("-", "!"):
            return nodes.Operation(at, sign.kind, (self._operand(),))
        value = self._term()
        while True:
            if self._take(".*", "[*]"):
                value = nodes.Splat(at, value, tuple(key for key, _ in iter(self._step, None)))
            elif step := self._step():
                value = nodes.Index(at, value, *step)
            else:
                return value

    def _step(self) -> tuple[Expression, bool] | None:
        """The key in `[key]` or `.key`, and whether it is dotted."""
        at = self._place()
        if self._take("."):
            return nodes.Literal(at, self._expect("name", "number").text), True
        return (self._enclosed("]"), False) if self._take("[") else None

    def _term(self) -> Expression:
        at, token = self._place(), self._expect("string", "number", "name", "(", "[", "{")
        match token.kind:
            case "number":
                try:
                    return nodes.Literal(at, to_number(token.text))
                except ValueError as error:
                    raise SourceError(at, str(error)) from None
            case "name":
                return self._named(at, token.text)
            case "(":
                return self._enclosed(")")
            case "[":
                return self._for(at, "]") or nodes.ListLiteral(at, self._items("]")[0])
            case "{":
                return self._for(at, "}") or self._object(at)
        assert token.string
        return token.string

    def _enclosed(self, end: str) -> Expression:
        expression = self._expression()
        self._expect(end)
        return expression

    def _named(self, at: Position, name: str) -> Expression:
        if name in _CONSTANTS:
            return nodes.Literal(at, _CONSTANTS[name])
        while self._take("::"):
            name += f"::{self._expect('name').text}"
        if "::" not in name and self._peek().kind != "(":
            return nodes.Name(at, name)
        self._expect("(")
        return nodes.FunctionCall(at, name, *self._items(")"))

    def _items(self, end: str) -> tuple[tuple[Expression, ...], bool]:
        """Of a list or a call, and whether the last is spread with `...`."""
        items = []
        while not self._take(end):
            items.append(self._expression())
            if end == ")" and self._take("..."):
                self._expect(end)
                return tuple(items), True
            if self._peek().kind != end:
                self._expect(",", hint="is a comma missing?")
        return tuple(items), False

    def _object(self, at: Position) -> Expression:
        pairs = []
        while not self._take_past_newlines("}"):
            key = self._key()
            self._expect("=", ":")
            pairs.append((key, self._expression()))
            self._take_past_newlines(",")
        return nodes.Object(at, tuple(pairs))

    def _key(self) -> Expression:
        """A bare word is the key itself; in brackets it is a variable."""
        is_bare = self._peek().kind == "name"
        if is_bare and self._peek(1).kind in ("=", ":"):
            return nodes.Literal(self._place(), self._expect("name").text)
        key = self._expression()
        return nodes.DottedKey(key.at, key) if is_bare and isinstance(key, nodes.Index) else key

    def _for(self, at: Position, end: str) -> Expression | None:
        if self._peek().text != "for" or (end == "}" and self._peek(1).kind != "name"):
            return None  # Nomad refuses a key of that name, but our first release took it.
        self._next += 1
        names = [self._expect("name").text]
        if self._take(","):
            names.append(self._expect("name").text)
        if not self._take_word("in"):
            raise self._unexpected()
        collection = self._enclosed(":")
        key = self._enclosed("=>") if end == "}" else None
        value = self._expression()
        grouped = bool(key and self._take("..."))
        condition = self._expression() if self._take_word("if") else None
        self._expect(end)
        return nodes.For(at, tuple(names), collection, value, key, condition, grouped)

    def _peek(self, ahead: int = 0) -> Token:
        return self._tokens[self._next + ahead]

    def _place(self) -> Position:
        return Position(self._source, self._peek().offset)

    def _take(self, *kinds: str) -> Token | None:
        token = self._peek()
        if token.kind not in kinds:
            return None
        self._next += 1
        return token

    def _take_word(self, word: str) -> Token | None:
        return self._take("name") if self._peek().text == word else None

    def _continues(self, *signs: str) -> Token | None:
        """An operator may begin the next line, unless it could begin something new there."""
        if self._peek().kind == NEWLINE and self._peek(1).kind in set(signs) - {"-"}:
            self._skip_newlines()
        return self._take(*signs)

    def _skip_newlines(self) -> None:
        self._take(NEWLINE)  # The scanner gives one for any number.

    def _take_past_newlines(self, kind: str) -> Token | None:
        self._skip_newlines()
        return self._take(kind)

    def _expect_past_newlines(self, kind: str) -> None:
        self._skip_newlines()
        self._expect(kind)

    def _expect(self, *kinds: str, hint: str = "") -> Token:
        if token := self._take(*kinds):
            return token
        raise self._unexpected(hint)

    def _unexpected(self, hint: str = "") -> SourceError:
        at, text = self._place(), self._source.text
        rest = text[at.offset :].partition("\n")[0].strip()
        line = text[text.rfind("\n", 0, at.offset) + 1 :].partition("\n")[0].strip()
        if not rest:
            return SourceError(at, f"this line ends too soon: {line[:60]}")
        if rest.startswith("'"):
            hint = "strings take double quotes"
        elif rest.startswith(","):
            hint = "attributes are separated by new lines, not commas"
        elif line.startswith('"') and rest == line and not hint:
            hint = 'a quoted name needs the form `meta = { "a.b" = ... }`'
        return SourceError(at, f"unexpected {rest[:40]}" + (hint and f"; {hint}"))
