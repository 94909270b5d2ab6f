"""Go's regular expressions, rewritten so that Python's engine gives them the same meaning."""

import re

from . import patterns

_MAX_LENGTH = 10_000

# Go's classes and word boundaries know only ASCII.
_CLASSES = {
    "d": "0-9",
    "s": r"\t\n\f\r ",
    "w": "0-9A-Za-z_",
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "ascii": r"\x00-\x7f",
    "blank": r"\t ",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": r"!-\x7e",
    "lower": "a-z",
    "print": r" -\x7e",
    "punct": r"!-/:-@\x5b-`\x7b-\x7e",
    "space": r"\t-\r ",
    "upper": "A-Z",
    "word": "0-9A-Za-z_",
    "xdigit": "0-9A-Fa-f",
}
_NESTED_SETS = "(?V1)(?-f)"  # and no full case folding, which that version would turn on
_ESCAPE = r"\\(?:[pPx]\{[^}]*\}|.)"
_NAMED_CLASS = r"\[:\^?[a-z]+:\]"
_MEMBER = re.compile(rf"{_NAMED_CLASS}|{_ESCAPE}|.", re.DOTALL)
_TOKEN = re.compile(
    r"\\Q(?P<quoted>.*?)(?:\\E|\Z)"
    rf"|\[(?P<negated>\^?+)(?P<members>\]?+(?:{_NAMED_CLASS}|{_ESCAPE}|[^]\\])*+)\]"
    r"|\(\?(?P<on>[imsU]*)(?:-(?P<off>[imsU]+))?(?P<end>[:)])"
    r"|(?P<repeat>[*+?]|\{[0-9]+(?:,[0-9]*)?\})(?P<lazy>\??)"
    rf"|\(\??|{_ESCAPE}|.",
    re.DOTALL,
)


def search(pattern: str, text: str) -> bool:
    """Raises ValueError for a bad or too slow pattern, as `replace` does."""
    return patterns.search(_NESTED_SETS + _rewritten(pattern), text)


def replace(pattern: str, replacement: str, text: str) -> str:
    return patterns.replace(_repeatable(pattern), replacement, text)


def spans(pattern: str, text: str) -> list[tuple[int, int]]:
    return patterns.spans(_repeatable(pattern), text)


def _repeatable(pattern: str) -> str:
    search(pattern, "")  # A stray bracket must not pair up with those added below.
    # Go takes no empty match where the previous match ended, and never two matches at one place.
    return rf"{_NESTED_SETS}(?>{_rewritten(pattern)})(?!\G(?!\A))"


def _rewritten(pattern: str) -> str:
    if len(pattern) > _MAX_LENGTH:  # No time limit covers rewriting and compiling it.
        raise ValueError(f"the pattern is longer than {_MAX_LENGTH} characters")
    parts = []
    flags: list[set[str]] = [set()]  # of each group that is open
    for token in _TOKEN.finditer(pattern):
        text = token[0]
        if token["quoted"] is not None:
            text = "".join(_literal(character) for character in token["quoted"])
        elif token["members"] is not None:
            members = "".join(map(_member, _MEMBER.findall(token["members"])))
            members = re.sub("^-|(?<=-)-", r"\\x2d", members)  # Two dashes would subtract a set.
            text = f"[{token['negated']}{members}]"
        elif token["end"]:
            on, off = token["on"], token["off"] or ""
            now = (flags[-1] | {*on}) - {*off}
            flags[-1:] = [flags[-1], now] if token["end"] == ":" else [now]
            on, off = on.replace("U", ""), off.replace("U", "")
            if on or off or token["end"] == ":":
                text = f"(?{on}{off and '-'}{off}{token['end']}"
            else:
                text = ""
        elif token["repeat"]:
            text = token["repeat"] + "?" * (bool(token["lazy"]) != ("U" in flags[-1]))
        elif text.startswith("("):
            flags.append(flags[-1])
        elif text == ")":
            flags = flags[:-1] or flags
        elif text == "$":
            text = "$" if "m" in flags[-1] else r"\Z"
        elif text in (r"\b", r"\B"):
            text = f"(?a:{text})"
        elif text == "{" or text.startswith("\\"):
            text = _member(text)
        parts.append(text)
    return "".join(parts)


def _member(text: str) -> str:
    """One character or class, in a form that means the same inside and outside brackets."""
    if len(text) == 1:
        return text if text == "-" or text.isalnum() else _literal(text)
    if text.startswith("[:"):
        name = text.strip("[:^]")
        if name not in _CLASSES or len(name) == 1:
            raise ValueError(f'unknown class "{text}"')
        return f"[{'^' * ('^' in text)}{_CLASSES[name]}]"
    if text[1] in "dswDSW":
        return f"[{'^' * text[1].isupper()}{_CLASSES[text[1].lower()]}]"
    if text.startswith(r"\x{"):
        return f"\\U{int(text[3:-1], 16):08x}"
    return text if text[1].isalnum() else _literal(text[1])


def _literal(character: str) -> str:
    return f"\\U{ord(character):08x}"
