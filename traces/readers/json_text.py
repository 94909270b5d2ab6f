"""JSON as it is pasted: on one line or many, joined, commented, abridged or cut off."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from .context import ReadContext
from .patterns import lazy

MAX_DEPTH = 100
MAX_VALUE = 128 << 20

_OPENS = lazy(r'[\[\s]*+(?:\{\s*+(?:$|["}.…])|(?<=[\[ ])(?:$|"))|"[^"]{1,80}"\s*:')
_WITHIN = lazy(r'"TaskStates": ?\{"|"Events": ?\[\{"')
_GOES_ON = lazy(
    r'$|["{}\]…]|\[\s*(?:$|["{\[\].…])|\.\.|//|#(?! *(?:nomad|docker|podman|ps)\b)'
    r"|(?:-?[\d.e+]+|true|false|null),?$"
)
_OF_EVIDENCE = lazy(
    r'"(?:TaskStates|ClientStatus|EvalID|Events|DisplayMessage|Payload|@level|@message|MESSAGE)"'
    r'|^[\[\s]*\{\s*"(?:[@A-Z]\w*"?\s*$|(?:ID|Index|Type)"(?![^{]*"(?:TaskGroups|Datacenters)"))'
)
_LAST_NUMBER = lazy(r"[\d.e+-]{1,40}$")
_STRING = r'"(?>(?:[^"\\\n]++|\\.)*)"?'
_NO_BRACKETS = lazy(rf"{_STRING}|[^\"{{}}\[\]]+")
_NOISE = lazy(rf"({_STRING})|(?://|#)[^\n]*+|\[(?:\.{{3,}}|…)\],?|(?:\.{{2,}}|…),?")
_STRAY_COMMA = lazy(rf"({_STRING})|,(?=\s*+(?:[}}\],]|$))")
_DECODER = json.JSONDecoder()


@cache
def _parser() -> Callable[..., Any]:
    """It is slow to import, and much evidence holds no JSON."""
    from pydantic_core import from_json

    return from_json


class Found(NamedTuple):
    value: Any
    text: str
    line: int  # on which the text begins
    whole: bool  # nothing was left out of it
    prefix: str = ""


class JsonReader:
    """Gathers lines until their brackets balance, and hands each value on."""

    def __init__(self, context: ReadContext, handle: Callable[[Found], None]) -> None:
        self.context = context
        self._handle = handle
        self._lines: list[str] = []
        self._first = self._depth = self._size = 0
        self._members = False  # the paste begins inside an object

    @property
    def is_open(self) -> bool:
        return bool(self._lines)

    def take_record(self, line: str) -> bool:
        """Read a JSON log record under any prefix, if the line is one."""
        at = line.find('{"@')
        return at >= 0 and self._one_line(line[at:], line[:at])

    def take(self, line: str) -> bool:
        """Begin a value, if this line does."""
        if not _OPENS.match(line):
            if self.take_record(line):
                return True
            # One long line may have been cut at its start.
            if not (within := _WITHIN.search(line)):
                return False
            line = line[within.start() :]
        if line[0] != '"' and self._one_line(line, ""):
            return True
        self._first, self._members = self.context.line, line[0] == '"'
        self._depth = int(self._members)
        self._add(line)
        return True

    def goes_on(self, line: str) -> bool:
        """Add the line to the value in progress, if there is one and the line fits it."""
        if not self._lines:
            return False
        if not _GOES_ON.match(line) or line.startswith('{"@') or self._size > MAX_VALUE:
            self.close()
            return False
        self._add(line)
        return True

    def close(self) -> None:
        if not self._lines:
            return
        lines, self._lines, self._size = self._lines, [], 0
        text = "{" * self._members + "\n".join(lines)
        try:
            self._handle(Found(_parser()(text), text, self._first, not self._members))
        except ValueError:
            self._salvage(text)

    def _add(self, line: str) -> None:
        # Blank lines may have been passed over, and positions must still give line numbers.
        self._lines += [""] * (self.context.line - self._first - len(self._lines))
        self._lines.append(line)
        self._size += len(line) + 64
        brackets = _NO_BRACKETS.sub("", line)
        self._depth += 2 * (brackets.count("{") + brackets.count("[")) - len(brackets)
        if self._depth > MAX_DEPTH:
            self._lines.clear()
            self._too_deep()
        elif self._depth <= 0:
            self.close()

    def _too_deep(self) -> None:
        self.context.damaged(f"JSON is nested more than {MAX_DEPTH} deep", self._first)

    def _one_line(self, text: str, prefix: str) -> bool:
        try:
            value = _parser()(text)
        except ValueError as error:
            if "recursion" not in str(error):
                return self._joined(text, prefix)
            self._first = self.context.line
            self._too_deep()
        else:
            self._handle(Found(value, text, self.context.line, True, prefix))
        return True

    def _joined(self, text: str, prefix: str) -> bool:
        """Read values that share a line with each other, or with words after them."""
        at = 0
        while at >= 0:
            try:
                value, end = _DECODER.raw_decode(text, at)
            except (ValueError, RecursionError):
                if at or prefix:
                    self.context.damaged("JSON is cut short or malformed")
                return bool(at or prefix)
            self.context.text = text[at:end] + "," * text.startswith(",", end)
            self._handle(Found(value, self.context.text, self.context.line, True, prefix))
            at = text.find('{"', end)
        return True

    def _salvage(self, text: str) -> None:
        mended = _STRAY_COMMA.sub(r"\1", _NOISE.sub(r"\1", text)).rstrip()
        value, is_sound = _start_of(mended, is_cut=not text.rstrip().endswith(","))
        # Templates, settings and other programs' JSON hold no events that could be missing.
        if (not is_sound or self._depth > self._members) and _may_hold_events(text):
            self.context.damaged("JSON is cut short or malformed", self._first)
        if value:
            self._handle(Found(value, text, self._first, whole=False))


def _may_hold_events(text: str) -> bool:
    """Outside a string, two opening braces can only be a template's."""
    return bool(_OF_EVIDENCE.search(text)) and "{{" not in re.sub(_STRING, '""', text)


def _start_of(text: str, is_cut: bool) -> tuple[Any, bool]:
    """As much of a value as can be read, and whether nothing in it was malformed."""
    if is_cut and (number := _LAST_NUMBER.search(text, max(len(text) - 40, 0))):
        text = text[: number.start()]  # It may have lost its last digits.
    with suppress(ValueError):
        return _parser()(text, allow_partial=True), True
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        with suppress(ValueError):
            return _parser()(text[: error.pos].rstrip("0123456789"), allow_partial=True), False
    except (ValueError, RecursionError):
        pass
    return None, False
