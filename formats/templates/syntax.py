"""The grammar, and the rules that Go checks before it runs a template."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from lark import Lark, Token, Tree, UnexpectedToken
from lark.lexer import Lexer

from ..go_text import MAX_TEXT_LENGTH, trim_space
from .limits import MAX_NESTING, TemplateFault
from .tokens import TemplateScanner

Syntax = Tree[Any]

# The opening delimiter has no token, so that one token tells `else` and `end` from the rest.
_GRAMMAR = """
start: (_part | define)*
body: _part*
_part: TEXT | action | choice | loop | block | template | jump

action: pipeline _CLOSE
choice: if (_ELSE if)* [_ELSE _CLOSE body] _end | with (_ELSE with)* [_ELSE _CLOSE body] _end
if: IF pipeline _CLOSE body
with: WITH pipeline _CLOSE body
loop: RANGE pipeline _CLOSE body [_ELSE _CLOSE body] _end
jump: (BREAK | CONTINUE) _CLOSE
define: DEFINE STRING _CLOSE body _end
block: BLOCK STRING pipeline _CLOSE body _end
template: TEMPLATE STRING [pipeline] _CLOSE
_end: _END _CLOSE

pipeline: [declaration] command (_PIPE command)* _PIPE?
declaration: VARIABLE (_COMMA VARIABLE)? ASSIGN
command: _operand+
_operand: STRING | CHARACTER | NUMBER | BOOLEAN | NIL | DOT | FIELD | _term | chain
_term: VARIABLE | NAME | _LEFT pipeline _RIGHT
chain: (FIELD | _term) MEMBER+

%declare TEXT IF WITH RANGE BREAK CONTINUE DEFINE BLOCK TEMPLATE _ELSE _END _CLOSE
%declare STRING CHARACTER NUMBER BOOLEAN NIL DOT FIELD MEMBER VARIABLE NAME
%declare ASSIGN _PIPE _COMMA _LEFT _RIGHT
"""
LITERALS = {"STRING", "CHARACTER", "NUMBER", "BOOLEAN", "NIL"}


@dataclass
class ParsedTemplate:
    bodies: dict[str, Syntax] = field(default_factory=dict)  # The whole text is named "".
    functions: dict[str, int | None] = field(default_factory=dict)  # Each with its first line.


class _GivenTokens(Lexer):
    def __init__(self, configuration: object) -> None:
        pass

    def lex(self, scanner: TemplateScanner) -> Iterator[Token]:  # type: ignore[override]
        return iter(scanner)


@functools.cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", lexer=_GivenTokens)


def parse(text: str, left: str = "", right: str = "") -> ParsedTemplate:
    """Raises TemplateFault."""
    if len(text) > MAX_TEXT_LENGTH:
        raise TemplateFault(1, f"the template is longer than {MAX_TEXT_LENGTH} characters")
    scanner: Any = TemplateScanner(text, left or "{{", right or "}}")
    try:
        tree = _parser().parse(scanner)
    except UnexpectedToken as error:
        raise _unexpected(error) from None
    parsed = ParsedTemplate()
    _check(parsed, tree, {"$"}, in_loop=False, depth=0)
    _define(parsed, "", tree, line=1)
    return parsed


def _unexpected(error: UnexpectedToken) -> TemplateFault:
    token = error.token
    if token.type == "$END":
        opened = [
            part.children[0] if isinstance(part, Tree) and part.data in ("if", "with") else part
            for part in error.state.value_stack
        ]
        blocks = ("IF", "WITH", "RANGE", "DEFINE", "BLOCK")
        last = [part for part in opened if isinstance(part, Token) and part.type in blocks][-1]
        return TemplateFault(last.line, f'this "{last}" has no "end"')
    if token.type == "_CLOSE":
        what = '")"' if "_RIGHT" in error.expected else "a value"
        return TemplateFault(token.line, f"{what} is missing before {token}")
    return TemplateFault(token.line, f'"{token[:40]}" cannot stand here')


def first_token(node: Any) -> Token:
    while not isinstance(node, Token):
        node = node.children[0] or node.children[1]
    return node


def _check(parsed: ParsedTemplate, node: Any, known: set[str], in_loop: bool, depth: int) -> None:
    """`known` has the variables in scope, and gains those that the node declares."""
    if isinstance(node, Token):
        if node.type == "VARIABLE" and node not in known:
            raise TemplateFault(node.line, f"the variable {node} is not defined")
        if node.type in ("BREAK", "CONTINUE") and not in_loop:
            raise TemplateFault(node.line, f'"{node}" stands outside any "range"')
        if node.type == "NAME":
            parsed.functions.setdefault(str(node), node.line)
        return
    if node is None:
        return
    parts = node.children
    if node.data in ("choice", "loop", "block", "define", "command"):
        depth += 1
        if depth > MAX_NESTING:
            cause = f"the template is nested more than {MAX_NESTING} deep"
            raise TemplateFault(first_token(node).line, cause)
    if node.data in ("choice", "loop"):
        known = set(known)
    if node.data in ("block", "define"):
        *parts, body = parts
        _check(parsed, body, {"$"}, False, depth)
        _define(parsed, parts[1].value, body, parts[0].line)
    elif node.data == "declaration" and parts[-1] == ":=":
        known.update(parts[:-1])
    elif node.data == "pipeline":
        for start in (command.children[0] for command in parts[2:]):
            if isinstance(start, Token) and start.type in (*LITERALS, "DOT"):
                raise TemplateFault(start.line, f"nothing can be piped into {start[:40]}")
    for number, part in enumerate(parts):
        is_pair = getattr(part, "data", "") == "pipeline" and len(declared(part)) > 1
        if is_pair and node.data != "loop":
            raise TemplateFault(first_token(part).line, 'only "range" sets two variables')
        _check(parsed, part, known, in_loop or (node.data == "loop" and number == 2), depth)


def declared(pipeline: Syntax) -> list[Any]:
    """The variables that it sets."""
    return pipeline.children[0].children[:-1] if pipeline.children[0] else []


def _define(parsed: ParsedTemplate, name: str, body: Syntax, line: int | None) -> None:
    if name not in parsed.bodies or _is_blank(parsed.bodies[name]):
        parsed.bodies[name] = body
    elif not _is_blank(body):
        raise TemplateFault(line, f'the template "{name}" is defined twice')


def _is_blank(body: Syntax) -> bool:
    return all(
        not trim_space(part) if isinstance(part, Token) else part.data == "define"
        for part in body.children
    )
