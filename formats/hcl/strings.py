"""Build one expression from the pieces of a quoted string or a heredoc."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from ..source import Position, SourceError
from . import nodes
from .nodes import Expression


@dataclass(slots=True)
class Piece:
    at: Position
    kind: str  # text, value, if, else, endif, for or endfor
    text: str = ""  # in a heredoc, at most one line
    expression: Expression | None = None
    names: tuple[str, ...] = ()
    strip_before: bool = False
    strip_after: bool = False


def assemble(at: Position, pieces: list[Piece], *, flush: bool) -> Expression:
    for before, after in itertools.pairwise(pieces):
        if before.strip_after:
            after.text = after.text.lstrip()
        if after.strip_before:
            before.text = before.text.rstrip()
    if flush:
        _remove_indent(pieces)
    if all(piece.kind == "text" for piece in pieces):
        return nodes.Literal(at, "".join(piece.text for piece in pieces))
    if len(pieces) == 1 and pieces[0].kind == "value" and pieces[0].expression:
        return pieces[0].expression  # "${x}" is x, of whatever type
    return _until(at, iter(pieces), ())[0]


def _remove_indent(pieces: list[Piece]) -> None:
    """What `<<-` does. Blank lines neither count nor change."""
    later = (after for before, after in itertools.pairwise(pieces) if before.text.endswith("\n"))
    starts = [
        piece
        for piece in (*pieces[:1], *later)
        if piece.text.strip() or not piece.text.endswith("\n")
    ]
    indent = min((len(piece.text) - len(piece.text.lstrip()) for piece in starts), default=0)
    for piece in starts:
        piece.text = piece.text[indent:]


def _until(at: Position, pieces: Iterator[Piece], ends: tuple[str, ...]) -> tuple[Expression, str]:
    """The text up to one of the closing directives, and which of them it was."""
    parts: list[Expression] = []
    for piece in pieces:
        if piece.kind in ends:
            return nodes.Join(at, nodes.ListLiteral(at, tuple(parts))), piece.kind
        parts.append(_part(piece, pieces))
    if ends:
        raise SourceError(at, f"this directive has no %{{ {ends[-1]} }}")
    return nodes.Join(at, nodes.ListLiteral(at, tuple(parts))), ""


def _part(piece: Piece, rest: Iterator[Piece]) -> Expression:
    at = piece.at
    if piece.kind == "text":
        return nodes.Literal(at, piece.text)
    if piece.expression is None:
        raise SourceError(at, f"unexpected %{{ {piece.kind} }}")
    if piece.kind == "if":
        then, end = _until(at, rest, ("else", "endif"))
        otherwise = _until(at, rest, ("endif",))[0] if end == "else" else nodes.Literal(at, "")
        return nodes.Conditional(at, piece.expression, then, otherwise)
    if piece.kind == "for":
        body = _until(at, rest, ("endfor",))[0]
        return nodes.Join(at, nodes.For(at, piece.names, piece.expression, body))
    return piece.expression
