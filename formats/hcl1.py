"""HCL1 and its JSON form: the language of a Nomad agent's configuration and of ACL policies.

Job files are HCL2, whose grammar has no quoted keys. Repeated blocks are kept apart and in order,
since in a policy they decide a right.
"""

import codecs
import functools
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from lark import Lark, Token, Tree, UnexpectedInput, UnexpectedToken

from .source import MAX_NESTING, Position, Source, SourceError

_BOTH = r"""
    _items: (item ","?)*
    block: "{" _items "}"
    list: "[" (_value ("," _value)* ","?)? "]"
    NUMBER: /-?(0[xX][0-9a-fA-F]+|\d+(\.\d*)?([eE][+-]?\d+)?)/
    %ignore /\s+/
"""
_HCL = r"""
    start: _items
    item: (WORD | STRING) "=" _value | (WORD | STRING)+ block
    _value: STRING | HEREDOC | NUMBER | WORD | list | block
    WORD: /[^\W\d][\w.-]*/
    STRING: /"(\\.|\$\{[^}\n]*\}|\$(?!\{)|[^"\\\n$])*"/
    HEREDOC: /<<-?(?P<marker>\w+)\n(.*\n)*?[ \t]*(?P=marker)(?=\n|$)/
    %ignore /(#|\/\/).*/
    %ignore /\/\*[\s\S]*?\*\//
"""
_JSON = r"""
    start: "{" _items "}"
    item: JSON_STRING ":" _value
    _value: JSON_STRING | NUMBER | WORD | list | block
    WORD: /[a-z]+/
    JSON_STRING: /"(\\.|[^"\\\n])*"/
"""
_ESCAPE = re.compile(r'\$\{[^}]*\}|\\(?:[abfnrtv"\\]|[0-3][0-7]{2}|x..|u.{4}|U.{8})?')
_ADVICE = {
    "`": "if this is a Markdown fence, remove its lines",
    "\x1b": "remove the terminal's colour codes",
    "{": "a block needs a name, and JSON can have no comment",
    "'": "strings take double quotes",
}
_TRUTH = {"true": True, "1": True, "false": False, "0": False}


@dataclass(frozen=True, slots=True)
class Hcl1Item:
    """A setting or a block. `a "b" { c = 1 }` is an `a` that holds a `b` that holds a `c`.

    As in Nomad, the reader decides a value's type: `1` and `"1"` are the same.
    """

    key: str
    value: "str | tuple[Hcl1Item, ...] | list[Hcl1Item]"  # A tuple is a block's content.
    at: Position

    @property
    def name(self) -> str:
        """Nomad ignores the case of a setting's name, though not of a label."""
        return self.key.lower()

    def text(self) -> str:
        if not isinstance(self.value, str):
            raise self.error("must be one value, not a list or a block")
        return self.value

    def whole_number(self) -> int:
        if not re.fullmatch(r"0|[1-9][0-9]{0,17}|0[xX][0-9a-fA-F]{1,15}", self.text()):
            raise self.error(f"must be a whole number, 0 or more, not {self.text()!r}")
        return int(self.text(), 0)

    def truth(self) -> bool:
        if self.text().lower() not in _TRUTH:
            raise self.error(f"must be true or false, not {self.text()!r}")
        return _TRUTH[self.text().lower()]

    def elements(self) -> "list[Hcl1Item]":
        if not isinstance(self.value, list):
            raise self.error('must be a list, such as ["a", "b"]')
        return self.value

    def inside(self, name: str | None = None) -> "Iterator[Hcl1Item]":
        """What the block holds, or only that under one name. JSON may give a list of blocks."""
        if isinstance(self.value, str):
            raise self.error("must be a block")
        for item in self.value:
            for each in item.inside() if isinstance(self.value, list) else (item,):
                if name in (None, each.name):
                    yield each

    def error(self, problem: str) -> SourceError:
        return SourceError(self.at, f"{self.key} {problem}")


def read_hcl1(source: Source) -> Hcl1Item:
    """The whole text, as one block. A message never quotes it, for it may hold secrets."""
    is_json = source.text.lstrip().startswith("{")
    try:
        body = _parser(is_json).parse(source.text)
    except UnexpectedInput as error:
        at, language = Position(source, error.pos_in_stream or 0), "JSON" if is_json else "HCL"
        if isinstance(error, UnexpectedToken) and error.token.type == "$END":
            raise SourceError(at, "the text ends early; is a } or a ] missing?") from None
        first = source.text[at.offset : at.offset + 1]
        advice = _ADVICE.get(first, "look for a missing quote, comma or bracket")
        problem = f"this is not {language} from column {error.column} on; {advice}"
        raise SourceError(at, problem) from None
    return Hcl1Item("", _items(source, body, 0), Position(source, 0))


@functools.cache
def _parser(is_json: bool) -> Lark:
    return Lark(_BOTH + (_JSON if is_json else _HCL), parser="lalr")


def _items(source: Source, body: Tree[Token], depth: int) -> tuple[Hcl1Item, ...]:
    items = []
    for *keys, value in (tree.children for tree in body.children if isinstance(tree, Tree)):
        if isinstance(value, Token) and value == "null":
            continue
        *outer, (key, at) = (
            (_text(source, key), Position(source, key.start_pos or 0))
            for key in keys
            if isinstance(key, Token)
        )
        item = _item(source, key, at, value, depth + 1)
        for key, at in reversed(outer):
            item = Hcl1Item(key, (item,), at)
        items.append(item)
    return tuple(items)


def _item(
    source: Source, key: str, at: Position, value: Tree[Token] | Token, depth: int
) -> Hcl1Item:
    if depth > MAX_NESTING:
        raise SourceError(at, f"blocks and lists are nested more than {MAX_NESTING} deep")
    if isinstance(value, Token):
        at = Position(source, value.start_pos or 0)
        if value.type == "WORD" and value not in ("true", "false"):
            raise SourceError(at, f"the value of {key} needs quotes")
        return Hcl1Item(key, _text(source, value), at)
    if value.data == "list":
        return Hcl1Item(key, [_item(source, key, at, v, depth + 1) for v in value.children], at)
    return Hcl1Item(key, _items(source, value, depth), at)


def _text(source: Source, token: Token) -> str:
    at = Position(source, token.start_pos or 0)
    try:
        match token.type:
            case "JSON_STRING":
                text = str(json.loads(token))
            case "STRING":
                text = _ESCAPE.sub(_unescaped, token[1:-1])
            case "HEREDOC":
                _, *lines, last = token.splitlines(keepends=True)
                indent = last[: -len(last.lstrip())] if token.startswith("<<-") else ""
                text = "".join(line.removeprefix(indent) for line in lines)
            case _:
                text = str(token)
        text.encode()  # An escape can spell half of a character.
    except ValueError:
        raise SourceError(at, r"a string has a bad escape; write a backslash as \\") from None
    if "\0" in text:
        raise SourceError(at, "a string holds a NUL character")
    return text


def _unescaped(match: re.Match[str]) -> str:
    return match[0] if match[0][0] == "$" else codecs.decode(match[0], "unicode_escape")
