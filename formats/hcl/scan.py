"""Split HCL into tokens. A string or a heredoc is one, with the expressions in it already read."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from ..source import MAX_NESTING, Position, Source, SourceError
from . import nodes
from .strings import Piece, assemble
from .syntax import END, NEWLINE, Parser, Token

_TOKEN = re.compile(
    r"""(?P<blank>[ \t\r\xa0]+ | (?:\#|//)[^\n]* | /\*.*?\*/)
      | (?P<open_comment>/\*)
      | (?P<heredoc><<(?P<flush>-?)(?P<marker>[^\W\d][\w-]*)[ \t]*\n)
      | (?P<name>[^\W\d][\w-]*)
      | (?P<number>(?<=\.)[0-9]+ | [0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?)
      | [=!<>]= | && | \|\| | => | :: | \.\.\. | \.\* | \[\*\] | ~\} | .""",
    re.VERBOSE | re.DOTALL,
)
# No possessive quantifiers: before 3.11.5, Python matches them wrongly around a lookahead.
_GAP = r"\s*(?:(?:(?:#|//)[^\n]*\n|/\*[^*]*\*+(?:[^/*][^*]*\*+)*/)\s*)*"
_WORD_END = rf"(?![\w-]){_GAP}"
_FOR_OBJECT = re.compile(rf"\{{{_GAP}for{_WORD_END}\w")
_PASTED = {
    "`": "a backtick is not HCL; if this is a Markdown fence, remove its lines",
    "\x1b": "a terminal's colour code is not HCL; save the file as plain text",
}
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_QUOTED_TEXT = re.compile(r'(?:\$\$\{|%%\{|\\[^\n]|[^"\\\n$%]+|[$%](?!\{))*')
_HEREDOC_TEXT = re.compile(r"(?:\$\$\{|%%\{|[^\n$%]+|[$%](?!\{))*\n?")
_ESCAPE = re.compile(r"\$(\$\{)|%(%\{)|\\(u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)")
_HEREDOC_ESCAPE = re.compile(r"\$(\$\{)|%(%\{)")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", '"': '"', "\\": "\\"}
_DIRECTIVE = re.compile(
    rf"{_GAP}(?:(?P<closing>else|endif|endfor){_GAP}(?=~?\}})|(?P<opening>if)\b"
    rf"|for{_WORD_END}(?P<first>[\w-]+){_WORD_END}(?:,{_GAP}(?P<second>[\w-]+){_WORD_END})?in\b)"
)


def read_body(source: Source) -> nodes.Block:
    with _shallow(source):
        return Parser(source, _Scanner(source).tokens(enclosed=False)).file()


def read_expression(source: Source) -> nodes.Expression:
    with _shallow(source):
        return Parser(source, _Scanner(source).tokens(enclosed=True)).only_expression()


@contextmanager
def _shallow(source: Source) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise SourceError(Position(source, 0), "an expression is too long or too deep") from None


class _Scanner:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.text = source.text
        self.offset = 0
        self.depth = 0

    def error(self, offset: int, message: str) -> SourceError:
        return SourceError(Position(self.source, offset), message)

    def tokens(self, *, enclosed: bool, until_brace: bool = False) -> list[Token]:
        """Scan code to the end of the text, or up to the brace that ends a `${`."""
        found: list[Token] = []
        opened: list[tuple[int, bool]] = []  # each bracket's offset; whether newlines count in it
        while token := _TOKEN.match(self.text, self.offset):
            at, text = self.offset, token[0]
            if until_brace and not opened and text in ("}", "~}"):
                break
            self.offset = token.end()
            newlines_count = opened[-1][1] if opened else not enclosed
            if text == NEWLINE and not (newlines_count and found and found[-1].kind != NEWLINE):
                continue
            if token["open_comment"]:
                raise self.error(at, "this comment is never closed")
            if text in _PASTED:
                raise self.error(at, _PASTED[text])
            if text == '"' or token["heredoc"]:
                found.append(
                    Token("string", text, at, self.string(token, self.depth + len(opened)))
                )
            elif not token["blank"]:
                found.append(Token(token.lastgroup or text, text, at))
            if text in "([{)]}":
                self.bracket(at, opened)
        if opened:
            raise self.error(opened[-1][0], f'this "{self.text[opened[-1][0]]}" is never closed')
        return [*found, Token(END, "", self.offset)]

    def bracket(self, at: int, opened: list[tuple[int, bool]]) -> None:
        sign = self.text[at]
        if sign in _CLOSERS:
            opened.append((at, sign == "{" and not _FOR_OBJECT.match(self.text, at)))
            self.check_depth(at, self.depth + len(opened))
        elif not opened:
            raise self.error(at, f'this "{sign}" closes nothing')
        elif _CLOSERS[self.text[start := opened.pop()[0]]] != sign:
            opening = f'"{self.text[start]}" of {Position(self.source, start)}'
            raise self.error(at, f'unexpected "{sign}": the {opening} is still open')

    def check_depth(self, at: int, depth: int) -> None:
        if depth > MAX_NESTING:
            raise self.error(at, f"nested deeper than the limit of {MAX_NESTING}")

    def string(self, opening: re.Match[str], depth: int) -> nodes.Expression:
        at = opening.start()
        self.check_depth(at, depth + 1)
        outer, self.depth = self.depth, depth + 1
        pieces = self.heredoc(at, opening["marker"]) if opening["heredoc"] else self.quoted(at)
        self.depth = outer
        return assemble(Position(self.source, at), pieces, flush=bool(opening["flush"]))

    def quoted(self, at: int) -> list[Piece]:
        pieces: list[Piece] = []
        while True:
            pieces += self.literal(_QUOTED_TEXT, _ESCAPE)
            if self.text.startswith('"', self.offset):
                self.offset += 1
                return pieces
            if not self.text.startswith(("${", "%{"), self.offset):
                raise self.error(at, "this string does not end on its line; use a heredoc or \\n")
            pieces.append(self.sequence())

    def heredoc(self, at: int, marker: str) -> list[Piece]:
        closing = re.compile(rf"[^\S\n]*{re.escape(marker)}[^\S\n]*$", re.MULTILINE)
        pieces: list[Piece] = []
        while self.offset < len(self.text):
            if self.text[self.offset - 1] == "\n" and (
                end := closing.match(self.text, self.offset)
            ):
                self.offset = end.end()
                return pieces
            pieces += self.literal(_HEREDOC_TEXT, _HEREDOC_ESCAPE) or [self.sequence()]
        raise self.error(at, f"this heredoc is never closed by a line that holds only {marker}")

    def literal(self, pattern: re.Pattern[str], escapes: re.Pattern[str]) -> list[Piece]:
        at, match = self.offset, pattern.match(self.text, self.offset)
        if not match or not match[0]:
            return []
        self.offset = match.end()
        text = escapes.sub(lambda escape: self.unescaped(at, escape), match[0])
        return [Piece(Position(self.source, at), "text", text)]

    def unescaped(self, at: int, escape: re.Match[str]) -> str:
        if kept := escape[1] or escape[2]:
            return kept
        if escape[3] in _ESCAPED:
            return _ESCAPED[escape[3]]
        code = int(escape[3][1:], 16) if len(escape[3]) > 1 else -1
        if 0 <= code < 0xD800 or 0xE000 <= code <= 0x10FFFF:
            return chr(code)
        raise self.error(at, f"unknown escape {escape[0]}; a backslash is written \\\\")

    def sequence(self) -> Piece:
        """One `${...}` or `%{...}`."""
        at, sign = self.offset, self.text[self.offset]
        piece = Piece(Position(self.source, at), "value")
        piece.strip_before = self.text.startswith("~", at + 2)
        self.offset += 2 + piece.strip_before
        try:
            if sign == "%":
                self.directive(piece)
            if piece.kind in ("value", "if", "for"):
                piece.expression = self.enclosed_expression(at)
        except SourceError as error:
            if "is plain text" not in str(error):
                error.args = (f"{error} (if {sign}{{ is plain text, write {sign}{sign}{{)",)
            raise
        piece.strip_after = self.text.startswith("~", self.offset)
        self.offset += 1 + piece.strip_after
        return piece

    def enclosed_expression(self, at: int) -> nodes.Expression:
        tokens = self.tokens(enclosed=True, until_brace=True)
        if self.offset == len(self.text):
            raise self.error(at, f'this "{self.text[at]}{{" is never closed')
        return Parser(self.source, tokens).only_expression()

    def directive(self, piece: Piece) -> None:
        head = _DIRECTIVE.match(self.text, self.offset)
        if not head:
            raise SourceError(piece.at, "expected if, else, endif, for or endfor after %{")
        self.offset = head.end()
        piece.kind = head["closing"] or head["opening"] or "for"
        piece.names = tuple(name for name in (head["first"], head["second"]) if name)
