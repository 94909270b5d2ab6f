"""Put together a record that a terminal, an editor or the logger itself has spread over lines."""

from collections.abc import Iterator
from itertools import pairwise

from .context import UUID
from .lines import COLOUR, GAP, PROMPT
from .logs import LEVEL
from .patterns import lazy
from .times import DATED, SYSLOG

MAX_LINES = 400
MIN_WIDTH = 60
_AROUND = 20

_SYSLOG_PREFIX = rf"(?:{SYSLOG}|{DATED}) \S+ (?P<tag>[\w.@-]+(?:\[\d+\])?):"
_PREFIX = lazy(_SYSLOG_PREFIX)
_LOG = lazy(rf"{LEVEL}|(?<![\w./=-])client(?:\.[\w.-]+)?: |^{_SYSLOG_PREFIX}")
_ROW = (
    rf"(?:\| ?)?(?:{DATED}|{SYSLOG}):?[\s|]+\S|[0-9a-f]{{12}}  |\[ *\d+\.\d+\] |\[\w{{3}} \w{{3}} "
)
_MAY_WRAP = lazy(rf'{_ROW}|\[?\{{"')
_BEGINS = lazy(
    rf"{_ROW}|.{{0,120}}?{LEVEL}|client[\w.-]*: |\{{\"@|```|==> |Task \"|Recent Events|Time\s+Type"
    rf"|CONTAINER ID|[A-Z][A-Za-z ]{{1,24}} = |.*\blevel=|(?:{GAP})$|{PROMPT}"
)
_QUOTED = lazy(r"^(?:> ?)+")
_STRING = lazy(r'"(?:[^"\\]|\\.)*+(?:"|$)')
_KEY = lazy(r"(?<!\S)([@\w.]+)=")
_USUAL_KEY = lazy(r"(?:alloc_id|task|task_name|type|msg|failed|error|reason|delay|driver)=")
_UUID = lazy(UUID)
_NUMBER_GOES_ON = lazy(r"[\d.]\n(?:[\d.]|[hm]\d|m?s\b)")
_ENDS_IN_HEAD = lazy(rf"(?:{LEVEL}|\]:|:\d\d\.\d+\S*)$")
_ENDS_IN_MODULE = lazy(rf"{LEVEL}(?: +[\w.-]+:)?$")

VALUE_BELOW = lazy(rf"(?:{_SYSLOG_PREFIX})? +[\w.]+=\r?\n")
"""The logger puts a value with line breaks under its key, each line behind a bar."""


def rejoin(lines: list[str], at: int) -> tuple[str, int]:
    """The record that begins on line `at`, and the index of its last line."""
    text = _bare(lines[at])
    is_log = bool(_LOG.search(head := text.lstrip()[:300])) and not head.endswith("}")
    if not (is_log or _MAY_WRAP.match(head)):
        return lines[at], at
    sure, last, width = (lines[at], at), at, None
    for index, piece in _pieces(lines, at, text):
        width = _width(lines, at) if width is None else width
        length = len(_bare(lines[last]))
        if index == last + 1 and 0 < width <= length + 1 and not piece.startswith("  "):
            is_between_words = length < width or _USUAL_KEY.match(piece) or _ends_head(text)
            text, is_sure = (f"{text} {piece.lstrip()}" if is_between_words else text + piece), True
        elif _splits_id(text, piece.lstrip()):
            text, is_sure = text + piece.lstrip(), True
        elif is_log and (step := _log_goes_on(text, piece.strip())):
            text, is_sure = step
        else:
            break
        last = index
        sure = (text, last) if is_sure else sure
    return sure


def _bare(line: str) -> str:
    return _QUOTED.sub("", COLOUR.sub("", line) if "[" in line else line).rstrip()


def _pieces(lines: list[str], at: int, first: str) -> Iterator[tuple[int, str]]:
    """The lines up to the next record, without the margin or prefix that all of them have."""
    tag = found["tag"] if (found := _PREFIX.match(first.lstrip())) else None
    value: list[str] = []  # a key, and the lines under it
    blanks, last = 0, at
    for index in range(at + 1, min(at + MAX_LINES, len(lines))):
        piece = _bare(lines[index])
        if tag and (found := _PREFIX.match(piece.lstrip())) and found["tag"] == tag:
            piece = f"  {piece.lstrip()[found.end() :]}".rstrip()
        word = piece.strip()
        if value and word[:1] == "|":
            value.append(word[1:].strip().replace('"', '\\"'))
            last = index
            continue
        if value:
            yield last, _one_value(value)
            value = []
        blanks = 0 if word else blanks + 1
        if blanks > 1 or _is_apart(_bare(lines[index - 1]), piece):
            return
        if piece[:1].isspace() and word.endswith("=") and _KEY.fullmatch(word):
            value, last = [word], index
        elif word:
            yield index, piece
    if value:
        yield last, _one_value(value)


def _one_value(lines: list[str]) -> str:
    return f'  {lines[0]}"{" ".join(filter(None, lines[1:]))}"'


def _ends_head(text: str) -> bool:
    return bool(_ENDS_IN_MODULE.search(text[-120:]))


def _is_apart(above: str, line: str) -> bool:
    """Whether a line begins a record of its own."""
    line = line.lstrip()[:300]
    if line.startswith(("client", "[")) and _ENDS_IN_HEAD.search(above[-40:]):
        return False
    return bool(_BEGINS.match(line))


def _width(lines: list[str], at: int) -> int:
    """The width at which a terminal broke the lines around this one, or 0 if none did."""
    start = end = at
    while start > max(at - _AROUND, 0) and _is_text(lines[start - 1]):
        start -= 1
    while end < min(at + _AROUND, len(lines) - 1) and _is_text(lines[end + 1]):
        end += 1
    run = [_bare(line) for line in lines[start : end + 1]]
    width = max(map(len, run))
    broken = [len(line) for line, below in pairwise(run) if not _is_apart(line, below)]
    full = sum(length >= width - 1 for length in broken)
    return width if width >= MIN_WIDTH and full >= max(2, 0.75 * len(broken)) else 0


def _is_text(line: str) -> bool:
    return bool(line.strip()) and "```" not in line


def _splits_id(text: str, piece: str) -> bool:
    before = text[-35:]
    found = _UUID.search(before + piece[:35])
    return bool(found and found.start() < len(before) < found.end())


def _log_goes_on(text: str, piece: str) -> tuple[str, bool] | None:
    """The record with one more piece, and whether that piece is surely part of it."""
    if _is_in_quotes(text):
        joined = text + " " * (not _NUMBER_GOES_ON.match(f"{text[-1]}\n{piece}")) + piece
        return joined, not _is_in_quotes(joined)
    outside, new = _STRING.sub('""', text), _STRING.sub('""', piece)
    keys, new_keys = set(_KEY.findall(outside)), set(_KEY.findall(new))
    if keys & new_keys:
        return None
    if not keys:
        return f"{text} {piece}", bool(_USUAL_KEY.search(new) or _KEY.match(new))
    if "=" not in outside.rpartition(" ")[2] and not _USUAL_KEY.match(new):
        return (text + piece, True) if new_keys else None
    if _KEY.match(new):
        return f"{text} {piece}", True
    return (text + piece, True) if _USUAL_KEY.match(new.partition(" ")[2]) else None


def _is_in_quotes(text: str) -> bool:
    return (text.count('"') - text.count('\\"')) % 2 == 1
