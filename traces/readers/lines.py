"""Undo what terminals, markdown and web pages do to a line."""

from .logs import LEVEL
from .patterns import lazy
from .status import HEADING
from .tables import TYPE
from .times import DATED, SYSLOG

FENCE = "```"
GAP = (
    r"[-\[(<# ]{0,4}(?:(?:\.{2,}|…|⋮|(?:\. ){2,}\.)(?:.{0,60}(?:\.{3}|…|[\])>]))?"
    r"|(?i:(?:\w+ ){0,3}(?:snip(?:ped)?|truncated|omitted|trimmed|redacted|cut)\b[\w .]{0,30}))"
    r"[-\])> ]{0,4}"
)
"""What people put where they have left lines out."""

PROMPT = r"(?:PS[^>]{0,80}>|[A-Z]:\\[^>]{0,80}>|(?:\S{1,80} ?){0,2}?[$#%\u276f\u279c]) +(\S.*)"

COLOUR = lazy(r"(?:\x1b|\^\[|#033|\\x1b|␛)\[[0-9;?]{0,20}[A-Za-z]")
_TAG = lazy(r"</?(?:details|summary|pre|code|p|b|br|div|span)(?: [^<>]{0,200})?/?>")
_ENTITY = lazy(r"&(?:quot|amp|lt|gt|nbsp|#\d{2,3});")
_LEAD = lazy(r"(?:> ?)+|[+~] ")
_FENCE = lazy(r"(?:`{3,}|~{3,})(?:[a-z-]{1,15}$)?")
_PLAIN = str.maketrans(
    {"\u00a0": " ", "\u202f": " ", "\u201c": '"', "\u201d": '"', "\u2018": "'", "\u2019": "'"}
    | dict.fromkeys("\0\ufeff\u200b")
)
_RECORD = (
    rf"{SYSLOG} \S+ [\w.-]+(?:\[\d+\])?: +(?:{DATED} +{LEVEL})?"
    rf"|{DATED}(?: \S+ [\w.-]+(?:\[\d+\])?: +{DATED})? +{LEVEL}"
    rf"|{DATED}[\s|]+(?:{TYPE})\b"
    rf"|{HEADING}|Recent Events:|==> Starting|(?<!Eval |Node )(?<!Job )(?<!ent )ID += "
    r"|(?:(?:Eval|Node|Job|Deployment) ID|Node Name|Name|Job Version|Created|Modified"
    r"|(?:Client|Desired) (?:Status|Description)) += "
)
_RECORD_START = lazy(rf"(?<![^\s`])(?:{_RECORD})")
_TWO_TIMES = lazy(r"\d:\d\d:\d\d.{20,}?\d:\d\d:\d\d| = .* = |Recent Events: ")


def clean(line: str) -> list[str]:
    """The line without its dressing. A code fence within it becomes a piece of its own."""
    if "[" in line:
        line = COLOUR.sub("", line)
    if not line.isascii() or "\0" in line:
        line = line.translate(_PLAIN)
    line = line.strip()
    if line[:1] in "{[" and line[-1:] in "}]" and '"' in line:
        return [line]
    if "<" in line:
        line = _TAG.sub("", line).strip()
    if "&" in line:
        import html  # Its table of entities is slow to import.

        line = _ENTITY.sub(lambda found: html.unescape(found[0]), line)
    if lead := _LEAD.match(line):
        line = line[lead.end() :]
    line = line.replace("**", "")
    if FENCE not in line and "~~~" not in line:
        return [line.strip("` \t")]
    pieces = [piece for part in _FENCE.split(line) for piece in (FENCE, part.strip())]
    return [piece for piece in pieces[1:] if piece]


def records(line: str) -> list[str]:
    """The records of a line, where a web page has joined many into one."""
    if not _TWO_TIMES.search(line[:4000]):
        return [line]
    starts = [found.start() for found in _RECORD_START.finditer(line)]
    if len(starts) < 2:
        return [line]
    bounds = zip([0, *starts], [*starts, len(line)], strict=True)
    return [line[start:end].strip() for start, end in bounds if start < end]
