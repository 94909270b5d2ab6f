"""Cut a template into tokens. The job chooses the delimiters, so no fixed lexer can do this."""

import re
from collections.abc import Callable, Iterator

from lark import Token

from . import literals
from .limits import MAX_TOKENS, TemplateFault

_SPACE = " \t\r\n"
_REAL = (
    r"(?:0[xX][0-9a-fA-F_]*(?:\.[0-9a-fA-F_]*)?(?:[pP][+-]?[0-9_]*)?"
    r"|(?=\.?[0-9])(?:0[oObB])?[0-9_]*(?:\.[0-9_]*)?(?:[eE][+-]?[0-9_]*)?)"
)
_TOKEN = re.compile(
    rf"(?P<SPACE>[{_SPACE}](?:[{_SPACE}]*(?=[{_SPACE}]))?)"  # The last may be a trim marker's.
    r'|(?P<STRING>"(?:[^"\\\n]|\\.)*+"|`[^`]*`)'
    r"|(?P<CHARACTER>'(?:[^'\\\n]|\\.)*+')"
    rf"|(?P<NUMBER>[+-]?{_REAL}(?:[+-]{_REAL})?i?)"
    r"|(?P<FIELD>\.\w+)|(?P<DOT>\.)|(?P<VARIABLE>\$\w*)|(?P<NAME>\w+)|(?P<ASSIGN>:?=)"
    r"|(?P<_PIPE>\|)|(?P<_COMMA>,)|(?P<_LEFT>\()|(?P<_RIGHT>\))"
)
_KEYWORDS = {
    word: word.upper()
    for word in ("if", "with", "range", "define", "block", "template", "break", "continue")
} | {"else": "_ELSE", "end": "_END", "nil": "NIL", "true": "BOOLEAN", "false": "BOOLEAN"}
_VALUES: dict[str, Callable[[str], object]] = {
    "STRING": literals.string,
    "CHARACTER": literals.character,
    "NUMBER": literals.number,
    "BOOLEAN": lambda word: word == "true",
    "NIL": lambda word: None,
}
_HAS_FIELDS = {"FIELD", "MEMBER", "VARIABLE", "NAME", "_RIGHT"}
_OPERANDS = {*_HAS_FIELDS, *_VALUES, "DOT"}
_SEPARATORS = {"SPACE", "ASSIGN", "_PIPE", "_COMMA"}


class TemplateScanner:
    """The `value` of a literal's token is what it stands for. Raises TemplateFault."""

    def __init__(self, text: str, left: str, right: str) -> None:
        self._text, self._right = text, right
        self._open = re.compile(rf"{re.escape(left)}(-[{_SPACE}])?")
        self._close = re.compile(rf"([{_SPACE}]-)?{re.escape(right)}(?(1)[{_SPACE}]*)")
        self._at, self._line, self._count = 0, 1, 0

    def __iter__(self) -> Iterator[Token]:
        while opening := self._open.search(self._text, self._at):
            before = self._text[self._at : opening.start()]
            yield self._token("TEXT", before.rstrip(_SPACE) if opening[1] else before)
            self._move_to(opening.end())
            if self._text.startswith("/*", self._at):
                self._skip_comment()
            else:
                yield from self._action()
        yield self._token("TEXT", self._text[self._at :])

    def _skip_comment(self) -> None:
        end = self._text.find("*/", self._at + 2)
        if end < 0 or not (closing := self._close.match(self._text, end + 2)):
            raise TemplateFault(self._line, f"the comment does not end with */{self._right}")
        self._move_to(closing.end())

    def _action(self) -> Iterator[Token]:
        previous, first_line = "SPACE", self._line
        while not (closing := self._close.match(self._text, self._at)):
            if self._at == len(self._text):
                raise TemplateFault(first_line, f"the action is not closed with {self._right}")
            if not (match := _TOKEN.match(self._text, self._at)):
                sign = self._text[self._at]
                cause = f"the quote {sign} is not closed" if sign in "\"'`" else ""
                raise TemplateFault(self._line, cause or f'"{sign}" cannot stand here')
            kind = _KEYWORDS.get(match[0], str(match.lastgroup))
            if kind == "FIELD" and previous in _HAS_FIELDS:
                kind = "MEMBER"
            elif _needs_space(previous, kind):
                raise TemplateFault(self._line, f"a space is missing before {match[0][:40]}")
            if kind != "SPACE":
                yield self._token(kind, match[0])
            self._move_to(match.end())
            previous = kind
        yield self._token("_CLOSE", self._right)
        self._move_to(closing.end())

    def _token(self, kind: str, text: str) -> Token:
        self._count += 1
        if self._count > MAX_TOKENS:
            raise TemplateFault(self._line, f"the template has more than {MAX_TOKENS} words")
        token = Token(kind, text, line=self._line)
        try:
            token.value = _VALUES[kind](text) if kind in _VALUES else text
        except ValueError as error:
            raise TemplateFault(self._line, str(error)) from None
        return token

    def _move_to(self, position: int) -> None:
        self._line += self._text.count("\n", self._at, position)
        self._at = position


def _needs_space(previous: str, kind: str) -> bool:
    if previous in _SEPARATORS or previous == "_LEFT" or kind in _SEPARATORS or kind == "_RIGHT":
        return False
    return previous in _OPERANDS or kind not in ("_LEFT", "FIELD", "DOT")
